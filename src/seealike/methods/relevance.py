"""Epsilon-LRP and DeepLIFT, as gradients with another slope at each nonlinearity.

The definitions are those of Ancona et al. (2018), which the BagNet paper used. They are applied to
each call of an activation function, not to modules, so in-place, reused and functional ones all
count. A network with any step that they do not cover is refused.
"""

import re
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from seealike.core.errors import Unsupported

EPSILON = 1e-4  # of LRP
SAME_WITHIN = 1e-5  # of DeepLIFT: closer to the baseline than this, the true derivative is used

ACTIVATIONS = frozenset(
    "relu relu6 leaky_relu prelu elu selu celu gelu silu mish softplus sigmoid tanh hardtanh "
    "hardswish hardsigmoid".split()
)
# Autograd's names for steps that keep their ordinary gradient; products need a constant factor.
LINEAR = re.compile(
    r"AccumulateGrad|Add|Sub|Rsub|Neg|Mean|Sum|(Native|Cudnn|Miopen)BatchNorm\w*|\w*(Avg|Max)Pool\w*"
    r"|Cat|Stack|Split\w*|Unbind|Slice|Select|Index|(Unsafe)?View|Reshape\w*|Alias|Permute|T"
    r"|Transpose|(Un)?[sS]queeze|Expand|Clone|(To)?Copy|\w*Pad\w*|Upsample\w*|AsStrided"
)
PRODUCTS = re.compile(r"Convolution|Linear|Addmm|Mm|Bmm|Mul|Div")

Function = Callable[[Tensor], Tensor]
Slope = Callable[[Function, Tensor, Tensor], Tensor]  # from an activation, its input and its output


class _Activations(TorchFunctionMode):
    """Gives each activation on the path from the pixels the slope that a rule chooses."""

    def __init__(self, slope: Slope) -> None:
        super().__init__()
        self.slope = slope

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if name.rstrip("_") not in ACTIVATIONS or not args or not args[0].requires_grad:
            return func(*args, **kwargs)

        def function(values: Tensor) -> Tensor:
            return func(values.clone(), *args[1:], **kwargs)

        live, before = args[0], args[0].detach().clone()
        after = func(scratch := before.clone(), *args[1:], **kwargs)
        result = after + self.slope(function, before, after) * (live - before)
        return live.copy_(result) if after is scratch else result  # in place, if the call was


def _uncovered(output: Tensor) -> Iterator[str]:
    """The steps from the pixels to `output` that are not linear."""
    waiting, seen = [output.grad_fn], set()
    while waiting:
        if (node := waiting.pop()) is None or node in seen:
            continue
        seen.add(node)
        sources = [source for source, _ in node.next_functions]
        name = re.sub(r"Backward.*", "", node.name().split("::")[-1])
        if PRODUCTS.fullmatch(name):
            if sum(map(bool, sources)) > 1 or (name == "Div" and any(sources[1:])):
                yield "a product of activations"
        elif not LINEAR.fullmatch(name):
            yield name
        waiting += sources


def _gradient(network: Function, pixels: Tensor, output: int, slope: Slope) -> Tensor:
    pixels = pixels.detach().requires_grad_()
    with torch.enable_grad():
        with _Activations(slope):
            logit = network(pixels)[0, output]
        if not logit.requires_grad:
            raise Unsupported("No gradient reaches the pixels.")
        if step := next(_uncovered(logit), ""):
            raise Unsupported(f"There is no rule for this step of the network: {step}.")
        return torch.autograd.grad(logit, pixels)[0]


def epsilon_lrp(network: Function, pixels: Tensor, baseline: Tensor, output: int) -> Tensor:
    """The relevance of each pixel. `baseline` is the picture that the network normalises to 0."""

    def slope(function: Function, before: Tensor, after: Tensor) -> Tensor:
        return after / (before + torch.where(before >= 0, EPSILON, -EPSILON))

    return (pixels - baseline) * _gradient(network, pixels, output, slope)


def deeplift(network: Function, pixels: Tensor, baseline: Tensor, output: int) -> Tensor:
    """Each pixel's contribution under the Rescale rule. Pooling keeps its ordinary gradient."""
    references: list[tuple[Tensor, Tensor]] = []

    def record(function: Function, before: Tensor, after: Tensor) -> Tensor:
        references.append((before, after))
        return torch.ones_like(before)

    def slope(function: Function, before: Tensor, after: Tensor) -> Tensor:
        if not references or references[0][0].shape != before.shape:
            raise Unsupported("The network takes another path on the baseline.")
        start, value = references.pop(0)
        leaf = before.clone().requires_grad_()
        (derivative,) = torch.autograd.grad(function(leaf).sum(), leaf)
        change = before - start
        return torch.where(change.abs() > SAME_WITHIN, (after - value) / change, derivative)

    with torch.enable_grad(), _Activations(record):
        network(baseline.clone().requires_grad_())
    return (pixels - baseline) * _gradient(network, pixels, output, slope)
