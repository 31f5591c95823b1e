"""Label spaces, and how a model's outputs become answers in one.

`imagenet.csv` lists the ILSVRC-2012 classes in sorted-wnid order, with their WordNet names and
their category in the 16-way task of Geirhos et al. (2018).
"""

import csv
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cache
from importlib.resources import files
from typing import Literal, NamedTuple

import numpy as np

from seealike.core.errors import SeealikeError, Unsupported, some, suggest

Space = Literal["imagenet", "categories16", "words793", "own", "unlabelled"]
Rule = Literal["mean", "sum", "max"]

CATEGORIES = (
    *("airplane", "bear", "bicycle", "bird", "boat", "bottle", "car", "cat"),
    *("chair", "clock", "dog", "elephant", "keyboard", "knife", "oven", "truck"),
)


class ImageNetClass(NamedTuple):
    wnid: str
    category: str  # one of the 16, or empty
    names: str


@cache
def imagenet() -> dict[str, ImageNetClass]:
    """The 1000 classes by wnid, in the order of torchvision's and timm's outputs."""
    lines = (files(__package__) / "imagenet.csv").read_text(encoding="utf-8").splitlines()
    return {row[0]: ImageNetClass(*row) for row in csv.reader(lines[1:])}


@cache
def words() -> tuple[str, ...]:
    """The 793 words of Feather et al. (2023), in the order of their networks' outputs 1 to 793."""
    return tuple((files(__package__) / "words.txt").read_text(encoding="utf-8").split())


def fold(label: str) -> str:
    """A label without the differences of case, spacing and Unicode form that people type."""
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFKC", label)).strip().casefold()


@cache
def _spellings() -> dict[str, list[str]]:
    """Every way to name a class. A class's first name outranks another's synonym."""
    first, synonyms = defaultdict(set), defaultdict(set)
    for index, (wnid, _, names) in enumerate(imagenet().values()):
        name, *others = names.split(",")
        for spelling in (wnid, str(index), name, names):
            first[fold(spelling)].add(wnid)
        for spelling in others:
            synonyms[fold(spelling)].add(wnid)
    return {spelling: sorted(wnids) for spelling, wnids in (synonyms | first).items()}


def wnids_of(label: str) -> list[str]:
    """The ImageNet classes that a wnid, a name or an index from 0 can mean."""
    folded = fold(label)
    prefix = re.match(r"n\d{8}\b", folded)
    return _spellings().get(prefix[0] if prefix else folded, [])


def display(label: str) -> str:
    """A label as a reader would say it."""
    return imagenet()[label].names.split(",")[0] if label in imagenet() else label


def resolve(labels: Collection[str], spoken: bool = False) -> tuple[Space, dict[str, str]]:
    """The one space that holds all these labels, and each label's identifier in it."""
    if not any(labels):
        return "unlabelled", {"": ""}
    folded = {label: fold(label) for label in labels}
    if spoken:
        return "words793" if set(folded.values()) <= set(words()) else "own", folded
    if set(folded.values()) <= set(CATEGORIES):
        return "categories16", folded
    meanings = {label: wnids_of(label) for label in labels}
    if not all(meanings.values()):
        return "own", folded
    for label, wnids in meanings.items():
        if len(wnids) > 1:
            options = " or ".join(f"{wnid} ({imagenet()[wnid].names})" for wnid in wnids)
            raise SeealikeError(f"The label '{label}' is ambiguous. Write {options}.")
    return "imagenet", {label: wnids[0] for label, wnids in meanings.items()}


def vocabulary(space: Space, own: Collection[str]) -> dict[str, str]:
    """Each way, folded, to write one answer of a space; `own` are those of a user's own space."""
    if space == "imagenet":
        return {text: wnids[0] for text, wnids in _spellings().items() if len(wnids) == 1}
    fixed = {"categories16": CATEGORIES, "words793": words()}
    return {fold(label): label for label in fixed.get(space, own)}


def identify(label: str, space: Space) -> str:
    """A label's identifier in a given space, or "" if it has none there."""
    if space != "imagenet":
        return fold(label)
    return wnids[0] if len(wnids := wnids_of(label)) == 1 else ""


def _answer(output: str, space: Space) -> str:
    """The answer that an output stands for, or "" where the space has none for it."""
    if space in ("own", "unlabelled"):
        return output if output in imagenet() else fold(output)
    if space == "words793":
        return fold(output) if fold(output) in words() else ""
    if space == "categories16" and fold(output) in CATEGORIES:
        return fold(output)
    wnids = wnids_of(output)
    if len(wnids) != 1:
        return ""
    return wnids[0] if space == "imagenet" else imagenet()[wnids[0]].category


class Readout:
    """Turns one model's logits into answers, matching classes by identifier."""

    def __init__(self, outputs: Sequence[str], space: Space, needed: Collection[str] = ()) -> None:
        members = defaultdict(list)
        for index, output in enumerate(outputs):
            if answer := _answer(output, space):
                members[answer].append(index)
        if missing := sorted(set(needed) - set(members) - {""}):
            unknown = [name for name in missing if name not in CATEGORIES and not wnids_of(name)]
            known = [*CATEGORIES, *map(display, members)]
            hint = suggest(unknown[0], known) if unknown else ""
            names = some([f"'{display(name)}'" for name in unknown or missing])
            raise Unsupported(
                f"The model has no output for the label {names}.{hint} Labels must all be "
                "ImageNet classes, all be among the 16 categories, or be the model's own `classes`."
            )
        self.members = {answer: np.array(indices) for answer, indices in members.items()}
        self.answers = np.array(list(members))
        self._sizes = np.array([len(indices) for indices in members.values()])
        self._order = np.concatenate(list(self.members.values()))
        self._starts = np.cumsum(self._sizes) - self._sizes

    def evidence(self, logits: np.ndarray, rule: Rule = "mean") -> np.ndarray:
        """Each answer's pooled log probability, up to a constant per row."""
        grouped = logits[:, self._order].astype(np.float64)
        if rule == "max":
            return np.maximum.reduceat(grouped, self._starts, axis=1)
        total = np.logaddexp.reduceat(grouped, self._starts, axis=1)
        return total - np.log(self._sizes) if rule == "mean" else total

    def decide(self, logits: np.ndarray, rule: Rule = "mean") -> np.ndarray:
        """The answer to each row. `rule` pools the probabilities within a category."""
        return self.answers[self.evidence(logits, rule).argmax(1)]

    def output_for(self, answer: str, logits: np.ndarray) -> int:
        """The strongest output, in one row of logits, that stands for `answer`."""
        members = self.members[answer]
        return int(members[logits[members].argmax()])
