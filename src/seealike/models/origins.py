"""Which files the models of a run were loaded from, so that a rerun can tell if any changed."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from seealike.core.keys import digest


@dataclass
class Origins:
    stamps: dict[str, str] = field(default_factory=dict)  # of each file or folder, when first read
    complete: bool = True  # false once a model may have read something else


_recording: ContextVar[Origins | None] = ContextVar("origins", default=None)


def stamp(path: Path, without: str = "") -> str:
    """A key that changes whenever a file, or any in a folder, is written, replaced or removed.

    It has the time of the inode's last change, which no copy can preserve.
    """
    files = [Path(folder, name) for folder, _, names in os.walk(path) for name in names]
    found: list[object] = []
    for file in sorted(file for file in files or [path] if file.name != without):
        try:
            state = file.stat()
            found.append((str(file), state.st_size, state.st_mtime_ns, state.st_ctime_ns))
        except OSError:
            found.append(str(file))
    return digest(found)


@contextmanager
def recorded() -> Iterator[Origins]:
    token = _recording.set(origins := Origins())
    try:
        yield origins
    finally:
        _recording.reset(token)


def note(*sources: object) -> None:
    """Record those that are paths. A file is noted before it is read, in case it changes after."""
    if origins := _recording.get():
        for path in (s.expanduser().absolute() for s in sources if isinstance(s, Path)):
            origins.stamps.setdefault(str(path), stamp(path))


def note_unknown() -> None:
    if origins := _recording.get():
        origins.complete = False


def hub_cache() -> Path:
    from huggingface_hub.constants import HF_HUB_CACHE

    return Path(HF_HUB_CACHE)


def note_repository(repository: str, origin: str) -> None:
    """Record the local copy of a repository on the hub, unless `origin` names a folder."""
    folder = hub_cache() / "--".join(["models", *repository.split("/")])
    if folder.is_dir() and not Path(origin).exists() and not origin.startswith("local-dir:"):
        note(folder)
    else:
        note_unknown()
