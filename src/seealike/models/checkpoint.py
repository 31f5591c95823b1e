"""Loading a user's checkpoint whole, or not at all."""

import argparse
import pickle
from collections.abc import Iterator, Mapping

import safetensors.torch
import torch
from torch import Tensor, nn

from seealike.core.errors import SeealikeError, describe, some
from seealike.models.spec import ModelSpec

State = dict[str, Tensor]
COUNTERS = ("num_batches_tracked", "n_averaged")  # kept by training, unused by inference


def _read(spec: ModelSpec) -> object:
    assert spec.checkpoint
    path = spec.checkpoint.expanduser()
    if not path.is_file():
        raise SeealikeError(f"There is no checkpoint file {path}.")
    try:
        if path.suffix == ".safetensors":
            return safetensors.torch.load_file(path)
        with torch.serialization.safe_globals([argparse.Namespace]):
            return torch.load(path, map_location="cpu", weights_only=not spec.allow_pickle)
    except pickle.UnpicklingError:
        raise SeealikeError(
            f"{path} is damaged, or holds Python objects that could run code when loaded. Save "
            "its state_dict alone or, if you trust the file, set `allow_pickle = true`."
        ) from None
    except Exception as error:
        raise SeealikeError(f"{path} is not a readable checkpoint. {describe(error)}") from None


def _flatten(node: object, prefix: str = "") -> Iterator[tuple[str, Tensor]]:
    """Every tensor under its dotted path, so that nesting and key prefixes look alike."""
    if isinstance(node, nn.Module):
        node = node.state_dict()
    if isinstance(node, Tensor):
        yield prefix.removesuffix("."), node
    elif isinstance(node, Mapping):
        for key, value in node.items():
            yield from _flatten(value, f"{prefix}{key}.")


def _without_counters(state: Mapping[str, Tensor]) -> State:
    return {
        key.replace("_orig_mod.", ""): tensor  # torch.compile's mark
        for key, tensor in state.items()
        if not key.endswith(COUNTERS)
    }


def _choose(saved: State, wanted: State, spec: ModelSpec) -> str:
    """The prefix under which the checkpoint holds the model's tensors."""
    prefixes = {
        key[:cut]
        for key in saved
        for cut in (0, *(i + 1 for i, letter in enumerate(key) if letter == "."))
        if key[cut:] in wanted and key.startswith(spec.checkpoint_entry)
    }
    if not prefixes:
        raise SeealikeError(
            f"{spec.checkpoint} has no weights for this model. It holds {some([*saved], 3)}; "
            f"the model needs {some([*wanted], 3)}."
        )
    found = {prefix: sum(prefix + key in saved for key in wanted) for prefix in sorted(prefixes)}
    best = [prefix for prefix in found if found[prefix] == max(found.values())]
    named = [p for p in best if spec.checkpoint_entry and p == f"{spec.checkpoint_entry}."]
    averaged = [p for p in best if any(mark in p.lower() for mark in ("ema", "swa", "averag"))]
    first, *others = named or averaged or best
    shared = [key for key in wanted if all(p + key in saved for p in (first, *others))]
    if any(not torch.equal(saved[first + k], saved[p + k]) for p in others for k in shared):
        entries = some([prefix.removesuffix(".") for prefix in (first, *others)])
        raise SeealikeError(
            f"{spec.checkpoint} holds several sets of weights: {entries}. Choose one with "
            "`checkpoint_entry`."
        )
    return first


def load_checkpoint(net: nn.Module, spec: ModelSpec) -> str:
    """Fill every tensor of `net` from the spec's checkpoint, and say which weights were taken."""
    saved = _without_counters(dict(_flatten(_read(spec))))
    wanted = _without_counters(net.state_dict())
    prefix = _choose(saved, wanted, spec)
    state = {key.removeprefix(prefix): saved[key] for key in saved if key.startswith(prefix)}
    problems = {
        "missing": [key for key in wanted if key not in state],
        "not in the model": [key for key in state if key not in wanted],
        "of another shape": [
            f"{key} {tuple(state[key].shape)} for {tuple(wanted[key].shape)}"
            for key in wanted
            if key in state and state[key].shape != wanted[key].shape
        ],
    }
    if listed := [f"{what}: {some(keys)}" for what, keys in problems.items() if keys]:
        raise SeealikeError(f"{spec.checkpoint} fits the model only in part; {'; '.join(listed)}.")
    for key, tensor in wanted.items():
        tensor.copy_(state[key])
    assert spec.checkpoint
    return spec.checkpoint.name + (f", entry '{prefix.removesuffix('.')}'" if prefix else "")
