"""Errors whose message is meant for the user, shown without a traceback."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches


class SeealikeError(Exception):
    """Something the user can put right. The message names the cause."""


class Unsupported(SeealikeError):
    """A benchmark cannot apply to this model or data set. That is not a failure."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence, with a leading space, that offers the nearest choice; empty if none is near."""
    by_fold = {choice.casefold(): choice for choice in choices}
    near = get_close_matches(word.casefold(), by_fold, n=1)
    return f" Did you mean '{by_fold[near[0]]}'?" if near else ""


def some(names: Sequence[str], most: int = 6) -> str:
    """The first few names, and how many more there are."""
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def describe(error: BaseException) -> str:
    """Our own message as it is; anyone else's with its type."""
    return str(error) if isinstance(error, SeealikeError) else f"{type(error).__name__}: {error}"
