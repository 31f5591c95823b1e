"""Dividing each class's images into those to fit on and those that are held out."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from seealike.core import labels
from seealike.core.errors import SeealikeError, Unsupported, some, suggest
from seealike.stimuli.sets import Item, StimulusSet

FEWEST = 10, 5  # images of a class to fit on, and to hold out


class Division(NamedTuple):
    fit: list[Item]
    held: list[Item]


def find_label(known: Collection[str], typed: str, owner: str) -> str:
    """The label of a class, however it was written."""
    meanings = [label for label in (labels.fold(typed), *labels.wnids_of(typed)) if label in known]
    if not meanings:
        names = sorted(map(labels.display, known))
        hint = suggest(typed, names) or f" It has {some(names, 12)}."
        raise SeealikeError(f"{owner} has no class '{typed}'.{hint}")
    return meanings[0]


def _divide(items: list[Item]) -> Division:
    """By a top folder `train` if there is one, and otherwise every third image is held out."""
    marks = [not item.name.casefold().startswith("train/") for item in items]
    if len(set(marks)) == 1:
        marks = [place % 3 == 2 for place in range(len(items))]
    return Division(*([i for i, m in zip(items, marks, strict=True) if m == h] for h in (0, 1)))


def divide(data: StimulusSet, classes: Sequence[str] = ()) -> dict[str, Division]:
    """The named classes, or else all that have enough images."""
    by_label = defaultdict(list)
    for item in data.items:
        by_label[item.label].append(item)
    asked = [find_label(data.labels, name, data.name) for name in classes]
    divisions = {label: _divide(by_label[label]) for label in asked or by_label}
    enough = {
        label: division
        for label, division in divisions.items()
        if len(division.fit) >= FEWEST[0] and len(division.held) >= FEWEST[1]
    }
    if not enough or (asked and len(enough) < len(divisions)):
        sizes = Counter({label: len(by_label[label]) for label in divisions if label not in enough})
        has = some(
            [f"{labels.display(label)} has {size}" for label, size in sizes.most_common()], 3
        )
        raise Unsupported(
            f"Concepts need at least {sum(FEWEST)} images of a class: {FEWEST[0]} to fit on and "
            f"{FEWEST[1]} to hold out. 100 or more is better. In {data.name}, {has}."
        )
    return enough
