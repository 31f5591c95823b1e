"""A set of source images or recordings with their labels and annotations."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from seealike.core.keys import digest
from seealike.core.labels import Space, words
from seealike.core.media import Modality
from seealike.stimuli import sounds
from seealike.stimuli.images import View, load, load_mask

Box = tuple[int, int, int, int]  # x0, y0, x1, y1: from 0, inclusive, in the squashed frame


@dataclass(frozen=True)
class Item:
    name: str  # the path within the data set
    path: Path
    content: str  # the key of the file's bytes, from which the item's seeds come
    label: str
    boxes: tuple[Box, ...] = ()
    masks: tuple[Path, ...] = ()  # of the object, or one for each instance of it
    ignore: Path | None = None  # a mask of what is neither object nor background
    mask_content: str = ""
    condition: str = ""  # as its file name gives it

    @cached_property
    def id(self) -> str:
        return digest(self.content, self.label, *filter(None, [self.condition]))

    def pixels(self, view: View = "square") -> np.ndarray:
        return load(self.path, self.content, view)

    def load(self) -> np.ndarray:
        """What observers get of it: its pixels, or its samples."""
        return sounds.load(self.path, self.content) if sounds.is_sound(self.path) else self.pixels()

    def regions(self) -> tuple[np.ndarray, np.ndarray]:
        """Where the object is, and where the background is, in the squashed frame."""
        inside = np.logical_or.reduce([load_mask(mask) for mask in self.masks])
        return inside, ~(inside | load_mask(self.ignore)) if self.ignore else ~inside


@dataclass(frozen=True)
class StimulusSet:
    """Items in an order in which every prefix is a fair sample of the classes."""

    name: str
    space: Space
    items: tuple[Item, ...]
    is_sample: bool = False
    modality: Modality = "vision"

    @cached_property
    def labels(self) -> frozenset[str]:
        return frozenset(item.label for item in self.items)

    @property
    def vocabulary(self) -> tuple[str, ...]:
        """The words that a listener chooses among; none for images."""
        if self.modality != "audio":
            return ()
        return tuple(sorted(self.labels)) if self.space == "own" else words()


def interleave(items: list[Item]) -> tuple[Item, ...]:
    """Deal the classes in turn. File names and row order play no part."""
    dealt: Counter[str] = Counter()
    place = {}
    for item in sorted(items, key=lambda item: item.id):
        place[item.id] = (dealt[item.label], digest(item.label))
        dealt[item.label] += 1
    return tuple(sorted(items, key=lambda item: place[item.id]))
