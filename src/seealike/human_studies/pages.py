"""Drawing text and pictures for the whole window. One pixel here is one of the screen."""

import re

from PIL import Image, ImageDraw, ImageFont

from seealike.core.errors import SeealikeError
from seealike.core.tasks import Protocol
from seealike.human_studies.texts import Texts, is_right_to_left

RIGHT, WRONG = (160, 225, 160), (240, 165, 160)
Box = tuple[int, int, int, int]


def number_at(boxes: list[Box], x: float, y: float) -> int | None:
    """Which box, from 1, holds a point."""
    inside = (n for n, b in enumerate(boxes, 1) if b[0] <= x < b[2] and b[1] <= y < b[3])
    return next(inside, None)


class Pages:
    """The pictures for a window of `size` pixels. Text grows on a fine screen."""

    def __init__(self, protocol: Protocol, texts: Texts, size: tuple[int, int]) -> None:
        self.texts, self.size, self.zoom = texts, size, max(1, size[1] // 900)
        self.span = 546 * self.zoom  # the height between the top and the bottom line
        self.grey = (round(255 * protocol.background),) * 3
        self.ink = "black" if protocol.background > 0.4 else "white"
        self.font = ImageFont.truetype(texts.font, 24 * self.zoom)
        self.require(self.span + 120 * self.zoom)

    def require(self, side: int) -> None:
        if min(self.size) < side:
            raise SeealikeError(f"The window must be at least {side} pixels high and wide.")

    def line(self, picture: Image.Image, text: str, box: Box, size: int, ink: str) -> None:
        """Write one line in the middle of a box, as large as fits."""
        font, room = self.font.font_variant(size=size), box[2] - box[0] - 8
        if (width := font.getlength(text)) > room:
            font = font.font_variant(size=size * room / width)
        middle = ((box[0] + box[2]) / 2, (box[1] + box[3]) / 2)
        ImageDraw.Draw(picture).text(middle, text, ink, font, "mm")

    def field(self, picture: Image.Image, text: str, box: Box) -> None:
        """A button, or a place to type in."""
        ImageDraw.Draw(picture).rectangle(box, "white", "black")
        self.line(picture, text, box, 24 * self.zoom, "black")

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
