"""Content keys and the seeds drawn from them.

Stored results are found by these keys, so the recipes are part of the results format.
"""

import hashlib
import json
from pathlib import Path

import numpy as np

LENGTH = 24  # hexadecimal digits: 96 bits


def digest(*parts: object) -> str:
    """The key of any values that JSON can hold."""
    return digest_bytes(json.dumps(parts, sort_keys=True).encode())


def digest_bytes(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:LENGTH]


def digest_array(array: np.ndarray) -> str:
    """The key of an array's values in C order, however it lies in memory."""
    return hashlib.sha256(np.ascontiguousarray(array).data).hexdigest()[:LENGTH]


def digest_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:LENGTH]


def rng_for(*identity: object) -> np.random.Generator:
    """A generator that depends on what is drawn for, never on order or batching."""
    return np.random.default_rng(int(digest(*identity), 16))
