"""Drawing what the 16-way task shows."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageChops, ImageDraw

from seealike.core.media import SIZE
from seealike.core.tasks import Categorization
from seealike.human_studies.pages import RIGHT, WRONG, Pages
from seealike.human_studies.texts import Texts

ICONS = Path(__file__).with_name("icons")
BUTTON, GAP = 129, 10  # pixels, as in Geirhos et al. (2018)


def noise_mask(rng: np.random.Generator, contrast: float) -> np.ndarray:
    """Grey noise whose power falls as 1/f, scaled to the full range and then by `contrast`."""
    frequency = np.hypot(*np.meshgrid(*[np.fft.fftfreq(SIZE)] * 2))
    frequency[0, 0] = np.inf
    noise = np.fft.ifft2(frequency**-0.5 * np.exp(2j * np.pi * rng.random(frequency.shape))).real
    noise = ((noise - noise.min()) / np.ptp(noise) - 0.5) * contrast + 0.5
    return np.dstack([np.rint(255 * noise.clip(0, 1)).astype(np.uint8)] * 3)


def icon(category: str) -> Image.Image:
    return Image.open(ICONS / f"{category}.png").convert("RGB")


class Screens(Pages):
    def __init__(self, protocol: Categorization, texts: Texts, size: tuple[int, int]) -> None:
        super().__init__(protocol, texts, size)
        self.protocol = protocol
        self.side, self.step = BUTTON * self.zoom, (BUTTON + GAP) * self.zoom
        self.require(SIZE * protocol.scale + 6)

    def stimulus(self, pixels: np.ndarray) -> Image.Image:
        scale = self.protocol.scale
        return Image.fromarray(pixels.repeat(scale, 0).repeat(scale, 1))

    def word_card(self, category: str) -> np.ndarray:
        """What a catch trial shows where the buttons are words."""
        card = Image.new("RGB", (SIZE, SIZE), "white")
        self._fit(card, self.texts.names[category], SIZE // 2, 40)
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
        self.line(picture, text, (0, y, picture.width, y), size, "black")

    def grid(self, tints: dict[str, tuple[int, int, int]] | None = None) -> Image.Image:
        """The 4 x 4 buttons, some of them tinted."""
        grid = Image.new("RGB", (self.span, self.span), self.grey)
        for place, category in enumerate(self.protocol.layout):
            button, z = Image.new("RGB", (self.side, self.side), "white"), self.zoom
            if self.protocol.buttons == "icons":
                button.paste(icon(category).resize((96 * z,) * 2), (16 * z, 4 * z))
            y, size = (112, 17) if self.protocol.buttons == "icons" else (64, 22)
            self._fit(button, self.texts.names[category], y * z, size * z)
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
