"""Altering a network for training, and rebuilding a trained one from its folder."""

import math
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from seealike.core.errors import SeealikeError
from seealike.core.keys import digest, digest_file
from seealike.core.media import SIZE
from seealike.models import backbones, identity
from seealike.models.checkpoint import load_checkpoint
from seealike.models.hooks import LOGITS, Cut, Site
from seealike.models.model import Model
from seealike.models.spec import ModelSpec
from seealike.models.stages import as_grid
from seealike.models.trained import WEIGHTS, Change, read_record

FEATURES = 2048  # a read-out pools a stage to about this many
torch.fx.wrap("as_grid")  # it branches on shapes, which a trace does not know


class Pooled(nn.Module):
    """A stage's activations as one vector, averaged over a coarse grid if they are a map."""

    def __init__(self, example: Tensor) -> None:
        super().__init__()
        self.window = None
        if (grid := as_grid(example)) is not None:
            cells = max(1, round(math.sqrt(FEATURES / grid.shape[1])))
            self.window = [math.ceil(side / cells) for side in grid.shape[2:]]
        self.reorder = grid is not example

    def forward(self, x: Tensor) -> Tensor:
        if self.window:
            grid = as_grid(x) if self.reorder else x
            assert grid is not None
            x = F.avg_pool2d(grid, self.window, ceil_mode=True)
        return x.flatten(1)


class Probed(nn.Module):
    """A network up to a site, and a linear layer on the pooled activations there."""

    def __init__(self, net: nn.Module, site: Site, example: Tensor, outputs: int) -> None:
        super().__init__()
        self.body = Cut(net, site)
        activations = self.body(example)
        self.pool = Pooled(activations)
        self.fc = nn.Linear(self.pool(activations).shape[1], outputs)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.fc(self.pool(self.body(inputs)))


def state_key(model: Model) -> str:
    """The key of a model's weights and preprocessing, whether or not it has classes."""
    return digest(identity.tensor_keys(model.net), model.preprocess.recipe)


@torch.no_grad()
def head_path(model: Model) -> str:
    """The path of the linear layer whose output is the model's; empty if there is none."""
    if not (site := model.anatomy.roles.get("pooled")):
        return ""
    example = model.example()
    own, final = (
        Cut(model.net, Site(site.module, calls=site.calls))(example),
        Cut(model.net)(example),
    )
    return site.module if site.calls == 1 and torch.equal(own, final) else ""


def _stages_up_to(model: Model, last: Site) -> dict[str, str]:
    """The stages that a read-out at `last` keeps, by their paths in `Probed`."""
    kept = {
        n: s for n, s in model.stages.items() if s != LOGITS and model.anatomy.precedes(s, last)
    }
    if last != LOGITS and last not in kept.values():
        kept[str(last)] = last
    return {name: f"body.net.{site}" for name, site in kept.items()}


@torch.no_grad()
def alter(model: Model, change: Change) -> Model:
    """`model` with a new, untrained head and any other change. `model` is used up."""
    net, stages = model.net, model.spec.stages
    recipe = model.preprocess.recipe
    site = Site(*change.readout) if change.readout else None
    if change.map_size:
        net, stages = backbones.enlarge(net, change.map_size, change.outputs), {}
        recipe = recipe | {"input_size": SIZE}
    path = head_path(model) if net is model.net else "fc"
    if path and site in (None, Site(path, is_input=True)):
        width = net.get_submodule(path).in_features
        net.set_submodule(path, nn.Linear(width, change.outputs))  # type: ignore[arg-type]
    else:
        site = site or LOGITS
        stages = _stages_up_to(model, site) if stages or site != LOGITS else {}
        net = Probed(net, site, model.example(), change.outputs)
    fields = recipe | {"name": model.spec.name, "modality": model.spec.modality, "stages": stages}
    return Model.adopt(net, ModelSpec(**fields), "", "")


def restore(spec: ModelSpec, build: Callable[[ModelSpec, bool], Model]) -> tuple[nn.Module, str]:
    """The network in the folder that `spec` names, and a word on its weights."""
    folder = Path(spec.origin)
    record = read_record(folder)
    assert record
    if not record.weights:
        raise SeealikeError(f"The training in {folder} has not finished. Repeat its command.")
    if not (folder / WEIGHTS).is_file() or digest_file(folder / WEIGHTS) != record.weights:
        raise SeealikeError(f"{folder / WEIGHTS} is missing, or not the file that was trained.")
    model = build(ModelSpec.parse(record.base, f"The base model of {folder}"), False)
    for change in record.changes:
        model = alter(model, change)
    load_checkpoint(model.net, ModelSpec(name=spec.name, checkpoint=folder / WEIGHTS))
    return model.net, f"trained by seealike from {record.provenance['start']}"
