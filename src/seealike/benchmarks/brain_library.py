"""All that touches the brainscore-vision library.

Left alone, it installs packages, looks for cloud credentials, downloads, and reuses whatever it
once stored under a name. Inside `guarded` it does none of that.
"""

import io
import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr
from dataclasses import dataclass
from functools import cached_property, partial
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
from PIL import Image

from seealike.core.errors import SeealikeError, describe
from seealike.core.keys import digest, digest_array
from seealike.core.media import SIZE
from seealike.core.progress import log
from seealike.stimuli.images import decode
from seealike.stimuli.recordings import Recordings

try:
    with warnings.catch_warnings(action="ignore"):
        import brainscore_vision as library
        from brainscore_core.supported_data_standards.brainio import fetch
        from brainscore_core.supported_data_standards.brainio.assemblies import NeuroidAssembly
        from brainscore_core.supported_data_standards.brainio.stimuli import StimulusSet
        from brainscore_vision.benchmark_helpers.neural_common import NeuralBenchmark
        from brainscore_vision.benchmark_helpers.screen import ImageConverter
except ImportError as error:
    raise SeealikeError(
        f"The brain benchmark needs Brain-Score: pip install '.[brainscore]'. {describe(error)}"
    ) from None

VERSION = version("brainscore-vision")
COMPONENTS = 25  # of the library's partial least squares
FEWEST_IMAGES = 80  # so that half of them still leave 36 to fit those components, and 4 to test


def _download(allowed: bool, fetcher: Any) -> None:
    from botocore import UNSIGNED
    from botocore.config import Config

    missing = f"Brain-Score's file {fetcher.output_filename} is missing."
    if not allowed:
        raise SeealikeError(
            f"{missing} Add --set brain.download=true to fetch it from {fetcher.location}, and the "
            "files that go with it; or point BRAINIO_HOME at a copy of them; or score your own "
            "recordings, with --set brain.recordings=FOLDER."
        )
    try:
        fetcher.download_boto_config(Config(signature_version=UNSIGNED))
    except Exception as error:
        raise SeealikeError(
            f"{missing} It could not be downloaded from {fetcher.location}. {describe(error)}"
        ) from None


@contextmanager
def guarded(download: bool = False) -> Iterator[None]:
    with (
        mock.patch.dict(os.environ, BS_INSTALL_DEPENDENCIES="no", RESULTCACHING_DISABLE="1"),
        mock.patch.object(fetch.BotoFetcher, "download_boto", lambda f: _download(download, f)),
        warnings.catch_warnings(action="ignore"),
    ):
        yield


@dataclass
class Region:
    """One region's recordings, as the library's benchmark."""

    name: str
    benchmark: Any
    limit: int | None = None

    def __post_init__(self) -> None:
        if len(self.images) < FEWEST_IMAGES:
            raise SeealikeError(
                f"The brain benchmark needs {FEWEST_IMAGES} images, and {self.name} has "
                f"{len(self.images)}. Check --limit and the recordings."
            )

    @property
    def _assembly(self) -> Any:
        return self.benchmark._assembly

    @cached_property
    def _stratum(self) -> str | None:
        """The coordinate by which the benchmark balances its splits."""
        return self.benchmark._similarity_metric.cross_validation._stratification_coord

    @cached_property
    def _classes(self) -> pd.Series:
        ids = self._assembly["stimulus_id"].values
        classes = pd.Series(self._assembly[self._stratum].values if self._stratum else "", ids)
        return classes.sort_index(key=lambda index: index.map(lambda id_: digest(str(id_))))

    @cached_property
    def images(self) -> list[str]:
        """The stimuli, in an order in which every prefix is a fair sample of the classes."""
        turn = self._classes.groupby(self._classes).cumcount()
        return list(turn.sort_values(kind="stable").index[: self.limit])

    @cached_property
    def halves(self) -> tuple[list[str], list[str]]:
        """The images that choose the stage, and those that score it."""
        ordered = list(self._classes[self.images].sort_values(kind="stable").index)
        return ordered[1::2], ordered[::2]

    @cached_property
    def key(self) -> str:
        """Of the responses and the images, whose files the library checks against hashes."""
        about = self.benchmark.identifier, self.benchmark.version, self.benchmark._visual_degrees
        return digest(about, VERSION, self.images, digest_array(self._assembly.values))

    @cached_property
    def ceiling(self) -> Any:
        with guarded(), redirect_stderr(io.StringIO()):
            ceiling = self.benchmark.ceiling
        if not ceiling > 0:
            raise SeealikeError(
                f"The responses in {self.name} do not repeat (ceiling {float(ceiling):.2f}). "
                "Check that the array is stimuli x units x repetitions."
            )
        return ceiling

    def screen(self, ids: Sequence[str], degrees: float) -> tuple[tuple[Path, ...], float]:
        """The images' files, and how many times wider than they are a model's field of view is."""
        files = map(self._assembly.stimulus_set.get_stimulus, ids)
        return tuple(map(Path, files)), degrees / self.benchmark._visual_degrees

    def predict(self, ids: Sequence[str], features: np.ndarray) -> tuple[np.ndarray, pd.DataFrame]:
        """Run the benchmark on some images. Returns the median unit's correlation in each split,
        and the predicted and recorded responses to each split's test images."""
        chosen = self._assembly[{"presentation": np.isin(self._assembly["stimulus_id"], ids)}]
        chosen.attrs = {"stimulus_set": self._assembly.stimulus_set}
        classes = self._classes[list(ids)]
        balanced = self._stratum and _can_balance(classes)
        coords = {"stimulus_id": list(ids), self._stratum or "class": classes.to_numpy()}
        # The regression fails on fewer directions than it has components. Faint noise pads them.
        missing = max(COMPONENTS + 1 - features.shape[1], 0)
        noise = np.random.default_rng(0).normal(0, 1e-6 * features.std(), (len(ids), missing))
        seen = _assembly(np.hstack([features, noise]), coords, self.name)
        candidate = SimpleNamespace(  # its images were placed on the screen by `on_screen`
            start_recording=lambda *_, **__: None,
            visual_degrees=lambda: self.benchmark._visual_degrees,
            look_at=lambda *_, **__: seen,
        )
        tested: list[pd.DataFrame] = []
        with guarded(), redirect_stderr(io.StringIO()):
            metric = _pls(self._stratum if balanced else None)
            metric.correlation = partial(_keep, tested, metric.correlation)
            benchmark = NeuralBenchmark(
                identifier=f"{self.key}-{digest(list(ids), digest_array(features))}",
                assembly=chosen,
                similarity_metric=metric,
                visual_degrees=self.benchmark._visual_degrees,
                number_of_trials=self.benchmark._number_of_trials,
                ceiling_func=lambda: library.Score(1.0),  # it is applied when scoring
                version=self.benchmark.version,
            )
            splits = benchmark(candidate).raw.raw.median("neuroid").values.astype(float)
        return splits, pd.concat(tested, ignore_index=True)


