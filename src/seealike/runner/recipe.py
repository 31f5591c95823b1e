"""Recipe files: what to train, on which data, and how."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, field_validator, model_validator

from seealike.core.errors import SeealikeError, suggest
from seealike.core.media import SIZE
from seealike.core.progress import log
from seealike.core.settings import Several, read_toml
from seealike.methods.budgets import Budget
from seealike.methods.training.plan import Plan
from seealike.models import registry
from seealike.models.spec import ModelSpec
from seealike.models.trained import Record

BUILT_IN = Path(__file__).with_name("recipes")
PATHS = ("data", "validation", "noise", "out")  # settings that start from the recipe file
INCIDENTAL = {
    *PATHS,
    "model",
    "workers",
    "checkpoint_seconds",
}  # compared by content, or not at all
PERTURBING = {"norm", "epsilon", "epsilon_ramp", "perturb", "bounds"}
OWN_SETTINGS = {
    "adl": {"positions", "drop_rate", "drop_threshold"},
    "adversarial": PERTURBING | {"attack_steps", "attack_step", "random_start"},
    "random": PERTURBING,
    "readout": {"stage"},
}


class Recipe(Plan):
    """docs/training.md describes each field."""

    model: ModelSpec
    pretrained: bool = True
    data: str = ""
    validation: str = ""
    hold_out: str = ""  # a pattern of file names, for the validation
    out: str = ""
    method: Literal["plain", "adl", "adversarial", "random", "readout"] = "plain"
    augmentation: Literal["none", "crop", "resized_crop", "colour"] = "resized_crop"
    pretrained_rate: PositiveFloat = 1
    map_size: Literal[14, 28] | None = None

    snr: Several[float] | None = None  # these three are for sound
    noise: str = ""
    quiet: float = Field(0, ge=0, le=1)

    positions: Several[str] | None = None
    drop_rate: float = Field(0.75, ge=0, le=1)
    drop_threshold: float | None = Field(None, ge=0, le=1)

    norm: Literal["l2", "linf"] = "l2"
    epsilon: Budget = 3
    epsilon_ramp: float = Field(0, ge=0, le=1)
    perturb: str = ""  # a stage; by default the input
    bounds: tuple[float | None, float | None] | None = None
    attack_steps: PositiveInt = 7
    attack_step: PositiveFloat | None = None  # a share of epsilon
    random_start: bool = False

    stage: str = ""

    @field_validator("map_size", mode="before")
    @classmethod
    def _typed_size(cls, value: object) -> object:
        return (
            {"14": 14, "28": 28, "stock": None}.get(value, value)
            if isinstance(value, str)
            else value
        )

    @field_validator("bounds", mode="before")
    @classmethod
    def _open_bounds(cls, value: Any) -> object:
        parts = value.strip("[]").split(",") if isinstance(value, str) else value
        if not isinstance(parts, list | tuple):
            return value
        return [None if str(part).strip().lstrip("+-") == "inf" else part for part in parts]

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if not all(0 < share <= 1 for share in self.decay_at):
            raise ValueError("`decay_at` takes shares of the training, such as 0.3, not epochs")
        if self.method == "readout" and self.map_size:
            raise ValueError("a read-out leaves the network as it is, so it takes no `map_size`")
        if len(self.snr or ()) > 2 or (self.noise and not self.snr):
            raise ValueError("`snr` is a level in decibels, or a lowest and a highest")
        low, high = self.limits((-math.inf, math.inf))
        if low >= high:
            raise ValueError("`bounds` are a lower and a higher value")
        return self

    def limits(self, of_input: tuple[float, float]) -> tuple[float, float]:
        """The bounds of what is perturbed. An inner stage has none unless they are given."""
        low, high = self.bounds or ((None, None) if self.perturb else of_input)
        return -math.inf if low is None else low, math.inf if high is None else high

    @property
    def unused(self) -> set[str]:
        """The settings of other methods. They may stay, so that a control differs in one line."""
        return set().union(*OWN_SETTINGS.values()) - OWN_SETTINGS.get(self.method, set())


def _read(source: str | Path, start: Path, seen: tuple[Path, ...]) -> dict[str, Any]:
    built_in = {path.stem: path for path in sorted(BUILT_IN.glob("*.toml"))}
    path = built_in.get(str(source), start / Path(source).expanduser())
    if not path.is_file():
        raise SeealikeError(
            f"There is no recipe '{source}'.{suggest(str(source), built_in)} Give a TOML file, or "
            f"one of {', '.join(built_in)}."
        )
    if path.resolve() in seen:
        raise SeealikeError(f"{path} extends itself.")
    values = read_toml(path)
    for key in PATHS:
        if isinstance(values.get(key), str) and values[key] not in ("", "sample"):
            values[key] = str(path.parent / Path(values[key]).expanduser())
    if "model" in values:
        if not isinstance(values["model"], str | dict):
            raise SeealikeError(f"{path}: `model` is one name, or a [model] table.")
        (values["model"],) = registry.resolve_list(values["model"], path)
    parent = values.pop("extends", "")
    return (_read(str(parent), path.parent, (*seen, path.resolve())) if parent else {}) | values


def load_recipe(source: str | Path, overrides: Mapping[str, Any]) -> Recipe:
    """A built-in recipe or a TOML file. `overrides` may have keys like `model.normalization`."""
    of_model = {k.removeprefix("model."): v for k, v in overrides.items() if k.startswith("model.")}
    values = _read(source, Path(), ()) | {
        k: v for k, v in overrides.items() if not k.startswith("model.")
    }
    if (model := values.get("model")) is None:
        raise SeealikeError(f"The recipe {source} names no model. Add --set model=NAME.")
    if not isinstance(model, ModelSpec):
        if not isinstance(model, str | Path | Mapping):
            raise SeealikeError("A recipe's model is a name. Give your own as file.py:function.")
        model = registry.resolve(model if isinstance(model, Mapping) else str(model))
    paths = {key: str(values[key]) for key in PATHS if key in values}
    model = registry.amend(model, of_model).anchored(Path.cwd())
    recipe = Recipe.parse(values | paths | {"model": model}, f"The recipe {source}")
    if unused := sorted(recipe.unused & recipe.model_fields_set):
        log.info("method = %s makes no use of %s.", recipe.method, ", ".join(unused))
    if recipe.map_size and (size := recipe.model.input_size) not in (None, SIZE):
        log.warning("map_size makes the input %d px, not %d; map_size=stock would not.", SIZE, size)
    return recipe


def differences(earlier: Record, record: Record) -> list[str]:
    """How one training differed from another, in all that can change the result."""
    changed = [
        f"{key} was {earlier.recipe[key]}"
        for key, value in record.recipe.items()
        if key not in INCIDENTAL and earlier.recipe.get(key, value) != value
    ]
    changed += ["the data were others"] * (earlier.data["key"] != record.data["key"])
    if earlier.provenance["start_key"] != record.provenance["start_key"]:
        changed.append(f"it began from other weights or pixels ({earlier.provenance['start']})")
    return changed
