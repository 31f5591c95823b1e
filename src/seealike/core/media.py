"""The two kinds of stimulus. A picture is 8-bit pixels, and a sound is float32 samples."""

from typing import Literal

import numpy as np

Modality = Literal["vision", "audio"]
NOUNS = {"vision": "image", "audio": "clip"}

SIZE = 224  # pixels, of each side
RATE = 20_000  # samples a second
LENGTH = 2 * RATE


def is_picture(stimulus: np.ndarray) -> bool:
    return stimulus.dtype == np.uint8
