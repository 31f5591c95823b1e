"""Reading `boxes.csv` into the 224 x 224 frame in which maps are scored."""

from pathlib import Path

from seealike.core.media import SIZE
from seealike.core.text import Row
from seealike.stimuli.images import SIDEWAYS, stored_geometry
from seealike.stimuli.sets import Box

COLUMNS = ("file", "x0", "y0", "x1", "y1")
FRAME = ("frame_width", "frame_height")


def read_box(row: Row, image: Path) -> Box:
    """One row's box. Without a frame, the coordinates refer to the upright picture."""
    x0, y0, x1, y1 = (row.number(column) for column in COLUMNS[1:])
    (stored_width, stored_height), orientation = stored_geometry(image)
    turned = orientation in SIDEWAYS
    width: float = stored_height if turned else stored_width
    height: float = stored_width if turned else stored_height
    if any(row.get(column) for column in FRAME):
        if not all(row.get(column) for column in FRAME):
            raise row.error("give both frame_width and frame_height, or neither.")
        width, height = (row.number(column) for column in FRAME)
    if not (0 <= x0 <= x1 <= width and 0 <= y0 <= y1 <= height and width > 0 and height > 0):
        raise row.error(
            f"the box ({x0:g}, {y0:g}, {x1:g}, {y1:g}) is inverted or outside its {width:g} x "
            f"{height:g} frame. Boxes are two corners, not a corner and a size."
        )
    if max(x1, y1) <= 1:
        raise row.error("the box is in fractions of the frame. Give it in pixels.")
    # A frame of the stored shape shows that the box was drawn before the picture was turned.
    if turned and (width - height) * (stored_width - stored_height) > 0:
        x0, y0, x1, y1, width, height = y0, x0, y1, x1, height, width
        if orientation in (6, 7):
            x0, x1 = max(width - 1 - x1, 0), max(width - 1 - x0, 0)
        if orientation in (7, 8):
            y0, y1 = max(height - 1 - y1, 0), max(height - 1 - y0, 0)

    def scale(value: float, side: float) -> int:
        return int(value * SIZE / side)

    return scale(x0, width), scale(y0, height), scale(x1, width), scale(y1, height)
