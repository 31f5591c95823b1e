"""Model names and model lists, resolved without loading anything."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from seealike.core.errors import SeealikeError
from seealike.core.settings import read_toml
from seealike.models import trained
from seealike.models.spec import ModelSpec

BUILT_IN = Path(__file__).with_name("registry.toml")
CREDITS = {"regime", "training_data", "licence", "citation", "tested"}


@cache
def registry() -> dict[str, ModelSpec]:
    """The built-in models, and those of packages with a `seealike.models` entry point."""
    specs = [ModelSpec(**entry) for entry in read_toml(BUILT_IN)["models"]]
    for plugin in entry_points(group="seealike.models"):
        specs += plugin.load()
    return {spec.name: spec for spec in specs}


def list_models(pattern: str = "") -> list[ModelSpec]:
    """The registry's models whose name, family or regime holds `pattern`; `*` is a wildcard."""
    pattern = pattern.lower() if "*" in pattern else f"*{pattern.lower()}*"
    return [
        spec
        for spec in registry().values()
        if any(fnmatchcase(text.lower(), pattern) for text in (spec.name, spec.family, spec.regime))
    ]


def paper_stages(spec: ModelSpec) -> dict[str, str]:
    """The metamer paper's stages for this architecture, or none."""
    return read_toml(BUILT_IN)["stages"].get(spec.origin.split(".")[0], {})


def resolve(
    entry: str | Mapping[str, Any], where: str = "The model", start: Path = Path()
) -> ModelSpec:
    """The spec for `SOURCE`, `SOURCE@CHECKPOINT` or a table of fields.

    The path of a trained model's folder begins at `start`.
    """
    fields = {"name": entry} if isinstance(entry, str) else dict(entry)
    text = str(fields.get("source") or fields.get("name", ""))
    source, _, checkpoint = (text, "", "") if trained.spec_of(text, start) else text.partition("@")
    fields = {"name": fields.get("source")} | fields | {"source": source}
    if checkpoint:
        fields["checkpoint"] = checkpoint
    if known := registry().get(source) or trained.spec_of(source, start):
        # With other weights, the registry's account of the training no longer holds.
        dropped = CREDITS - fields.keys() if fields.get("checkpoint") else set()
        inherited = known.updated(fields | {"source": known.origin})
        fields = {key: value for key, value in inherited.items() if key not in dropped}
    return ModelSpec.parse(fields, where)


def amend(spec: ModelSpec, fields: Mapping[str, Any]) -> ModelSpec:
    """A spec with other fields. Other weights do not inherit the account of its training."""
    dropped = CREDITS - fields.keys() if "checkpoint" in fields else set()
    amended = spec.updated({"source": spec.origin, **fields})
    return resolve({key: value for key, value in amended.items() if key not in dropped})


def resolve_list(entries: object, file: Path) -> list[ModelSpec]:
    """The specs of the `models` list in a suite or model file."""
    entries = [entries] if isinstance(entries, str | dict) else entries
    if not isinstance(entries, list) or not all(isinstance(e, str | dict) for e in entries):
        raise SeealikeError(f"{file} needs `models`: a list of names, or [[models]] tables.")
    folder = file.absolute().parent
    return [
        resolve(entry, f"Model {number} in {file}", folder).anchored(folder)
        for number, entry in enumerate(entries, 1)
    ]


def expand(text: str) -> list[ModelSpec]:
    """One model, or all those that a `.toml` file lists."""
    if text.lower().endswith(".toml"):
        return resolve_list(read_toml(Path(text)).get("models"), Path(text))
    return [resolve(text)]
