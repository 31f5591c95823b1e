"""Metamer synthesis (Feather et al. 2023): descend from noise to a reference's activations."""

import math
import time
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from seealike.core.errors import SeealikeError, describe
from seealike.core.progress import log
from seealike.methods.protocols import Protocol
from seealike.models.engine import Network
from seealike.models.hardware import exact
from seealike.store.store import Checkpoint

CHECKPOINT_SECONDS = 20
HISTORY = 64  # points kept of each loss curve
EPSILON = 1e-10  # the paper's guard against a gradient of length 0
SCALE = 256  # the length of the residual sent backwards, which keeps float16 in range
GRAPH_FROM = 100  # steps, from which capturing a CUDA graph repays
COMPILE_FROM = 2_000_000  # image-steps at one stage, from which compiling repays on a GPU


def starting_noise(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    return (0.5 + 0.05 * rng.standard_normal(shape, dtype=np.float32)).clip(0, 1)


def _length(batch: Tensor) -> Tensor:
    """Each stimulus's own L2 norm, shaped to divide by."""
    axes = list(range(1, batch.ndim))
    return torch.linalg.vector_norm(batch, dim=axes, keepdim=True, dtype=torch.float32)


class Descent:
    """The state of one batch, which `step` updates in place."""

    def __init__(
        self, network: Network, references: Tensor, start: Tensor, momentum: float
    ) -> None:
        self.network, self.momentum = network, momentum
        with torch.no_grad():
            self.target = network(references).clone()
        self.target_length = _length(self.target).flatten()
        self.pixels = torch.empty_like(references).copy_(start)
        self.velocity = torch.zeros_like(self.pixels)
        self.error = torch.zeros_like(self.target_length)
        self.step_length = torch.zeros((), device=references.device)
        self._compare: Any = _compare

    def rehearse(self) -> None:
        """Take a step and undo it, which builds kernels and shows whether they work."""
        pixels, velocity = self.pixels.clone(), self.velocity.clone()
        try:
            self.step()
        finally:
            self.pixels.copy_(pixels)
            self.velocity.copy_(velocity)

    def compile(self) -> None:
        """Have torch fuse the network's kernels, if this machine has the compilers."""
        try:
            torch.compiler.reset()  # or, after a few stages, torch would quietly stop compiling
            self._compare = torch.compile(_compare, dynamic=False, options={"deterministic": True})
            self.rehearse()
        except Exception as error:
            log.debug("Not compiled. %s", describe(error))
            self._compare = _compare

    def step(self) -> None:
        pixels = self.pixels.detach().requires_grad_()
        with torch.enable_grad():
            activations, residual, distance = self._compare(self.network, pixels, self.target)
        (gradient,) = torch.autograd.grad(activations, pixels, residual)
        # This is the gradient of |A - T| / |T| times SCALE * |T|, so the guard scales alike.
        guard = (EPSILON * SCALE * self.target_length).view(-1, *[1] * (pixels.ndim - 1))
        direction = gradient.div_(_length(gradient) + guard)
        if self.momentum:
            self.velocity.mul_(self.momentum).add_(direction)
            direction = self.velocity / (_length(self.velocity) + EPSILON)
        self.pixels.addcmul_(direction, self.step_length, value=-1).clamp_(0, 1)
        torch.div(distance, self.target_length, out=self.error)

    def captured(self) -> Callable[[], None]:
        """`step` as one CUDA graph. The graph holds no tensor alive: this object must."""
        graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        try:
            with torch.cuda.stream(stream):
                self.rehearse()
                torch.cuda.set_sync_debug_mode("error")  # a step that waits for the host won't do
                self.rehearse()
            torch.cuda.set_sync_debug_mode("default")
            with torch.cuda.graph(graph, stream=stream):
                self.step()  # recorded, not run
        except RuntimeError as error:
            log.debug("No CUDA graph. %s", describe(error))
            return self.step
        finally:
            torch.cuda.set_sync_debug_mode("default")
            torch.cuda.current_stream().wait_stream(stream)
        return graph.replay


def _compare(network: Network, pixels: Tensor, target: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The activations, their residual at length SCALE, and their distance from the target."""
    activations = network(pixels)
    residual = activations.detach() - target
    distance = _length(residual)
    factor = (SCALE / distance).clamp_max(torch.finfo(torch.float16).max)
    return activations, residual.mul_(factor.to(residual.dtype)), distance.flatten()


def synthesize(
    network: Network,
    references: Tensor,
    start: Tensor,
    protocol: Protocol,
    checkpoint: Checkpoint | None = None,
    advance: Callable[[int], object] = int,
    workload: int = 0,
) -> tuple[np.ndarray, np.ndarray]:
    """The last iterate for each reference, and its relative error along the way.

    `advance` is told of finished image-steps. `workload` is the number of images in all the
    batches at this stage, which decides whether to compile.
    """
    device = references.device
    on_gpu = device.type == "cuda" and network.form != "plain"
    compiled = on_gpu and network.form == "folded" and workload * protocol.steps >= COMPILE_FROM
    every = math.ceil(protocol.steps / HISTORY)
    with exact(device), _repeatable_attention(device):
        descent = Descent(network, references, start, protocol.momentum)
        if not network(references[:1].clone().requires_grad_()).requires_grad:
            raise SeealikeError("No gradient reaches the pixels from this stage.")
        first, history = 0, []
        if checkpoint and (saved := checkpoint.load()):
            first, history = int(saved["step"]), list(saved["history"])
            descent.pixels.copy_(torch.from_numpy(saved["pixels"]))
            descent.velocity.copy_(torch.from_numpy(saved["velocity"]))
            advance(first * len(references))
        if compiled:
            descent.compile()
        take_step = descent.captured() if on_gpu and protocol.steps >= GRAPH_FROM else descent.step

        saved_at = time.monotonic()
        for step in range(first, protocol.steps):
            descent.step_length.fill_(protocol.step_length(step))
            take_step()
            advance(len(references))
            if step == 0 and torch.equal(descent.pixels.cpu(), start.cpu()):
                break  # the gradient is zero, so every further step would be the same
            if step % every == 0:
                history.append(descent.error.cpu().numpy().copy())
            if checkpoint and time.monotonic() - saved_at > CHECKPOINT_SECONDS:
                state = {"pixels": descent.pixels, "velocity": descent.velocity}
                arrays = {name: tensor.cpu().numpy() for name, tensor in state.items()}
                checkpoint.save(arrays | {"step": np.array(step + 1), "history": np.array(history)})
                saved_at = time.monotonic()
    return descent.pixels.cpu().numpy(), np.reshape(history, (len(history), len(references))).T


def _repeatable_attention(device: torch.device) -> Any:
    """The fused attention kernels of a GPU sum their gradients in no fixed order."""
    return sdpa_kernel(SDPBackend.MATH) if device.type == "cuda" else nullcontext()
