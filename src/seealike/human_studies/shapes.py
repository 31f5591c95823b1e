"""Concept questions with an obvious answer, for practice, screening and catch trials.

They are drawn, not taken from a model, so their feedback teaches nothing about any reducer.
"""

import numpy as np
from PIL import Image, ImageDraw

from seealike.core.media import SIZE
from seealike.methods.highlight import highlight

# A colour and corners each; negative for a star. Either alone tells them apart.
SHAPES = {
    "yellow disc": ("#f0e442", 64),
    "blue triangle": ("#0072b2", 3),
    "white square": ("#ffffff", 4),
    "black star": ("#111111", -5),
    "green cross": ("#009e73", -4),
    "orange hexagon": ("#e69f00", 6),
    "pink sun": ("#cc79a7", -12),
    "sky-blue bar": ("#56b4e9", 2),
}


def shape_picture(name: str, rng: np.random.Generator) -> np.ndarray:
    """The shape somewhere on a mottled ground, highlighted as a concept is."""
    ground = Image.fromarray(rng.integers(90, 170, (7, 7, 3), np.uint8))
    picture = ground.resize((SIZE, SIZE), Image.Resampling.BICUBIC)
    (colour, corners), radius = SHAPES[name], rng.uniform(38, 58)
    centre = rng.uniform(radius + 14, SIZE - radius - 14, 2)
    radii = np.tile([1, 0.42], -corners) if corners < 0 else np.ones(max(corners, 2))
    angles = rng.uniform(0, 2 * np.pi) + np.linspace(0, 2 * np.pi, len(radii), endpoint=False)
    points = centre + radius * (radii * [np.cos(angles), np.sin(angles)]).T
    draw = ImageDraw.Draw(picture)
    if corners == 2:
        draw.line(points.ravel().tolist(), colour, width=18)
    else:
        draw.polygon(points.ravel().tolist(), colour)
    y, x = np.ogrid[:SIZE, :SIZE]
    return highlight(np.asarray(picture), np.hypot(x - centre[0], y - centre[1]) < radius + 10)
