"""Fetching a published checkpoint, and loading any checkpoint whole, or not at all."""

import argparse
import http.client
import pickle
import re
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import urlsplit

import safetensors.torch
import torch
from torch import Tensor, nn

from seealike.core.errors import SeealikeError, describe, some
from seealike.core.progress import log
from seealike.models.spec import ModelSpec

State = dict[str, Tensor]
COUNTERS = ("num_batches_tracked", "n_averaged")  # kept by training, unused by inference


def published_file(spec: ModelSpec) -> Path:
    """The file at the spec's `url`, downloaded once into the folder where torch keeps its own."""
    path = Path(torch.hub.get_dir(), "checkpoints", PurePosixPath(urlsplit(spec.url).path).name)
    if not path.is_file():
        log.info("%s: downloading %s", spec.name, spec.url)
        stamp = re.search(r"-([0-9a-f]{8,})\.", path.name)  # by convention, its SHA-256 begins so
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            torch.hub.download_url_to_file(spec.url, str(path), stamp and stamp[1])
        except (OSError, RuntimeError, ValueError, http.client.HTTPException) as error:
            raise SeealikeError(
                f"Cannot download the weights of {spec.name} from {spec.url} ({error}). Fetch the "
                f"file elsewhere and put it at {path}."
            ) from None
    return path


class _Inert:
    """Stands in for any class or function that a checkpoint names, and does nothing."""

    def __init__(self, *arguments: object) -> None: ...

    def __setstate__(self, state: object) -> None:
        if isinstance(state, dict) and state.get("_parameters"):  # they may be the weights meant
            raise pickle.UnpicklingError("a whole network")


def _read_tensors(path: Path) -> object:
    """Read without running code. A trainer's objects, such as its settings, are passed over."""
    allowed: list[Any] = [argparse.Namespace]
    while True:
        try:
            with torch.serialization.safe_globals(allowed):
                return torch.load(path, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError as error:
            refused = re.search(r"GLOBAL (\S+) was not an allowed", str(error))
            if not refused or (_Inert, refused[1]) in allowed:
                raise
            allowed += [(_Inert, refused[1]), (_Inert, f"builtins.{refused[1]}")]


def _read(path: Path, spec: ModelSpec) -> State:
    if not path.is_file():
        raise SeealikeError(f"There is no checkpoint file {path}.")
    try:
        if path.suffix.lower() == ".safetensors":
            return safetensors.torch.load_file(path)
        if spec.allow_pickle:
            return dict(_flatten(torch.load(path, map_location="cpu", weights_only=False)))
        return dict(_flatten(_read_tensors(path)))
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


def load_checkpoint(net: nn.Module, spec: ModelSpec, unused: tuple[str, ...] = ()) -> str:
    """Fill every tensor of `net` from the spec's checkpoint, and say which weights were taken.

    Keys that start as one of `unused` may be left over.
    """
    assert spec.checkpoint
    saved = _without_counters(_read(spec.checkpoint.expanduser(), spec))
    wanted = _without_counters(net.state_dict())
    prefix = _choose(saved, wanted, spec)
    state = {key.removeprefix(prefix): saved[key] for key in saved if key.startswith(prefix)}
    for key in state.keys() - wanted.keys():  # a part of the network that was made DataParallel
        if (plain := key.replace(".module.", ".")) in wanted and plain not in state:
            state[plain] = state.pop(key)
    problems = {
        "missing": [key for key in wanted if key not in state],
        "not in the model": [k for k in state if k not in wanted and not k.startswith(unused)],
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
    return spec.checkpoint.name + (f", entry '{prefix.removesuffix('.')}'" if prefix else "")
