"""Keys for what a model is, so that no result is ever found by a name."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from seealike.core.keys import digest, digest_array


def _tensor_key(tensor: Tensor) -> str:
    return digest_array(tensor.detach().cpu().contiguous().flatten().view(torch.uint8).numpy())


def tensor_keys(net: nn.Module) -> dict[str, tuple[int, str]]:
    """The size and content key of each parameter and buffer that inference can use."""
    return {
        name: (tensor.numel(), _tensor_key(tensor))
        for name, tensor in net.state_dict().items()
        if isinstance(tensor, Tensor) and not name.endswith("num_batches_tracked")
    }


class _Recorder(TorchFunctionMode):
    """Writes down each torch call with its constants and the calls that fed it."""

    def __init__(self, known: dict[str, Tensor]) -> None:
        super().__init__()
        self.calls: list[object] = []
        self.seen = {id(tensor): (name, tensor) for name, tensor in known.items()}

    def name(self, value: object) -> object:
        if isinstance(value, Tensor):
            return self.seen[id(value)][0] if id(value) in self.seen else _tensor_key(value)
        if isinstance(value, list | tuple):
            return [self.name(part) for part in value]
        constant = isinstance(value, bool | int | float | str | slice | torch.dtype)
        return repr(value) if constant else None

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        call = [getattr(func, "__name__", ""), self.name([args, sorted((kwargs or {}).items())])]
        result = func(*args, **(kwargs or {}))
        parts = result if isinstance(result, list | tuple) else [result]
        for index, part in enumerate(parts):
            if isinstance(part, Tensor):
                self.seen[id(part)] = (f"{len(self.calls)}.{index}", part)
                self.calls.append(call)
        return result


def computation_key(net: nn.Module, example: Tensor) -> str:
    """The key of what a user's network does, which an edit to its code can change."""
    known = {"input": example, **dict(net.named_parameters()), **dict(net.named_buffers())}
    with torch.no_grad(), _Recorder(known) as recorder:
        net(example)
    scripts = [str(m.inlined_graph) for m in [net] if isinstance(m, torch.jit.ScriptModule)]
    return digest(recorder.calls, scripts)
