"""Deciding what a report can say from what it is given."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from seealike.analysis import figures
from seealike.analysis.board import Board
from seealike.analysis.columns import Column
from seealike.analysis.recognition import Recognition, read_matrix
from seealike.analysis.report.across_models import Groups, correlation_section, group_section
from seealike.analysis.report.brain import brain_section
from seealike.analysis.report.differences import benchmark_section, ranks_section
from seealike.analysis.report.likeness import likeness_section
from seealike.analysis.report.metamer_paper import observers_section, people_section
from seealike.analysis.report.parts import Section
from seealike.analysis.report.planning import power_section
from seealike.analysis.report.robustness import robustness_sections
from seealike.analysis.report.studies import recognition_in, study_sections
from seealike.analysis.report.writing import Report, write_report
from seealike.benchmarks.base import correct
from seealike.benchmarks.panel import stimuli_of
from seealike.core.errors import SeealikeError, some, suggest
from seealike.core.labels import display, fold, vocabulary
from seealike.core.text import has_columns, read_table
from seealike.stats.power import Power
from seealike.store.sessions import StudyFolder, studies_in

TRIAL_FILE = ("observer", "stimulus", "response")


def _own_matrix(column: Column) -> pd.DataFrame | None:
    if (trials := column.table("trials")) is None:
        return None
    trials = trials[(trials["observer_kind"] == "model") & (trials["condition"] != "natural")]
    right = correct(trials).rename("accuracy")
    keys = [trials[key] for key in ("model", "stage", "observer")]
    return right.groupby(keys, sort=False).mean().reset_index()


def _read_trials(path: Path, verdicts: pd.DataFrame, column: Column) -> pd.DataFrame:
    """People's answers to stored stimuli, which are named by their key or their file."""
    stimuli, space = (
        {*verdicts["stimulus"], *verdicts["source"]} - {""},
        column.scored[0].data.space,
    )
    answers = vocabulary(space, {*verdicts["target"], *verdicts["answer"]})
    trials = []
    for row in read_table(path, TRIAL_FILE):
        if row.get("observer_kind", "human").lower() != "human":
            continue
        stimulus, response = Path(row["stimulus"].replace("\\", "/")).stem, fold(row["response"])
        if stimulus not in stimuli:
            raise row.error(f"'{row['stimulus']}' is not a stimulus of these results.")
        if response not in ("", "na") and space != "own" and response not in answers:
            hint = suggest(response, map(display, answers.values()))
            raise row.error(f"'{row['response']}' is not one of the answers.{hint}")
        trials.append((row["observer"], stimulus, answers.get(response, "na")))
    if not trials:
        raise SeealikeError(f"{path} has no human trials.")
    return pd.DataFrame(trials, columns=TRIAL_FILE)


def _people(
    humans: Path | None, column: Column | None, studies: Sequence[StudyFolder]
) -> Recognition | None:
    """From a table of accuracies, a file of trials, or else the studies, each as an experiment."""
    if humans is None:
        found = {
            study.id[:6]: people for study in studies if (people := recognition_in(study, "human"))
        }
        tables = [
            people.table.assign(experiment=name * (len(found) > 1))
            for name, people in found.items()
        ]
        return Recognition(pd.concat(tables, ignore_index=True)) if tables else None
    if not has_columns(humans, TRIAL_FILE):
        return Recognition.read(humans)
    if column is None or (verdicts := column.table("measures")) is None:
        raise SeealikeError(f"{humans} holds trials: give the results folder of their metamers.")
    parts = []
    for result in column.scored:
        own = stimuli_of(result, verdicts[verdicts["model"] == result.subject.name])
        own = own.rename(columns={"observer": "model", "response": "answer"})
        parts.append(
            own.assign(stage=own["condition"], stage_index=own["condition"].factorize()[0])
        )
    return Recognition.from_trials(_read_trials(humans, verdicts, column), pd.concat(parts))


def compare(
    folder: str | Path | None = None,
    models: str | Sequence[str] = (),
    *,
    humans: str | Path | None = None,
    observers: str | Path | None = None,
    brain: str | Path | None = None,
    drop_stages: Sequence[str] = (),
    groups: Groups | None = None,
    power: float | Mapping[str, Any] | None = None,
    resamples: int = 10_000,
    out: str | Path | None = None,
) -> Report:
    """Write `report.html` and `paper/` into `out`, which is `folder` or else "report" by default.

    `humans` and `observers` are tables of metamer recognition by people and by other models, and
    `brain` is one of published brain scores.
    `groups` is "regime", "family", or a dictionary from names to patterns of models. `power` is a
    difference to plan a study for, or a dictionary of `Power` settings.
    """
    if not (folder or humans or observers or brain or power):
        raise SeealikeError("Give a results folder, or --humans, --observers, --brain or --power.")
    if groups and not folder:
        raise SeealikeError("Groups are compared on the scores of a results folder; give one.")
    if not 1000 <= resamples <= 100_000:
        raise SeealikeError("Use from 1,000 to 100,000 resamples.")
    models = [models] if isinstance(models, str) else list(models)
    settings = power if isinstance(power, Mapping) else {"difference": power}
    plan = None if power is None else Power.parse(settings, "power")
    studies = list(studies_in(folder)) if folder else []
    # A study can be analysed without any model's scores.
    has_board = folder and (not studies or any(Path(folder).glob("manifests/*.json")))
    board = Board([folder], resamples) if folder and has_board else None
    metamers = next((c for c in board.columns if c.label == "metamers"), None) if board else None
    people = _people(Path(humans) if humans else None, metamers, studies)
    matrix = read_matrix(observers) if observers else _own_matrix(metamers) if metamers else None

    tables = [table for table in (people.table if people else None, matrix) if table is not None]
    for given, key, more in (
        (models, "model", board.mean_ranks if board else ()),
        (drop_stages, "stage", ()),
    ):
        known = sorted({*more, *(name for table in tables for name in table[key])})
        for name in sorted(set(given) - set(known)):
            hint = suggest(name, known) or f" There are: {some(known) or 'none'}."
            raise SeealikeError(f"There is no {key} '{name}' in these results.{hint}")

    sections: list[Section | None] = []
    with figures.style():
        if board and (not models or set(models) & set(board.mean_ranks)):
            board.keep(models or list(board.mean_ranks))
            sections.append(ranks_section(board, resamples))
            columns = [c for c in board.columns if c.scored and c.benchmark.name != "clean"]
            sections += [benchmark_section(board, column) for column in columns]
            sections += [correlation_section(board), likeness_section(board)]
            sections += [group_section(board, groups), *robustness_sections(board)]
        sections += [section for study in studies for section in study_sections(study, resamples)]
        people = people.select(models, drop_stages) if people else None
        if people and len(people.table):
            sections.append(people_section(people))
        if matrix is not None:
            matrix = matrix[~matrix["stage"].isin(list(drop_stages))]
            if len(matrix := matrix[matrix["model"].isin(models)] if models else matrix):
                sections.append(observers_section(matrix, people))
        sections.append(brain_section(board, brain, people, matrix if observers else None, models))
        sections += [power_section(plan)] if plan else []
        found = [section for section in sections if section]
        if not found:
            raise SeealikeError(f"{folder} has nothing to report yet.")
        demo = bool(board and board.demo) or any(study.study.demo for study in studies)
        return write_report(found, Path(out or folder or "report"), demo)
