"""Playing sounds through PsychoPy, on the system's default output."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.signal import resample_poly

from seealike.core.errors import SeealikeError, describe
from seealike.core.media import RATE

CARD_RATE = 48_000  # which every sound card takes
BLOCK = 4096  # samples. Onsets need no precision here, and a long block rides out a busy moment.
GRACE_S = 5


class Speaker:
    def __init__(self) -> None:
        try:
            import psychopy

            # The default library cannot open some stereo outputs.
            psychopy.prefs.hardware["audioLib"] = ["sounddevice"]
            from psychopy import sound

            self._sound = sound.Sound
            self._load(np.zeros(RATE // 10, np.float32))
        except Exception as error:
            raise SeealikeError(
                f"PsychoPy could not open a sound output. Plug in the headphones and make them "
                f"the system's default. {describe(error)}"
            ) from error

    def _load(self, samples: np.ndarray) -> Any:
        stereo = np.broadcast_to(samples.reshape(len(samples), -1), (len(samples), 2))
        stereo = resample_poly(stereo, CARD_RATE, RATE).astype(np.float32)
        return self._sound(
            stereo, len(stereo) / CARD_RATE, sampleRate=CARD_RATE, blockSize=BLOCK, stereo=True,
            hamming=False, autoLog=False,
        )  # fmt: skip

    def play(self, samples: np.ndarray) -> Callable[[], bool]:
        """Start a mono or stereo sound. Returns a function that says whether it still plays."""
        sound = self._load(samples)
        sound.play()
        end = time.monotonic() + len(samples) / RATE

        def playing() -> bool:
            if not sound.isFinished and time.monotonic() > end + GRACE_S:
                raise SeealikeError(
                    "The sound output has stopped. Earlier trials are safe: check the headphones, "
                    "and repeat the command."
                )
            return not sound.isFinished or time.monotonic() < end

        return playing
