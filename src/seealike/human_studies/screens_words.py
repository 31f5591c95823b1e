"""Drawing what the listening task shows."""

from PIL import Image, ImageDraw

from seealike.human_studies.entry import Entry
from seealike.human_studies.pages import Box, Pages, number_at

MARKED = (200, 222, 245)


class WordScreens(Pages):
    def _box(self, left: int, top: int, width: int, height: int) -> Box:
        """From the middle of the window, in units that grow on a fine screen."""
        x, y = (side // 2 + self.zoom * at for side, at in zip(self.size, (left, top), strict=True))
        return x, y, x + self.zoom * width, y + self.zoom * height

    @property
    def buttons(self) -> list[Box]:
        return [self._box(left, -50, 100, 100) for left in (-180, -50, 80)]

    def tone_at(self, x: float, y: float) -> int | None:
        return number_at(self.buttons, x, y)

    def tones(self) -> Image.Image:
        page = self.framed(None, "", "")
        self.line(
            page, self.texts("softest"), self._box(-330, -140, 660, 50), 24 * self.zoom, self.ink
        )
        for number, box in enumerate(self.buttons, 1):
            self.field(page, str(number), box)
        return page

    def typing(self, entry: Entry) -> Image.Image:
        unknown = entry.text.strip() and not entry.offered
        page = self.framed(None, "", self.texts("unknown" if unknown else "choose"))
        self.line(
            page, self.texts("type"), self._box(-330, -270, 660, 50), 24 * self.zoom, self.ink
        )
        self.field(page, f"{entry.text}|", self._box(-200, -210, 400, 50))
        for place, word in enumerate(entry.offered):
            box, marked = self._box(-200, -150 + 44 * place, 400, 42), place == entry.marked
            if marked:
                ImageDraw.Draw(page).rectangle(box, MARKED)
            self.line(page, word, box, 24 * self.zoom, "black" if marked else self.ink)
        return page
