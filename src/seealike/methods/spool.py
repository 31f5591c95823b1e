"""Reading a matrix by columns when it arrives by rows and is too large for the memory."""

import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

COLUMNS_AT_ONCE = 8192


def column_blocks(rows: Iterable[np.ndarray], scratch: Path) -> Iterator[np.ndarray]:
    """Some columns at a time, in float64. The rows wait in a temporary file under `scratch`."""
    with tempfile.TemporaryFile(dir=scratch) as file:
        sizes = [file.write(np.ascontiguousarray(row, np.float32).data) for row in rows]
        width = sizes[0] // 4
        for start in range(0, width, COLUMNS_AT_ONCE):
            block = np.empty((len(sizes), min(COLUMNS_AT_ONCE, width - start)))
            # Read, not mapped: a mapped file's pages count as the process's memory.
            for index, row in enumerate(block):
                file.seek(4 * (index * width + start))
                row[:] = np.frombuffer(file.read(4 * len(row)), np.float32)
            yield block
