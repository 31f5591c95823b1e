"""One step of synthesis for one batch, and the ways in which a GPU takes it faster."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from seealike.core.errors import SeealikeError, describe
from seealike.core.progress import log
from seealike.models import hardware
from seealike.models.engine import TOLERANCE, Network

EPSILON = 1e-10  # the paper's guard against a gradient of length 0
SCALE = 256  # the length of the residual sent backwards, which keeps float16 in range
Bounds = tuple[float, float] | None
Step = Callable[..., object]  # takes the tensors of a `State`


class State(NamedTuple):
    stimuli: Tensor
    velocity: Tensor
    error: Tensor  # relative, before the last step
    target: Tensor
    target_length: Tensor
    step_length: Tensor


def _length(batch: Tensor) -> Tensor:
    """Each stimulus's own L2 norm, shaped to divide by."""
    axes = list(range(1, batch.ndim))
    return torch.linalg.vector_norm(batch, dim=axes, keepdim=True, dtype=torch.float32)


def _step(network: Network, momentum: float, bounds: Bounds, *tensors: Tensor) -> None:
    """Update a state in place. All memory is taken first, so a step is whole or not at all."""
    state = State(*tensors)
    stimuli = state.stimuli.detach().requires_grad_()
    with torch.enable_grad():
        activations = network(stimuli)
    if not activations.requires_grad:
        raise SeealikeError("No gradient reaches the stimulus from this stage.")
    residual = activations.detach() - state.target
    distance = _length(residual)
    factor = (SCALE / distance).clamp_max(torch.finfo(torch.float16).max)
    (gradient,) = torch.autograd.grad(
        activations, stimuli, residual.mul_(factor.to(residual.dtype))
    )
    # This is the gradient of |A - T| / |T| times SCALE * |T|, so the guard scales alike.
    guard = (EPSILON * SCALE * state.target_length).view(-1, *[1] * (stimuli.ndim - 1))
    direction = gradient.div_(_length(gradient) + guard)
    error = distance.flatten() / state.target_length
    if momentum:
        velocity = state.velocity * momentum + direction
        direction = velocity / (_length(velocity) + EPSILON)
        state.velocity.copy_(velocity)
    state.stimuli.addcmul_(direction, state.step_length, value=-1)
    if bounds:
        state.stimuli.clamp_(*bounds)
    state.error.copy_(error)


@contextmanager
def _optional(what: str) -> Iterator[None]:
    """Go on without what fails, unless a smaller batch would have had it."""
    try:
        yield
    except Exception as error:
        if hardware.out_of_memory(error):
            raise
        log.debug("No %s. %s", what, describe(error))


class Descent:
    """The state of one batch, which `step` updates in place."""

    def __init__(
        self,
        network: Network,
        references: Tensor,
        start: Tensor,
        momentum: float,
        bounds: Bounds = (0, 1),
    ) -> None:
        self.network, self.rule = network, (momentum, bounds)
        with torch.no_grad():
            target = network(references).clone()
        length, stimuli = _length(target).flatten(), torch.empty_like(references).copy_(start)
        velocity, error = torch.zeros_like(stimuli), torch.zeros_like(length)
        self.state = State(stimuli, velocity, error, target, length, stimuli.new_ones(()))
        self.function: Step = partial(_step, network, *self.rule)

    def step(self) -> None:
        self.function(*self.state)

    def _scratch(self) -> State:
        """A state to try steps on, at rest and with a step length of 1."""
        stimuli, velocity, error, target, length, step_length = self.state
        fresh = (stimuli.clone(), torch.zeros_like(velocity), error.clone())
        return State(*fresh, target, length, torch.ones_like(step_length))

    def compile(self) -> None:
        """Use tiled convolutions, and have torch fuse all else, where each gives the same step."""
        self.function(*(expected := self._scratch()))
        move = (expected.stimuli - self.state.stimuli).norm()
        of_values, of_gradients = TOLERANCE[self.network.dtype]

        def adopt(function: Step) -> None:
            function(*(found := self._scratch()))
            errors = (found.error - expected.error).norm() / expected.error.norm()
            moves = (found.stimuli - expected.stimuli).norm() / move
            log.debug("Its error differs by %.2g, and its step by %.2g.", errors, moves)
            if not (errors <= of_values and moves <= of_gradients):
                raise ValueError("It takes another step.")
            self.function = function

        if hardware.has_tiles(self.state.stimuli.device, self.network.dtype):
            with _optional("tiled convolutions"):
                adopt(partial(_step, self.network.tiled(), *self.rule))
        with _optional("compiled step"):
            adopt(_compiled(self.function, self._scratch()))

    def captured(self) -> Callable[[], None]:
        """`step` as one CUDA graph. The graph holds no tensor alive: this object must."""
        graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with _optional("CUDA graph"):
            try:
                with torch.cuda.stream(stream):
                    self.function(*self._scratch())
                    torch.cuda.set_sync_debug_mode("error")  # a step that waits won't do
                    self.function(*self._scratch())
            finally:
                torch.cuda.set_sync_debug_mode("default")
                torch.cuda.current_stream().wait_stream(stream)
            with torch.cuda.graph(graph, stream=stream):
                self.step()  # recorded, not run
            return graph.replay
        return self.step


def _compiled(function: Step, example: State) -> Step:
    """The way there, the way back and the update as one graph, so that all of it can fuse."""
    from torch import _inductor
    from torch._inductor import lowering
    from torch.fx.experimental.proxy_tensor import make_fx

    def whole(*tensors: Tensor) -> tuple[()]:
        function(*tensors)
        return ()

    traced = make_fx(whole)(*example)
    # Meeting an unknown operator, torch 2.11 writes out every path to it, which never ends.
    for target in {node.target for node in traced.graph.nodes}:
        if getattr(target, "namespace", "") == "seealike":
            lowering.make_fallback(target, lowering.constrain_to_fake_tensors, warn=False)
    with torch.no_grad():
        return _inductor.compile(traced, list(example), {"deterministic": True})
