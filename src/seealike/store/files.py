"""Writing files so that a kill or a full disk never leaves half of one."""

import os
import uuid
from pathlib import Path

from seealike.core.errors import SeealikeError

DRAFTS = f".{'[0-9a-f]' * 32}.tmp"  # the pattern of files that are still being written


class DiskError(SeealikeError):
    """A file could not be written. No other model would fare better, so the run stops."""


class Damaged(SeealikeError):
    def __init__(self, path: Path) -> None:
        super().__init__(f"{path} is damaged or missing. Repeat the run to compute it again.")
        self.path = path


def write_atomic(path: Path, data: bytes) -> None:
    """Write, sync, rename."""
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise DiskError(f"Cannot write {path}: {error.strerror}.") from None
