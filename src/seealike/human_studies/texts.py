"""What participants read, and the font that can show it."""

import re
import unicodedata
from pathlib import Path

import matplotlib
from matplotlib.ft2font import FT2Font
from PIL import features

from seealike.core.errors import SeealikeError, some, suggest
from seealike.core.settings import read_toml

PRESETS = Path(__file__).with_name("presets")


class Texts:
    """A `texts.toml`. What it leaves out stays in English."""

    def __init__(self, path: Path) -> None:
        given, defaults = read_toml(path), read_toml(PRESETS / "texts.toml")
        categories, known = given.pop("categories", {}), defaults.pop("categories")
        if not isinstance(categories, dict):
            raise SeealikeError(f"{path}: write [categories] as a table.")
        for mine, allowed in ((given, defaults), (categories, known)):
            for key, text in mine.items():
                if key not in allowed:
                    raise SeealikeError(f"{path} has no text '{key}'.{suggest(key, allowed)}")
                if not isinstance(text, str):
                    raise SeealikeError(f"{path}: put the text of '{key}' in quotes.")
        self._texts: dict[str, str] = defaults | given
        self.categories: dict[str, str] = known | categories
        font = self._texts.pop("font")
        built_in = Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf")
        self.font = path.parent / font if font else built_in
        self._check_letters(path)

    def _check_letters(self, path: Path) -> None:
        try:
            face = FT2Font(str(self.font))
        except (OSError, RuntimeError):
            raise SeealikeError(
                f"{path} names the font {self.font}, which cannot be read."
            ) from None
        letters = set("".join([*self._texts.values(), *self.categories.values()]))
        visible = sorted(c for c in letters if c.isprintable() and not c.isspace())
        if missing := [letter for letter in visible if not face.get_char_index(ord(letter))]:
            raise SeealikeError(
                f"The font has no {some(missing)}. Put a font file that has these letters beside "
                f"{path}, and name it there as `font`."
            )
        if is_right_to_left("".join(visible), anywhere=True) and not features.check("raqm"):
            raise SeealikeError("Right-to-left text needs the FriBiDi library (libfribidi0).")

    def __call__(self, key: str, **values: object) -> str:
        """A text with its placeholders filled. Other braces stay as they were typed."""
        return re.sub(r"\{(\w+)\}", lambda m: str(values.get(m[1], m[0])), self._texts[key]).strip()


def is_right_to_left(text: str, anywhere: bool = False) -> bool:
    strong = [d != "L" for d in map(unicodedata.bidirectional, text) if d in ("L", "R", "AL")]
    return any(strong if anywhere else strong[:1])
