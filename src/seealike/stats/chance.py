"""Whether an observer is doing the task at all."""

from collections import Counter

import pandas as pd
from scipy import special

MARGIN = 0.1  # the least share of the way from chance to perfect


def guessing_rate(trials: pd.DataFrame, choices: int) -> float:
    """What guessing would score, evenly or with this observer's own favourite answers."""
    targets, responses = (Counter(trials[column].tolist()) for column in ("target", "response"))
    same = sum(count * responses[target] for target, count in targets.items())
    habit = same / len(trials) ** 2 if len(targets) > 1 else 0
    return max(1 / choices, float(habit))


def near_chance(trials: pd.DataFrame, choices: int) -> bool:
    """Whether accuracy is barely above guessing, or too few images show that it is."""
    accuracy = (trials["target"] == trials["response"]).mean()
    guessing, n = guessing_rate(trials, choices), trials["item"].nunique()
    by_luck = special.bdtrc(round(accuracy * n) - 1, n, 1 / choices)
    return bool(accuracy < guessing + MARGIN * (1 - guessing) or by_luck > 0.05)
