"""Masking's test of interaction: do patches matter together as much as they do apart?"""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from seealike.benchmarks.base import Scoring
from seealike.benchmarks.job import Job
from seealike.core.records import Estimate, Score
from seealike.methods.masking import Fill, Masker
from seealike.stats.bootstrap import percentile, undefined
from seealike.stimuli.sets import Item

FEWEST_IMAGES = 4  # for a correlation


def measure(job: Job, items: Sequence[Item], size: int, fill: Fill, version: int) -> pd.DataFrame:
    """Each image's joint and summed effect of spaced patches on its leading logit."""
    from seealike.methods import attribution

    def effects(item: Item) -> tuple[str, str, float, float]:
        masker = Masker(item.pixels(), size, fill)
        logits = job.engine.logits([masker.pixels])
        output = job.readout.output_for(job.readout.decide(logits)[0], logits[0])
        return item.id, item.id, *attribution.interaction(job.engine, masker, output)

    def compute(batch: list[Item]) -> pd.DataFrame:
        return pd.DataFrame(map(effects, batch), columns=["unit", "item", "joint", "summed"])

    task = job.task("interaction", version, job.data.space, size, fill)
    rows = job.rows(f"interaction at {size} px", task, items, compute, chunk=8)
    return rows.drop(columns="unit").assign(size=size)


def _correlation(scoring: Scoring, effects: pd.DataFrame) -> Estimate:
    """Pearson's r over images, of the joint with the summed effect."""
    if len(effects) < FEWEST_IMAGES or not (effects.std() > 0).all():
        return undefined(f"It takes {FEWEST_IMAGES} images whose effects differ.", len(effects))
    x, y = (((c - c.mean()) / c.std()) for _, c in effects.items())
    moments = pd.concat([x, y, x * x, y * y, x * y], axis=1)
    mx, my, xx, yy, xy = scoring.bootstrap.means(moments).T
    spreads = (xx - mx * mx) * (yy - my * my)
    r = (xy - mx * my) / np.sqrt(np.where(spreads > 1e-12, spreads, np.nan))
    return percentile(r.clip(-1, 1), len(effects), (-1, 1))


def score(scoring: Scoring) -> Iterator[Score]:
    for size, rows in scoring.tables["interaction"].groupby("size"):
        effects = rows.groupby("item")[["joint", "summed"]].first()
        yield Score("interaction", _correlation(scoring, effects), f"patches/{size}", x=size)
