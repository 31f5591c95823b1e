"""Do the models that predict the brain better have metamers that are easier to recognise?"""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from seealike.analysis import figures
from seealike.analysis.board import Board
from seealike.analysis.brain import SOURCE, T_TEST_FROM, owner, read_brain_scores, relate
from seealike.analysis.recognition import Recognition
from seealike.analysis.report.across_models import headlines
from seealike.analysis.report.parts import Chart, Section, Table, count, p_clause, span
from seealike.benchmarks.base import correct
from seealike.benchmarks.brain_scores import METRIC
from seealike.core.errors import SeealikeError, some
from seealike.stats.ranks import ALPHA

JUDGES = {"people": "people", "proxy": "other models (a proxy: no people answered)"}
METHODS = (
    "Each region's brain score was paired with the recognition of metamers from the stage that "
    "earned it, and correlated across models by Spearman's rho, with Bonferroni's correction over "
    f"regions. P values are from Student's t, or from permutations below {T_TEST_FROM} models. The "
    "noise ceiling is the root of the split-half reliability of recognition across models, halving "
    "each experiment's participants, or for the proxy its images or observers. It counts noise in "
    "the brain scores only where their reliability was given."
)


def _measured(board: Board) -> pd.DataFrame | None:
    column = next((column for column in board.columns if column.label == "brain"), None)
    if column is None or (stages := column.table("measures")) is None:
        return None
    rows = board.scores.query(f"column == 'brain' and metric == '{METRIC}' and status == 'ok'")
    rows = rows.rename(columns={"condition": "region", "value": "score"})
    rows = rows.loc[
        rows["model"].isin(headlines(board).index), ["model", "region", "score", "low", "high"]
    ]
    about = ["model", "region", "stage", "ceiling", "version"]
    return rows.merge(stages[stages.columns.intersection(about)])


def _recognition(
    board: Board | None, people: Recognition | None, observers: pd.DataFrame | None
) -> Iterator[tuple[str, pd.DataFrame]]:
    """Each kind of judge's accuracies, with the units whose noise the ceiling measures."""
    if people and len(people.table):
        names = {"experiment": "group", "participant": "unit", "human_accuracy": "accuracy"}
        yield "people", people.table.rename(columns=names).dropna(subset="accuracy")
    column = next((c for c in board.columns if c.label == "metamers"), None) if board else None
    if observers is not None:
        others = observers[observers["observer"] != observers["model"]]
        yield "proxy", others.assign(group="", unit=others["observer"])
    elif column and (trials := column.table("trials")) is not None:
        seen = [name for name, e in column.entries.items() if e.headline.status != "incomplete"]
        trials = trials[trials["model"].isin(seen)]
        yield "proxy", trials.assign(group="", unit=trials["item"], accuracy=correct(trials))


def _named_as_in(seen: pd.DataFrame, published: pd.DataFrame, board: Board | None) -> pd.DataFrame:
    """Published rows under the names that `seen` has for their models.

    A model of the results folder is found only by its weights. Two tables share their names.
    """
    by_name = published["model"].where(~published["model"].isin(board.subjects if board else ()))
    names = published["weights_of"].where(published["weights_of"].isin(seen["model"]), by_name)
    return published.assign(model=names.fillna(published["model"] + " (other weights)"))


