"""The size of a perturbation, as people write it."""

import re
from typing import Annotated

from pydantic import BeforeValidator, Field

NAMES = {"l2": "L2", "linf": "L-infinity"}


def _fraction(value: object) -> object:
    if isinstance(value, str) and (
        parts := re.fullmatch(r"\s*(\d*\.?\d+)\s*/\s*([1-9]\d*)\s*", value)
    ):
        return float(parts[1]) / int(parts[2])
    return value


Budget = Annotated[float, Field(gt=0), BeforeValidator(_fraction)]  # 3, 0.5 or "4/255"


def spell(norm: str, radius: float) -> str:
    """A radius as the papers write it: in 255ths for L-infinity, if that is a round number."""
    levels = round(255 * radius, 6)
    return f"{levels:g}/255" if norm == "linf" and levels == round(levels, 1) else f"{radius:.10g}"
