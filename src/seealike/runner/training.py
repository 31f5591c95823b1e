"""From a recipe and its data to a network that is ready for the trainer."""

from collections.abc import Sequence
from dataclasses import astuple, replace
from pathlib import Path
from typing import Any, cast

import torch
from torch import Tensor, nn

from seealike.core import labels
from seealike.core.errors import SeealikeError
from seealike.core.media import NOUNS
from seealike.core.progress import log
from seealike.methods.adl import ADL, attention
from seealike.methods.attacks import Ball
from seealike.methods.training import readout
from seealike.methods.training.loop import Trainer
from seealike.methods.training.sources import Mapped, Source, Stored
from seealike.methods.training.team import Team
from seealike.methods.training.variations import Perturbed, Variation, WithADL, plain
from seealike.models import backbones, hardware, surgery
from seealike.models.engine import Engine
from seealike.models.hooks import LOGITS, Cut, Site, main_tensor
from seealike.models.loading import build
from seealike.models.model import Model, read_classes
from seealike.models.trained import Change, record_of
from seealike.runner.recipe import Recipe
from seealike.runner.training_data import TrainingData

CREDITS = {"family", "regime", "training_data", "licence", "citation"}


class _Learner(nn.Module):
    """A model's parts, free to enter training mode."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.preprocess, self.net = model.preprocess, model.net

    def forward(self, inputs: Tensor) -> Tensor:
        with torch.autocast(inputs.device.type, enabled=False):
            inputs = self.preprocess(inputs)
        return main_tensor(self.net(inputs))


def _within(site: Site) -> Site:
    """A model's site, as its `_Learner` names it."""
    return replace(site, module=f"net.{site.module}".removesuffix("."))


def _known_rows(model: Model, classes: Sequence[str]) -> dict[int, tuple[Tensor, Any]]:
    """The weight and bias of each of `classes` that the model's head already has."""
    try:
        outputs = {labels.fold(name): index for index, name in enumerate(model.classes)}
    except SeealikeError:
        return {}
    if not (path := surgery.head_path(model)):
        return {}
    head: Any = model.net.get_submodule(path)
    found = {
        new: outputs[key]
        for new, name in enumerate(classes)
        if (key := labels.fold(name)) in outputs
    }
    return {
        new: (head.weight[old], 0 if head.bias is None else head.bias[old])
        for new, old in found.items()
    }


def _architecture(base: Model) -> tuple[dict[str, Any], list[Change]]:
    """The spec that builds a model without its weights, and the changes made to it since."""
    if earlier := record_of(base.spec):
        return earlier.base, earlier.changes
    of_weights = {"checkpoint", "checkpoint_entry", "allow_pickle", "classes"}
    fields = base.spec.model_dump(mode="json", exclude_defaults=True, exclude=of_weights)
    return fields | {"source": base.spec.origin, "classes": read_classes(base.spec) or None}, []


