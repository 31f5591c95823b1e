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
from seealike.models import origins, registry, surgery, trained
from seealike.models.architectures import ARCHITECTURES
from seealike.models.checkpoint import load_checkpoint, published_file
from seealike.models.model import Model, read_classes
from seealike.models.spec import NORMALIZATIONS, ModelSpec
from seealike.models.speech import from_hub
from seealike.models.word_nets import ARCHIVE
from seealike.models.zero_shot import from_open_clip


def load_model(name: str | ModelSpec, pretrained: bool = True, **fields: Any) -> Model:
    """Load a registry name, a timm name, `LIBRARY:NAME`, `file.py:function` or a trained folder.

    `fields` are those of `ModelSpec`, such as `checkpoint` or `normalization`.
    """
    spec = name if isinstance(name, ModelSpec) else registry.resolve(name)
    return build(registry.amend(spec, fields), pretrained)


def build(spec: ModelSpec, pretrained: bool = True, seed: int = 0) -> Model:
    """Build a spec's model. Tensors that nothing loads are drawn from `seed`."""
    download = pretrained and not (spec.checkpoint or spec.url)  # the library's own weights
    published = published_file(spec) if pretrained and spec.url and not spec.checkpoint else None
    is_trained = Path(spec.origin).is_absolute() and trained.read_record(spec.origin)
    on_hub = "/" in spec.origin and ":" not in spec.origin and not spec.origin.startswith("timm/")
    loader = from_hub if on_hub else LOADERS.get(spec.origin.split(":")[0], _from_timm)
    origins.note(
        spec.checkpoint, published, spec.classes, Path(spec.origin) if is_trained else None
    )
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        if is_trained:
            net, weights = surgery.restore(spec, build)
        elif spec.code:
            net, weights = _from_file(*spec.code), f"built by {spec.code[1]}()"
            origins.note_unknown()
        else:
            net, weights = loader(spec, download)
            if loader is from_open_clip or (loader is from_hub and not download):
                origins.note_unknown()  # they also read tokenizers and settings
            elif loader is _from_torchvision and download:
                origins.note(Path(torch.hub.get_dir(), "checkpoints"))
            elif download or (loader is _from_timm and ":" in spec.origin):
                origins.note_repository(weights, spec.origin)
    if isinstance(net, Model):  # the user's function declared its own preprocessing
        declared = net.spec.model_copy(update={"checkpoint": None})  # that one is loaded already
        net, spec = net.net, ModelSpec(**declared.updated(spec.updated({"source": spec.origin})))
    # `classes` ask for a head, which a checkpoint or training fills. Published weights have none.
    headless = spec.headless and not (spec.classes and not download and not published)
    unused = _remove_head(net) if headless and not spec.code else ()
    spec = spec.model_copy(update={"headless": headless or getattr(net, "num_classes", 1) == 0})
    if published:
        load_checkpoint(net, spec.model_copy(update={"checkpoint": published}), unused)
        weights = spec.url
    elif spec.checkpoint and loader is not from_open_clip:  # which has read it, for both encoders
        weights = load_checkpoint(net, spec, unused)
        log.info("%s: weights from %s.", spec.name, weights)
    if not spec.stages:
        spec = spec.model_copy(update={"stages": registry.paper_stages(spec)})
    return Model.adopt(
        net, spec, weights, architecture="" if spec.code or is_trained else spec.origin
    )


def _head_size(spec: ModelSpec, download: bool) -> dict[str, int]:
    return {"num_classes": len(read_classes(spec))} if spec.classes and not download else {}


def _remove_head(net: nn.Module) -> tuple[str, ...]:
    """Make a classifier return its features. Gives the prefix of the keys that went with it."""
    if hasattr(net, "reset_classifier"):  # timm
        net.reset_classifier(0)  # type: ignore[operator]
        return (f"{net.pretrained_cfg.get('classifier')}.",)  # type: ignore[union-attr,operator]
    *_, path = (path for path, module in net.named_modules() if isinstance(module, nn.Linear))
    net.set_submodule(path, nn.Identity())
    return (f"{path}.",)


def _from_seealike(spec: ModelSpec, download: bool) -> tuple[nn.Module, str]:
    name = spec.origin.removeprefix("seealike:")
    if name not in ARCHITECTURES:
        raise SeealikeError(f"seealike's architectures are {', '.join(ARCHITECTURES)}.")
    if download and name.startswith("coch"):
        raise SeealikeError(
            f"The published weights of {name} come in one archive of 9.4 GB, {ARCHIVE}. Unpack "
            f"it and write {name}@FILE, or train your own: seealike train words"
        )
    if download:
        raise SeealikeError(
            f"{spec.origin} is an architecture without weights. Give a name from `seealike "
            f"models`, or write {spec.origin}@FILE."
        )
    net: Any = ARCHITECTURES[name](**_head_size(spec, download))
    usual = dict(zip(("mean", "std"), NORMALIZATIONS["imagenet"], strict=True))
    net.pretrained_cfg = getattr(net, "pretrained_cfg", usual)
    return net, "untrained"


def _from_timm(spec: ModelSpec, download: bool) -> tuple[nn.Module, str]:
    import timm

    name = spec.origin.removeprefix("timm/")
    if not name.startswith(("hf-hub:", "hf_hub:", "local-dir:")):
        published = timm.list_pretrained()
        if not timm.is_model(name) or ("." in name and name not in published):
            hint = suggest(name, [*registry.registry(), *published, *timm.list_models()])
            raise SeealikeError(
                f"There is no model '{name}'.{hint} Give a name from `seealike models`, a timm "
                "name, torchvision:NAME, file.py:function or a folder from `seealike train`."
            )
    arguments = _head_size(spec, download)
    if (
        spec.input_size
        and ":" not in name
        and timm.get_pretrained_cfg_value(name, "fixed_input_size")
    ):
        arguments["img_size"] = spec.input_size  # timm resamples the position embedding
    try:
        net = timm.create_model(name, pretrained=download, **arguments)
    except Exception as error:
        repository = ":" not in name and timm.get_pretrained_cfg_value(name, "hf_hub_id")
        raise SeealikeError(
            f"Cannot get the weights of {name} from https://huggingface.co/{repository or ''}. If "
            f"you have them as a file, write {name}@FILE. ({describe(error).splitlines()[0]})"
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


LOADERS = {
    "seealike": _from_seealike,
    "torchvision": _from_torchvision,
    "open_clip": from_open_clip,
}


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
