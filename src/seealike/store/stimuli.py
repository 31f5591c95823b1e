"""Lossless stimuli, kept under the key of their values: pictures as PNG, and sounds as WAV."""

import io
from pathlib import Path

import numpy as np
from PIL import Image

from seealike.core.keys import digest_array
from seealike.core.media import RATE, is_picture
from seealike.store.files import Damaged, write_atomic


def wav_bytes(samples: np.ndarray) -> bytes:
    from scipy.io import wavfile

    wavfile.write(file := io.BytesIO(), RATE, samples)
    return file.getvalue()


def _read(path: Path) -> np.ndarray:
    if path.suffix == ".wav":
        from scipy.io import wavfile

        rate, samples = wavfile.read(io.BytesIO(path.read_bytes()))
        if (rate, samples.dtype) != (RATE, np.float32):  # the key is of the values alone
            raise Damaged(path)
        return samples
    with Image.open(path) as file:
        return np.asarray(file)


class Stimuli:
    """The folder `stimuli` of a results folder or of a study."""

    def __init__(self, root: Path | str) -> None:
        self.root = Path(root)

    def stimulus_path(self, key: str) -> Path:
        path = self.root / "stimuli" / key[:2] / f"{key}.wav"
        return path if path.exists() else path.with_suffix(".png")

    def save_stimulus(self, stimulus: np.ndarray) -> str:
        """Keep 8-bit pixels or float32 samples under their own key."""
        key = digest_array(stimulus)
        if self.has_stimulus(key):
            return key
        if is_picture(stimulus):
            Image.fromarray(stimulus).save(file := io.BytesIO(), "PNG", compress_level=3)
            write_atomic(self.stimulus_path(key), file.getvalue())
        else:
            write_atomic(self.stimulus_path(key).with_suffix(".wav"), wav_bytes(stimulus))
        return key

    def stimulus(self, key: str) -> np.ndarray:
        """What was saved. A file that was recompressed, resized or edited is refused."""
        try:
            stimulus = _read(self.stimulus_path(key))
        except Exception:  # a decoder may raise anything at a damaged file
            raise Damaged(self.stimulus_path(key)) from None
        if digest_array(stimulus) != key:
            raise Damaged(self.stimulus_path(key))
        return stimulus

    def has_stimulus(self, key: str) -> bool:
        try:
            self.stimulus(key)
        except Damaged:
            return False
        return True
