"""Progress bars with the time left, and the package's log."""

import logging
import sys

from tqdm.auto import tqdm

log = logging.getLogger("seealike")


def progress(title: str, total: int, done: int = 0, unit: str = "image") -> tqdm:
    """A bar that stays hidden for quick work, and updates rarely when written to a file."""
    return tqdm(
        desc=title,
        total=total,
        initial=done,
        unit=unit,
        delay=0.5,
        smoothing=0.05,
        mininterval=0.2 if sys.stderr.isatty() else 15,
        maxinterval=60,
        dynamic_ncols=True,
        bar_format="{desc} {percentage:3.0f}%|{bar}| {elapsed}, {remaining} left, {rate_fmt}",
    )
