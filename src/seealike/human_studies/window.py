"""A PsychoPy window that shows pictures pixel for pixel, and misses no click or key."""

import os
import sys
import time
from collections.abc import Collection
from typing import Any

import numpy as np
from PIL import Image

from seealike.core.errors import SeealikeError, describe
from seealike.human_studies.conduct import Escape
from seealike.human_studies.timing import judge_refresh

WINDOWED = (1280, 800)
PILOT_HZ = 60  # the clock's pace, where the display has none


def _import_psychopy() -> Any:
    os.environ["PSYCHOPYNOPACKAGES"] = "1"  # or it edits PATH and PYTHONPATH
    try:
        import psychopy
    except ImportError:
        raise SeealikeError('Studies need PsychoPy: pip install ".[study]"') from None
    for setting in ("allowUsageStats", "checkForUpdates", "autoProxy"):
        psychopy.prefs.connections[setting] = False
    from psychopy import logging, visual

    logging.console.setLevel(logging.ERROR)
    return visual


class Window:
    def __init__(self, background: float, screen: int = 0, windowed: bool = False) -> None:
        if sys.platform == "linux" and not os.environ.get("DISPLAY"):
            raise SeealikeError("There is no screen to show the study on: DISPLAY is not set.")
        try:
            self._visual = _import_psychopy()
            self.win = self._visual.Window(
                WINDOWED, fullscr=not windowed, screen=screen, units="pix", checkTiming=False,
                color=[2 * round(255 * background) / 255 - 1] * 3, title="seealike",
            )  # fmt: skip
        except SeealikeError:
            raise
        except Exception as error:
            raise SeealikeError(f"PsychoPy could not open a window. {describe(error)}") from error
        self.size: tuple[int, int] = (
            int(self.win.frameBufferSize[0]),
            int(self.win.frameBufferSize[1]),
        )
        self._density = 2 if self.win.useRetina else 1  # PsychoPy's "pix" are doubled there
        self.screen_pixels = self.win.winHandle.screen.width * self._density
        self.keys: list[str] = []
        self.typed: list[str] = []  # letters, and enter, backspace, up and down
        self.clicks: list[tuple[float, float, float]] = []  # shares of the window, and the time
        # Handlers, since polling misses a press and release within one frame.
        self.win.winHandle.push_handlers(
            on_key_press=self._on_key,
            on_text=self._on_text,
            on_text_motion=self._on_motion,
            on_mouse_press=self._on_click,
            on_close=self._on_close,
        )
        self._escaped, self._paced, self._last = False, False, 0.0
        self.hertz, self.fault = self._measure()
        if self.fault:
            self.hertz, self._paced = PILOT_HZ, True

    def _on_key(self, symbol: int, modifiers: int) -> bool:
        from pyglet.window import key

        self.keys.append(key.symbol_string(symbol).lower())
        self.typed += ["enter"] * (symbol in (key.ENTER, key.NUM_ENTER))
        self._escaped |= symbol == key.ESCAPE
        return True

    def _on_text(self, text: str) -> bool:
        """Letters as the keyboard's layout makes them, with accents."""
        self.typed += filter(str.isprintable, text)
        return True

    def _on_motion(self, motion: int) -> bool:
        from pyglet.window import key

        names = {key.MOTION_BACKSPACE: "backspace", key.MOTION_UP: "up", key.MOTION_DOWN: "down"}
        self.typed += [names[motion]] if motion in names else []
        return True

    def _on_click(self, x: int, y: int, button: int, modifiers: int) -> bool:
        handle = self.win.winHandle
        self.clicks.append(
            ((x + 0.5) / handle.width, 1 - (y + 0.5) / handle.height, time.perf_counter())
        )
        return True

    def _on_close(self) -> bool:
        self._escaped = True
        return True

    def _measure(self) -> tuple[float, str]:
        steady = np.diff([self.flip() for _ in range(140)][20:])
        flips = []
        for _ in range(30):
            time.sleep(0.4 * float(np.median(steady)))
            flips.append(self.flip())
        return judge_refresh(steady.tolist(), np.diff(flips).tolist())

    def load(self, picture: Image.Image) -> Any:
        """Put a picture on the graphics card, centred on whole pixels."""
        spare = np.subtract(self.size, picture.size) % 2
        return self._visual.ImageStim(
            self.win, picture, size=np.divide(picture.size, self._density), interpolate=False,
            pos=spare * [-0.5, 0.5] / self._density, autoLog=False,
        )  # fmt: skip

    def shows_exactly(self) -> bool:
        """Whether random pixels arrive in the frame buffer upright, unscaled and unchanged."""
        pixels = np.random.default_rng(0).integers(0, 256, (224, 224, 3), np.uint8)
        self.load(Image.fromarray(pixels)).draw()
        frame = np.asarray(self.win.getMovieFrame("back"))
        self.win.movieFrames.clear()
        self.win.clearBuffer()
        left, top = (np.array(self.size) - 224) // 2
        return np.array_equal(frame[top : top + 224, left : left + 224, :3], pixels)

    def flip(self, stimulus: Any = None) -> float:
        """Show a loaded picture, or nothing, for one frame. Returns when it appeared."""
        if stimulus is not None:
            stimulus.draw()
        if self._paced:
            self._last = max(self._last + 1 / self.hertz, time.perf_counter())
            time.sleep(max(self._last - time.perf_counter(), 0))
        self.win.flip()
        return time.perf_counter()

    def check_escape(self) -> None:
        if self._escaped:
            raise Escape

    def wait(self, stimulus: Any, keys: Collection[str]) -> str:
        """Show a picture until one of `keys` is pressed."""
        self.flip(stimulus)
        self.keys.clear()
        while not (pressed := [key for key in self.keys if key in keys]):
            self.check_escape()
            self.flip(stimulus)
        return pressed[0]

    def pointer(self, visible: bool) -> None:
        """Hide the pointer, or show it in the middle so that no button is favoured by the last."""
        if visible:
            self.win.backend.setMousePos((0, 0))
        self.win.mouseVisible = visible

    def close(self) -> None:
        self.win.close()
