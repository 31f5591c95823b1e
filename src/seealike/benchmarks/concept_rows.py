"""Measuring one class for the concepts benchmark."""

from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from seealike.benchmarks.job import Job
from seealike.core.errors import Unsupported
from seealike.core.keys import digest, digest_array
from seealike.methods.concepts import Learner, strongest
from seealike.methods.factorization import Reducer
from seealike.models.hardware import exact
from seealike.models.split import Split
from seealike.stimuli.holdout import Division
from seealike.stimuli.sets import Item

if TYPE_CHECKING:
    from seealike.benchmarks.concepts import Concepts

PROBES = 3  # held-out images kept of each concept, for a study


def measure_class(
    settings: "Concepts", job: Job, split: Split, division: Division
) -> dict[str, pd.DataFrame]:
    """The tables `measures`, `stability` and `concepts`."""
    with exact(job.engine.device):
        learner = Learner(split, division.fit, job.readout, job.seed)
        kinds = [kind for kind in settings.reducers if kind != "nmf" or not learner.signed]
        if not kinds:
            raise Unsupported(
                f"'{split.name}' has negative features: add semi_nmf to the reducers."
            )
        reducers = {"none": learner.no_concepts()}
        room = min(learner.features.map.shape[-1], learner.features.map[..., 0].numel())
        for count in sorted({settings.concepts, *(c for c in settings.counts if c <= room)}):
            factorization = learner.factorization(count)
            reducers |= {f"{kind}/{count}": factorization.fit(kind) for kind in kinds}

        shown = {kind: reducers[f"{kind}/{settings.concepts}"] for kind in kinds}
        measures, held_maps = [], defaultdict(list)
        for items, features in learner.held_out(division.held):
            measures.append(learner.fidelity(items, features, reducers))
            for kind, reducer in shown.items():
                held_maps[kind].append(reducer.scores(features.map).cpu().numpy())
        pictures = []
        for kind, reducer in shown.items():
            fitted = reducer.scores(learner.features.map).cpu().numpy()
            roles = {
                "prototype": (learner.items, fitted, settings.prototypes),
                "probe": (division.held, np.concatenate(held_maps[kind]), PROBES),
            }
            examples = pd.concat(
                _examples(*given).assign(role=role) for role, given in roles.items()
            )
            pictures.append(_of_reducer(examples, learner, reducer))
        stability = [
            {"condition": kind, "seed": seed, "stability": value}
            for seed in range(settings.seeds)
            for kind, value in learner.stability(kinds, settings.concepts, seed).items()
        ]
    concepts = pd.concat(pictures, ignore_index=True)
    by_id = {item.id: item for item in (*learner.items, *division.held)}
    keys = {i: job.store.save_stimulus(by_id[i].pixels()) for i in concepts["item"].unique()}
    concepts["picture"] = concepts["item"].map(keys)
    return {
        "measures": pd.concat(measures, ignore_index=True),
        "stability": pd.DataFrame(stability),
        "concepts": concepts,
    }


def _examples(items: Sequence[Item], maps: np.ndarray, count: int) -> pd.DataFrame:
    """The images in which each concept is strongest, with its map in each."""
    return pd.DataFrame(
        {
            "concept": concept,
            "item": items[index].id,
            "score": maps[index, ..., concept].mean(),
            "map": maps[index, ..., concept].ravel(),
            "map_rows": maps.shape[1],
        }
        for concept, indices in enumerate(strongest(maps, count))
        for index in indices
    )


def _of_reducer(examples: pd.DataFrame, learner: Learner, reducer: Reducer) -> pd.DataFrame:
    # People's answers are tied to this key, and so count only for the concepts that they saw.
    key = digest(reducer.kind, digest_array(reducer.vectors.cpu().numpy()))
    weights = learner.weights(reducer)[examples["concept"].to_numpy(), 0]
    return examples.assign(condition=reducer.kind, explainer=key, weight=weights)
