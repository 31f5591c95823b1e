"""Drawing what the concept-selection task shows."""

from collections.abc import Mapping

import numpy as np
from PIL import Image, ImageDraw

from seealike.core.errors import SeealikeError
from seealike.core.media import SIZE
from seealike.core.study import Stimulus
from seealike.core.tasks import SCALE, Selection
from seealike.human_studies.pages import Box, Pages, number_at
from seealike.human_studies.texts import Texts

Colour = tuple[int, int, int]
SMALLEST = 64  # pixels of a prototype


class ConceptScreens(Pages):
    """The probe on the left, the rows on its right, and the question below them."""

    def __init__(self, protocol: Selection, texts: Texts, size: tuple[int, int]) -> None:
        super().__init__(protocol, texts, size)
        z, (width, height) = self.zoom, size
        self.gap, self.probe_side, self.footer = 4 * z, SIZE * z, height - 120 * z
        top, between, room = 14 * z, 14 * z, width - self.probe_side - 100 * z
        self.tile = min(
            SIZE * z,
            (self.footer - top) // protocol.candidates - between,
            room // protocol.prototypes - self.gap,
        )
        if self.tile < SMALLEST:
            raise SeealikeError("This window is too small for so many candidates or prototypes.")
        long, step = protocol.prototypes * (self.tile + self.gap) - self.gap, self.tile + between
        self.left = (width - long - self.probe_side - 60 * z) // 2
        x, y = width - self.left - long, (top + self.footer - protocol.candidates * step) // 2
        tops = range(y, y + protocol.candidates * step, step)
        self.rows: list[Box] = [(x, y, x + long, y + self.tile) for y in tops]
        lefts = (width // 2 + z * (70 * point - 35 * SCALE + 5) for point in range(SCALE))
        self.points: list[Box] = [(x, height - 66 * z, x + 60 * z, height - 16 * z) for x in lefts]

    def row_at(self, x: float, y: float) -> int | None:
        return number_at(self.rows, x, y)

    def point_at(self, x: float, y: float) -> int | None:
        return number_at(self.points, x, y)

    def board(self, stimulus: Stimulus, files: Mapping[str, np.ndarray]) -> Image.Image:
        page = Image.new("RGB", self.size, self.grey)

        def paste(key: str, side: int, x: int, y: int) -> None:
            picture = Image.fromarray(files[key]).resize((side, side), Image.Resampling.LANCZOS)
            page.paste(picture, (x, y))

        middle = (self.rows[0][1] + self.rows[-1][3] - self.probe_side) // 2
        paste(stimulus.probe, self.probe_side, self.left, middle)
        for (x, y, *_), option in zip(self.rows, stimulus.options, strict=True):
            for place, key in enumerate(option.pictures):
                paste(key, self.tile, x + place * (self.tile + self.gap), y)
        return page

    def marked(self, board: Image.Image, colours: Mapping[int, Colour]) -> Image.Image:
        """These rows framed, and the others faded."""
        page, edge = board.copy(), 6 * self.zoom
        draw = ImageDraw.Draw(page, "RGBA")
        for number, box in enumerate(self.rows, 1):
            if number in colours:
                frame = (box[0] - edge, box[1] - edge, box[2] + edge - 1, box[3] + edge - 1)
                draw.rectangle(frame, outline=colours[number], width=edge)
            else:
                draw.rectangle(box, (*self.grey, 215))
        return page

    def asking(self, board: Image.Image, question: str) -> Image.Image:
        page, box = board.copy(), (0, self.footer, self.size[0], self.footer + 44 * self.zoom)
        self.line(page, question, box, 22 * self.zoom, self.ink)
        return page

    def describing(self, board: Image.Image, text: str) -> Image.Image:
        page, z = self.asking(board, self.texts("describe")), self.zoom
        _, top, _, bottom = self.points[0]
        box = (self.size[0] // 2 - 300 * z, top, self.size[0] // 2 + 300 * z, bottom)
        self.field(page, f"{text}|", box)
        return page

    def rating(self, board: Image.Image, name: str) -> Image.Image:
        page, z = self.asking(board, self.texts.names[name]), self.zoom
        for point, box in enumerate(self.points, 1):
            self.field(page, str(point), box)
        (left, top, _, bottom), right = self.points[0], self.points[-1][2]
        for text, x in (("lowest", left - 200 * z), ("highest", right)):
            self.line(page, self.texts(text), (x, top, x + 200 * z, bottom), 18 * z, self.ink)
        return page
