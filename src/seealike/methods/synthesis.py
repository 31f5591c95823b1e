"""Metamer synthesis (Feather et al. 2023): descend from noise to a reference's activations."""

import math
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from seealike.methods.descent import Bounds, Descent, Step
from seealike.methods.protocols import Protocol
from seealike.models import hardware
from seealike.models.engine import Network
from seealike.store.store import Checkpoint

CHECKPOINT_SECONDS = 20
HISTORY = 64  # points kept of each loss curve
# All are measured, as docs/speed.md tells.
GRAPH_FROM = 10  # steps, from which capturing a CUDA graph repays
COMPILE_FROM = 800_000  # image-steps at one stage, from which compiling repays on a GPU
COMPILING, COMPILED_GAIN = 60, 2.1  # its seconds, and what it divides a step's time by


@dataclass
class _Learnt:
    """What a network's earlier batches leave to its later ones."""

    room: hardware.Room = field(default_factory=lambda: hardware.Room(1 << 30))
    steps: dict[object, Step] = field(default_factory=dict)  # compiled


_LEARNT: WeakKeyDictionary[Network, _Learnt] = WeakKeyDictionary()


def starting_noise(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """For a picture, or with one axis for a clip."""
    noise = rng.standard_normal(shape, dtype=np.float32)
    return 1e-7 * noise if len(shape) == 1 else (0.5 + 0.05 * noise).clip(0, 1)


class _Progress:
    """How far each stimulus has come. It is kept off the device, and in the checkpoint."""

    def __init__(self, start: Tensor, points: int, checkpoint: Checkpoint | None) -> None:
        self.checkpoint = checkpoint
        self.stimuli = start.detach().to("cpu", torch.float32).numpy().copy()
        self.velocity = np.zeros_like(self.stimuli)
        self.steps = np.zeros(len(start), int)
        self.history = np.full((points, len(start)), np.nan, np.float32)
        if checkpoint and (saved := checkpoint.load()):
            self.stimuli[:], self.velocity[:] = saved["pixels"], saved["velocity"]
            self.steps[:], self.history[: len(saved["history"])] = saved["step"], saved["history"]

    def keep(self, rows: np.ndarray, descent: Descent, step: int) -> None:
        stimuli, velocity = (tensor[: len(rows)].cpu().numpy() for tensor in descent.state[:2])
        self.stimuli[rows], self.velocity[rows], self.steps[rows] = stimuli, velocity, step

    def unmoved(self, rows: np.ndarray, descent: Descent) -> bool:
        return np.array_equal(descent.state.stimuli[: len(rows)].cpu().numpy(), self.stimuli[rows])

    def save(self) -> None:
        if self.checkpoint:
            arrays = {"pixels": self.stimuli, "velocity": self.velocity}
            self.checkpoint.save(arrays | {"step": self.steps, "history": self.history})


def synthesize(
    network: Network,
    references: Tensor,
    start: Tensor,
    protocol: Protocol,
    checkpoint: Checkpoint | None = None,
    advance: Callable[[int], object] = int,
    workload: int = 0,
    bounds: Bounds = (0, 1),
) -> tuple[np.ndarray, np.ndarray]:
    """The last iterate for each reference, and its relative error along the way.

    Stimuli have any shape, and each step clips them to `bounds`, if there are any. `advance` is
    told of finished image-steps. `workload` is the number of stimuli in all the batches at this
    stage, which decides whether to compile. A batch too large for the memory is made in parts.
    """
    device = references.device
    on_gpu = device.type == "cuda" and network.form != "plain"
    compiled = _compiles(network, device, workload * protocol.steps)
    every = max(math.ceil(protocol.steps / HISTORY), 1)
    progress = _Progress(start, math.ceil(protocol.steps / every), checkpoint)
    learnt = _LEARNT.setdefault(network, _Learnt())
    if done := int(progress.steps.sum()):
        advance(done)

    def prepare(rows: np.ndarray) -> Descent:
        if compiled:  # a last batch that is a little short is filled up, not compiled anew
            even = math.ceil(workload / max(round(workload / len(rows)), 1))
            if len(rows) < even <= min(1.25 * len(rows), learnt.room.size):
                rows = np.resize(rows, even)
        kind = (len(rows), references.shape[1:], references.stride(), protocol.momentum, bounds)
        begun = torch.from_numpy(progress.stimuli[rows])
        descent = Descent(network, references[rows.tolist()], begun, protocol.momentum, bounds)
        descent.state.velocity.copy_(torch.from_numpy(progress.velocity[rows]))
        if compiled and kind in learnt.steps:
            descent.function = learnt.steps[kind]
        elif compiled:
            descent.compile()
            learnt.steps[kind] = descent.function
        return descent

    def descend(rows: np.ndarray) -> None:
        descent, step = prepare(rows), int(progress.steps[rows[0]])
        graphed = on_gpu and protocol.steps - step >= GRAPH_FROM
        take_step, state = descent.captured() if graphed else descent.step, descent.state
        saved_at = time.monotonic()
        try:
            while step < protocol.steps:
                state.step_length.fill_(protocol.step_length(step))
                take_step()
                if step % every == 0:
                    progress.history[step // every, rows] = state.error[: len(rows)].tolist()
                step += 1
                advance(len(rows))
                if step == 1 and progress.unmoved(rows, descent):
                    progress.history[:, rows] = progress.history[0, rows]
                    step = protocol.steps  # the gradient is zero, so no step would change anything
                if checkpoint and time.monotonic() - saved_at > CHECKPOINT_SECONDS:
                    progress.keep(rows, descent, step)
                    progress.save()
                    saved_at = time.monotonic()
        finally:
            progress.keep(rows, descent, step)

    with hardware.exact(device), _repeatable_attention(device):
        while len(waiting := np.flatnonzero(progress.steps < protocol.steps)):
            abreast = waiting[progress.steps[waiting] == progress.steps[waiting[0]]]
            with learnt.room.attempt(len(abreast)) as count:
                descend(abreast[:count])
    return progress.stimuli, progress.history.T


def expected_seconds(
    network: Network, device: torch.device, image_steps: int, step: float
) -> float:
    """For one stage, from the seconds of an image-step in a short and so uncompiled trial."""
    seconds = image_steps * step
    return (
        COMPILING + seconds / COMPILED_GAIN if _compiles(network, device, image_steps) else seconds
    )


def _compiles(network: Network, device: torch.device, image_steps: int) -> bool:
    return device.type == "cuda" and network.form == "folded" and image_steps >= COMPILE_FROM


def _repeatable_attention(device: torch.device) -> Any:
    """The fused attention kernels of a GPU sum their gradients in no fixed order."""
    return sdpa_kernel(SDPBackend.MATH) if device.type == "cuda" else nullcontext()
