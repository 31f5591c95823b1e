"""The one execution path that every benchmark uses.

A network is tried in its fastest form first. A form is used only if it agrees with the untouched
model on a probe, so a model that cannot be transformed still runs, by hooks.
"""

import copy
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from seealike.core.errors import SeealikeError, describe
from seealike.core.progress import log
from seealike.models import graph, hardware
from seealike.models.hooks import LOGITS, Cut, Site, Tap
from seealike.models.model import Model
from seealike.models.windows import Windowed

# The largest relative error, of values and of gradients, at which two forms agree. Gradients are
# looser because a rounding error that flips a ReLU changes them by a step.
TOLERANCE = {torch.float32: (1e-4, 2e-2), torch.float16: (0.05, 0.6), torch.bfloat16: (0.05, 0.6)}
FEWEST_WINDOWS = 4  # layers; a window that ends sooner does not repay its cutting


class Network(nn.Module):
    """One form of a model: float32 pixels in, activations of `dtype` out."""

    def __init__(self, preprocess: nn.Module, body: nn.Module, dtype: torch.dtype, form: str):
        super().__init__()
        self.preprocess, self.body, self.dtype, self.form = preprocess, body, dtype, form

    def forward(self, pixels: Tensor) -> Any:
        return self.body(self.prepare(pixels))

    def prepare(self, pixels: Tensor) -> Tensor:
        inputs = self.preprocess(pixels).to(self.dtype)
        last = self.form != "plain" and inputs.ndim == 4
        layout = torch.channels_last if last else torch.contiguous_format
        return inputs.contiguous(memory_format=layout)

    def tiled(self) -> "Network":
        """A copy of a folded half-precision network, on GPU kernels that take time to build."""
        from seealike.models.tiled import tile

        body = copy.deepcopy(self.body)
        assert isinstance(body, torch.fx.GraphModule)
        tile(body)
        return Network(self.preprocess, body, self.dtype, "tiled")

    def __str__(self) -> str:
        return f"{self.form} {str(self.dtype).removeprefix('torch.')}"


def _probe(network: Network, pixels: Tensor, gradient: bool) -> list[Tensor]:
    """A network's outputs and, if asked for, the gradient of their squared length."""
    pixels = pixels.clone().requires_grad_(gradient and not isinstance(network.body, Tap))
    with torch.set_grad_enabled(gradient):
        output = network(pixels)
    source, output = output if isinstance(output, tuple) else (pixels, output)
    found = [output.detach().float()]
    if gradient:
        direction = (256 * found[0] / found[0].norm().clamp_min(1e-30)).to(output.dtype)
        found += torch.autograd.grad(output, source, direction)
    return found


