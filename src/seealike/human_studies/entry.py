"""A line that a participant types."""

from collections.abc import Sequence
from dataclasses import dataclass

LONGEST = 60  # letters
OFFERED = 8  # words


@dataclass
class Entry:
    """With a `vocabulary`, only its words are answers, and those that fit are offered."""

    vocabulary: Sequence[str] = ()
    text: str = ""
    marked: int = 0  # which of the offered words Enter takes

    @property
    def offered(self) -> list[str]:
        """The words that hold the text: itself first, then those that start with it."""
        text = self.text.strip().casefold()
        found = [word for word in self.vocabulary if text and text in word]
        return sorted(found, key=lambda word: (not word.startswith(text), word))[:OFFERED]

    def press(self, key: str) -> str:
        """Take a letter or a named key. Returns the answer, once there is one."""
        if key == "enter":
            return (
                "".join(self.offered[self.marked :][:1]) if self.vocabulary else self.text.strip()
            )
        if key in ("up", "down"):
            self.marked = (self.marked + (1 if key == "down" else -1)) % max(len(self.offered), 1)
        else:
            self.text = self.text[:-1] if key == "backspace" else (self.text + key)[:LONGEST]
            self.marked = 0
        return ""
