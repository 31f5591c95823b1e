"""A trained model's folder, which serves as a model's name. Reading its record needs no torch."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from seealike.core.errors import SeealikeError
from seealike.core.seals import unseal_json
from seealike.core.text import read_text
from seealike.models.spec import ModelSpec

FORMAT = 1
RECORD, WEIGHTS = "model.json", "model.safetensors"


class Change(BaseModel):
    """What one training did to an architecture."""

    outputs: int
    map_size: Literal[14, 28] | None = None
    readout: tuple[str, bool, int] | None = None  # the fields of the site that it reads


class Record(BaseModel):
    """How to rebuild a trained model, and how it came about."""

    format: int = FORMAT
    recipe: dict[str, Any]
    data: dict[str, Any]
    provenance: dict[str, Any]
    weights: str = ""  # the key of the weights file; empty until the training has finished
    base: dict[str, Any]  # the `ModelSpec` of the architecture
    changes: list[Change]
    spec: dict[str, Any]  # the preprocessing, classes and credits of the result


def read_record(source: str | Path) -> Record | None:
    """The record in a folder, or None if `source` is not a folder with one."""
    path = Path(source).expanduser() / RECORD
    if not source or not path.is_file():
        return None
    try:
        record = Record.model_validate(unseal_json(read_text(path)))
    except ValueError:
        raise SeealikeError(f"{path} is damaged, edited, or not from `seealike train`.") from None
    if record.format > FORMAT:
        raise SeealikeError(f"{path} has format {record.format}: upgrade seealike to open it.")
    return record


def record_of(spec: ModelSpec) -> Record | None:
    """The record of a trained model, or None for any other."""
    return read_record(spec.origin) if Path(spec.origin).is_absolute() else None


def spec_of(source: str, start: Path = Path()) -> ModelSpec | None:
    """The spec of the trained model in the folder `source`, a path from `start`, if it is one."""
    if not source or not (record := read_record(folder := start / Path(source).expanduser())):
        return None
    fields = record.spec | {"name": source, "source": str(folder.absolute())}
    return ModelSpec.parse(fields, str(folder / RECORD))
