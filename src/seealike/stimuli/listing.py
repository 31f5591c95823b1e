"""What a data set says of its images, before any of them is decoded."""

from pathlib import Path
from typing import NamedTuple

from seealike.stimuli.sets import Box
from seealike.stimuli.sounds import is_sound


class Entry(NamedTuple):
    label: str  # as the data set writes it
    boxes: tuple[Box, ...] = ()
    masks: tuple[Path, ...] = ()
    ignore: Path | None = None


class Listing(NamedTuple):
    name: str
    root: Path  # the images' names start from here
    entries: dict[Path, Entry]

    @property
    def spoken(self) -> bool:
        return is_sound(next(iter(self.entries)))
