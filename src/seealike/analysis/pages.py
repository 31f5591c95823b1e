"""What all self-contained HTML pages share."""

import base64
import io
import math

import jinja2
import numpy as np
from PIL import Image


def data_uri(data: bytes, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"


def picture_uri(pixels: np.ndarray, lossless: bool) -> str:
    file = io.BytesIO()
    options = (
        {"format": "PNG", "compress_level": 2} if lossless else {"format": "JPEG", "quality": 80}
    )
    Image.fromarray(pixels).save(file, **options)
    return data_uri(file.getvalue(), f"image/{options['format']}".lower())


def number(value: float, digits: int = 2) -> str:
    """A figure for a reader, with a true minus sign and no negative zero."""
    if not math.isfinite(value):
        return "\N{EN DASH}"
    return f"{value:z.{digits}f}".replace("-", "\N{MINUS SIGN}")


def render_page(template: str, **values: object) -> bytes:
    """Fill a template. Every value is escaped, so users' text stays text."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["number"] = number
    return environment.get_template(template).render(values).encode()