class Training:
    """One recipe's model, altered for the data's classes."""

    def __init__(self, recipe: Recipe, data: TrainingData) -> None:
        self.recipe, self.data = recipe, data
        base = build(recipe.model, recipe.pretrained, recipe.seed)
        if base.spec.modality != data.modality:
            raise SeealikeError(
                f"{recipe.model.name} takes {NOUNS[base.spec.modality]}s, and {data.about['name']} "
                f"has {NOUNS[data.modality]}s. For sound, start from the recipe words."
            )
        self.pretrained = recipe.pretrained or bool(recipe.model.checkpoint)
        self.start = "an untrained " * (not self.pretrained) + recipe.model.name
        self.start_key = surgery.state_key(base)
        self.credits = base.spec.model_dump(include=CREDITS)
        self.inherited = set(base.net.parameters()) if self.pretrained else set()
        rows = _known_rows(base, data.classes) if self.pretrained else {}

        change = Change(outputs=len(data.classes), map_size=recipe.map_size)
        if recipe.method == "readout":
            default = base.anatomy.roles["pooled"] if surgery.head_path(base) else LOGITS
            change.readout = astuple(base.stage(recipe.stage)[1] if recipe.stage else default)
        self.base, earlier = _architecture(base)
        self.changes = [*earlier, change]
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(recipe.seed)
            self.model = surgery.alter(base, change)
        self.head_path = surgery.head_path(self.model)
        self.head = cast(nn.Linear, self.model.net.get_submodule(self.head_path))
        for index, (weight, bias) in rows.items() if self.model.net is base.net else ():
            self.head.weight[index], self.head.bias[index] = weight, bias
        self.layout = backbones.layout(self.model.net)
        self.adl = self._adl() if recipe.method == "adl" else None
        self.variation = self._variation()

    def _adl(self) -> ADL:
        recipe, model, layout = self.recipe, self.model, self.layout
        positions = recipe.positions or (layout.positions if layout else ())
        if not positions:
            raise SeealikeError(
                f"The papers place no ADL in {recipe.model.name}. Name its `positions`: modules, "
                f"or stages among {', '.join(model.stages)}."
            )
        sites = {position: model.stage(position)[1] for position in positions}
        for position, site in sites.items():
            features = Cut(model.net, site)(model.example())
            try:
                attention(features)
            except SeealikeError:
                raise SeealikeError(
                    f"ADL needs a spatial map, and '{position}' has none."
                ) from None
            if features.min() < 0:
                log.warning(
                    "ADL is meant to follow a ReLU, and '%s' has negative values.", position
                )
        default = layout.threshold if layout else ADL.threshold
        threshold = default if recipe.drop_threshold is None else recipe.drop_threshold
        return ADL([*dict.fromkeys(sites.values())], recipe.drop_rate, threshold)

    def _variation(self) -> Variation:
        recipe = self.recipe
        if self.adl:
            return WithADL(replace(self.adl, sites=[*map(_within, self.adl.sites)]))
        if recipe.method not in ("adversarial", "random"):
            return plain
        ball = Ball(recipe.norm, recipe.epsilon, recipe.limits(self.data.bounds))
        if ball.norm == "linf" and ball.radius >= (ball.bounds[1] - ball.bounds[0]) / 2:
            raise SeealikeError(
                f"An L-infinity epsilon of {ball.radius:g} erases values that lie within "
                f"{ball.bounds[0]:g} to {ball.bounds[1]:g}. For grey levels, write it like 4/255."
            )
        return Perturbed(
            ball,
            steps=recipe.attack_steps if recipe.method == "adversarial" else 0,
            step=recipe.attack_step or 2.5 / recipe.attack_steps,
            random_start=recipe.random_start,
            site=_within(self.model.stage(recipe.perturb)[1]) if recipe.perturb else None,
            ramp=recipe.epsilon_ramp,
        )

    def trainer(self, team: Team, checkpoint: Path) -> Trainer:
        recipe, data = self.recipe, self.data
        if recipe.method == "readout":
            return self._readout_trainer(team, checkpoint)
        learner = _Learner(self.model)
        learner.net.requires_grad_(True)
        fast = tuple(f"net.{path}." for path in self.layout.fast) if self.layout else ()
        rates = {
            name: recipe.pretrained_rate
            for name, weight in learner.named_parameters()
            if weight in self.inherited and not name.startswith(fast)
        }
        return Trainer(
            learner, recipe, data.source, team, checkpoint, data.validation, self.variation, rates
        )

    def _readout_trainer(self, team: Team, checkpoint: Path) -> Trainer:
        recipe, data = self.recipe, self.data
        engine = Engine(self.model, str(team.device))
        network = engine.network(Site(self.head_path, is_input=True))

        def features(inputs: Tensor) -> Tensor:
            with hardware.exact(team.device):
                return torch.cat([network(part) for part in inputs.split(engine.batch)])

        def mapped(source: Source, varies: bool) -> Source:
            fits = len(source) * self.head.in_features <= readout.MEMORY
            source = Mapped(source, features)
            return (
                readout.store(source, team, engine.batch, recipe.workers)
                if fits and not varies
                else source
            )

        source = mapped(data.source, data.varies)
        validation = mapped(data.validation, False) if data.validation else None
        sample = (
            source
            if isinstance(source, Stored)
            else readout.store(
                source, team, engine.batch, recipe.workers, readout.sample_of(source)
            )
        )
        head = readout.Standardised(sample.inputs, len(data.classes))
        return Trainer(head, recipe, source, team, checkpoint, validation)

    def weights(self, trainer: Trainer) -> dict[str, Tensor]:
        """The whole network's tensors, once `trainer` has finished."""
        if isinstance(trainer.network, readout.Standardised):
            self.head.load_state_dict(trainer.network.folded())
        return self.model.net.state_dict()

    def spec(self) -> dict[str, Any]:
        """The `ModelSpec` fields of the result."""
        recipe, credits = self.recipe, dict(self.credits)
        regimes = {"adl": "ADL", "adversarial": "adversarial", "random": "random-perturbation"}
        kept = credits["regime"] if recipe.method == "readout" and self.pretrained else "supervised"
        before = credits["training_data"] * self.pretrained
        credits["regime"] = regimes.get(recipe.method, kept)
        credits["training_data"] = ", then ".join(filter(None, [before, self.data.about["name"]]))
        own = self.model.spec.model_dump(mode="json", exclude_defaults=True, exclude={"name"})
        return own | credits | {"classes": self.data.classes}

    def method(self) -> dict[str, Any]:
        """What the method came to, with its defaults filled in."""
        if self.adl:
            return {"positions": [*map(str, self.adl.sites)], "drop_threshold": self.adl.threshold}
        if isinstance(self.variation, Perturbed) and self.variation.steps:
            return {"attack_step": self.variation.step}
        return {}
