"""People's and other models' recognition of metamers, from our own trials or from a table."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from scipy import stats

from seealike.core.errors import SeealikeError, some, suggest
from seealike.core.text import Row, read_table, require_one_spelling
from seealike.stats import anova
from seealike.stats.bootstrap import mean_of_proportions
from seealike.stats.models_as_units import Outcome, clustered, spearman

NATURAL = "natural"
NOT_METAMERS = (NATURAL, "input")
KEYS = ["experiment", "participant", "model", "stage"]
COLUMNS = [*KEYS, "stage_index", "human_accuracy", "model_accuracy"]


def _proportion(row: Row, column: str) -> float:
    if (value := row.measure(column)) < 0 or value > 1:
        raise row.error(f"{column} is {row[column]}; give a proportion from 0 to 1.")
    return value


def _names(row: Row, columns: Sequence[str]) -> tuple[str, ...]:
    for column in columns:
        if not row[column]:
            raise row.error(f"{column} is empty.")
    return tuple(NATURAL if row[c].lower() == NATURAL else row[c] for c in columns)


def _keep_once(table: dict, key: tuple, values: tuple, row: Row) -> None:
    """A repeated row counts once. Two different rows for one cell are an error."""
    if not np.array_equal(table.setdefault(key, values), values, equal_nan=True):
        raise row.error(f"{', '.join(filter(None, key))} already has other values.")


def read_matrix(path: str | Path) -> pd.DataFrame:
    """A table of how many of each model's metamers each observer model recognised."""
    cells: dict[tuple, tuple] = {}
    for row in read_table(Path(path), ("model", "stage", "observer", "n_metamers", "n_correct")):
        shown, right = row.number("n_metamers"), row.number("n_correct")
        if not 0 <= right <= shown or shown % 1 or right % 1:
            raise row.error("n_correct and n_metamers must be counts, with n_correct the smaller.")
        _keep_once(cells, _names(row, ("model", "stage", "observer")), (shown, right), row)
    rows = [(*key, right / shown) for key, (shown, right) in cells.items() if shown]
    if not rows:
        raise SeealikeError(f"{path} has no rows with metamers.")
    table = pd.DataFrame(rows, columns=["model", "stage", "observer", "accuracy"])
    # Under another spelling, a generator would be counted among its own observers.
    require_one_spelling([*table["model"].unique(), *table["observer"].unique()], "model", path)
    for _, stages in table.groupby("model")["stage"]:
        require_one_spelling(stages.unique(), "stage", path)
    return table


def proxy_scores(matrix: pd.DataFrame) -> pd.Series:
    """Each model and stage's mean over observers. The generator passes by construction: not it."""
    others = (matrix["observer"] != matrix["model"]) & ~matrix["stage"].isin(NOT_METAMERS)
    return matrix[others].groupby(["model", "stage"], sort=False)["accuracy"].mean()


