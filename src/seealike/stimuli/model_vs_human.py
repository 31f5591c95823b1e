"""The 17 data sets of model-vs-human (Geirhos et al. 2021): their names, files and trials."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from seealike.core.errors import SeealikeError, suggest
from seealike.core.labels import CATEGORIES
from seealike.core.text import MISSING, read_table

CC_BY = "CC BY 4.0"
IMAGENET = "ImageNet's terms: non-commercial research and education only"


class DataSet(NamedTuple):
    observers: int
    images: int
    # The undistorted baseline, and levels where people score about 20% or less. A set with
    # nothing to exclude has a single condition.
    excluded: tuple[str, ...] = ()
    terms: str = IMAGENET


def _eidolon(reaches: tuple[int, ...], coherence: int) -> DataSet:
    return DataSet(4, 1280, tuple(f"{reach}-{coherence}-10" for reach in reaches))


SETS = {
    "edge": DataSet(10, 160, terms=CC_BY),
    "silhouette": DataSet(10, 160, terms=CC_BY),
    "cue-conflict": DataSet(10, 1280, terms=CC_BY),
    "sketch": DataSet(7, 800, terms="MIT"),
    "stylized": DataSet(5, 800),
    "colour": DataSet(4, 1280, ("cr",)),
    "false-colour": DataSet(4, 1120, ("true",)),
    "contrast": DataSet(4, 1280, ("c100", "c03", "c01")),
    "high-pass": DataSet(4, 1280, ("inf", "0.55", "0.45", "0.4")),
    "low-pass": DataSet(4, 1280, ("0", "15", "40")),
    "phase-scrambling": DataSet(4, 1120, ("0", "150", "180")),
    "power-equalisation": DataSet(4, 1120, ("0",)),
    "rotation": DataSet(4, 1280, ("0",)),
    "eidolonI": _eidolon((1, 64, 128), 10),
    "eidolonII": _eidolon((1, 32, 64, 128), 3),
    "eidolonIII": _eidolon((1, 16, 32, 64, 128), 0),
    "uniform-noise": DataSet(4, 1280, ("0", "0.6", "0.9")),
}
# The folders' names in the repository of Geirhos et al. (2019).
ALIASES = {
    "edges": "edge",
    "filled-silhouettes": "silhouette",
    "style-transfer-preprocessed-512": "cue-conflict",
}
COLUMNS = (
    "subj",
    "session",
    "trial",
    "rt",
    "object_response",
    "category",
    "condition",
    "imagename",
)
_CATEGORY = "|".join(CATEGORIES)


def set_name(text: str) -> str:
    """A published set's own spelling; any other name as it is."""
    return ({name.lower(): name for name in SETS} | ALIASES).get(text.lower(), text)


def parse_long_name(name: str) -> tuple[str, str] | None:
    """The condition and category in a name like `0001_cop_dnn_c30_knife_10_n03041632_7380.png`."""
    found = re.match(rf"\d+_[^_]+_[^_]+_([^_]+)_({_CATEGORY})_", name)
    return (found[1], found[2]) if found else None


def set_of(image: Path) -> str:
    """The set of `<set>/<category>/<image>` or `<set>/dnn/session-1/<image>`."""
    if not parse_long_name(image.name):
        return set_name(image.parent.parent.name)
    folders = (folder.name for folder in image.parents)
    return set_name(
        next(n for n in folders if not re.fullmatch(rf"dnn|session-\d+|{_CATEGORY}", n))
    )


def image_key(name: str) -> str:
    """What identifies an image in any observer's file, without the trial and observer prefix."""
    if not parse_long_name(name):
        return name
    *_, before, last = name.split("_")
    return f"{before}_{last}" if before.startswith("n0") else last


def level(dataset: str, condition: str) -> str:
    """A condition by its value, so that 0.10 is 0.1. Empty in a set with a single condition."""
    if dataset in SETS and not SETS[dataset].excluded:
        return ""
    try:
        value = float(condition.replace(",", "."))
    except ValueError:
        return condition.lower()
    return "" if np.isnan(value) else f"{value:g}"


def is_kept(dataset: str, condition: str) -> bool:
    return dataset not in SETS or condition not in SETS[dataset].excluded


def texture_of(name: str) -> str:
    """The texture's category in a cue-conflict name like `cat7-elephant1.png`; otherwise empty."""
    found = re.fullmatch(rf"(?:{_CATEGORY})\d+-({_CATEGORY})\d+\.\w+", image_key(name))
    return found[1] if found else ""


def trial_files(source: Path) -> dict[str, list[Path]]:
    """The people's files in a `raw-data` folder, in one set's folder, or one such file; by set."""
    if not source.exists():
        raise SeealikeError(f"There is no file or folder {source}.")
    files = [source] if source.is_file() else sorted(source.rglob("[!.]*[sS]ubject-*.[cC][sS][vV]"))
    if not files:
        raise SeealikeError(f"{source} has no trial files like edge_subject-01_session_1.csv.")
    by_set: dict[str, list[Path]] = {}
    for path in files:
        prefix = re.match(r"(.+?)_subject-", path.name, re.IGNORECASE)
        by_set.setdefault(set_name(prefix[1] if prefix else path.parent.name), []).append(path)
    return by_set


def read_trials(dataset: str, files: list[Path]) -> pd.DataFrame:
    """People's trials on one set. A missed trial has the response `na`, and counts as wrong."""
    trials: list[dict] = []
    for path in files:
        before = len(trials)
        for row in read_table(path, ("subj", "object_response", "category", "imagename")):
            observer = row["subj"].lower()
            if not observer.startswith("subject-"):
                if not observer:
                    raise row.error("subj is empty.")
                continue  # a model's row
            target, response = row["category"].lower(), row["object_response"].lower()
            response = "na" if response in MISSING else response
            for label in {target, response} - {*CATEGORIES, "na"}:
                raise row.error(f"'{label}' is not a category.{suggest(label, CATEGORIES)}")
            trials.append(
                {
                    "observer": f"{dataset}/{observer}",
                    "level": level(dataset, row.get("condition", "")),
                    "image": image_key(row["imagename"]),
                    "target": target,
                    "response": response,
                    "time": row.measure("rt"),
                }
            )
        if len(trials) == before:
            raise SeealikeError(f"{path} has no row whose subj starts with 'subject-'.")
        if all(trial["response"] == "na" for trial in trials[before:]):
            raise SeealikeError(f"{path} has no answer in its column object_response.")
    table = pd.DataFrame(trials).drop_duplicates(["observer", "level", "image", "response"])
    for row in table[table.duplicated(["observer", "level", "image"])].itertuples():
        raise SeealikeError(f"{row.observer} has two different answers to {row.image}.")
    return table.reset_index(drop=True)
