"""A fitted concept explainer: making one, explaining an image with it, and its file."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import torch
from pydantic import BaseModel
from safetensors import SafetensorError
from safetensors.numpy import load, save

from seealike.core.errors import SeealikeError
from seealike.core.seals import BLANK, seal_tensors, unseal_tensors
from seealike.methods.concepts import Learner, strongest
from seealike.methods.factorization import Reducer
from seealike.methods.highlight import highlighted
from seealike.models.engine import Engine
from seealike.models.hardware import exact
from seealike.models.hooks import Site
from seealike.models.split import Split
from seealike.stimuli.sets import Item
from seealike.store.files import write_atomic

FORMAT = 1


class Fidelity(BaseModel):
    """Of one class's held-out images. The baseline keeps no concepts."""

    images: int
    agreement: float
    logit_error: float
    baseline_agreement: float
    baseline_logit_error: float


class About(BaseModel):
    format: int = FORMAT
    model: str
    model_key: str
    stage: str
    site: Site
    reducer: str
    fitted_on: int
    outputs: dict[str, int]  # for each class, the logit that is explained
    fidelity: dict[str, Fidelity]


class Local(NamedTuple):
    """One image and class. The contributions and the three parts of the rest make the logit."""

    scores: np.ndarray
    contributions: np.ndarray
    logit: float
    offset: float  # the head's output for a map without concepts: its bias, if it is linear
    curvature: float  # what the head makes of the concepts beyond their weights: 0, if linear
    lost: float  # what the reconstruction leaves out

    @property
    def remainder(self) -> float:
        return self.offset + self.curvature + self.lost


@dataclass(frozen=True)
class Explainer:
    split: Split
    about: About
    reducer: Reducer
    weights: np.ndarray  # concepts x classes
    prototypes: np.ndarray  # concepts x examples x pixels, highlighted

    @classmethod
    def fit(
        cls, learner: Learner, held: Sequence[Item], kind: str, count: int, prototypes: int
    ) -> Self:
        """Without a `kind`, NMF; or semi-NMF where features are negative."""
        split, kind = learner.split, kind or ("semi_nmf" if learner.signed else "nmf")
        with exact(split.engine.device):
            reducer = learner.factorization(count).fit(kind)
            maps = reducer.scores(learner.features.map).cpu().numpy()
            both = {"": reducer, "baseline_": learner.no_concepts()}
            rows = pd.concat(learner.fidelity(*batch, both) for batch in learner.held_out(held))
            weights = learner.weights(reducer)
        pictures = [
            highlighted([learner.features.images[i] for i in best], maps[best, :, :, concept], kind)
            for concept, best in enumerate(strongest(maps, prototypes))
        ]
        about = About(
            model=split.engine.model.spec.name,
            model_key=split.engine.model.subject.key,
            stage=split.name,
            site=split.site,
            reducer=kind,
            fitted_on=len(learner.items),
            outputs=learner.outputs,
            fidelity={str(label): _fidelity(mine) for label, mine in rows.groupby("target")},
        )
        return cls(split, about, reducer, weights, np.array(pictures))

    def explain(self, pixels: np.ndarray) -> tuple[np.ndarray, dict[str, Local]]:
        """An image's concept maps (concepts x rows x columns), and each class's account."""
        features = self.split.features([pixels])
        with exact(self.split.engine.device):
            maps = self.reducer.scores(features.map)
            replacements = (None, self.reducer.inverse(maps), self.reducer.inverse(0 * maps))
        logits = torch.cat([self.split.logits(features, r) for r in replacements]).cpu().numpy()
        scores, accounts = maps.mean((0, 1, 2)).cpu().numpy(), {}
        for (label, output), weights in zip(
            self.about.outputs.items(), self.weights.T, strict=True
        ):
            (logit, rebuilt, offset), parts = logits[:, output].tolist(), scores * weights
            curvature = rebuilt - offset - float(parts.sum())
            accounts[label] = Local(scores, parts, logit, offset, curvature, logit - rebuilt)
        return maps[0].permute(2, 0, 1).cpu().numpy(), accounts

    def save(self, path: Path) -> None:
        arrays = {"weights": self.weights, "prototypes": self.prototypes}
        arrays |= {name: getattr(self.reducer, name).cpu().numpy() for name in ("vectors", "mean")}
        contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
        write_atomic(
            path,
            seal_tensors(save(contiguous, {"explainer": self.about.model_dump_json()} | BLANK)),
        )

    @classmethod
    def load(cls, path: Path, engine: Engine) -> Self:
        try:
            about = About.model_validate_json(
                unseal_tensors(data := path.read_bytes())["explainer"]
            )
            arrays = load(data)
            weights, prototypes, *factors = (
                arrays[name] for name in ("weights", "prototypes", "vectors", "mean")
            )
        except (OSError, SafetensorError, ValueError, KeyError, TypeError):
            raise SeealikeError(
                f"{path} is missing, damaged or not an explainer. `seealike explain` writes one."
            ) from None
        if about.format > FORMAT:
            raise SeealikeError(f"{path} has format {about.format}: upgrade seealike to open it.")
        if about.model_key != engine.model.subject.key:
            raise SeealikeError(
                f"{path} was fitted on {about.model}, whose weights or preprocessing are not this "
                "model's. Fit a new one with --data."
            )
        reducer = Reducer(about.reducer, *(torch.tensor(f, device=engine.device) for f in factors))
        return cls(Split(engine, about.stage, about.site), about, reducer, weights, prototypes)


def _fidelity(rows: pd.DataFrame) -> Fidelity:
    values = {"images": rows["item"].nunique()}
    for prefix, mine in rows.groupby("condition"):
        error = (mine["logit"] - mine["rebuilt_logit"]).abs().sum()
        values[f"{prefix}agreement"] = mine["agrees"].mean()
        values[f"{prefix}logit_error"] = error / (mine["logit"].abs().sum() + 1e-12)
    return Fidelity(**values)
