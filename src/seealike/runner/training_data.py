"""A recipe's data: its classes, its sources of batches, and what the record says of it."""

from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from seealike.core import labels
from seealike.core.errors import SeealikeError, some
from seealike.core.keys import digest
from seealike.core.media import Modality
from seealike.core.progress import log
from seealike.methods.training.pictures import Pictures
from seealike.methods.training.sources import Source
from seealike.methods.training.speech import Words
from seealike.methods.training.team import Team
from seealike.runner.recipe import Recipe
from seealike.stimuli.folders import find_images, inspect, splits, walk
from seealike.stimuli.images import View
from seealike.stimuli.listing import Entry, Listing
from seealike.stimuli.sounds import is_sound


@dataclass(frozen=True)
class TrainingData:
    """All that a training takes from its data, of whatever kind."""

    classes: tuple[str, ...]
    source: Source
    validation: Source | None
    bounds: tuple[float, float]  # of the inputs
    varies: bool  # whether an example differs from epoch to epoch
    about: dict[str, Any]  # with a `name`, and a quickly computed `key`
    verify: Callable[[Team], dict[str, Any]] = lambda team: {}  # a slow check, made once
    modality: Modality = "vision"


def _held_out(recipe: Recipe, found: Listing) -> dict[Path, Entry]:
    names = {path: path.relative_to(found.root).as_posix() for path in found.entries}
    entries = {p: e for p, e in found.entries.items() if fnmatchcase(names[p], recipe.hold_out)}
    if recipe.hold_out and not 0 < len(entries) < len(names):
        raise SeealikeError(
            f"hold_out = '{recipe.hold_out}' matches {len(entries)} of {len(names)} files. They "
            f"have names like {min(names.values())}, and * stands for any letters."
        )
    return entries


def _noises(recipe: Recipe, found: Listing) -> list[Path]:
    if not (recipe.noise and found.spoken):
        return []
    if not (paths := sorted(filter(is_sound, walk(Path(recipe.noise).expanduser())))):
        raise SeealikeError(f"{recipe.noise} holds no sounds to use as noise.")
    return paths


def training_data(recipe: Recipe) -> TrainingData:
    training, own_split = splits(recipe.data)
    found = find_images(training, annotations=False)
    space, identifier = labels.resolve(
        {entry.label for entry in found.entries.values()}, found.spoken
    )
    classes = tuple(sorted(set(identifier.values())))
    if len(classes) < 2:
        raise SeealikeError(
            f"Training needs two classes or more, and {training} has fewer. Put the files in "
            "one folder for each class, or list them in a labels.csv."
        )
    index = {name: number for number, name in enumerate(classes)}
    entries = _held_out(recipe, found)
    paths = sorted(found.entries.keys() - entries.keys())
    targets = [index[identifier[found.entries[path].label]] for path in paths]

    validation, noises = None, _noises(recipe, found)
    if held_out := recipe.hold_out or recipe.validation or own_split:
        entries = entries or find_images(held_out, annotations=False).entries
        answer = {entry.label: labels.identify(entry.label, space) for entry in entries.values()}
        if unknown := sorted(label or "none" for label in answer if answer[label] not in index):
            raise SeealikeError(f"{held_out} has labels that {training} lacks: {some(unknown)}.")
        view: View = "squash" if recipe.augmentation == "crop" else "square"
        held = [*entries], [index[answer[entry.label]] for entry in entries.values()]
        validation = Words(*held) if found.spoken else Pictures(*held, "none", view)

    def verify(team: Team) -> dict[str, Any]:
        others = list(entries)
        parts = team.gather(lambda: inspect(team.share([*paths, *others, *noises])))
        contents = {path: key for part in parts for path, key in part.items()}
        seen = {contents[path] for path in paths}
        if (leaked := [path.name for path in others if contents[path] in seen]) and team.leads:
            log.warning("These validation files are also training files: %s.", some(leaked))
        return {"content": digest([contents[path] for path in paths], targets)}

    listing = [(path.relative_to(found.root).as_posix(), path.stat().st_size) for path in paths]
    listing += [(path.name, path.stat().st_size) for path in noises]
    about = {
        "name": f"{found.root.parent.name}/train" if found.name == "train" else found.name,
        "path": str(Path(training).absolute()),
        "examples": len(paths),
        "classes": len(classes),
        "labels": space,
        "validation": str(held_out or ""),
        "key": digest(listing, targets, classes),
    }
    if found.spoken:
        snr = (min(recipe.snr), max(recipe.snr)) if recipe.snr else None
        words = Words(paths, targets, snr, noises, recipe.quiet)
        return TrainingData(classes, words, validation, (-1, 1), bool(snr), about, verify, "audio")
    source = Pictures(paths, targets, recipe.augmentation)
    return TrainingData(
        classes, source, validation, (0, 1), recipe.augmentation != "none", about, verify
    )