@dataclass(frozen=True)
class Recognition:
    """Each participant's proportion correct by model and stage, `natural` being a stage too."""

    table: pd.DataFrame

    @classmethod
    def read(cls, path: str | Path) -> Self:
        """From a CSV file with the `COLUMNS`; docs/compare.md says which may be left out."""
        cells: dict[tuple, tuple] = {}
        for row in read_table(Path(path), ("participant", "model", "stage", "human_accuracy")):
            key = (row.get("experiment", ""), *_names(row, KEYS[1:]))
            index = row.number("stage_index") if row.get("stage_index") else np.nan
            _keep_once(cells, key, (index, *(_proportion(row, c) for c in COLUMNS[-2:])), row)
        if not cells:
            raise SeealikeError(f"{path} has no rows.")
        table = pd.DataFrame([(*key, *values) for key, values in cells.items()], columns=COLUMNS)
        for column in KEYS:
            require_one_spelling(table[column].unique(), column, path)
        return cls(table)

    @classmethod
    def from_trials(cls, trials: pd.DataFrame, stimuli: pd.DataFrame) -> Self:
        """From trials, and stimuli with `model`, `stage`, `stage_index`, `target` and `answer`."""
        shown = trials.drop_duplicates().merge(stimuli)
        shown = shown.assign(
            experiment="",
            participant=shown["observer"],
            human_accuracy=shown["response"] == shown["target"],
            model_accuracy=shown["answer"] == shown["target"],
        )
        table = shown.groupby(COLUMNS[:5], as_index=False)[COLUMNS[5:]].mean()
        made = table[table["stage"] != NATURAL]["model"]
        return cls(table[table["model"].isin(made)])

    def select(self, models: Collection[str] = (), drop: Collection[str] = ()) -> Self:
        """The same with only these models, if any are named, and without the stages `drop`."""
        table = self.table[~self.table["stage"].isin(list(drop))]
        return type(self)(table[table["model"].isin(list(models))] if models else table)

    def stages(self, model: str, experiment: str | None = None) -> list[str]:
        """In the order of `stage_index`, or else of the rows, with `natural` first."""
        rows = self._rows(model, experiment).sort_values("stage_index", kind="stable")
        return sorted(rows["stage"].unique(), key=lambda stage: stage != NATURAL)

    def _rows(self, model: str, experiment: str | None) -> pd.DataFrame:
        rows = self.table[self.table["model"] == model]
        if rows.empty:
            raise SeealikeError(f"No rows for '{model}'.{suggest(model, set(self.table['model']))}")
        found = list(rows["experiment"].unique())
        if experiment not in found and (experiment is not None or len(found) > 1):
            raise SeealikeError(f"Say which experiment: {model} is in {some(found)}.")
        return rows if experiment is None else rows[rows["experiment"] == experiment]

    def cells(self, sides: Sequence[tuple[str, str]], experiment: str | None) -> np.ndarray:
        """Participants x sides x stages for each (model, column), of those with every cell."""
        tables = [
            self._rows(model, experiment)
            .pivot(index="participant", columns="stage", values=column)
            .reindex(columns=self.stages(model, experiment))
            for model, column in sides
        ]
        if len(sizes := {table.shape[1] for table in tables}) > 1:
            raise SeealikeError("Models are compared stage by stage, so they need as many each.")
        return pd.concat(tables, axis=1).dropna().to_numpy().reshape(-1, len(sides), *sizes)

    def human_vs_model(self, model: str, experiment: str | None = None) -> list[anova.Effect]:
        """A mixed ANOVA: people against the generating model, on each person's own stimuli."""
        data = self.cells([(model, "human_accuracy"), (model, "model_accuracy")], experiment)
        return anova.mixed(data[:, 0], data[:, 1])

    def model_by_stage(
        self, models: Sequence[str], experiment: str | None = None
    ) -> list[anova.Effect]:
        """A repeated-measures ANOVA of people's accuracy. Stages are paired by their place."""
        return anova.repeated(
            self.cells([(model, "human_accuracy") for model in models], experiment)
        )

    def stage_only(self, model: str, experiment: str | None = None) -> list[anova.Effect]:
        return anova.one_way(self.cells([(model, "human_accuracy")], experiment)[:, 0])

    def curves(self) -> pd.DataFrame:
        """The mean over participants at each stage, for people and for the generating model."""
        rows = []
        for (experiment, model), part in self.table.groupby(["experiment", "model"], sort=False):
            for x, stage in enumerate(self.stages(model, experiment)):
                for observer in ("human", "model"):
                    values = part.loc[part["stage"] == stage, f"{observer}_accuracy"].dropna()
                    if len(values):
                        e = mean_of_proportions(values.to_numpy())
                        rows.append(
                            (experiment, model, observer, stage, x, e.value, e.low, e.high, e.n)
                        )
        columns = ["experiment", "model", "observer", "stage", "x", "value", "low", "high", "n"]
        return pd.DataFrame(rows, columns=columns)

    def recognizability(self) -> pd.DataFrame:
        """Each model's mean over stages, with an interval over all experiments' participants."""
        made = self.table[~self.table["stage"].isin(NOT_METAMERS)]
        rows = {}
        for model, part in made.groupby("model"):
            cells = part.pivot(index=KEYS[:2], columns="stage", values="human_accuracy").dropna()
            if len(cells):
                e = mean_of_proportions(cells.mean(axis=1).to_numpy())
                rows[model] = {"value": e.value, "low": e.low, "high": e.high, "n": e.n}
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("model")

    def beside_proxy(self, matrix: pd.DataFrame) -> pd.DataFrame:
        """Each model and stage's proxy score, and people's mean over all experiments."""
        human = self.table.groupby(["model", "stage"]).agg(
            human=("human_accuracy", "mean"), stage_index=("stage_index", "max")
        )
        both = proxy_scores(matrix).rename("proxy").to_frame().join(human, how="inner")
        both = both.reset_index().dropna(subset="human")
        return both.sort_values(["model", "stage_index"], kind="stable").drop(columns="stage_index")

    def proxy_validity(self, matrix: pd.DataFrame) -> dict[str, Outcome]:
        """How well the proxy predicts people: over all stages, and with one point a model."""
        points = self.beside_proxy(matrix)
        x, y, models = (points[column].to_numpy() for column in ("proxy", "human", "model"))
        tests = {
            "spearman": stats.spearmanr,
            "pearson": stats.pearsonr,
            "kendall": stats.kendalltau,
        }
        by_model = points.groupby("model")[["proxy", "human"]]
        return {
            **{
                name: clustered(lambda a, b, test=test: float(test(a, b).statistic), x, y, models)
                for name, test in tests.items()
            },
            "stage_mean": spearman(*by_model.mean().to_numpy().T),
            "last_stage": spearman(*by_model.last().to_numpy().T),
        }
