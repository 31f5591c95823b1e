"""A recipe's data: its classes, its sources of batches, and what the record says of it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from seealike.core import labels
from seealike.core.errors import SeealikeError, some
from seealike.core.keys import digest
from seealike.core.progress import log
from seealike.methods.training.pictures import Pictures
from seealike.methods.training.sources import Source
from seealike.methods.training.team import Team
from seealike.runner.recipe import Recipe
from seealike.stimuli.folders import find_images, inspect, splits
from seealike.stimuli.images import View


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


def image_data(recipe: Recipe) -> TrainingData:
    training, own_split = splits(recipe.data)
    found = find_images(training, annotations=False)
    space, identifier = labels.resolve({entry.label for entry in found.entries.values()})
    classes = tuple(sorted(set(identifier.values())))
    if len(classes) < 2:
        raise SeealikeError(
            f"Training needs two classes or more, and {training} has fewer. Put the images in "
            "one folder for each class, or list them in a labels.csv."
        )
    index = {name: number for number, name in enumerate(classes)}
    paths = sorted(found.entries)
    targets = [index[identifier[found.entries[path].label]] for path in paths]

    validation = None
    if held_out := recipe.validation or own_split:
        entries = find_images(held_out, annotations=False).entries
        answer = {entry.label: labels.identify(entry.label, space) for entry in entries.values()}
        if unknown := sorted(label or "none" for label in answer if answer[label] not in index):
            raise SeealikeError(f"{held_out} has labels that {training} lacks: {some(unknown)}.")
        view: View = "squash" if recipe.augmentation == "crop" else "square"
        validation = Pictures(
            [*entries], [index[answer[e.label]] for e in entries.values()], "none", view
        )

    def verify(team: Team) -> dict[str, Any]:
        others = validation.paths if validation else []
        parts = team.gather(lambda: inspect(team.share([*paths, *others])))
        contents = {path: key for part in parts for path, key in part.items()}
        seen = {contents[path] for path in paths}
        if (leaked := [path.name for path in others if contents[path] in seen]) and team.leads:
            log.warning("These validation images are also training images: %s.", some(leaked))
        return {"content": digest([contents[path] for path in paths], targets)}

    listing = [(path.relative_to(found.root).as_posix(), path.stat().st_size) for path in paths]
    about = {
        "name": f"{found.root.parent.name}/train" if found.name == "train" else found.name,
        "path": str(Path(training).absolute()),
        "examples": len(paths),
        "classes": len(classes),
        "labels": space,
        "validation": str(held_out or ""),
        "key": digest(listing, targets, classes),
    }
    source = Pictures(paths, targets, recipe.augmentation)
    return TrainingData(
        classes, source, validation, (0, 1), recipe.augmentation != "none", about, verify
    )
