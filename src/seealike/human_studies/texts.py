"""What participants read, and the font that can show it."""

import re
import unicodedata
from pathlib import Path

import matplotlib
from matplotlib.ft2font import FT2Font
from PIL import features

from seealike.core.errors import SeealikeError, some, suggest
from seealike.core.settings import read_toml
from seealike.core.tasks import Protocol, Selection

PRESETS = Path(__file__).with_name("presets")


def preset_texts(task: str) -> Path:
    return PRESETS / ("texts.toml" if task == "categories" else f"texts-{task}.toml")


class Texts:
    """A `texts.toml`. What it leaves out stays in English.

    `names` is its table: the words on the 16 buttons, or the statement of each rating.
    """

    def __init__(self, path: Path, protocol: Protocol) -> None:
        given, defaults = read_toml(path), read_toml(preset_texts(protocol.task))
        rated = protocol.ratings if isinstance(protocol, Selection) else ()
        table = "ratings" if "ratings" in defaults else "categories"
        names, known = given.pop(table, {}), defaults.pop(table, {})
        if not isinstance(names, dict):
            raise SeealikeError(f"{path}: write [{table}] as a table.")
        for name in sorted(set(rated) - {*known, *names}):
            hint = suggest(name, known) or f" Add its statement under [ratings] in {path.name}."
            raise SeealikeError(f"There is no rating '{name}'.{hint}")
        for mine, allowed in ((given, defaults), (names, [*known, *rated])):
            for key, text in mine.items():
                if key not in allowed:
                    raise SeealikeError(f"{path} has no text '{key}'.{suggest(key, allowed)}")
                if not isinstance(text, str):
                    raise SeealikeError(f"{path}: put the text of '{key}' in quotes.")
        self._texts: dict[str, str] = defaults | given
        self.names: dict[str, str] = known | names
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
        letters = set("".join([*self._texts.values(), *self.names.values()]))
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
