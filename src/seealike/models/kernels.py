"""Frozen layers on oneDNN's fused CPU kernels.

With fixed weights, the kernel's own layout is prepared once rather than on every call, and going
back through a layer needs no saved input: it is another forward layer with the weights turned.
"""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from seealike.models import winograd

onednn = torch.ops.mkldnn


class _Packed:
    """Weights in the layout that oneDNN wants for each shape of input.

    Given another layout, it converts them on every call, which can take longer than the layer.
    """

    def __init__(self, weight: Callable[[], Tensor], pack: Callable[..., Tensor]) -> None:
        self.weight, self.pack = weight, pack
        self.by_shape: dict[object, Tensor] = {}
        self.by_layout: dict[bytes, Tensor] = {}

    def __call__(self, *shape: Any) -> Tensor:
        if shape not in self.by_shape:
            packed = self.pack(self.weight(), *shape)
            layout = onednn._get_mkldnn_serialized_md(packed).numpy().tobytes()
            self.by_shape[shape] = self.by_layout.setdefault(layout, packed)
        return self.by_shape[shape]


class _Direct:
    """A convolution with an optional added tensor and ReLU, in one pass over memory."""

    def __init__(self, weight: Callable[[], Tensor], bias: Tensor | None, *geometry: Any) -> None:
        self.weight = _Packed(weight, onednn._reorder_convolution_weight)
        self.bias, self.geometry = bias, geometry  # padding, stride, dilation, groups

    def __call__(self, inputs: Tensor, plus: Tensor | None = None, relu: bool = False) -> Tensor:
        inputs = inputs.contiguous(memory_format=torch.channels_last)
        layer = (self.weight(*self.geometry, inputs.shape), self.bias, *self.geometry)
        if plus is None:
            return onednn._convolution_pointwise(inputs, *layer, "relu" if relu else "none", [], "")
        after: Any = ("add", 1.0, "relu" if relu else None, [], "")
        return onednn._convolution_pointwise.binary(inputs, plus, *layer, *after)


class _Convolve:
    """The same, by Winograd's method where that is faster."""

    def __init__(self, weight: Tensor, bias: Tensor | None, *geometry: Any) -> None:
        self.weight, self.bias, self.padding = weight, bias, geometry[0]
        self.direct = _Direct(weight.detach, bias, *geometry)
        self.suits = winograd.suits(weight, *geometry[1:])

    @cached_property
    def pointwise(self) -> _Direct:
        """Its weights are four times as many, so only their packed form is kept."""
        bias = None if self.bias is None else winograd.biases(self.bias)
        geometry = ((0, 0), (1, 1), (1, 1), winograd.POINTS)
        return _Direct(partial(winograd.weights, self.weight), bias, *geometry)

    def __call__(self, inputs: Tensor, plus: Tensor | None = None, relu: bool = False) -> Tensor:
        sizes = (n + 2 * pad - 2 for n, pad in zip(inputs.shape[2:], self.padding, strict=True))
        if not (self.suits and winograd.repays(*inputs.shape[:2], *sizes)):
            return self.direct(inputs, plus, relu)
        outputs = winograd.convolve(inputs, self.padding, self.pointwise)
        outputs = outputs if plus is None else outputs.add_(plus)
        return outputs.relu_() if relu else outputs


class FrozenConv(nn.Module):
    """`relu(conv(inputs) + plus)`, where the sum and the ReLU are optional."""

    def __init__(self, conv: nn.Conv2d, relu: bool) -> None:
        super().__init__()
        self.conv, self.relu = conv, relu
        self.there = _Convolve(
            conv.weight, conv.bias, conv.padding, conv.stride, conv.dilation, conv.groups
        )

    def forward(self, inputs: Tensor, plus: Tensor | None = None) -> Tensor:
        return _Conv.apply(inputs, plus, self)

    @cached_property
    def back(self) -> Callable[[Tensor, torch.Size], Tensor]:
        """From the output's gradient and the input's shape to the input's gradient."""
        conv: Any = self.conv
        padding = tuple(
            step * (size - 1) - pad
            for step, size, pad in zip(conv.dilation, conv.kernel_size, conv.padding, strict=True)
        )
        # With groups, a transposed kernel is slower than a plain one over the gaps of the stride.
        if (conv.stride == (1, 1) or conv.groups > 1) and min(padding) >= 0:
            turned = conv.weight.unflatten(0, (conv.groups, -1)).transpose(1, 2).flatten(0, 1)
            layer = _Convolve(turned.flip(2, 3), None, padding, (1, 1), conv.dilation, conv.groups)
            return lambda gradient, shape: layer(_spread(gradient, shape, conv))
        square = all(len(set(pair)) == 1 for pair in (conv.stride, conv.kernel_size, conv.padding))
        if conv.in_channels <= 4 and square and conv.groups == 1 and conv.dilation == (1, 1):
            return _back_through_stem(conv)
        return _back_through_stride(conv)


