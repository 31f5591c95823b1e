"""Finding a network's stages by watching one forward pass."""

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.weak import WeakIdKeyDictionary

from seealike.core.errors import SeealikeError, suggest
from seealike.models.hooks import LOGITS, Site, main_tensor

BATCH = 2  # of the pass that is watched


@dataclass(eq=False)
class Call:
    """One call of a module, with the calls it made."""

    path: str
    module: nn.Module
    input: Tensor | None = None
    output: Tensor | None = None
    children: list["Call"] = field(default_factory=list)

    def walk(self) -> Iterator["Call"]:
        """This call and all below it, in the order in which they ended."""
        for child in self.children:
            yield from child.walk()
        yield self

    @property
    def weights(self) -> int:
        """The number of weights in its convolutions and linear maps."""
        return sum(p.numel() for p in self.module.parameters() if p.ndim > 1)

    @property
    def activates(self) -> bool:
        homes = ("torch.nn.modules.activation", "timm.layers.activations")
        return any(type(m).__module__.startswith(homes) for m in self.module.modules())

    @property
    def spatial(self) -> bool:
        return self.output is not None and as_grid(self.output) is not None


def as_grid(tensor: Tensor) -> Tensor | None:
    """Features as batch x channels x rows x columns, from either channel order or from tokens."""
    if tensor.ndim == 3:  # class and register tokens come first
        side = math.isqrt(tensor.shape[1])
        tensor = tensor[:, -side * side :].unflatten(1, (side, side)).permute(0, 3, 1, 2)
    elif tensor.ndim == 4 and tensor.shape[1] == tensor.shape[2] != tensor.shape[3]:
        tensor = tensor.permute(0, 3, 1, 2)
    return tensor if tensor.ndim == 4 and min(tensor.shape[2:]) > 1 else None


def _watch(net: nn.Module, example: Tensor) -> Call:
    stack, copies = [Call("", net)], WeakIdKeyDictionary()

    def keep(value: Any) -> Tensor | None:
        """A copy, since in-place operations follow. Calls that see the same values share one."""
        tensor = main_tensor(value)
        if not (isinstance(tensor, Tensor) and tensor.ndim > 1 and len(tensor) == BATCH):
            return None
        versions = copies.setdefault(tensor, {})
        if tensor._version not in versions:
            versions[tensor._version] = tensor.clone()
        return versions[tensor._version]

    def enter(path: str, module: nn.Module, inputs: Any) -> None:
        stack.append(Call(path, module, keep(inputs)))

    def leave(module: nn.Module, inputs: Any, output: Any) -> None:
        call = stack.pop()
        call.output = keep(output)
        stack[-1].children.append(call)

    with ExitStack() as hooks, torch.inference_mode(False), torch.no_grad():
        for path, module in net.named_modules():
            if path and not isinstance(module, torch.jit.ScriptModule):
                hooks.enter_context(module.register_forward_pre_hook(partial(enter, path)))
                # Also when a cut ends the pass, which leaves the modules around it no output.
                hooks.enter_context(module.register_forward_hook(leave, always_call=True))
        stack[0].output = keep(net(example.clone()))
    return stack[0]


def _block_ends(units: list[Call]) -> list[Call]:
    """Where each unit with weights ends: after the activation that follows it, if one does."""
    ends: list[Call] = []
    for unit in filter(lambda unit: unit.spatial, units):
        if unit.weights:
            ends.append(unit)
        elif unit.activates:
            ends[-1:] = [unit]
    return ends


def _trunk(root: Call) -> list[Call]:
    """The spatial blocks, from opening the largest containers until there are five or more."""

    def is_container(unit: Call, first: Call) -> bool:
        if not any(child.weights for child in unit.children):
            return False
        if not unit.spatial:  # a wrapper around the whole trunk, rather than the head
            return unit is first
        last = unit.children[-1].output  # a residual block ends in more than its last child
        assert unit.output is not None
        return last is not None and torch.equal(last, unit.output) and not _has_shortcut(unit)

    units = [root]
    while len(ends := _block_ends(units)) < 5:
        first = next((unit for unit in units if unit.weights), root)
        if not (containers := [unit for unit in units if is_container(unit, first)]):
            break
        place = units.index(max(containers, key=lambda unit: unit.weights))
        units[place : place + 1] = units[place].children
    return ends


def _has_shortcut(unit: Call) -> bool:
    """Whether some child is fed more than the output of the child before it."""
    return any(
        before.output is not None
        and after.input is not None
        and before.output.shape == after.input.shape
        and not torch.equal(before.output, after.input)
        for before, after in zip(unit.children, unit.children[1:], strict=False)
    )


