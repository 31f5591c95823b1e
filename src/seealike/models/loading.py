"""Building the network that a spec names."""

import importlib.util
import sys
from pathlib import Path
from typing import Any

import torch
from torch import nn

from seealike.core.errors import SeealikeError, describe, suggest
from seealike.core.keys import digest
from seealike.core.progress import log
from seealike.models import registry
from seealike.models.checkpoint import load_checkpoint
from seealike.models.model import Model, read_classes
from seealike.models.spec import ModelSpec


def load_model(name: str | ModelSpec, pretrained: bool = True, **fields: Any) -> Model:
    """Load a registry name, a timm name, `torchvision:NAME` or `file.py:function`.

    `fields` are those of `ModelSpec`, such as `checkpoint` or `normalization`.
    """
    spec = name if isinstance(name, ModelSpec) else registry.resolve(name)
    return build(registry.amend(spec, fields), pretrained)


def build(spec: ModelSpec, pretrained: bool = True, seed: int = 0) -> Model:
    """Build a spec's model. Tensors that nothing loads are drawn from `seed`."""
    download = pretrained and spec.checkpoint is None
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        if spec.code:
            net, weights = _from_file(*spec.code), f"built by {spec.code[1]}()"
        elif spec.origin.startswith("torchvision:"):
            net, weights = _from_torchvision(spec, download)
        else:
            net, weights = _from_timm(spec, download)
    if isinstance(net, Model):  # the user's function declared its own preprocessing
        declared = net.spec.model_copy(update={"checkpoint": None})  # that one is loaded already
        net, spec = net.net, ModelSpec(**declared.updated(spec.updated({"source": spec.origin})))
    if spec.checkpoint:
        weights = load_checkpoint(net, spec)
        log.info("%s: weights from %s.", spec.name, weights)
    if not spec.stages:
        spec = spec.model_copy(update={"stages": registry.paper_stages(spec)})
    return Model.adopt(net, spec, weights, architecture="" if spec.code else spec.origin)


def _head_size(spec: ModelSpec, download: bool) -> dict[str, int]:
    return {"num_classes": len(read_classes(spec))} if spec.classes and not download else {}


def _from_timm(spec: ModelSpec, download: bool) -> tuple[nn.Module, str]:
    import timm

    name = spec.origin.removeprefix("timm/")
    if not name.startswith(("hf-hub:", "hf_hub:", "local-dir:")):
        published = timm.list_pretrained()
        if not timm.is_model(name) or ("." in name and name not in published):
            hint = suggest(name, [*registry.registry(), *published, *timm.list_models()])
            raise SeealikeError(
                f"There is no model '{name}'.{hint} Give a name from `seealike models`, a timm "
                "name, torchvision:NAME or file.py:function."
            )
    try:
        net = timm.create_model(name, pretrained=download, **_head_size(spec, download))
    except Exception as error:
        raise SeealikeError(
            f"Cannot get the weights of {name} from huggingface.co. If you have them as a file, "
            f"write {name}@FILE. ({describe(error).splitlines()[0]})"
        ) from None
    source = net.pretrained_cfg.get("hf_hub_id") or net.pretrained_cfg.get("url") or name
    return net, source if download else "untrained"


def _from_torchvision(spec: ModelSpec, download: bool) -> tuple[nn.Module, str]:
    from torchvision import models

    name, _, tag = spec.origin.removeprefix("torchvision:").partition(".")
    if name not in (names := models.list_models(models)):
        raise SeealikeError(f"torchvision has no classifier '{name}'.{suggest(name, names)}")
    # V1 rather than DEFAULT, which changes between releases and is not what the papers used.
    options = models.get_model_weights(name).__members__
    tag = tag.upper() or ("IMAGENET1K_V1" if "IMAGENET1K_V1" in options else next(iter(options)))
    if tag not in options:
        raise SeealikeError(f"torchvision's {name} has the weights {', '.join(options)}.")
    weights = options[tag]
    arguments: dict[str, Any] = {"weights": weights if download else None}
    if name in ("inception_v3", "googlenet") and not download:
        arguments |= {"transform_input": True, "init_weights": False}  # as with the real weights
    try:
        net = models.get_model(name, **arguments, **_head_size(spec, download))
    except OSError as error:
        raise SeealikeError(
            f"Cannot download {weights.url} ({error}). Fetch it elsewhere and put it in "
            f"{Path(torch.hub.get_dir(), 'checkpoints')}."
        ) from None
    transform = weights.transforms()
    net.pretrained_cfg = {
        "mean": transform.mean,
        "std": transform.std,
        "input_size": transform.crop_size,
    }
    return net, f"torchvision {weights}" if download else "untrained"


def _from_file(file: Path, function: str) -> nn.Module:
    """Call a function of the user's file, which may import the files beside it."""
    if not file.is_file():
        raise SeealikeError(f"There is no file {file}.")
    name = f"seealike_model_{digest(str(file.resolve()))}"
    location = importlib.util.spec_from_file_location(name, file)
    assert location
    module = sys.modules[name] = importlib.util.module_from_spec(location)
    folder = str(file.resolve().parent)
    sys.path.insert(0, folder)
    try:
        # From the source, since a bytecode cache misses an edit made within the same second.
        exec(compile(file.read_bytes(), file, "exec"), vars(module))
        if not callable(builder := getattr(module, function, None)):
            hint = suggest(function, vars(module))
            raise SeealikeError(f"{file} has no function '{function}'.{hint}")
        net = builder()
    finally:
        sys.path.remove(folder)
    if not isinstance(net, nn.Module):
        raise SeealikeError(f"{function}() returned {type(net).__name__}, not a torch.nn.Module.")
    return net
