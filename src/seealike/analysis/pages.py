"""What all self-contained HTML pages share."""

import base64
import io
import math
import re

import jinja2
import numpy as np
from markupsafe import Markup
from PIL import Image

from seealike.stimuli.playback import levelled
from seealike.store.stimuli import wav_bytes


def data_uri(data: bytes, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"


def picture_uri(pixels: np.ndarray, lossless: bool) -> str:
    file = io.BytesIO()
    kind = "png" if lossless else "jpeg"
    Image.fromarray(pixels).save(file, kind, compress_level=2, quality=80)
    return data_uri(file.getvalue(), f"image/{kind}")


def sound_uri(clip: np.ndarray) -> str:
    """A preview at the level of a listening study, so that no clip is a shock."""
    return data_uri(wav_bytes(np.rint(levelled(clip)[0] * 32_767).astype(np.int16)), "audio/wav")


def number(value: float, digits: int = 2) -> str:
    """A figure for a reader, with a true minus sign and no negative zero."""
    if not math.isfinite(value):
        return "\N{EN DASH}"
    return f"{value:z.{digits}f}".replace("-", "\N{MINUS SIGN}")


def breakable(name: str) -> Markup:
    """A long name that may wrap after its dots, underscores and slashes."""
    return Markup("<wbr>").join(re.split(r"(?<=[._/:@])", name))


def render_page(template: str, **values: object) -> bytes:
    """Fill a template. Every value is escaped, so users' text stays text."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": number, "breakable": breakable}
    return environment.get_template(template).render(values).encode()
