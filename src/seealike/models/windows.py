"""A network's outputs for pictures that differ from a known one in a small patch.

A convolution carries a change only as far as its kernel reaches. So each layer is computed in a
window around the change, and the rest is taken from the known picture's pass. Once a window
fills its map, or meets a step that may mix all places, the network goes on as usual.
"""

import copy
import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, fx, nn
from torch.nn import functional as F

from seealike.models.graph import layer
from seealike.models.kernels import FrozenConv

POINTWISE = (nn.SiLU, nn.GELU, nn.ReLU6, nn.Hardswish, nn.LeakyReLU)


@dataclass(frozen=True)
class Window:
    """A batch of maps that equal `known` except for their `patches`."""

    known: Tensor  # one map
    patches: Tensor
    corners: np.ndarray  # each patch's top and left

    @property
    def ends(self) -> np.ndarray:
        return self.corners + self.patches.shape[2:]

    def cut(self, corners: np.ndarray, size: Any, outside: float = 0) -> Tensor:
        """Other windows on the same maps. They may reach over the edge."""
        if np.array_equal(corners, self.corners) and tuple(size) == self.patches.shape[2:]:
            return self.patches
        cut = torch.empty((*self.patches.shape[:2], *size), memory_format=torch.channels_last)
        if (corners < 0).any() or (corners + size > self.known.shape[2:]).any():
            cut.fill_(outside)
        offsets = zip((-corners).tolist(), (self.corners - corners).tolist(), strict=True)
        for target, patch, (of_known, of_patch) in zip(cut, self.patches, offsets, strict=True):
            _paste(target, self.known[0], *of_known)
            _paste(target, patch, *of_patch)
        return cut

    def whole(self) -> Tensor:
        return self.cut(np.zeros_like(self.corners), self.known.shape[2:])


def _paste(target: Tensor, source: Tensor, top: int, left: int) -> None:
    y0, y1 = max(top, 0), min(top + source.shape[1], target.shape[1])
    x0, x1 = max(left, 0), min(left + source.shape[2], target.shape[2])
    if y0 < y1 and x0 < x1:
        target[:, y0:y1, x0:x1] = source[:, y0 - top : y1 - top, x0 - left : x1 - left]


def _cover(starts: np.ndarray, ends: np.ndarray, known: Tensor) -> tuple[np.ndarray, Any]:
    """The corners and the size of equal windows that hold these boxes and lie within the map."""
    starts, ends = starts.clip(0), np.minimum(ends, known.shape[2:])
    size = (ends - starts).max(0).clip(1)
    return np.minimum(starts, known.shape[2:] - size), size


def _unpadded(net: fx.GraphModule, node: fx.Node) -> tuple[nn.Module, Any, float] | None:
    """A sliding layer without its padding, the layer that has its geometry, and what pads it."""
    module: Any = net.get_submodule(str(node.target)) if node.op == "call_module" else None
    if isinstance(module, FrozenConv):
        conv = copy.copy(module.conv)
        conv.padding = (0, 0)
        return FrozenConv(conv, module.relu), module.conv, 0
    if (pool := layer(net, node, nn.MaxPool2d)) and not pool.return_indices:
        return nn.MaxPool2d(pool.kernel_size, pool.stride, 0, pool.dilation), pool, -np.inf
    return None


class Windowed(fx.Interpreter):
    """Runs a network that is fused for the CPU. `know` gives it the unchanged input."""

    def __init__(self, net: fx.GraphModule) -> None:
        super().__init__(net)
        self.extra_traceback = False
        self.sliding = {node: found for node in net.graph.nodes if (found := _unpadded(net, node))}
        self.pointwise = {
            node
            for node in net.graph.nodes
            if node.target in (F.relu, F.batch_norm) or any(layer(net, node, k) for k in POINTWISE)
        }
        self.known: dict[fx.Node, Tensor] = {}
        self.reached: set[fx.Node] = set()  # the layers that a window has passed through
        self._learning = False

    def know(self, inputs: Tensor) -> None:
        self.known, self._learning = {}, True
        try:
            self.inputs, self.outputs = inputs, self.run(inputs.clone())
        finally:
            self._learning = False

    def __call__(self, inputs: Tensor) -> Tensor:
        changed = (inputs.numpy() != self.inputs.numpy()).transpose(0, 2, 3, 1)
        rows, columns = changed.reshape(*changed.shape[:2], -1).any(2), changed.any(1).any(2)
        # An unchanged picture gets the very same outputs, so that equal cells stay tied.
        outputs, some = self.outputs.repeat(len(inputs), 1), rows.any(1)
        if some.any():
            lines = rows[some], columns[some]
            starts = np.stack([line.argmax(1) for line in lines], 1)
            ends = np.stack([line.shape[1] - line[:, ::-1].argmax(1) for line in lines], 1)
            corners, (height, width) = _cover(starts, ends, self.inputs)
            places = zip(some.nonzero()[0], corners, strict=True)
            patches = [inputs[i, :, y : y + height, x : x + width] for i, (y, x) in places]
            outputs[some] = self.run(Window(self.inputs, torch.stack(patches), corners))
        return outputs

    def run_node(self, n: fx.Node) -> Any:
        if self._learning:
            value = super().run_node(n)
            if n in self.sliding or n in self.pointwise or n.target is operator.add:
                self.known[n] = value.clone() if isinstance(value, Tensor) else value
            return value
        windows = [source for source in n.all_input_nodes if isinstance(self.env[source], Window)]
        if windows and (window := self._in_window(n, windows)):
            self.reached.add(n)
            return window
        for source in windows:
            self.env[source] = self.env[source].whole()
        return super().run_node(n)

    def _in_window(self, node: fx.Node, windows: list[fx.Node]) -> Window | None:
        (first, *others), options = self.fetch_args_kwargs_from_env(node)
        if (known := self.known.get(node)) is None or not isinstance(first, Window):
            return None
        if node in self.pointwise:
            apply = partial(getattr(self, node.op), node.target)
            patches = apply((first.patches, *others), options)
            return replace(first, known=known, patches=patches) if len(windows) == 1 else None
        if not all(isinstance(o, Window) and o.known.shape == known.shape for o in others):
            return None
        work: Callable[..., Tensor] = operator.add
        stride, padding, reach, outside = np.array(1), np.array(0), np.array(0), 0.0
        if node in self.sliding:
            work, given, outside = self.sliding[node]
            stride, padding = np.array(given.stride), np.array(given.padding)
            reach = np.array(given.dilation) * (np.array(given.kernel_size) - 1)
        elif first.known.shape != known.shape:
            return None
        starts = [-((reach - padding - first.corners) // stride), *(o.corners for o in others)]
        ends = [(first.ends - 1 + padding) // stride + 1, *(o.ends for o in others)]
        corners, size = _cover(np.min(starts, 0), np.max(ends, 0), known)
        if tuple(size) == known.shape[2:]:
            return None
        inputs = first.cut(corners * stride - padding, (size - 1) * stride + reach + 1, outside)
        return Window(known, work(inputs, *(o.cut(corners, size) for o in others)), corners)
