"""Brain scores beside the recognizability of metamers at the stage that earned them."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

from seealike.core.errors import SeealikeError
from seealike.core.records import Subject
from seealike.core.text import Row, read_table, require_one_spelling
from seealike.stats.ceiling import split_half_ceiling
from seealike.stats.models_as_units import spearman

REQUIRED = ("model", "region", "score", "best_stage")
SOURCE = ("date", "version", "split")  # of a published value; one region's must not differ
T_TEST_FROM = 20  # models, from which p is the paper's, by Student's t, and not by permutation


def _number(row: Row, column: str, most: float) -> float:
    if (value := row.measure(column)) < -1 or value > most:
        raise row.error(f"{column} is {row[column]}; give a proportion, not a percentage.")
    return value


def read_brain_scores(path: str | Path) -> pd.DataFrame:
    """Others' scores, a row for each model and region. docs/brain.md describes the columns."""
    cells: dict[tuple[str, str], dict] = {}
    for row in read_table(Path(path), REQUIRED):
        if np.isnan(score := _number(row, "score", 2)):
            continue
        if blank := [column for column in REQUIRED if not row[column]]:
            raise row.error(f"{blank[0]} is empty.")
        reliability = _number(row, "reliability", 1)
        texts = ("model", "region", "weights", *SOURCE)
        record: dict = {column: row.get(column, "") for column in texts}
        record |= {"score": score, "stage": row["best_stage"], "reliability": reliability}
        if str(cells.setdefault((row["model"], row["region"]), record)) != str(record):
            raise row.error(f"{row['model']} already has other values for {row['region']}.")
    if not cells:
        raise SeealikeError(f"{path} has no scores.")
    table = pd.DataFrame(cells.values())
    for column in ("model", "region"):
        require_one_spelling(table[column].unique(), column, path)
    for region, rows in table.groupby("region"):
        if len(rows[["version", "split"]].drop_duplicates()) > 1:
            raise SeealikeError(
                f"{path} mixes versions or splits of {region}, whose scores do not compare."
            )
    return table


def owner(weights: str, subjects: Mapping[str, Subject]) -> str:
    """The model that has exactly these weights, run as published. A name alone proves nothing."""
    given = {part.strip().casefold() for part in weights.split(";")} - {""}
    for name, subject in subjects.items():
        source = str(subject.about.get("weights")).casefold()
        known = {source, source.removeprefix("timm/")} if subject.about.get("stock") else set()
        if given & {subject.key, *known}:
            return name
    return ""


def relate(scores: pd.DataFrame, seen: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each region's rank correlation across models, and the points behind it.

    `scores` has `model`, `region`, `score` and `stage`. `seen` has the `accuracy` of each `unit`
    (a participant, say) of each `group` (an experiment) on a `model` and `stage`.
    """
    means = seen.groupby(["model", "stage"])["accuracy"].mean().rename("recognition")
    points = scores.join(means, on=["model", "stage"])
    rows = []
    for region, mine in points.groupby("region", sort=False):
        mine = mine.dropna(subset="recognition").sort_values("model")
        x, y = mine["score"].to_numpy(), mine["recognition"].to_numpy()
        rho, low, high, p, _, reason = spearman(x, y)
        ceiling = np.nan
        if not reason:
            p = float(stats.spearmanr(x, y).pvalue) if len(x) >= T_TEST_FROM else p
            table = seen.merge(mine[["model", "stage"]]).pivot_table(
                "accuracy", ["group", "unit"], "model"
            )
            ceiling = split_half_ceiling(table.to_numpy(), table.index.codes[0])
            if "reliability" in mine and mine["reliability"].notna().any():
                ceiling *= np.sqrt(max(mine["reliability"].mean(), 0))
        rows.append((region, len(mine), rho, low, high, p, ceiling, reason))
    columns = ["region", "models", "rho", "low", "high", "p", "noise_ceiling", "reason"]
    found = pd.DataFrame(rows, columns=columns)
    found.insert(6, "p_bonferroni", (found["p"] * found["p"].count()).clip(upper=1))
    return found, points
