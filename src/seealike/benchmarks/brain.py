"""Brain predictivity: how well does a model's best stage predict a region's responses?"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from pydantic import PositiveFloat

from seealike.benchmarks.base import Benchmark, Headline, Measured, Plot, Scoring, Speed
from seealike.benchmarks.brain_scores import METRIC, score_pictures, score_sounds
from seealike.benchmarks.job import Job
from seealike.core.errors import SeealikeError, Unsupported, suggest
from seealike.core.keys import digest_file
from seealike.core.records import Result, Score
from seealike.core.settings import Several
from seealike.methods import voxels
from seealike.stimuli.recordings import Recordings, load_recordings
from seealike.stimuli.sets import Item, StimulusSet

if TYPE_CHECKING:
    from seealike.benchmarks.brain_library import Region
    from seealike.models.hooks import Site

PUBLIC = {
    "V1": "FreemanZiemba2013public.V1-pls",
    "V2": "FreemanZiemba2013public.V2-pls",
    "V4": "MajajHong2015public.V4-pls",
    "IT": "MajajHong2015public.IT-pls",
}


def time_averaged(job: Job, files: Sequence[Path], site: "Site") -> np.ndarray:
    """Sounds x features: a stage's response to each sound, averaged over time."""
    if job.engine.model.spec.modality != "audio":
        raise Unsupported(f"The recordings are of sounds, and {job.name} takes pictures.")
    network = job.engine.network(site)
    # Whisper's frames span 30 s, of which the clip is the first 2.
    share = 1 / 15 if job.engine.model.preprocess.recipe["front_end"].startswith("mel") else 1

    def averaged(clips: Any) -> Any:
        if (values := network(clips)).ndim == 2:
            return values
        values = values.mT if values.ndim == 3 else values  # a sequence has time before channels
        return values[..., : round(share * values.shape[-1])].mean(-1).flatten(1)

    clips = (Item(file.name, file, digest_file(file), "").load() for file in files)
    return np.concatenate(list(job.engine.map(averaged, clips)))


