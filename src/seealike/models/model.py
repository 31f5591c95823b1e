"""A network with its preprocessing, classes and stages."""

import copy
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from seealike.core import labels
from seealike.core.errors import SeealikeError, Unsupported, describe, suggest
from seealike.core.keys import digest
from seealike.core.media import RATE, SIZE
from seealike.core.records import Subject
from seealike.core.text import read_text
from seealike.models import identity
from seealike.models.hearing import Ear, probe_sounds
from seealike.models.hooks import LOGITS, Cut, Site, main_tensor
from seealike.models.spec import NORMALIZATIONS, ModelSpec
from seealike.models.stages import BATCH, Anatomy
from seealike.models.trained import record_of

ALTERING = {
    "checkpoint",
    "normalization",
    "mean",
    "input_size",
    "classes",
    "front_end",
    "sample_rate",
}


def read_classes(spec: ModelSpec) -> tuple[str, ...]:
    """The declared class of each output: a list, or a file with one on each line."""
    if spec.classes is None or isinstance(spec.classes, tuple):
        return spec.classes or ()
    lines = read_text(spec.classes.expanduser()).splitlines()
    if not any(map(str.strip, lines)):
        raise SeealikeError(f"{spec.classes} lists no classes.")
    return tuple(line.strip() for line in lines if line.strip())


def probe_images(count: int = BATCH) -> Tensor:
    """Fixed pictures with coarse and fine structure, to try a network on."""
    generator = torch.Generator().manual_seed(0)
    coarse = F.interpolate(torch.rand(count, 3, 7, 7, generator=generator), SIZE, mode="bilinear")
    return 0.85 * coarse + 0.15 * torch.rand(count, 3, SIZE, SIZE, generator=generator)


class Preprocess(nn.Module):
    """From display pixels in 0..1 to a network's input. It resizes if need be, and never crops."""

    mean: Tensor
    std: Tensor
    resize: Tensor | None

    def __init__(self, mean: tuple[float, ...], std: tuple[float, ...], size: int) -> None:
        super().__init__()
        self.recipe: dict[str, Any] = {
            "mean": [*map(float, mean)],
            "std": [*map(float, std)],
            "input_size": size,
        }
        self.register_buffer("mean", torch.tensor(self.recipe["mean"]).view(3, 1, 1))
        self.register_buffer("std", torch.tensor(self.recipe["std"]).view(3, 1, 1))
        # As a matrix, because the gradient of interpolation is not repeatable on a GPU.
        eye = torch.eye(SIZE)[None, None]
        matrix = F.interpolate(eye, (size, SIZE), mode="bicubic", antialias=True)[0, 0]
        self.register_buffer("resize", None if size == SIZE else matrix)

    def forward(self, pixels: Tensor) -> Tensor:
        if self.resize is not None and pixels.shape[-2:] == (SIZE, SIZE):
            pixels = self.resize @ pixels @ self.resize.T
        return (pixels - self.mean) / self.std


