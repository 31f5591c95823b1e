"""Checksums inside files whose names cannot hold one, so that a changed digit is noticed."""

import json
import re
from typing import Any

from seealike.core.keys import LENGTH, digest, digest_bytes

BLANK = {"check": "0" * LENGTH}  # goes into a safetensors file's metadata, for `seal_tensors`
_BLANK = json.dumps(BLANK, separators=(",", ":"))[1:-1].encode()


def seal_json(text: str, indent: int | None = None) -> bytes:
    """A JSON object with a `check` of its values, which other line ends leave valid."""
    fields = json.loads(text)
    return json.dumps(fields | {"check": digest(fields)}, indent=indent).encode()


def unseal_json(data: bytes | str) -> dict[str, Any]:
    """The fields, or a ValueError. Files of earlier releases have no `check`."""
    if not isinstance(fields := json.loads(data), dict):
        raise ValueError("not a JSON object")
    if "check" in fields and fields.pop("check") != digest(fields):
        raise ValueError("the checksum differs")
    return fields


def seal_tensors(data: bytes) -> bytes:
    """A safetensors file with its own key in the place of `BLANK`."""
    return data.replace(_BLANK, f'"check":"{digest_bytes(data)}"'.encode(), 1)


def unseal_tensors(data: bytes) -> dict[str, str]:
    """The metadata of a sealed safetensors file, or a ValueError."""
    found = re.search(rb'"check":"(\w+)"', data)
    if not found or digest_bytes(data.replace(found[0], _BLANK, 1)) != found[1].decode():
        raise ValueError("the checksum differs")
    return json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])["__metadata__"]