def _scatter(points: pd.DataFrame, found: pd.DataFrame, judge: str) -> Figure:
    regions = found[found["region"].isin(points["region"])]
    columns = min(len(regions), 4)
    lines = -(-len(regions) // columns)
    figure = Figure(figsize=(max(2.6 * columns, 4), 2.8 * lines), layout="constrained")
    grid = figure.subplots(lines, columns, sharey=True, squeeze=False).ravel()
    for axes, row in zip(grid, regions.itertuples(), strict=False):
        mine = points[points["region"] == row.region]
        axes.plot(mine["score"], mine["recognition"], "o", color=figures.ACCENT, alpha=0.7)
        title = row.region + ("" if row.reason else f", rho = {row.rho:z.2f}")
        axes.set(title=title, xlabel="brain score", ylim=(-0.03, 1.03))
        axes.locator_params("x", nbins=4)
    for axes in grid[::columns]:
        axes.set_ylabel(f"recognised by {'people' if judge == 'people' else 'other models'}")
    for axes in grid[len(regions) :]:
        axes.remove()
    return figure


def _add_relation(
    section: Section, source: str, judge: str, scores: pd.DataFrame, seen: pd.DataFrame
) -> None:
    found, points = relate(scores, seen)
    pairing = f"{source} brain scores against recognition by {JUDGES[judge]}"
    absent, points = points[points["recognition"].isna()], points.dropna(subset="recognition")
    if points.empty:
        section.findings.append(f"There is no model and stage to set {pairing}.")
        return
    for row in found.itertuples():
        if row.reason:
            section.findings.append(
                f"For {row.region}, {pairing} have no correlation. {row.reason}"
            )
            continue
        verdict = "rises" if row.rho > 0 else "falls"
        verdict = verdict if row.p_bonferroni < ALPHA else "does not reliably change"
        ceiling = f"; noise ceiling {row.noise_ceiling:.2f}" * pd.notna(row.noise_ceiling)
        section.findings.append(
            f"Across {row.models} models, recognition by {JUDGES[judge]} {verdict} with the "
            f"{source} {row.region} score: rho = {row.rho:z.2f} (95% interval "
            f"{span(row.low, row.high)}; {p_clause(row.p_bonferroni, 'Bonferroni p')}{ceiling})."
        )
    if len(absent):
        stages = absent.groupby("model")["stage"].unique()
        cells = [f"{model} ({', '.join(names)})" for model, names in stages.items()]
        section.findings.append(f"Left out, as no such metamers were judged: {some(cells)}.")
    name, caption = (
        f"brain-{source}-{judge}",
        f"{pairing[0].upper()}{pairing[1:]}, at the same stage.",
    )
    drawn = points[["model", "region", "stage", "score", "recognition"]]
    section.charts.append(Chart(name, caption, _scatter(drawn, found, judge), drawn))
    section.tables.append(Table(name, caption, found))


def brain_section(
    board: Board | None,
    table: str | Path | None,
    people: Recognition | None,
    observers: pd.DataFrame | None,
    models: Sequence[str] = (),
) -> Section | None:
    """`table` is a file of published scores, and `observers` a matrix that the user gave."""
    measured = _measured(board) if board else None
    if measured is None and not table:
        return None
    section, judges = (
        Section("Brain scores and metamers"),
        dict(_recognition(board, people, observers)),
    )
    if measured is not None:
        caption = "Each region's stage and score, as measured here."
        section.tables.append(Table("brain-measured", caption, measured))
        for judge, seen in judges.items():
            _add_relation(section, "measured", judge, measured, seen)
    if table:
        published, subjects = read_brain_scores(table), board.subjects if board else {}
        published["weights_of"] = [owner(weights, subjects) for weights in published["weights"]]
        matched = published[published["weights_of"] != ""]
        if len(twice := matched[matched.duplicated(["weights_of", "region"], keep=False)]):
            raise SeealikeError(
                f"{table}: {some([*twice['model'].unique()])} have the same weights."
            )
        if models:
            published = published[published[["model", "weights_of"]].isin([*models]).any(axis=1)]
        if board:
            section.findings.append(
                f"Of the {count(published['model'].nunique(), 'model')} with published scores, the "
                f"column `weights` matches {matched['model'].nunique()} to these results."
            )
        origin = [
            f"{key} {some([*v])}"
            for key in SOURCE
            if len(v := published[key][published[key] != ""].unique())
        ]
        section.findings.append(
            f"The published scores are from {Path(table).name}, "
            + (f"with {'; '.join(origin)}." if origin else "which gives no date, version or split.")
        )
        for judge, seen in judges.items():
            _add_relation(section, "published", judge, _named_as_in(seen, published, board), seen)
        shown = published[["model", "weights_of", "region", "stage", "score", *SOURCE]]
        section.tables.append(Table("brain-published", "The published scores.", shown))
    if not judges:
        section.findings.append("Nobody has judged these models' metamers, so nothing is related.")
    if section.charts:
        section.methods, section.cites = METHODS, ("feather2023", "schrimpf2018")
    return section
