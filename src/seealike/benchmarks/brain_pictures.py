"""One model on Brain-Score's benchmarks: choosing each region's stage, then scoring it."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from seealike.benchmarks.brain_library import VERSION, Region, on_screen
from seealike.benchmarks.job import Job
from seealike.core.errors import Unsupported
from seealike.core.keys import digest
from seealike.methods.embedding import embed
from seealike.models.hooks import Site
from seealike.store.store import Tables

AT_ONCE = 256  # pictures that are decoded ahead
Pair = tuple[str, Region]  # a stage, and the region that it is to predict


class Predictivity:
    """`degrees` is the model's field of view, and `version` is the benchmark's."""

    def __init__(self, job: Job, sites: Mapping[str, Site], degrees: float, version: int) -> None:
        self.job, self.sites, self.degrees, self.version = job, sites, degrees, version
        self._look = lru_cache(maxsize=1)(self._embed)  # regions often share their images

    def _embed(self, files: tuple[Path, ...], ratio: float, stage: str) -> np.ndarray:
        with ThreadPoolExecutor(4) as pool:
            parts = (files[start : start + AT_ONCE] for start in range(0, len(files), AT_ONCE))
            show = partial(on_screen, ratio=ratio)
            pictures = (picture for part in parts for picture in pool.map(show, part))
            activations = self.job.engine.activations(pictures, self.sites[stage])
            return embed(activations, len(files), self.job.store.root)

    def _key(self, pair: Pair) -> str:
        return digest(str(self.sites[pair[0]]), pair[1].key)

    def _fit(self, pair: Pair) -> pd.DataFrame:
        stage, region = pair
        ids = region.halves[0]
        features = self._look(*region.screen(ids, self.degrees), stage)
        splits = region.predict(ids, features)[0] if features.size else np.full(1, np.nan)
        return pd.DataFrame({"splits": [splits], "value": pd.Series(splits).mean()})

    def _test(self, pair: Pair) -> pd.DataFrame:
        stage, region = pair
        features = self._look(*region.screen(region.images, self.degrees), stage)
        half = np.isin(region.images, region.halves[1])
        tested = region.predict(np.array(region.images)[half].tolist(), features[half])[1]
        whole_set = region.predict(region.images, features)[0]
        return tested.assign(whole_set=[whole_set] * len(tested), ceiling=float(region.ceiling))

    def _rows(
        self, step: str, work: Callable[[Pair], pd.DataFrame], pairs: Sequence[Pair], chunk: int
    ) -> pd.DataFrame:
        def compute(batch: list[Pair]) -> pd.DataFrame:
            return pd.concat([work(pair).assign(unit=self._key(pair)) for pair in batch])

        job = self.job
        task = job.task("brain", self.version, step, float(self.degrees))
        rows = job.rows(
            f"brain, {step}", task, pairs, compute, chunk=chunk, key=self._key, fetch=id, noun="fit"
        )
        names = [(self._key((stage, region)), region.name, stage) for stage, region in pairs]
        names_by_unit = pd.DataFrame(names, columns=["unit", "region", "stage"])
        return names_by_unit.merge(rows).drop(columns="unit")

    def tables(self, regions: Sequence[Region]) -> Tables:
        fits = self._rows(
            "choosing stages", self._fit, [*product(self.sites, regions)], len(regions)
        )
        usable = fits.dropna(subset="value")
        if usable["region"].nunique() < len(regions):
            raise Unsupported("No stage's response varies with the images.")
        best = usable.set_index("stage").groupby("region")["value"].idxmax()
        tested = self._rows(
            "scoring", self._test, [(best[region.name], region) for region in regions], 1
        )

        once = ["stage", "whole_set", "ceiling"]
        measures = tested.drop_duplicates("region")[["region", *once]].reset_index(drop=True)
        measures = measures.assign(
            images=[len(region.images) for region in regions],
            identifier=[region.benchmark.identifier for region in regions],
            version=[region.benchmark.version for region in regions],
            library=VERSION,
        )
        return {"measures": measures, "stages": fits, "predictions": tested.drop(columns=once)}
