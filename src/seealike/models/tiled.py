"""Frozen layers for synthesis on a GPU, on the kernels of `tiles`.

Going back, the first layer that reads a tensor also adds the gradients of its other readers and
applies the ReLU that made it. So that it gets them, it hands the tensor on to those readers.
"""

import operator
from itertools import product
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.library import custom_op
from torch.nn import functional as F

from seealike.models import graph, tiles

LANES = 8  # channels in one 16-byte load


def _last(tensor: Any) -> Any:
    """From NCHW to contiguous NHWC, which moves nothing if the tensor is channels last."""
    return None if tensor is None else tensor.permute(0, 2, 3, 1).contiguous()


def _first(tensor: Tensor) -> Tensor:
    return tensor.permute(0, 3, 1, 2)


def _sizes(sizes: Any, window: Any, stride: int, padding: Any) -> list[int]:
    return [(sizes[axis] + 2 * padding[axis] - window[axis]) // stride + 1 for axis in (0, 1)]


# Each kernel is an operator, so that torch's compiler can fuse what lies between them. A
# function that makes the empty results tells it their shapes.


@custom_op("seealike::convolve", mutates_args=())
def _convolve(
    inputs: Tensor,
    weight: Tensor,
    stride: int,
    padding: list[int],
    signed: bool,
    bias: Tensor | None,
    plus: Tensor | None,
    relu: bool,
) -> tuple[Tensor, Tensor]:
    outputs, signs = _convolved(inputs, weight, stride, padding, signed)
    if plus is not None and (plus.shape, plus.dtype) != (outputs.shape, outputs.dtype):
        raise ValueError("The added tensor is not like the convolution's result.")
    after: Any = {"bias": bias, "plus": plus, "relu": relu, "signs": signs if signed else None}
    tiles.convolve(inputs, weight, outputs, (padding[0], padding[1]), stride, **after)
    return outputs, signs


def _convolved(
    inputs: Tensor, weight: Tensor, stride: int, padding: Any, signed: bool, *_: Any
) -> Any:
    places = (len(inputs), *_sizes(inputs.shape[1:], weight.shape[1:], stride, padding))
    signs = inputs.new_empty(*places, len(weight) // 8 * signed, dtype=torch.uint8)
    return inputs.new_empty(*places, len(weight)), signs


@custom_op("seealike::convolve_back", mutates_args=())
def _convolve_back(
    gradient: Tensor,
    shape: list[int],
    turned: list[Tensor],
    stride: int,
    padding: list[int],
    plus: Tensor | None,
    gate: Tensor | None,
) -> Tensor:
    """Each phase of the stride is a convolution of its own, with the taps that reach it."""
    outputs = _shaped(gradient, shape)
    for (down, across), weight in zip(product(range(stride), repeat=2), turned, strict=True):
        top = weight.shape[1] - 1 - (down + padding[0]) // stride
        left = weight.shape[2] - 1 - (across + padding[1]) // stride
        phase = (stride, down, across)
        tiles.convolve(gradient, weight, outputs, (top, left), 1, phase, plus=plus, gate=gate)
    return outputs


def _shaped(gradient: Tensor, shape: list[int], *_: Any) -> Tensor:
    return gradient.new_empty(shape)


@custom_op("seealike::pool", mutates_args=())
def _pool(large: Tensor, window: list[int], gated: bool) -> tuple[Tensor, Tensor]:
    small, winners = _pooled(large, window)
    tiles.pool(large, small, winners, window, gated, back=False)
    return small, winners


def _pooled(large: Tensor, window: list[int], *_: Any) -> tuple[Tensor, Tensor]:
    size, stride, pad = window
    shape = (len(large), *_sizes(large.shape[1:], (size, size), stride, (pad, pad)), large.shape[3])
    return large.new_empty(shape), large.new_empty(shape, dtype=torch.uint8)


@custom_op("seealike::pool_back", mutates_args=())
def _pool_back(gradient: Tensor, shape: list[int], winners: Tensor, window: list[int]) -> Tensor:
    large = _shaped(gradient, shape)
    tiles.pool(large, gradient, winners, window, False, back=True)
    return large


_convolve.register_fake(_convolved)
_convolve_back.register_fake(_shaped)
_pool.register_fake(_pooled)
_pool_back.register_fake(_shaped)


class TiledConv(nn.Module):
    """`relu(conv(inputs) + plus)`, where the sum and the ReLU are optional.

    It returns that, its signs if `signed`, and the inputs again. `gate` is the inputs' signs.
    """

    def __init__(self, conv: nn.Conv2d, relu: bool) -> None:
        super().__init__()
        self.relu, self.bias = relu, conv.bias
        self.gated_later = self.signed = False
        weight, self.stride, self.padding = conv.weight, conv.stride[0], [*map(int, conv.padding)]
        self.stem = conv if conv.in_channels % LANES else None
        if self.stem:
            taps = [-(-size // self.stride) for size in conv.kernel_size]
            weight, self.stride, self.padding = self._in_blocks(weight, (0, 0), taps), 1, [0, 0]
        self.weight, step = _last(weight), self.stride
        firsts = [[(phase + pad) % step for phase in range(step)] for pad in self.padding]
        self.turned = [
            _last(weight[:, :, r::step, s::step].transpose(0, 1).flip(2, 3))
            for r, s in product(*firsts)
        ]

    @staticmethod
    def suits(conv: nn.Conv2d) -> bool:
        dense = conv.groups == 1 and conv.dilation == (1, 1) and len(set(conv.stride)) == 1
        wide = conv.in_channels <= 4 or conv.in_channels % LANES == 0
        return dense and wide and conv.out_channels % LANES == 0

    def _in_blocks(self, tensor: Tensor, padding: Any, blocks: list[int]) -> Tensor:
        """Three channels are too few to load at once, so each stride's block becomes channels."""
        assert self.stem
        step, (top, left), (height, width) = self.stem.stride[0], padding, tensor.shape[2:]
        edges = (left, blocks[1] * step - left - width, top, blocks[0] * step - top - height)
        tensor = F.pad(tensor, edges).unflatten(3, (-1, step)).unflatten(2, (-1, step))
        tensor = tensor.permute(0, 2, 4, 3, 5, 1).flatten(3)
        return _first(F.pad(tensor, (0, -tensor.shape[3] % LANES)))

    def forward(self, inputs: Tensor, plus: Tensor | None = None, gate: Any = None) -> Any:
        if stem := self.stem:
            sizes = _sizes(inputs.shape[2:], stem.kernel_size, stem.stride[0], stem.padding)
            taps = self.weight.shape[1:3]
            blocks = [size + reach - 1 for size, reach in zip(sizes, taps, strict=True)]
            inputs = self._in_blocks(inputs, stem.padding, blocks)
        return _Conv.apply(inputs, plus, gate, self)


class _Conv(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, plus: Any, gate: Any, layer: TiledConv) -> Any:
        source, geometry = _last(inputs), (layer.stride, layer.padding)
        after = (layer.signed, layer.bias, _last(plus), layer.relu)
        result, signs = _convolve(source, layer.weight, *geometry, *after)
        outputs = _first(result).detach()  # not a view, so the next layer may work in place
        ctx.layer, ctx.shape, ctx.result = layer, source.shape, outputs.shape
        ctx.save_for_backward(gate, outputs if layer.relu and not layer.gated_later else None)
        ctx.set_materialize_grads(False)
        return outputs, signs, inputs

    @staticmethod
    def backward(ctx: Any, gradient: Tensor | None, _: None, others: Tensor | None) -> Any:
        layer, (gate, outputs) = ctx.layer, ctx.saved_tensors
        if gradient is None:  # a branch that the cut left unfinished
            gradient = layer.weight.new_zeros(ctx.result)
        if outputs is not None:
            gradient = torch.ops.aten.threshold_backward(gradient, outputs, 0)
        layout = (ctx.shape, layer.turned, layer.stride, layer.padding)
        back = _convolve_back(_last(gradient), *layout, _last(others), gate)
        return _first(back), gradient if ctx.needs_input_grad[1] else None, None, None


class TiledPool(nn.Module):
    """Max pooling. If `gated`, the way back also applies the ReLU that made its inputs."""

    def __init__(self, window: list[int]) -> None:
        super().__init__()
        self.window, self.gated = window, False  # size, stride and padding

    def forward(self, inputs: Tensor) -> Tensor:
        return _Pool.apply(inputs, self)


class _Pool(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, layer: TiledPool) -> Tensor:
        small, winners = _pool(large := _last(inputs), layer.window, layer.gated)
        ctx.window, ctx.shape = layer.window, large.shape
        ctx.save_for_backward(winners)
        return _first(small).detach()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        return _first(_pool_back(_last(gradient), ctx.shape, *ctx.saved_tensors, ctx.window)), None


def _window(pool: Any) -> list[int] | None:
    window = [pool.kernel_size, pool.stride, pool.padding]
    simple = pool.dilation == 1 and not (pool.ceil_mode or pool.return_indices)
    return window if simple and all(type(n) is int for n in window) and window[0] < 16 else None


def tile(net: fx.GraphModule) -> None:
    """Put the layers of this module in the place of those that they can stand for."""
    graph.fuse_convolutions(net, TiledConv, TiledConv.suits)
    for node in list(net.graph.nodes):
        if (pool := graph.layer(net, node, nn.MaxPool2d)) and (window := _window(pool)):
            graph.replace(net, [node], TiledPool(window), node.args)
    layers: dict[Any, Any] = {
        node: net.get_submodule(node.target) for node in net.graph.find_nodes(op="call_module")
    }
    convs = [node for node in net.graph.nodes if isinstance(layers.get(node), TiledConv)]

    def part(node: fx.Node, index: int) -> fx.Node:
        with net.graph.inserting_after(node):
            return net.graph.call_function(operator.getitem, (node, index))

    makers = {}  # of each tensor that a ReLU of ours made
    for node in convs:
        readers, result = list(node.users), part(node, 0)
        for reader in readers:
            reader.replace_input_with(node, result)
        if layers[node].relu:
            makers[result] = node
    for node in list(net.graph.nodes):
        layer = layers.get(node)
        if not isinstance(layer, TiledConv | TiledPool):
            continue
        source: Any = node.args[0]
        first, *others = sorted(source.users)
        maker = makers.get(source)
        if isinstance(layer, TiledPool):
            if maker and not others:
                layer.gated = layers[maker].gated_later = True
        elif first is node and not layer.stem and source not in node.args[1:]:
            handed_on = part(node, 2)
            for reader in others:
                reader.replace_input_with(source, handed_on)
            if maker:
                layers[maker].gated_later = layers[maker].signed = True
                node.kwargs = {"gate": part(maker, 1)}
    graph.finish(net)