class Anatomy:
    """What one forward pass shows of a network: its sites, and which play which role."""

    def __init__(self, net: nn.Module, example: Tensor) -> None:
        root = _watch(net, example)
        if root.output is None or root.output.ndim != 2:
            raise SeealikeError("The model must return logits of shape (images, classes).")
        calls = list(root.walk())
        self._order = [call.path for call in calls]
        self.outputs = root.output.shape[1]
        self._calls = Counter(call.path for call in calls)
        leaves = [call.output for call in calls if not call.children and call.output is not None]
        self.bytes_per_image = sum(output.nbytes for output in leaves) // BATCH

        trunk = _trunk(root)
        linear = [c for c in calls if isinstance(c.module, nn.Linear) and c.input is not None]
        head = next(
            (c for c in reversed(linear) if c.input is not None and c.input.ndim == 2), None
        )
        self.roles = self._roles(trunk, head, calls)
        self.cam = self._cam(trunk, head, calls)

    def site(self, text: str) -> Site:
        """The site written as `module.path` or `module.path:input`."""
        path = text.removesuffix(":input")
        if path not in self._calls:
            hint = suggest(path, self._calls)
            raise SeealikeError(f"The model has no stage or module '{path}' that runs.{hint}")
        return Site(path, path != text, self._calls[path])

    def precedes(self, site: Site, other: Site) -> bool:
        """Whether the tensor at `site` has been computed when that at `other` has."""

        def moment(site: Site) -> float:
            end = [i for i, path in enumerate(self._order) if path == site.module][site.calls - 1]
            while site.is_input and end and self._order[end - 1].startswith(f"{site.module}."):
                end -= 1
            return end - 0.5 * site.is_input

        return moment(site) <= moment(other)

    @staticmethod
    def _site_of(call: Call, calls: list[Call], is_input: bool = False) -> Site:
        earlier = calls[: calls.index(call) + 1]
        return Site(call.path, is_input, sum(other.path == call.path for other in earlier))

    def _roles(self, trunk: list[Call], head: Call | None, calls: list[Call]) -> dict[str, Site]:
        """The stem, four evenly spaced depths, the pooled features and the logits."""
        roles = {"stem": self._site_of(trunk[0], calls)} if trunk else {}
        for depth in range(1, 5) if trunk else ():
            index = max(depth * (len(trunk) - 1) // 4, min(depth, len(trunk) - 1))
            roles[f"depth{depth}"] = self._site_of(trunk[index], calls)
        if head:
            roles["pooled"] = self._site_of(head, calls, is_input=True)
        return roles | {"final": LOGITS}

    def _cam(
        self, trunk: list[Call], head: Call | None, calls: list[Call]
    ) -> tuple[Site, str] | None:
        """Where to take a class map, and whether it is a true CAM there or Grad-CAM."""
        pooled = head.input if head else None
        for call in reversed(calls):
            grid = as_grid(call.output) if call.output is not None else None
            if grid is None or pooled is None or grid.shape[:2] != pooled.shape:
                continue
            if (grid.mean((2, 3)) - pooled).norm() <= 1e-5 * pooled.norm():
                return self._site_of(call, calls), "CAM"
        if not trunk:
            return None
        last = trunk[-1]
        assert last.output is not None
        if last.output.ndim == 3:
            # A class token reads the patches in the last block, so they have no gradient after it.
            if last.children and "norm" in type(last.children[0].module).__name__.lower():
                return self._site_of(last.children[0], calls), "Grad-CAM"
            if len(trunk) > 1:
                return self._site_of(last, calls, is_input=True), "Grad-CAM"
        return self._site_of(last, calls), "Grad-CAM"

    def default_stages(self) -> dict[str, Site]:
        """The roles under the network's own names; a ResNet's under the metamer paper's."""
        names = {
            role: site.module.removeprefix("body.net.")
            for role, site in self.roles.items()
            if "depth" in role
        }
        if all(names.get(f"depth{i}", "").split(".")[-1] == f"layer{i}" for i in range(1, 5)):
            names = {f"depth{i}": f"layer{i}" for i in range(1, 5)}
            names |= {"stem": "conv1_relu1", "pooled": "avgpool"}
        stages: dict[str, Site] = {}
        for role, site in self.roles.items():
            if site not in stages.values():
                name = names.get(role, role)
                stages[role if name in stages or name.isdigit() else name] = site
        return stages
