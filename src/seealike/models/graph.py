"""Tracing a network, and rewriting the trace: cut it, fold batch norm, fuse its layers."""

import copy
import operator
import sys
from collections import defaultdict
from collections.abc import Callable
from itertools import chain
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.nn import functional as F
from torch.nn.utils.fusion import fuse_conv_bn_weights

from seealike.models.hooks import LOGITS, Cut, Site, branch
from seealike.models.kernels import FrozenConv, FrozenLinear


def _unhooked(module: nn.Module) -> bool:
    return not (module._forward_hooks or module._forward_pre_hooks)


class Trace(fx.Tracer):
    """A network's graph, with the node at each site."""

    def __init__(self, net: nn.Module) -> None:
        timm = sys.modules.get("timm.layers")  # only a network that uses it pays for its import
        super().__init__(autowrap_functions=tuple(timm.get_notrace_functions() if timm else ()))
        self._opaque = tuple(timm.get_notrace_modules() if timm else ())
        self._norms = (nn.BatchNorm2d, *([timm.BatchNormAct2d] if timm else []))
        self._nodes: dict[tuple[str, bool], list[Any]] = defaultdict(list)
        # Tracing can leave proxies in a module's attributes, so trace a copy that shares weights.
        shared = {id(tensor): tensor for tensor in chain(net.parameters(), net.buffers())}
        self.trace(Cut(copy.deepcopy(net, shared)))

    def is_leaf_module(self, m: nn.Module, module_qualified_name: str) -> bool:
        return isinstance(m, self._opaque) or super().is_leaf_module(m, module_qualified_name)

    def call_module(self, m: nn.Module, forward: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        """Drop what does nothing in evaluation, and give ReLU and batch norm one form each."""
        kind = type(m) if _unhooked(m) and len(args) == 1 else None
        if kind in (nn.Identity, nn.Dropout, nn.Dropout2d):
            output = args[0]
        elif kind is nn.ReLU:
            output = F.relu(args[0], inplace=bool(m.inplace))
        elif kind in self._norms and m.running_mean is not None:
            norm: Any = m
            statistics = (norm.running_mean, norm.running_var, norm.weight, norm.bias)
            output = F.batch_norm(args[0], *statistics, eps=norm.eps)
            output = output if kind is nn.BatchNorm2d else norm.act(norm.drop(output))
        else:
            depth = len(self.module_stack)
            try:
                output = super().call_module(m, forward, args, kwargs)
            finally:  # a read-out's cut leaves modules by an exception
                while len(self.module_stack) > depth:
                    self.module_stack.popitem()
        path = self.path_of_module(m).removeprefix("net").removeprefix(".")
        self._nodes[path, True].append(args[0] if args else None)
        self._nodes[path, False].append(output)
        return output

    def _node(self, site: Site) -> fx.Node:
        if site == LOGITS:
            return self.graph.output_node().all_input_nodes[0]
        return self._nodes[site.module, site.is_input][site.calls - 1].node

    def _copy(self, last: fx.Node, tap: fx.Node | None = None) -> tuple[fx.Graph, dict[Any, Any]]:
        graph = fx.Graph()
        copies: dict[Any, Any] = {}
        for node in self.graph.nodes:
            copies[node] = graph.node_copy(node, copies.__getitem__)
            if node is tap:
                pair = graph.call_function(branch, (copies[node],))
                copies["leaf"], copies[node] = (
                    graph.call_function(operator.getitem, (pair, index)) for index in (0, 1)
                )
            if node is last:
                break
        return graph, copies

    def cut(self, site: Site, open_relu: bool) -> fx.GraphModule:
        """The traced form of `hooks.Cut`, with its own weights."""
        graph, copies = self._copy(self._node(site))
        end = copies[self._node(site)]
        if open_relu and _is_relu(end):
            end.op, end.target, end.args, end.kwargs = "call_function", opened, end.args[:1], {}
        graph.output(end)
        return copy.deepcopy(fx.GraphModule(self.root, graph))

    def tap(self, site: Site) -> fx.GraphModule:
        """The traced form of `hooks.Tap`, with its own weights."""
        graph, copies = self._copy(self._node(LOGITS), tap=self._node(site))
        graph.output((copies["leaf"], copies[self._node(LOGITS)]))
        return copy.deepcopy(fx.GraphModule(self.root, graph))


class _OpenReLU(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor) -> Tensor:
        return inputs.relu()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return gradient


def opened(inputs: Tensor) -> Tensor:
    """A ReLU whose derivative is 1 everywhere."""
    return _OpenReLU.apply(inputs)


def _is_relu(node: fx.Node) -> bool:
    functions = node.op == "call_function" and node.target in (F.relu, torch.relu, torch.relu_)
    return functions or (node.op == "call_method" and node.target in ("relu", "relu_"))


def layer(net: fx.GraphModule, node: Any, kind: type) -> Any:
    """The module that a node calls, if it is exactly of this kind and nothing has altered it."""
    if isinstance(node, fx.Node) and node.op == "call_module" and len(node.args) == 1:
        module = net.get_submodule(str(node.target))
        if type(module) is kind and _unhooked(module):
            return module
    return None


def _only_user(node: fx.Node) -> fx.Node | None:
    return next(iter(node.users)) if len(node.users) == 1 else None


def replace(net: fx.GraphModule, nodes: list[fx.Node], module: nn.Module, args: Any) -> None:
    """Put one call of `module` in the place of a chain of nodes."""
    *earlier, last = nodes
    name = f"tuned_{last.name}_{type(module).__name__}"
    net.add_module(name, module)
    last.op, last.target, last.args, last.kwargs = "call_module", name, tuple(args), {}
    for node in reversed(earlier):
        net.graph.erase_node(node)


def finish(net: fx.GraphModule) -> None:
    for node in net.graph.find_nodes(op="get_attr"):
        if not node.users:
            net.graph.erase_node(node)
    net.delete_all_unused_submodules()
    net.recompile()


def fold_batch_norm(net: fx.GraphModule) -> None:
    """Merge each batch norm into the convolution that feeds it alone."""
    for node in list(net.graph.find_nodes(op="call_function", target=F.batch_norm)):
        source, *_ = node.args
        conv = layer(net, source, nn.Conv2d)
        if conv is None or not _only_user(source) or node.kwargs["training"]:
            continue
        tensors = (*node.args[1:3], node.kwargs["weight"], node.kwargs["bias"])
        mean, variance, scale, shift = (t and operator.attrgetter(t.target)(net) for t in tensors)
        folded = copy.copy(conv)
        folded._parameters = {}  # the convolution may be called elsewhere too
        folded.weight, folded.bias = fuse_conv_bn_weights(
            conv.weight, conv.bias, mean, variance, node.kwargs["eps"], scale, shift
        )
        replace(net, [source, node], folded.requires_grad_(False), source.args)
    finish(net)


def attention(
    query: Tensor, key: Tensor, value: Tensor, attn_mask: Tensor | None = None, **options: Any
) -> Tensor:
    if key.is_cuda and (extra := -key.shape[-2] % 8):  # its fast products need rows of 16 bytes
        attn_mask = key.new_zeros(key.shape[-2]) if attn_mask is None else attn_mask
        attn_mask = F.pad(attn_mask, (0, extra), value=-torch.inf)
        key, value = (F.pad(tensor, (0, 0, 0, extra)) for tensor in (key, value))
    scores = (query * (options.get("scale") or query.shape[-1] ** -0.5)) @ key.mT
    return (scores if attn_mask is None else scores + attn_mask).softmax(-1) @ value


def spell_out_attention(net: fx.GraphModule) -> None:
    """At a picture's few tokens, plain products in bfloat16 beat the CPU's fused kernel fourfold.

    Unlike a GPU's fused kernels, they also give the same gradient every time.
    """
    for node in net.graph.find_nodes(op="call_function", target=F.scaled_dot_product_attention):
        node.target = attention
    net.recompile()


def fuse_convolutions(
    net: fx.GraphModule,
    fused: Callable[[nn.Conv2d, bool], nn.Module],
    suits: Callable[[nn.Conv2d], bool] = bool,
) -> None:
    """Have each convolution take in a residual sum and a ReLU that follow it."""
    for node in reversed(list(net.graph.nodes)):
        conv = layer(net, node, nn.Conv2d)
        if conv is None or conv.padding_mode != "zeros" or isinstance(conv.padding, str):
            continue
        if not suits(conv):
            continue
        nodes, args = [node], list(node.args)
        total = _only_user(node)
        if total and total.target is operator.add and len(total.all_input_nodes) == 2:
            nodes.append(total)
            args += [other for other in total.all_input_nodes if other is not node]
        relu = _only_user(nodes[-1])
        rectified = relu is not None and _is_relu(relu)
        replace(net, nodes + [relu] * rectified, fused(conv, rectified), args)


def fuse_for_cpu(net: fx.GraphModule) -> None:
    """Use the frozen layers of `kernels`."""
    for node in list(net.graph.nodes):
        if linear := layer(net, node, nn.Linear):
            replace(net, [node], FrozenLinear(linear), node.args)
    fuse_convolutions(net, FrozenConv)
    finish(net)
