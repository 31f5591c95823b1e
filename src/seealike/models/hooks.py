"""Reaching inside any network with hooks: the plain path, which needs no tracing."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from seealike.core.errors import SeealikeError


@dataclass(frozen=True)
class Site:
    """A tensor inside a network: a module's output or input, on the last of its `calls`."""

    module: str  # "" is the whole network
    is_input: bool = False
    calls: int = 1

    def __str__(self) -> str:
        return f"{self.module}:input" if self.is_input else self.module or "output"


LOGITS = Site("")


def main_tensor(value: Any) -> Any:
    """The tensor of a tuple, a dictionary or a Hugging Face output."""
    if isinstance(value, Mapping):
        return value["logits"] if "logits" in value else next(iter(value.values()), None)
    return next(iter(value), None) if isinstance(value, tuple | list) else value


@contextmanager
def intercept(net: nn.Module, site: Site, change: Callable[[Tensor], Tensor]) -> Iterator[None]:
    """Pass the tensor at `site` through `change`, for one forward pass."""
    calls = 0

    def hook(module: nn.Module, *values: Any) -> Any:
        nonlocal calls
        calls += 1
        if calls != site.calls:
            return None
        value = values[-1]  # a pre-hook's inputs, or a hook's output
        changed = change(main_tensor(value))
        return (changed, *value[1:]) if isinstance(value, tuple) else changed

    module = net.get_submodule(site.module)
    register = module.register_forward_pre_hook if site.is_input else module.register_forward_hook
    with register(hook):
        yield


class _Reached(Exception):
    """Ends a forward pass at the site, before any in-place operation can overwrite it."""


class Cut(nn.Module):
    """A network up to a site.

    With `open_relu`, a ReLU that ends the cut has derivative 1 everywhere (Feather et al. 2023).
    That is set on this one call, so a ReLU module that a block reuses keeps its other gradients.
    """

    def __init__(self, net: nn.Module, site: Site = LOGITS, open_relu: bool = False) -> None:
        super().__init__()
        self.net, self.site, self.open_relu = net, site, open_relu

    def forward(self, inputs: Tensor) -> Tensor:
        output = main_tensor(self.net(inputs)) if self.site == LOGITS else self._reach(inputs)
        if self.open_relu and output.grad_fn and output.grad_fn.name() == "ReluBackward0":
            output.grad_fn.register_hook(lambda _, incoming: incoming)
        return output

    def _reach(self, inputs: Tensor) -> Tensor:
        def stop(tensor: Tensor) -> Tensor:
            raise _Reached(tensor, self)

        try:
            with intercept(self.net, self.site, stop):
                self.net(inputs)
        except _Reached as reached:
            if reached.args[1] is not self:  # it is meant for a cut around this one
                raise
            return reached.args[0]
        raise SeealikeError(f"The forward pass did not reach '{self.site}'.")


def branch(tensor: Tensor) -> tuple[Tensor, Tensor]:
    """A fresh leaf to take gradients at, and a copy of it for the network to carry on with."""
    leaf = tensor.detach().requires_grad_()
    return leaf, leaf.clone()


class Tap(nn.Module):
    """A whole network that returns the tensor at a site, and the logits as a function of it."""

    def __init__(self, net: nn.Module, site: Site) -> None:
        super().__init__()
        self.net, self.site = net, site

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        leaves = []

        def keep(tensor: Tensor) -> Tensor:
            leaf, onward = branch(tensor)
            leaves.append(leaf)
            return onward

        with intercept(self.net, self.site, keep):
            logits = main_tensor(self.net(inputs))
        return leaves[0], logits
