"""Lossless pictures, kept under the key of their pixels."""

import io
from pathlib import Path

import numpy as np
from PIL import Image

from seealike.core.keys import digest_array
from seealike.store.files import Damaged, write_atomic


class Pictures:
    """The folder `stimuli` of a results folder or of a study."""

    def __init__(self, root: Path | str) -> None:
        self.root = Path(root)

    def image_path(self, key: str) -> Path:
        return self.root / "stimuli" / key[:2] / f"{key}.png"

    def save_image(self, pixels: np.ndarray) -> str:
        """Keep 8-bit pixels losslessly, under their own key."""
        key = digest_array(pixels)
        if not self.has_image(key):
            file = io.BytesIO()
            Image.fromarray(pixels).save(file, "PNG", compress_level=3)
            write_atomic(self.image_path(key), file.getvalue())
        return key

    def image(self, key: str) -> np.ndarray:
        """The saved pixels. A file that was recompressed, resized or edited is refused."""
        try:
            with Image.open(self.image_path(key)) as file:
                pixels = np.asarray(file)
        except (OSError, SyntaxError):
            raise Damaged(self.image_path(key)) from None
        if digest_array(pixels) != key:
            raise Damaged(self.image_path(key))
        return pixels

    def has_image(self, key: str) -> bool:
        try:
            self.image(key)
        except Damaged:
            return False
        return True