class Model(nn.Module):
    """Takes pixels in 0..1, or clips, and returns logits. Frozen, and always in evaluation mode.

    `Model(net, name="mine", normalization="imagenet")` wraps a copy of a live module, which
    stays as it was. The keywords are the fields of `ModelSpec`.
    """

    def __init__(self, net: nn.Module, **fields: Any) -> None:
        super().__init__()
        spec = ModelSpec.parse({"name": type(net).__name__} | fields, "The model")
        if spec.checkpoint or spec.source:
            raise SeealikeError("Load weights into the module first, or use seealike.load_model.")
        with torch.no_grad():  # or the copy of a scripted module would hang on to the original
            self._wrap(copy.deepcopy(net), spec, "a live module", "")

    @classmethod
    def adopt(cls, net: nn.Module, spec: ModelSpec, weights: str, architecture: str) -> Self:
        """Wrap a network that nobody else holds. `architecture` is its name in a library."""
        model = cls.__new__(cls)
        nn.Module.__init__(model)
        model._wrap(net, spec, weights, architecture)
        return model

    def _wrap(self, net: nn.Module, spec: ModelSpec, weights: str, architecture: str) -> None:
        net = getattr(net, "_orig_mod", net)  # without torch.compile's wrapper
        if isinstance(net, nn.DataParallel | nn.parallel.DistributedDataParallel):
            net = net.module
        self.spec, self.weights_source, self.architecture = spec, weights, architecture
        self.net = net.to("cpu", torch.float32)
        for parameter in net.parameters():
            parameter.requires_grad_(False)

        published = getattr(net, "pretrained_cfg", None) or {}
        heard = spec.modality == "audio" or spec.front_end or "front_end" in published
        self.preprocess: Any = (self._ear if heard else self._eye)(spec, published)
        self.eval()

    def _ear(self, spec: ModelSpec, published: dict[str, Any]) -> Ear:
        stages = spec.stages or published.get("stages", {})
        self.spec = spec.model_copy(update={"modality": "audio", "stages": stages})
        self.listen_for(labels.words())
        front_end = spec.front_end or published.get("front_end", "waveform")
        return Ear(front_end, spec.sample_rate or published.get("sample_rate", RATE))

    def listen_for(self, vocabulary: Sequence[str]) -> None:
        """Give a speech recogniser its words, unless it has `classes`. Others keep their own."""
        if vocabulary and (adopt := getattr(self.net, "listen_for", None)):
            adopt(read_classes(self.spec) or vocabulary)
            for stale in ("anatomy", "classes", "subject"):
                vars(self).pop(stale, None)

    @staticmethod
    def _eye(spec: ModelSpec, published: dict[str, Any]) -> Preprocess:
        mean, std = NORMALIZATIONS.get(spec.normalization or "", (spec.mean, spec.std))
        mean, std = mean or published.get("mean"), std or published.get("std")
        if mean is None or std is None:
            raise SeealikeError(
                f"Say how {spec.name} wants its pixels: --normalization imagenet, half, clip, or "
                "none if it takes 0..1. In Python or a model file, set `normalization`, or `mean` "
                "and `std`."
            )
        size = spec.input_size or published.get("input_size", [SIZE])[-1]
        return Preprocess(mean, std, size)

    @property
    def device(self) -> torch.device:
        return next(self.preprocess.buffers()).device

    def probe(self) -> Tensor:
        """Fixed stimuli to try the model on."""
        return probe_sounds(BATCH) if self.spec.modality == "audio" else probe_images()

    def train(self, mode: bool = True) -> Self:
        return super().train(False)

    def forward(self, pixels: Tensor) -> Tensor:
        return main_tensor(self.net(self.preprocess(pixels)))

    def cut(self, stage: str) -> nn.Module:
        """The model up to a stage: pixels in, that stage's activations out."""
        return nn.Sequential(self.preprocess, Cut(self.net, self.stage(stage)[1])).eval()

    def example(self) -> Tensor:
        """A fixed batch as the network takes it, after the preprocessing."""
        return self.preprocess(self.probe().to(self.device))

    @cached_property
    def anatomy(self) -> Anatomy:
        try:
            return Anatomy(self.net, self.example())
        except (RuntimeError, AssertionError, TypeError, ValueError) as error:
            size = self.preprocess.recipe.get("input_size")
            wanted = (
                f"{size} x {size} RGB images; if it needs another size, set `input_size`"
                if size
                else f"inputs of shape {tuple(self.example().shape)}; see `front_end`"
            )
            raise SeealikeError(
                f"{self.spec.name} does not run on {wanted}. {describe(error)}"
            ) from error

    @cached_property
    def stages(self) -> dict[str, Site]:
        """The stages that are matched by default, from early to late."""
        if not self.spec.stages:
            return self.anatomy.default_stages()
        named = {name: self.anatomy.site(text) for name, text in self.spec.stages.items()}
        return named if LOGITS in named.values() else named | {"final": LOGITS}

    def stage(self, text: str) -> tuple[str, Site]:
        """The name and site of a stage, a role such as `depth2`, or any module's path."""
        if text in self.stages:
            return text, self.stages[text]
        try:
            site = self.anatomy.roles.get(text) or self.anatomy.site(text)
        except SeealikeError as error:
            hint = suggest(text, self.stages)
            problem = f"The model has no stage '{text}'.{hint}" if hint else error
            raise SeealikeError(f"{problem} Its stages are {', '.join(self.stages)}.") from None
        return next((name for name in self.stages if self.stages[name] == site), text), site

    @property
    def cam(self) -> tuple[Site, str]:
        """Where the class map is taken, and its kind."""
        if self.spec.cam_layer:
            return self.stage(self.spec.cam_layer)[1], "Grad-CAM"
        if self.anatomy.cam is None:
            raise Unsupported("No layer with a spatial map was found. Name one with `cam_layer`.")
        return self.anatomy.cam

    @cached_property
    def classes(self) -> tuple[str, ...]:
        """The class of each output."""
        if self.spec.headless:
            raise SeealikeError(
                f"{self.spec.name} returns features, not classes. Train a read-out and score its "
                f"folder: seealike train readout --set model={self.spec.name} --data PATH --out DIR"
            )
        outputs, declared = self.anatomy.outputs, read_classes(self.spec)
        own = (getattr(self.net, "pretrained_cfg", None) or {}).get("classes", ())
        declared = declared or (own if len(own) == outputs else ())
        if declared and len(declared) != outputs:
            raise SeealikeError(f"`classes` lists {len(declared)} for {outputs} outputs.")
        if declared or outputs == len(labels.imagenet()):
            return declared or tuple(labels.imagenet())
        raise SeealikeError(
            f"{self.spec.name} has {outputs} outputs, not ImageNet's 1000. List the class of each "
            "in a file, one a line, and give it as --classes or `classes`."
        )

    @cached_property
    def subject(self) -> Subject:
        """The model's identity and description, as results record them."""
        tensors = identity.tensor_keys(self.net)
        about = self.spec.model_dump(
            include={"modality", "family", "regime", "training_data", "licence", "citation"}
        )
        about |= self.preprocess.recipe | {
            "weights": self.weights_source,
            # A library's weights, run as published: what others' results may be attached to.
            "stock": bool(self.architecture)
            and not self.spec.model_dump(include=ALTERING, exclude_none=True),
            "parameters": sum(parameter.numel() for parameter in self.net.parameters()),
        }
        if record := record_of(self.spec):
            recipe = {key: record.recipe[key] for key in ("method", "map_size", "epochs")}
            about["training"] = recipe | {"start": record.provenance["start"]}
        classes = self.classes  # also shows that the network runs
        computation = self.architecture or identity.computation_key(self.net, self.example())
        key = digest(tensors, computation, self.preprocess.recipe, classes)
        ordered = sorted(tensors.values(), reverse=True)
        return Subject(
            name=self.spec.name,
            key=key,
            weights=digest(ordered) if ordered else key,
            marks=[mark for size, mark in ordered[:5] if size >= 100_000],
            about=about,
        )
