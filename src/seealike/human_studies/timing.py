"""From milliseconds to frames, from flips to achieved durations, and from degrees to a seat."""

import math
from collections.abc import Sequence

import numpy as np

PLAUSIBLE_HZ = (48, 500)


def frames(milliseconds: float, hertz: float) -> int:
    """Rounded up, but 200 ms is still 12 frames on a display that measures 60.02 Hz."""
    return max(math.ceil(milliseconds * hertz / 1000 - 0.1), milliseconds > 0)


def judge_refresh(steady: Sequence[float], delayed: Sequence[float]) -> tuple[float, str]:
    """The refresh rate from intervals between flips, and why it cannot be trusted, if so.

    `delayed` are intervals in which the program idled for part of a frame. A display that waits
    for its vertical blank hides that; one that merely draws at an even pace does not.
    """
    period = float(np.median(steady))
    hertz = 1 / max(period, 1e-6)
    if not PLAUSIBLE_HZ[0] <= hertz <= PLAUSIBLE_HZ[1]:
        return hertz, f"it flips at {hertz:.0f} Hz, which is no monitor's refresh rate"
    if np.mean(np.abs(np.divide(steady, period) - 1) > 0.2) > 0.05:
        return hertz, "its frames are of uneven length"
    if abs(np.median(delayed) / period - 1) > 0.1:
        return hertz, "it does not wait for the vertical blank (vsync is off)"
    return hertz, ""


def achieved(image: Sequence[float], mask: Sequence[float], hertz: float) -> dict[str, object]:
    """A trial's timing. Each list has the times of a picture's flips, and of the one after."""
    intervals = [np.diff(flips) * hertz for flips in (image, mask)]  # in frames
    return {
        "image_ms": round(1000 * (image[-1] - image[0]), 2),
        "mask_ms": round(1000 * (mask[-1] - mask[0]), 2),
        "image_frames": len(image) - 1,
        "late_frames": int(sum((each > 1.5).sum() for each in intervals)),
        "late": bool(abs(intervals[0].sum() - len(intervals[0])) > 0.5),
        "refresh_hz": round(hertz, 2),
    }


def viewing_distance(pixels: int, degrees: float, screen_cm: float, screen_pixels: int) -> float:
    """How many centimetres away a stimulus of `pixels` spans `degrees`."""
    return pixels * screen_cm / screen_pixels / 2 / math.tan(math.radians(degrees) / 2)