def _spread(gradient: Tensor, shape: torch.Size, conv: Any) -> Tensor:
    """The gradient of the same convolution without a stride: zero at the places that it skips."""
    if conv.stride == (1, 1):
        return gradient
    axes = zip(shape[2:], conv.padding, conv.dilation, conv.kernel_size, strict=True)
    rows, columns = (n + 2 * pad - step * (size - 1) for n, pad, step, size in axes)
    spread = gradient.new_zeros(len(gradient), rows, columns, conv.out_channels).permute(0, 3, 1, 2)
    spread[:, :, :: conv.stride[0], :: conv.stride[1]] = gradient
    return spread


def _back_through_stride(conv: nn.Conv2d) -> Callable[[Tensor, torch.Size], Tensor]:
    weight = _Packed(conv.weight.detach, onednn._reorder_convolution_transpose_weight)

    def back(gradient: Tensor, shape: torch.Size) -> Tensor:
        unread = [  # rows and columns at the far edge that the stride never reaches
            (shape[2 + i] + 2 * int(conv.padding[i]) - conv.dilation[i] * (size - 1) - 1)
            % conv.stride[i]
            for i, size in enumerate(conv.kernel_size)
        ]
        geometry = (conv.padding, tuple(unread), conv.stride, conv.dilation, conv.groups)
        gradient = gradient.contiguous(memory_format=torch.channels_last)
        return onednn._convolution_transpose_pointwise(
            gradient, weight(*geometry, gradient.shape), None, *geometry, "none", [], ""
        )

    return back


def _back_through_stem(conv: nn.Conv2d) -> Callable[[Tensor, torch.Size], Tensor]:
    """Three channels would leave vector units idle, so compute each stride phase as a channel."""
    stride, size, pad = conv.stride[0], conv.kernel_size[0], int(conv.padding[0])
    taps = -(-size // stride)
    weight = F.pad(conv.weight, (0, taps * stride - size) * 2)
    weight = weight.reshape(*weight.shape[:2], taps, stride, taps, stride)
    weight = weight.permute(1, 3, 5, 0, 2, 4).flatten(0, 2).flip(2, 3)
    layer = _Convolve(weight, None, (taps - 1,) * 2, (1, 1), (1, 1), 1)

    def back(gradient: Tensor, shape: torch.Size) -> Tensor:
        padded = F.pixel_shuffle(layer(gradient), stride)
        rows, columns = (pad + shape[axis] - padded.shape[axis] for axis in (2, 3))
        return F.pad(padded, (-pad, columns, -pad, rows))

    return back


class _Conv(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, plus: Tensor | None, layer: FrozenConv) -> Tensor:
        outputs = layer.there(inputs, plus, layer.relu)
        ctx.layer, ctx.shape = layer, inputs.shape
        ctx.save_for_backward(outputs if layer.relu else None)
        return outputs

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        if ctx.layer.relu:
            gradient = torch.ops.aten.threshold_backward(gradient, *ctx.saved_tensors, 0)
        wants_inputs, wants_plus, _ = ctx.needs_input_grad
        back = ctx.layer.back(gradient, ctx.shape) if wants_inputs else None
        return back, gradient if wants_plus else None, None


class _Multiply:
    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        self.weight, self.bias = _Packed(weight.detach, onednn._reorder_linear_weight), bias

    def __call__(self, inputs: Tensor) -> Tensor:
        weight = self.weight(inputs.numel() // inputs.shape[-1])
        return onednn._linear_pointwise(inputs, weight, self.bias, "none", [], "")


class FrozenLinear(nn.Module):
    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.there = _Multiply(linear.weight, linear.bias)
        self.back = _Multiply(linear.weight.T, None)

    def forward(self, inputs: Tensor) -> Tensor:
        return _Linear.apply(inputs, self)


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, layer: FrozenLinear) -> Tensor:
        ctx.layer = layer
        return layer.there(inputs)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        return ctx.layer.back(gradient), None
