"""Frozen, validated settings, and the TOML files that hold them."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from seealike.core.errors import SeealikeError, suggest
from seealike.core.text import read_text

T = TypeVar("T")
MOST_TOML_MB = 8


def _as_list(value: object) -> object:
    if isinstance(value, str):
        return [part.strip() for part in value.strip("[]").split(",")]
    return [value] if isinstance(value, int | float) else value


# A list of distinct values. On the command line it may be one value, or several with commas.
Several = Annotated[
    tuple[T, ...],
    Field(min_length=1),
    BeforeValidator(_as_list),
    AfterValidator(lambda values: tuple(dict.fromkeys(values))),
]


class Settings(BaseModel):
    """A record that rejects unknown fields and cannot change."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def parse(cls, values: Mapping[str, Any], where: str) -> Self:
        """Build the record, or name each wrong setting and `where` it was written."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            first = error.errors()[0]
            name = str(first["loc"][0]) if first["loc"] else ""
            typed = values.get(name)
            if (
                first["type"] == "literal_error"
                and isinstance(typed, str)
                and typed != typed.lower()
            ):
                return cls.parse({**values, name: typed.lower()}, where)
            if first["type"] == "extra_forbidden":
                hint = suggest(name, cls.model_fields) or f" It has {', '.join(cls.model_fields)}."
                raise SeealikeError(f"{where} has no setting '{name}'.{hint}") from None
            if first["type"] == "missing" and len(first["loc"]) == 1:
                raise SeealikeError(f"{where} needs the setting '{name}'.") from None
            given = f", {name} = {values.get(name)!r}" if name else ""
            problem = first["msg"].removeprefix("Value error, ")
            raise SeealikeError(f"{where}{given}: {problem}") from None


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path, MOST_TOML_MB))
    except tomllib.TOMLDecodeError as error:
        raise SeealikeError(
            f"{path} is not valid TOML: {error}. Use straight quotes and plain spaces, and write "
            "paths with forward slashes."
        ) from None