class Engine:
    """Runs one model on one device."""

    def __init__(
        self, model: Model, device: str | None = None, batch: int | None = None, tuned: bool = True
    ) -> None:
        self.device = hardware.pick_device(device)
        self.model, self.tuned = model, tuned
        self.batch = batch or hardware.batch_size(self.device, model.anatomy.bytes_per_image)
        self.room = hardware.Room(self.batch)  # how much of a batch fits at once
        self._networks: dict[object, Network] = {}

    @cached_property
    def placed(self) -> nn.ModuleList:
        """The preprocessing and the network on the device. The caller's model stays put."""
        parts = nn.ModuleList([self.model.preprocess, self.model.net])
        here = self.model.device == self.device
        return parts if here else copy.deepcopy(parts).to(self.device)

    @cached_property
    def _trace(self) -> graph.Trace | None:
        try:
            return graph.Trace(self.placed[1])
        except Exception as error:
            log.debug("%s cannot be traced. %s", self.model.spec.name, describe(error))
            return None

    def _build(self, site: Site, purpose: str, dtype: torch.dtype, form: str) -> Network:
        preprocess, net = self.placed
        body: nn.Module
        if form in ("fused", "folded"):
            assert self._trace
            trace = self._trace
            body = trace.tap(site) if purpose == "tap" else trace.cut(site, purpose == "synthesis")
            graph.fold_batch_norm(body)
            if purpose == "synthesis":
                graph.spell_out_attention(body)
        else:
            net = net if form == "plain" else copy.deepcopy(net)
            body = Tap(net, site) if purpose == "tap" else Cut(net, site, purpose == "synthesis")
        if form != "plain":
            for weight in body.to(dtype).parameters():
                if weight.ndim == 4:
                    weight.data = weight.contiguous(memory_format=torch.channels_last)
        if form == "fused":
            assert isinstance(body, torch.fx.GraphModule)
            graph.fuse_for_cpu(body)
        return Network(preprocess, body, dtype, form)

    def _fastest(self, site: Site, purpose: str, dtypes: list[torch.dtype]) -> Network:
        build = partial(self._build, site, purpose)
        plain = build(torch.float32, "plain")
        if not self.tuned:
            return plain
        fusible = self.device.type == "cpu" and torch.backends.mkldnn.is_available()
        forms = (["fused"] * fusible + ["folded"]) * bool(self._trace) + ["hooked"]
        probe = partial(
            _probe, pixels=self.model.probe().to(self.device), gradient=purpose != "values"
        )
        with hardware.exact(self.device):
            expected = probe(plain)

            def agrees(dtype: torch.dtype, form: str) -> Network | None:
                try:
                    network = build(dtype, form)
                    pairs = zip(probe(network), expected, TOLERANCE[dtype], strict=False)
                    if all((a - b).norm() <= limit * b.norm() for a, b, limit in pairs):
                        return network
                except Exception as error:
                    log.debug("No %s %s form at %s. %s", form, dtype, site, describe(error))
                return None

            # Half precision is too coarse to vouch for a rewrite, so float32 vouches for it.
            for form in forms:
                if full := agrees(torch.float32, form):
                    return next(filter(None, (agrees(dtype, form) for dtype in dtypes)), full)
        return plain

    def network(self, site: Site = LOGITS, purpose: str = "values") -> Network:
        """A float32 network for `values`, for `gradients` to the pixels, or with a `tap`."""
        if (site, purpose) not in self._networks:
            self._networks = {k: v for k, v in self._networks.items() if k == (LOGITS, "values")}
            self._networks[site, purpose] = self._fastest(site, purpose, [])
        return self._networks[site, purpose]

    def synthesis_network(self, site: Site, half: bool = True) -> Network:
        """The network cut at a stage, its last ReLU opened, in half precision if that is sound."""
        return self._fastest(site, "synthesis", hardware.half_types(self.device) if half else [])

    def tensor(self, images: Iterable[np.ndarray]) -> Tensor:
        """8-bit pictures as one batch of pixels in 0..1 on the device; clips as they are."""
        batch = torch.from_numpy(np.stack(list(images))).to(self.device)
        return batch if batch.is_floating_point() else batch.permute(0, 3, 1, 2).float() / 255

    def map(self, work: Callable[[Tensor], Tensor], images: Iterable[np.ndarray]) -> Iterator[Any]:
        """Apply `work` batch by batch. A GPU computes one batch while the next is being made."""
        images, running = iter(images), None
        while batch := list(islice(images, self.batch)):
            if running is not None:
                yield running.cpu().numpy()
            with hardware.exact(self.device), torch.no_grad():
                running = self._in_parts(work, batch, self.room)
        if running is not None:
            yield running.cpu().numpy()

    def _in_parts(
        self, work: Callable[[Tensor], Tensor], batch: list[np.ndarray], room: hardware.Room
    ) -> Tensor:
        parts = room.in_parts(lambda part: work(self.tensor(batch[part])), len(batch))
        return parts[0] if len(parts) == 1 else torch.cat(parts)

    def activations(self, images: Iterable[np.ndarray], site: Site) -> Iterator[np.ndarray]:
        """Each image's float32 activations at a site, flattened."""
        network = self.network(site)
        for batch in self.map(lambda pixels: network(pixels).flatten(1), images):
            yield from batch

    @cached_property
    def _windowed(self) -> Windowed | None:
        """The windowed form, if it has the usual one's response to patches at edges and inside."""
        network, pictures = self.network(), self.model.probe()
        if not isinstance(network.body, torch.fx.GraphModule) or network.form != "fused":
            return None
        changed = pictures[:1].repeat(3, 1, 1, 1)
        for picture, (y, x) in zip(changed, [(0, 0), (101, 75), (212, 212)], strict=True):
            picture[:, y : y + 12, x : x + 12] = pictures[1, :, :12, :12].round()
        try:
            with hardware.exact(self.device), torch.no_grad():
                (windowed := Windowed(network.body)).know(network.prepare(pictures[:1]))
                found, expected = windowed(network.prepare(changed)), network(changed)
            agrees = (found - expected).norm() < 1e-3 * (expected - windowed.outputs).norm()
            if agrees and len(windowed.reached & windowed.sliding.keys()) >= FEWEST_WINDOWS:
                return windowed
        except Exception as error:
            log.debug("No windowed form. %s", describe(error))
        return None

    def _near(
        self, windowed: Windowed, picture: np.ndarray, images: Iterator[np.ndarray]
    ) -> Iterator[np.ndarray]:
        prepare = self.network().prepare
        room = hardware.Room(max(self.room.size, min(4 * self.room.size, 32)))  # windows are small
        with hardware.exact(self.device), torch.no_grad():
            windowed.know(prepare(self.tensor([picture])))
            while batch := list(islice(images, room.size)):
                yield self._in_parts(lambda x: windowed(prepare(x)), batch, room).numpy()

    def logits(self, images: Iterable[np.ndarray], near: np.ndarray | None = None) -> np.ndarray:
        """If each image differs from the picture `near` in one small patch, work may be spared."""
        if near is not None and self._windowed:
            logits = np.concatenate(list(self._near(self._windowed, near, iter(images))))
        else:
            logits = np.concatenate(list(self.map(self.network(), images)))
        if not np.isfinite(logits).all():
            raise SeealikeError(f"{self.model.spec.name} returned logits that are NaN or infinite.")
        return logits