def on_screen(path: Path, ratio: float) -> np.ndarray:
    """A stimulus padded with grey or cropped to a model's field of view, then resized."""
    image = ImageConverter("").apply_ratio(decode(path), ratio)
    return np.asarray(image.resize((SIZE, SIZE), Image.Resampling.BILINEAR))


def _keep(tested: list[pd.DataFrame], correlate: Any, predicted: Any, recorded: Any) -> Any:
    both = [a.sortby(["stimulus_id", "neuroid_id"]) for a in (predicted, recorded)]
    values = [list(a.transpose("presentation", "neuroid").values.astype("f4")) for a in both]
    rows = {"split": len(tested), "item": both[1]["stimulus_id"].values.astype(str)}
    tested.append(pd.DataFrame(rows | {"predicted": values[0], "recorded": values[1]}))
    return correlate(predicted, recorded)


def _can_balance(classes: pd.Series) -> bool:
    """Whether a tenth of the images can hold every class."""
    counts = classes.value_counts()
    return counts.min() >= 2 and len(counts) <= len(classes) / 10


def _pls(stratum: str | None) -> Any:
    return library.load_metric("pls", crossvalidation_kwargs={"stratification_coord": stratum})


def _assembly(values: np.ndarray, presentation: dict[str, Any], region: str) -> Any:
    units = values.shape[1]
    coords = {name: ("presentation", column) for name, column in presentation.items()}
    coords["neuroid_id"] = "neuroid", np.arange(units)
    coords["region"] = "neuroid", np.array([region] * units)
    return NeuroidAssembly(values, coords=coords, dims=["presentation", "neuroid"])


def public_region(name: str, identifier: str, limit: int | None, download: bool) -> Region:
    log.info("Loading Brain-Score's %s.", identifier)
    with guarded(download):
        return Region(name, library.load_benchmark(identifier), limit)


def own_region(name: str, recordings: Recordings, limit: int | None, degrees: float) -> Region:
    """A benchmark like the library's own, with its regression and its ceiling."""
    order = np.argsort(recordings.contents)  # so that the order of rows plays no part
    trials = recordings.responses[order][:, recordings.regions[name]]
    if gaps := int(np.isnan(trials).all(axis=2).any(axis=0).sum()):
        raise SeealikeError(
            f"{gaps} units of {name} have no trial at all for some stimulus. Leave out those "
            "stimuli or, by emptying their region, those units."
        )
    trials = trials[:, :, ~np.isnan(trials).all(axis=(0, 1))]
    ids, labels = (np.array(column)[order] for column in (recordings.contents, recordings.labels))
    stimuli = StimulusSet({"stimulus_id": ids, "object_name": labels})
    stimuli.identifier = digest(recordings.contents)
    stimuli.stimulus_paths = dict(zip(recordings.contents, recordings.files, strict=True))
    count, units, repeats = trials.shape

    def ceiling() -> Any:
        coords = {column: np.tile(stimuli[column].to_numpy(), repeats) for column in stimuli}
        coords["repetition"] = np.arange(repeats).repeat(count)
        every = _assembly(np.moveaxis(trials, 2, 0).reshape(-1, units), coords, name)
        return library.load_ceiling("internal_consistency")(every)

    with guarded():
        means = _assembly(np.nanmean(trials, 2), {"stimulus_id": ids, "object_name": labels}, name)
        means = means.assign_coords(time_bin=0).assign_attrs(stimulus_set=stimuli)
        benchmark = NeuralBenchmark(
            identifier=f"{name}-{digest(digest_array(trials), [*ids], [*labels])}-pls",
            assembly=means,
            similarity_metric=_pls("object_name" if len(set(labels)) > 1 else None),
            visual_degrees=degrees,
            number_of_trials=repeats,
            ceiling_func=ceiling,
            version=1,
        )
        return Region(name, benchmark, limit)
