"""A lab's own neural responses to pictures or sounds. docs/brain.md describes the folder."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from scipy.io import loadmat

from seealike.core.errors import SeealikeError
from seealike.core.keys import digest, digest_array
from seealike.core.text import Row, read_table, require_one_spelling
from seealike.stimuli.folders import FileIndex, inspect, walk
from seealike.stimuli.images import SUFFIXES
from seealike.stimuli.sounds import SUFFIXES as SOUNDS

LAYOUT = "stimuli.csv, units.csv, and responses.npy or responses.mat"
MOST_VALUES = 2_000_000_000  # 16 GB in memory


@dataclass(frozen=True)
class Recordings:
    """A unit is a neuron, an electrode or a voxel."""

    name: str
    files: tuple[Path, ...]
    contents: tuple[str, ...]  # the key of each file's bytes
    labels: tuple[str, ...]  # the classes to balance splits by; they may all be empty
    responses: np.ndarray  # stimuli x units x repetitions, with NaN for a missing trial
    regions: dict[str, np.ndarray]  # the indices of each region's units
    participants: np.ndarray  # of each unit

    @property
    def of_sounds(self) -> bool:
        return self.files[0].suffix.lower() in SOUNDS

    @cached_property
    def key(self) -> str:
        regions = {name: units.tolist() for name, units in self.regions.items()}
        about = self.contents, self.labels, regions, self.participants.tolist()
        return digest(about, self.responses.shape, digest_array(self.responses))


def load_recordings(folder: str | Path) -> Recordings:
    folder = Path(folder).expanduser()
    found = {path.name.casefold(): path for path in folder.iterdir()} if folder.is_dir() else {}
    arrays = [found[name] for name in ("responses.npy", "responses.mat") if name in found]
    if len(arrays) != 1 or not {"stimuli.csv", "units.csv"} <= found.keys():
        raise SeealikeError(f"{folder} is not a folder of recordings: those hold {LAYOUT}.")
    stimuli = read_table(found["stimuli.csv"], ["file"])
    units = read_table(found["units.csv"], ["region"])
    responses = _read_array(arrays[0])
    if (
        responses.ndim != 3
        or responses.shape[:2] != (len(stimuli), len(units))
        or not responses.size
    ):
        raise SeealikeError(
            f"{arrays[0]} is {' x '.join(map(str, responses.shape))}. It must be stimuli x units "
            f"x repetitions, which by the two tables is {len(stimuli)} x {len(units)} x any."
        )
    responses = responses[:, :, ~np.isnan(responses).all(axis=(0, 1))]
    if responses.shape[2] < 2:
        raise SeealikeError(f"{arrays[0]} needs two repetitions or more, for the noise ceiling.")

    files = _files(stimuli)
    return Recordings(
        name=folder.resolve().name,
        files=tuple(files.values()),
        contents=tuple(files),
        labels=tuple(row.get("label", "").casefold() for row in stimuli),
        responses=responses,
        regions=_regions(units),
        participants=np.array([row.get("participant", "").casefold() for row in units]),
    )


def _read_array(path: Path) -> np.ndarray:
    try:
        if path.suffix.lower() == ".npy":
            arrays = [np.load(path, mmap_mode="r", allow_pickle=False)]
        else:
            variables = {k: v for k, v in loadmat(path).items() if not k.startswith("__")}
            arrays = [variables["responses"]] if "responses" in variables else [*variables.values()]
    except Exception:  # a parser may raise anything at a damaged file
        raise SeealikeError(
            f"{path} cannot be read. Save one array of numbers with numpy.save, or in MATLAB "
            "with save(..., '-v7')."
        ) from None
    if len(arrays) != 1 or getattr(arrays[0], "dtype", np.dtype(object)).kind not in "fiu":
        raise SeealikeError(f"{path} must hold one array of numbers.")
    if arrays[0].size > MOST_VALUES:
        raise SeealikeError(f"{path} has more than {MOST_VALUES:,} values. Keep fewer units.")
    if np.isinf(arrays[0]).any():
        raise SeealikeError(f"{path} has infinite values. Mark a missing trial with NaN.")
    return np.ascontiguousarray(arrays[0], np.float64)


def _files(rows: list[Row]) -> dict[str, Path]:
    """The stimuli in the table's order, by the key of their bytes."""
    paths: list[Path] = []
    index = FileIndex(walk(folder := rows[0].path.parent))
    for row in rows:
        typed = folder / row["file"].replace("\\", "/")
        paths.append(path := typed if typed.is_file() else index.find(row, "file"))
        if path.suffix.lower() not in (SOUNDS if paths[0].suffix.lower() in SOUNDS else SUFFIXES):
            raise row.error(f"'{row['file']}' is of another kind. Give pictures, or sounds.")
    contents, files = inspect(paths), dict[str, Path]()
    for row, path in zip(rows, paths, strict=True):
        if (key := contents[path]) in files:  # it would be both trained and tested on
            raise row.error(
                f"'{row['file']}' is {files[key].name} again. Give each stimulus one row, and put "
                "its repetitions along the array's last axis."
            )
        files[key] = path
    return files


def _regions(rows: list[Row]) -> dict[str, np.ndarray]:
    """A unit may be in several regions, or in none."""
    members: dict[str, list[int]] = {}
    for index, row in enumerate(rows):
        for name in dict.fromkeys(part.strip() for part in re.split(r"[;+]", row["region"])):
            if "/" in name:
                raise row.error(f"'{name}' has a slash. Join a unit's regions with +.")
            members.setdefault(name, []).append(index)
    named = {name: np.array(units) for name, units in members.items() if name}
    require_one_spelling(named, "region", rows[0].path)
    return named or {"all": np.arange(len(rows))}
