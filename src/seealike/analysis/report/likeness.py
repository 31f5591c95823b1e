"""How alike two models' outputs and errors are on intact images (Brendel and Bethge 2019)."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure
from scipy import stats

from seealike.analysis import figures
from seealike.analysis.board import Board
from seealike.analysis.columns import Column
from seealike.analysis.report.parts import Chart, Section, Table, figure, span
from seealike.benchmarks.base import correct
from seealike.benchmarks.clean import TOP5_FROM
from seealike.core.labels import display
from seealike.stats.bootstrap import Bootstrap, percentile
from seealike.stats.consistency import agreement

IMAGES_A_CLASS, FEWEST_CLASSES = 10, 5  # below which accuracies by class are not compared
FEWEST_ERRORS = 10  # and right answers, for a kappa
MOST_MODELS = 30  # the pairs grow with the square
ALL_SPELLED_OUT = 6  # pairs; of more, the findings name the two extremes
MOST_PANELS = 8
MEASURES = {
    "logit_correlation": "logits correlate at r",
    "class_correlation": "accuracies by class correlate at r",
    "error_consistency": "errors on single images agree at kappa",
}
Row = tuple[str, str, str, float, float, float, int]


def _logit_rows(column: Column, names: list[str], bootstrap: Bootstrap) -> Iterator[Row]:
    """Pearson's r over all images and outputs, after taking out each image's mean logit."""
    centred, outputs = {}, {}
    for name in names:
        entry = column.entries[name]
        if "measures" in entry.result.tables:  # older results have no logits
            rows = entry.store.tables(entry.result)["measures"].drop_duplicates("item")
            logits = np.stack(rows.set_index("item")["logits"][bootstrap.items])
            centred[name] = logits - logits.mean(1, keepdims=True)
            outputs[name] = entry.result.notes["outputs"]
    for a, b in combinations(centred, 2):
        if outputs[a] == outputs[b]:
            factors = ((a, b), (a, a), (b, b))
            sums = [np.einsum("io,io->i", centred[x], centred[y], dtype=float) for x, y in factors]
            both, first, second = bootstrap.totals(bootstrap.items, np.column_stack(sums)).T
            with np.errstate(invalid="ignore"):
                r = percentile(both / np.sqrt(first * second), len(bootstrap.items), (-1, 1))
            yield a, b, "logit_correlation", r.value, r.low, r.high, r.n


def _consistency_rows(right: pd.DataFrame, bootstrap: Bootstrap) -> Iterator[Row]:
    # With a handful of errors, resampling sees no shared one and gives a falsely narrow interval.
    right = right.loc[:, np.minimum(right.sum(), len(right) - right.sum()) >= FEWEST_ERRORS]
    if right.shape[1] < 2:
        return
    left, other = np.triu_indices(right.shape[1], 1)
    draws = agreement(bootstrap, right.index, right.to_numpy(bool), (left, other))
    pairs = combinations(right, 2)
    for (a, b), kappas in zip(pairs, draws["error_consistency"].T, strict=True):
        kappa = percentile(kappas, len(right), (-1, 1))
        yield a, b, "error_consistency", kappa.value, kappa.low, kappa.high, kappa.n


def _class_rows(by_class: pd.DataFrame) -> Iterator[Row]:
    for a, b in combinations(by_class.loc[:, by_class.nunique() > 1], 2):
        test = stats.pearsonr(by_class[a], by_class[b])
        low, high = test.confidence_interval()
        yield a, b, "class_correlation", test.statistic, low, high, len(by_class)


def _matrix(rows: pd.DataFrame, names: list[str]) -> Figure:
    table = rows.pivot(index="other", columns="model", values="value")
    table = table.reindex(index=names, columns=names).dropna(how="all").dropna(how="all", axis=1)
    drawn = Figure(figsize=(5 + 0.4 * len(table), 2.6 + 0.32 * len(table)), layout="constrained")
    axes = drawn.subplots()
    sns.heatmap(
        table, vmin=min(0, rows["value"].min()), vmax=1, cmap="mako", annot=True, fmt=".2f",
        annot_kws={"size": 7}, cbar_kws={"label": "logit correlation"}, ax=axes,
    )  # fmt: skip
    axes.set_xticks(np.arange(table.shape[1]) + 0.5, table.columns, rotation=45, ha="right")
    axes.set_yticks(np.arange(len(table)) + 0.5, table.index, rotation=0)
    axes.set(xlabel="", ylabel="")
    axes.grid(False)
    return drawn


def _scatter(by_class: pd.DataFrame, reference: str) -> Figure:
    others = [name for name in by_class if name != reference][:MOST_PANELS]
    columns = min(len(others), 4)
    lines = -(-len(others) // columns)
    drawn = Figure(figsize=(0.6 + 2.9 * columns, 2.9 * lines), layout="constrained")
    for place, name in enumerate(others, 1):
        axes = drawn.add_subplot(lines, columns, place)
        axes.axline((0, 0), slope=1, color=figures.FAINT, zorder=1)
        axes.plot(by_class[reference], by_class[name], "o", color=figures.ACCENT, ms=4, alpha=0.5)
        axes.set(xlabel=reference, ylabel=name, xlim=(-0.03, 1.03), ylim=(-0.03, 1.03))
    return drawn


def _findings(found: pd.DataFrame) -> Iterator[str]:
    for measure, phrase in MEASURES.items():
        rows, leads = found[found["measure"] == measure], [""] * ALL_SPELLED_OUT
        if len(rows) > ALL_SPELLED_OUT:
            leads = [f", the {word} alike of {len(rows)} pairs" for word in ("most", "least")]
            rows = rows.loc[[rows["value"].idxmax(), rows["value"].idxmin()]]
        for row, lead in zip(rows.itertuples(), leads, strict=False):
            yield (
                f"For {row.model} and {row.other}{lead}, the {phrase} = {figure(row.value)} (95% "
                f"interval {span(row.low, row.high)})."
            )


def likeness_section(board: Board) -> Section | None:
    column = next((column for column in board.columns if column.label == "clean"), None)
    if column is None or len(names := sorted(r.subject.name for r in column.scored)) < 2:
        return None
    section = Section("Likeness between models", cites=("brendel2019", "geirhos2020"))
    if len(names) > MOST_MODELS:
        section.findings.append(f"Name at most {MOST_MODELS} models to have each pair compared.")
        return section
    trials, ranks = column.table("trials"), column.table("measures")
    assert trials is not None
    trials = trials[trials["model"].isin(names)].drop_duplicates(["model", "item"])
    right = trials.assign(right=correct(trials)).pivot(
        index="item", columns="model", values="right"
    )
    bootstrap, hits, kind = Bootstrap(right.index), right, "top-1"
    has_ranks = ranks is not None and set(names) <= set(ranks["model"])
    if ranks is not None and has_ranks and column.scored[0].choices >= TOP5_FROM:
        hits = ranks.pivot_table(index="item", columns="model", values="rank")[names] <= 5
        kind = "top-5"
    classes = hits.groupby(trials.groupby("item")["target"].first())
    by_class = classes.mean()[classes.size() >= IMAGES_A_CLASS]
    by_class = by_class if len(by_class) >= FEWEST_CLASSES else by_class[:0]

    rows = [
        *_logit_rows(column, names, bootstrap),
        *_class_rows(by_class),
        *_consistency_rows(right, bootstrap),
    ]
    found = pd.DataFrame(rows, columns=["model", "other", "measure", "value", "low", "high", "n"])
    if (found := found.dropna(subset="value")).empty:
        return None
    section.findings += _findings(found)
    section.methods = (
        "On the intact images, the logits of models with the same outputs were centred on each "
        "image's mean and correlated over all images and outputs. Top-1 errors were compared by "
        "Cohen's kappa. Their intervals resample the images."
    )
    if len(logits := found[found["measure"] == "logit_correlation"]) > 1:
        caption = "The correlation of each pair's logits."
        section.charts.append(Chart("logit-correlation", caption, _matrix(logits, names), logits))
    if len(by_class):
        section.methods += (
            f" The {kind} accuracies of the {len(by_class)} classes with at least {IMAGES_A_CLASS} "
            "images were correlated over classes, with Fisher's interval."
        )
        bags = [name for name in names if board.subjects[name].about.get("family") == "BagNet"]
        chart = _scatter(by_class, (bags or names)[0])
        drawn = by_class.rename(index=display).rename_axis("class").reset_index()
        section.charts.append(
            Chart("class-accuracy", f"Each class's {kind} accuracy.", chart, drawn)
        )
    else:
        section.findings.append(
            f"Accuracies by class are not compared: that takes {FEWEST_CLASSES} classes with "
            f"{IMAGES_A_CLASS} images each."
        )
    section.tables.append(Table("likeness", "Each pair of models on the intact images.", found))
    return section