class Brain(Benchmark):
    name = "brain"
    headline = Headline(
        METRIC,
        "Brain predictivity",
        higher_is_better=True,
        meaning="The share of the reliable variance in a region's responses that a regression "
        "from the model's best stage predicts, averaged over regions. The stage is chosen on "
        "other data than it is scored on.",
    )
    plot = Plot("stage_fit", "stage, from first to last", "fit, for choosing the stage")
    cites = ("schrimpf2018", "kell2018")
    modalities = ("vision", "audio")
    needs_clean_accuracy = False  # an untrained network is a fair baseline here

    recordings: str = ""  # a lab's own folder; by default Brain-Score's public recordings
    regions: Several[str] = ("all",)
    stages: Several[str] = ("all",)
    degrees: PositiveFloat = 8  # of a lab's own pictures, as they were shown
    model_degrees: PositiveFloat = 8  # that a model's input is taken to span
    download: bool = False

    @property
    def shortened(self) -> bool:
        return self.images is not None and not self.recordings

    def _chosen(self, known: Collection[str]) -> list[str]:
        asked = {name.casefold() for name in self.regions}
        for name in asked - {"all", *map(str.casefold, known)}:
            hint = suggest(name, known) or f" They have {', '.join(known)}."
            raise SeealikeError(f"The recordings have no region '{name}'.{hint}")
        return [name for name in known if "all" in asked or name.casefold() in asked]

    @cached_property
    def own(self) -> Recordings | None:
        if not self.recordings:
            return None
        own = load_recordings(self.recordings)
        return replace(own, regions={name: own.regions[name] for name in self._chosen(own.regions)})

    @property
    def sounds(self) -> Recordings | None:
        return self.own if self.own and self.own.of_sounds else None

    @cached_property
    def visual_regions(self) -> list["Region"]:
        own, names = self.own, self.own.regions if self.own else self._chosen(PUBLIC)

        from seealike.benchmarks.brain_library import own_region, public_region

        if own:
            return [own_region(name, own, self.images, self.degrees) for name in names]
        return [public_region(name, PUBLIC[name], self.images, self.download) for name in names]

    def select(self, data: StimulusSet) -> Sequence[Item]:
        return ()  # the recordings bring their own stimuli

    def inputs(self, data: StimulusSet) -> object:
        if self.sounds:
            voxels.complete_voxels(self.sounds)
            return self.sounds.key
        return [region.key for region in self.visual_regions]

    def _sites(self, job: Job) -> dict[str, "Site"]:
        model = job.engine.model
        return dict(map(model.stage, model.stages if self.stages == ("all",) else self.stages))

    def measure(self, job: Job) -> Measured:
        return self._listen(job, self.sounds) if self.sounds else self._look(job)

    def _listen(self, job: Job, own: Recordings) -> Measured:
        def compute(batch: list["Site"]) -> pd.DataFrame:
            features = time_averaged(job, own.files, batch[0])
            return voxels.by_participant(features, own, job.seed).assign(unit=str(batch[0]))

        sites, task = self._sites(job), job.task(self.name, self.version, own.key)
        fits = job.rows(
            "brain", task, [*sites.values()], compute, chunk=1, key=str, fetch=str, noun="fit"
        )
        fits["stage"] = fits.pop("unit").map({str(site): name for name, site in sites.items()})
        method = (
            f"Responses to {len(own.files)} sounds ('{own.name}') were predicted voxel by voxel "
            f"from time-averaged features, by ridge regression over {voxels.SPLITS} half splits. "
            "r squared was corrected for the voxel's and the prediction's reliability. Each "
            "participant's median voxel was scored at the stage that was best for the others, and "
            "intervals are over participants."
        )
        return Measured({"measures": _best(fits), "stages": fits}, {"method": method})

    def _look(self, job: Job) -> Measured:
        from seealike.benchmarks.brain_pictures import Predictivity

        if job.engine.model.spec.modality != "vision":
            raise Unsupported(f"The recordings are of pictures, and {job.name} takes sounds.")
        predictivity = Predictivity(job, self._sites(job), self.model_degrees, self.version)
        tables = predictivity.tables(self.visual_regions)
        listed = "; ".join(
            f"{row.identifier}, version {row.version}, {row.images:,} images, "
            f"ceiling {row.ceiling:.3f}"
            for row in tables["measures"].itertuples()
        )
        source = f"the recordings '{self.own.name}'" if self.own else "its public recordings"
        method = (
            f"brainscore-vision {tables['measures']['library'][0]} was run on {source} ({listed}), "
            f"for a field of view of {self.model_degrees:g} degrees. Half of the images chose each "
            "region's stage. The other half scored it, by partial least squares over ten splits, "
            "as the median unit's r squared over the ceiling. "
            "Its t intervals resample the test images."
        )
        return Measured(tables, {"method": method})

    def score(self, scoring: Scoring) -> Iterator[Score]:
        return (score_pictures if "predictions" in scoring.tables else score_sounds)(scoring)

    def describe(self, results: Sequence[Result]) -> str:
        return results[0].notes["method"] if results else ""

    def seconds(self, job: Job, speed: Speed) -> float:
        """The forward passes alone."""
        if self.sounds:
            return len(self.sounds.files) * len(self._sites(job)) * speed.forward
        images = sum(len(region.images) for region in self.visual_regions)
        return images * (len(self._sites(job)) / 2 + 1) * speed.forward


def _best(fits: pd.DataFrame) -> pd.DataFrame:
    found = {name: voxels.held_out(rows) for name, rows in fits.groupby("region", sort=False)}
    rows = [(region, stage, values.mean()) for region, (stage, values) in found.items()]
    return pd.DataFrame(rows, columns=["region", "stage", "score"])


def predict_voxels(
    features: Mapping[str, np.ndarray], recordings: str | Path, seed: int = 0
) -> pd.DataFrame:
    """Each region's `score` and `best_stage`, from any model's sounds x features by stage.

    The rows of each array follow the `stimuli.csv` of the `recordings`.
    """
    own = load_recordings(recordings)
    if not features:
        raise SeealikeError("Give the features of at least one stage.")
    fits = [voxels.by_participant(x, own, seed).assign(stage=name) for name, x in features.items()]
    return _best(pd.concat(fits)).rename(columns={"stage": "best_stage"})
