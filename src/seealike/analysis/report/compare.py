"""Deciding what a report can say from what it is given."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import pandas as pd

from seealike.analysis import figures
from seealike.analysis.board import Board, load_boards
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


class _Sources(NamedTuple):
    """One modality's scores, and what people and other models made of its metamers."""

    board: Board | None
    people: Recognition | None
    matrix: pd.DataFrame | None

    @classmethod
    def of(
        cls,
        board: Board | None,
        studies: list[StudyFolder],
        humans: Path | None,
        observers: Path | None,
    ) -> Self:
        columns = board.columns if board else ()
        metamers = next((column for column in columns if column.label == "metamers"), None)
        if board:
            studies = [
                s for s in studies if bool(s.study.vocabulary) == (board.modality == "audio")
            ]
        matrix = (
            read_matrix(observers) if observers else _own_matrix(metamers) if metamers else None
        )
        return cls(board, _people(humans, metamers, studies), matrix)

    @property
    def tables(self) -> list[pd.DataFrame]:
        return [
            t for t in (self.people.table if self.people else None, self.matrix) if t is not None
        ]


def _board_sections(
    board: Board | None, models: list[str], groups: Groups | None, resamples: int
) -> list[Section | None]:
    if not board or (models and not set(models) & set(board.mean_ranks)):
        return []
    board.keep(models or list(board.mean_ranks))
    columns = [c for c in board.columns if c.scored and c.benchmark.name != "clean"]
    return [
        ranks_section(board, resamples),
        *(benchmark_section(board, column) for column in columns),
        correlation_section(board),
        likeness_section(board),
        group_section(board, groups),
        *robustness_sections(board),
    ]


def _of_sound(section: Section) -> Section:
    """Set a section apart from its namesake on vision."""
    section.title += ", of audio models"
    parts: list[Any] = [*section.charts, *section.tables]
    for part in parts:
        part.name = f"audio-{part.name}"
    return section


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
    boards = load_boards([folder], resamples) if folder and has_board else []
    studies = boards[0].studies if boards else studies
    if len(boards) > 1:  # the named models decide whether it is about vision, sound or both
        boards = [board for board in boards if set(models) & set(board.mean_ranks)] or boards
    # The given files go with the first modality.
    files = [Path(file) if file else None for file in (humans, observers)]
    sources = [_Sources.of(boards[0] if boards else None, studies, *files)]
    sources += [_Sources.of(board, studies, None, None) for board in boards[1:]]

    tables = [table for source in sources for table in source.tables]
    ranked = [name for board in boards for name in board.mean_ranks]
    for given, key, more in ((models, "model", ranked), (drop_stages, "stage", ())):
        known = sorted({*more, *(name for table in tables for name in table[key])})
        for name in sorted(set(given) - set(known)):
            hint = suggest(name, known) or f" There are: {some(known) or 'none'}."
            raise SeealikeError(f"There is no {key} '{name}' in these results.{hint}")

    sections: list[Section | None] = []
    with figures.style():
        for number, (board, people, matrix) in enumerate(sources):
            own = _board_sections(board, models, None if number else groups, resamples)
            own += (
                [] if number else [s for study in studies for s in study_sections(study, resamples)]
            )
            people = people.select(models, drop_stages) if people else None
            if people and len(people.table):
                own.append(people_section(people))
            if matrix is not None:
                matrix = matrix[~matrix["stage"].isin(list(drop_stages))]
                if len(matrix := matrix[matrix["model"].isin(models)] if models else matrix):
                    own.append(observers_section(matrix, people))
            published = (None, None) if number else (brain, matrix if observers else None)
            own.append(brain_section(board, published[0], people, published[1], models))
            sections += map(_of_sound, filter(None, own)) if number else own
        sections += [power_section(plan)] if plan else []
        found = [section for section in sections if section]
        if not found:
            raise SeealikeError(f"{folder} has nothing to report yet.")
        demo = any(board.demo for board in boards) or any(study.study.demo for study in studies)
        return write_report(found, Path(out or folder or "report"), demo)
