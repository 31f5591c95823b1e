"""Drawing what the study shows, as plain pictures. One pixel here is one of the screen."""

import re
from pathlib import Path

import numpy as np
from PIL import Image, ImageChops, ImageDraw, ImageFont

from seealike.core.errors import SeealikeError
from seealike.core.study import Protocol
from seealike.human_studies.texts import Texts, is_right_to_left
from seealike.stimuli.images import SIZE

ICONS = Path(__file__).with_name("icons")
BUTTON, GAP = 129, 10  # pixels, as in Geirhos et al. (2018)
RIGHT, WRONG = (160, 225, 160), (240, 165, 160)


def noise_mask(rng: np.random.Generator, contrast: float) -> np.ndarray:
    """Grey noise whose power falls as 1/f, scaled to the full range and then by `contrast`."""
    frequency = np.hypot(*np.meshgrid(*[np.fft.fftfreq(SIZE)] * 2))
    frequency[0, 0] = np.inf
    noise = np.fft.ifft2(frequency**-0.5 * np.exp(2j * np.pi * rng.random(frequency.shape))).real
    noise = ((noise - noise.min()) / np.ptp(noise) - 0.5) * contrast + 0.5
    return np.dstack([np.rint(255 * noise.clip(0, 1)).astype(np.uint8)] * 3)


def icon(category: str) -> Image.Image:
    return Image.open(ICONS / f"{category}.png").convert("RGB")


class Screens:
    """The pictures for a window of `size` pixels. Text and buttons grow on a fine screen."""

    def __init__(self, protocol: Protocol, texts: Texts, size: tuple[int, int]) -> None:
        self.protocol, self.texts, self.size = protocol, texts, size
        self.zoom = max(1, size[1] // 900)
        self.side, self.step = BUTTON * self.zoom, (BUTTON + GAP) * self.zoom
        self.span = 3 * self.step + self.side
        self.grey = (round(255 * protocol.background),) * 3
        self.ink = "black" if protocol.background > 0.4 else "white"
        self.font = ImageFont.truetype(texts.font, 24 * self.zoom)
        if min(size) < (needed := max(self.span + 120 * self.zoom, SIZE * protocol.scale + 6)):
            raise SeealikeError(f"The window must be at least {needed} pixels high and wide.")

    def stimulus(self, pixels: np.ndarray) -> Image.Image:
        scale = self.protocol.scale
        return Image.fromarray(pixels.repeat(scale, 0).repeat(scale, 1))

    def word_card(self, category: str) -> np.ndarray:
        """What a catch trial shows where the buttons are words."""
        card = Image.new("RGB", (SIZE, SIZE), "white")
        self._fit(card, self.texts.categories[category], SIZE // 2, 40)
        return np.asarray(card)

    def fixation(self) -> Image.Image:
        side = (
            SIZE * self.protocol.scale + 6 if self.protocol.fixation == "square" else 24 * self.zoom
        )
        picture = Image.new("RGB", (side, side), self.grey)
        draw, middle = ImageDraw.Draw(picture), (side // 2 - self.zoom, side // 2 + self.zoom - 1)
        if self.protocol.fixation == "square":
            draw.rectangle((0, 0, side - 1, side - 1), outline="white", width=2)
        else:
            draw.rectangle((0, middle[0], side, middle[1]), self.ink)
            draw.rectangle((middle[0], 0, middle[1], side), self.ink)
        return picture

    def _fit(self, picture: Image.Image, text: str, y: int, size: int) -> None:
        """Write one centred line, as large as fits."""
        font = self.font.font_variant(size=size)
        if (width := font.getlength(text)) > picture.width - 8:
            font = font.font_variant(size=size * (picture.width - 8) / width)
        ImageDraw.Draw(picture).text((picture.width / 2, y), text, "black", font, "mm")

    def grid(self, tints: dict[str, tuple[int, int, int]] | None = None) -> Image.Image:
        """The 4 x 4 buttons, some of them tinted."""
        grid = Image.new("RGB", (self.span, self.span), self.grey)
        for place, category in enumerate(self.protocol.layout):
            button, z = Image.new("RGB", (self.side, self.side), "white"), self.zoom
            if self.protocol.buttons == "icons":
                button.paste(icon(category).resize((96 * z,) * 2), (16 * z, 4 * z))
            y, size = (112, 17) if self.protocol.buttons == "icons" else (64, 22)
            self._fit(button, self.texts.categories[category], y * z, size * z)
            tint = Image.new("RGB", button.size, (tints or {}).get(category, "white"))
            grid.paste(
                ImageChops.multiply(button, tint), (place % 4 * self.step, place // 4 * self.step)
            )
        return grid

    def button_at(self, x: float, y: float) -> str | None:
        """The category at a point, given as shares of the window from its top left."""
        places = []
        for share, side in zip((x, y), self.size, strict=True):
            place, within = divmod(share * side - (side - self.span) // 2, self.step)
            if not (0 <= place < 4 and within < self.side):
                return None
            places.append(int(place))
        return self.protocol.layout[4 * places[1] + places[0]]

    def feedback(self, pixels: np.ndarray, target: str, response: str) -> Image.Image:
        """The grid with the right answer marked, the verdict, and the picture if there is room."""
        verdict = "right" if response == target else "missed" if response == "na" else "wrong"
        page = self.framed(self.grid({response: WRONG, target: RIGHT}), self.texts(verdict), "")
        if (left := (self.size[0] - self.span) // 2 - SIZE - 30) >= 0:
            page.paste(Image.fromarray(pixels), (left, (self.size[1] - SIZE) // 2))
        return page

    def framed(self, picture: Image.Image | None, above: str, below: str) -> Image.Image:
        """A whole screen: a picture in the middle, and a line of text at the top and the bottom."""
        page, (width, height) = Image.new("RGB", self.size, self.grey), self.size
        if picture:
            page.paste(picture, ((width - picture.width) // 2, (height - picture.height) // 2))
        margin = max((height - self.span) // 4, 30 * self.zoom)
        for text, y in ((above, margin), (below, height - margin)):
            lines = "\n".join(self._wrap(text, width - 40))
            ImageDraw.Draw(page).text(
                (width / 2, y), lines, self.ink, self.font, "mm", align="center"
            )
        return page

    def _wrap(self, text: str, width: int) -> list[str]:
        """Break lines at spaces or, in scripts that have none, between letters."""
        lines = []
        for paragraph in text.split("\n"):
            lines.append("")
            for word in re.findall(r"\S+\s*", paragraph):
                for piece in [word] if self.font.getlength(word) <= width else word:
                    if self.font.getlength((lines[-1] + piece).rstrip()) > width:
                        lines.append("")
                    lines[-1] += piece
        return [line.rstrip() for line in lines]

    def pages(self, text: str, above: str, last: str) -> list[Image.Image]:
        """A text over as many screens as it needs. `last` is the prompt of the final one."""
        width, leading = min(self.size[0] - 60, 900 * self.zoom), 34 * self.zoom
        lines, most = self._wrap(text, width), self.span // leading
        x, anchor = (width, "ra") if is_right_to_left(text) else (0, "la")
        x, anchor = (width // 2, "ma") if len(lines) == 1 else (x, anchor)
        pages = []
        for start in range(0, len(lines), most):
            block = Image.new("RGB", (width, leading * len(lines[start : start + most])), self.grey)
            for row, line in enumerate(lines[start : start + most]):
                ImageDraw.Draw(block).text((x, row * leading), line, self.ink, self.font, anchor)
            more = start + most < len(lines)
            pages.append(self.framed(block, above, self.texts("next_page") if more else last))
        return pages
