"""What is known about a model without loading it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, PositiveFloat, model_validator

from seealike.core.media import RATE, Modality
from seealike.core.settings import Settings

Triple = tuple[float, float, float]
Normalization = Literal["imagenet", "half", "clip", "none"]

NORMALIZATIONS: dict[str, tuple[Triple, Triple]] = {
    "imagenet": ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    "half": ((0.5, 0.5, 0.5), (0.5, 0.5, 0.5)),
    "clip": ((0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)),
    "none": ((0.0, 0.0, 0.0), (1.0, 1.0, 1.0)),
}


class ModelSpec(Settings):
    """A model's source, preprocessing and credits. docs/models.md describes each field."""

    name: str = Field(min_length=1)
    source: str = ""  # a timm name, LIBRARY:NAME or file.py:function; by default the name
    url: str = ""  # of published weights, in place of the library's; a checkpoint outranks it
    checkpoint: Path | None = None
    checkpoint_entry: str = ""
    allow_pickle: bool = False
    headless: bool = False  # it returns features, and needs a trained read-out to be scored

    normalization: Normalization | None = None
    mean: Triple | None = None
    std: tuple[PositiveFloat, PositiveFloat, PositiveFloat] | None = None
    input_size: int | None = Field(None, ge=8, le=2048)
    classes: Path | tuple[str, ...] | None = None
    stages: dict[str, str] = Field(default_factory=dict)
    cam_layer: str = ""

    modality: Modality = "vision"
    front_end: Literal["waveform", "standardized", "cochleagram", "mel80", "mel128"] | None = None
    sample_rate: int | None = Field(None, ge=4000, le=96_000)

    family: str = ""
    regime: str = ""
    training_data: str = ""
    licence: str = ""
    citation: str = ""
    tested: bool = False  # whether this project has run it on its real weights

    @model_validator(mode="after")
    def _one_normalization(self) -> Self:
        if (self.mean is None) != (self.std is None) or (self.mean and self.normalization):
            raise ValueError("give either `normalization`, or both `mean` and `std`")
        if self.front_end == "cochleagram" and self.sample_rate not in (None, RATE):
            raise ValueError(f"the cochleagram takes {RATE} samples a second")
        return self

    @property
    def origin(self) -> str:
        return self.source or self.name

    @property
    def code(self) -> tuple[Path, str] | None:
        """The file and the function, for a model that the user's own code builds."""
        file, _, function = self.origin.rpartition(":")
        return (Path(file).expanduser(), function) if file.endswith(".py") else None

    def updated(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        """The fields that were set, with others over them. A normalisation replaces the old."""
        replaced = {"normalization", "mean", "std"}
        dropped = replaced if replaced & fields.keys() else set()
        return self.model_dump(exclude_defaults=True, exclude=dropped) | dict(fields)

    def anchored(self, folder: Path) -> Self:
        """The same, with paths that start from the folder of the file that named them."""
        update: dict[str, object] = {
            field: folder / path.expanduser()
            for field in ("checkpoint", "classes")
            if isinstance(path := getattr(self, field), Path)
        }
        if self.code:
            update["source"] = f"{folder / self.code[0]}:{self.code[1]}"
        return self.model_copy(update=update)
