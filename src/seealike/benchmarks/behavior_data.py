"""Matching people's trials to the images that are present."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from seealike.core.errors import SeealikeError, some
from seealike.core.progress import log
from seealike.core.records import TRIAL_COLUMNS, trial_status
from seealike.stimuli import model_vs_human as published
from seealike.stimuli.sets import Item


@dataclass(frozen=True)
class Matched:
    stimuli: pd.DataFrame  # a row per image: its set, level and texture, and whether it is scored
    humans: pd.DataFrame  # in the shared trial columns
    counts: list[str]  # a sentence for each set


def _catalogue(items: list[Item], name: str) -> pd.DataFrame:
    rows = []
    for item in items:
        dataset = published.set_name(name) or published.set_of(item.path)
        rows.append(
            {
                "item": item.id,
                "dataset": dataset,
                "level": published.level(dataset, item.condition),
                "image": published.image_key(item.path.name),
                "file": item.path.name,
                "target": item.label,
                "texture": published.texture_of(item.path.name),
            }
        )
    return pd.DataFrame(rows)


def _nearby_trials(items: list[Item]) -> Path | None:
    """A `raw-data` folder beside the sets, where `seealike data` and the authors put it."""
    folders = (folder / "raw-data" for folder in items[0].path.parents[1:5])
    return next((folder for folder in folders if any(folder.glob("*/*_subject-*"))), None)


def _join(images: pd.DataFrame, trials: pd.DataFrame) -> pd.DataFrame:
    """One set's trials on the images present. Every observer must have seen the same ones."""
    keys = ["level", "image"] if images["level"].any() else ["image"]
    for row in images[images.duplicated(keys)].itertuples():
        raise SeealikeError(f"Two images of {row.dataset} are called {row.image}.")
    theirs = trials[["observer", *keys, "target", "response", "time"]]
    joined = theirs.merge(images, on=keys, suffixes=("_human", ""))
    for row in joined[joined["target_human"] != joined["target"]].itertuples():
        raise SeealikeError(
            f"{row.image} is a {row.target} here, but a {row.target_human} for {row.observer}."
        )
    for row in joined[joined.duplicated(["observer", "item"])].itertuples():
        raise SeealikeError(f"{row.observer} saw {row.image} in several conditions; say which.")
    everyone = set(joined["image"] + joined["level"])
    for observer in trials["observer"].unique():
        mine = joined[joined["observer"] == observer]
        if missing := sorted(everyone - set(mine["image"] + mine["level"])):
            raise SeealikeError(
                f"{observer} has no trial for {some(missing, 3)}, which others saw. Consistency "
                "needs the same images for everyone: complete that file, or take it out."
            )
    return joined


def match(items: list[Item], humans: str, name: str = "") -> Matched:
    """`humans` is a trial file or folder; if empty, one is looked for. `name` names the set."""
    stimuli = _catalogue(items, name)
    source = Path(humans).expanduser() if humans else _nearby_trials(items)
    files = published.trial_files(source) if source else {}
    present = set(stimuli["dataset"])
    if humans and len(present) == len(files) == 1 and not present & {*files, *published.SETS}:
        stimuli = _catalogue(items, *files)  # a renamed folder, and only one set it can be
    if humans and not set(stimuli["dataset"]) & set(files):
        raise SeealikeError(
            f"{humans} has trials for {some([*files])}, but the images are of {some([*present])}. "
            "If their folder was renamed, name the set with behavior.dataset."
        )
    stimuli["condition"] = (stimuli["dataset"] + "/" + stimuli["level"]).str.rstrip("/")
    stimuli["kept"] = list(map(published.is_kept, stimuli["dataset"], stimuli["level"]))

    parts, counts = [], []
    for dataset, images in stimuli.groupby("dataset"):
        text = f"{dataset}: {len(images):,} images, {images['kept'].sum():,} in scored conditions"
        if dataset in files:
            trials = published.read_trials(dataset, files[dataset])
            parts.append(joined := _join(images, trials))
            if joined.empty:
                raise SeealikeError(f"No trial in {source} names one of the images of {dataset}.")
            text += (
                f"; {len(joined):,} of {len(trials):,} trials by {trials['observer'].nunique()} "
                f"people match {joined['item'].nunique():,} of them"
            )
        else:
            text += "; no human trials"
        log.info("%s.", text)
        counts.append(f"{text}.")
    people = pd.concat(parts) if parts else pd.DataFrame(columns=TRIAL_COLUMNS)
    status = trial_status(people["response"])
    people = people.assign(
        observer_kind="human", stimulus="", generator="", stage="", status=status
    )
    people = people[list(TRIAL_COLUMNS)].sort_values(["observer", "item"], ignore_index=True)
    # Models are scored on what people saw, so that every row of a table is about the same images.
    stimuli["scored"] = stimuli["item"].isin(people["item"]) | people.empty
    return Matched(stimuli, people, counts)
