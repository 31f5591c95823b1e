"""Model against model on each benchmark, and the ranks that follow."""

from itertools import combinations
from typing import Any

import pandas as pd

from seealike.analysis import figures
from seealike.analysis.board import Board
from seealike.analysis.columns import Column
from seealike.analysis.report.parts import (
    Chart,
    Section,
    Table,
    count,
    figure,
    p_clause,
    slug,
    span,
)
from seealike.stats.ranks import ALPHA, holm, paired_difference

ALL_PAIRS_UP_TO = 10  # with more, only neighbours in the ranking get a sentence


def differences(column: Column) -> pd.DataFrame:
    """Every pair, the more human-like first. Holm's correction is over all of them."""
    names = sorted(column.ranks, key=lambda name: (column.ranks[name].place, name))
    rows = [
        (a, b, *paired_difference(column.entries[a].headline, column.entries[b].headline))
        for a, b in combinations(names, 2)
    ]
    table = pd.DataFrame(
        rows, columns=["model", "other", "difference", "low", "high", "effect_size", "p"]
    )
    return table.assign(p_holm=holm(table["p"]))


def _sentence(column: Column, row: Any) -> str:
    a, b = (column.entries[name].headline for name in (row.model, row.other))
    size = f"; d = {row.effect_size:z.2f}" if pd.notna(row.effect_size) else ""
    numbers = (
        f"{figure(a.value)} against {figure(b.value)}, a difference of {figure(row.difference)} "
        f"(95% interval {span(row.low, row.high)}{size}; {p_clause(row.p_holm, 'Holm p')})."
    )
    title = column.headline.title.lower()
    if row.p_holm >= ALPHA:
        return f"{row.model} and {row.other} cannot be told apart on {title}: {numbers}"
    grounds = column.headline.grounds
    return f"{row.model} is more human-like than {row.other} on {title}{grounds}: {numbers}"


def benchmark_section(board: Board, column: Column) -> Section:
    benchmark, first, name = column.benchmark, column.scored[0], slug(column.label)
    title = column.headline.title
    data = (
        f"{title} was measured on {count(len(first.data.items), board.noun)} of the data set "
        f"'{first.data.name}', with {first.choices} possible answers and seed {first.seed}. "
    ) * bool(first.data.items)  # a benchmark with stimuli of its own describes them
    section = Section(
        column.title,
        methods=f"{data}{column.headline.meaning} {column.description}",
        cites=benchmark.cites,
    )
    pairs = differences(column)
    told = pairs if len(pairs) <= ALL_PAIRS_UP_TO else pairs.drop_duplicates("model")
    if len(told) < len(pairs):
        apart = (pairs["p_holm"] < ALPHA).sum()
        section.findings.append(
            f"{apart} of the {len(pairs)} pairs differ; these are the neighbours."
        )
    section.findings += [_sentence(column, row) for row in told.itertuples()]
    if len(column.ranks) < 2:
        section.findings.append("A comparison needs two models with a score.")
    for subject, entry in column.entries.items():
        e = entry.headline
        if e.status != "ok":
            section.findings.append(
                f"{subject} has no score ({e.status.replace('_', ' ')}). {e.reason}"
            )
        elif subject not in column.ranks or len(column.ranks) == 1:
            section.findings.append(
                f"The score of {subject} is {figure(e.value)} (95% interval {span(e.low, e.high)})."
            )
        if e.status == "ok" and e.reason:
            section.findings.append(f"For {subject}, {e.reason}")

    scores = board.scores[board.scores["column"] == column.label]
    summary = scores[(scores["condition"] == "") & (scores["evidence"] != "published")]
    values = summary[(summary["metric"] == column.headline.metric) & (summary["status"] == "ok")]
    values = values.sort_values("value", ascending=not column.headline.higher_is_better)
    if len(values):
        values = values[["model", "value", "low", "high", "n", "evidence"]]
        chart = figures.forest(values.assign(label=values["model"]), title.lower())
        section.charts.append(Chart(name, f"{title}, with 95% intervals.", chart, values))
    if len(pairs):
        labelled = told.assign(
            label=told["model"] + " - " + told["other"], value=told["difference"]
        )
        chart = figures.forest(labelled, f"difference in {title.lower()}", zero=True)
        caption = (
            f"Paired differences in {title.lower()}. The intervals are not corrected; Holm p is."
        )
        section.charts.append(Chart(f"{name}-differences", caption, chart, told))
        section.tables.append(Table(f"{name}-differences", caption, pairs))
    if len(points := board.points(column)) and column.plot:
        chart = figures.curves(points, column.plot, figures.colours(list(board.mean_ranks)))
        caption = f"{title}: {column.plot.y_label}, with 95% intervals."
        drawn = points[["model", "panel", "condition", "x", "value", "low", "high", "n"]]
        section.charts.append(Chart(f"{name}-curves", caption, chart, drawn))
    summary = summary[["model", "metric", "value", "low", "high", "n", "evidence", "reason"]]
    section.tables.append(Table(f"{name}-scores", f"{title}: all summary metrics.", summary))
    return section


def ranks_section(board: Board, resamples: int) -> Section:
    made = board.latest.provenance
    models = [
        f"{name} ({weights})" if (weights := board.subjects[name].about.get("weights")) else name
        for name in board.mean_ranks
    ]
    section = Section(
        "Ranks",
        methods=(
            f"We scored {count(len(models), 'model')} with seealike {made['seealike']} (torch "
            f"{made['torch']}, timm {made['timm']}): {', '.join(models)}. Intervals are 95% "
            f"intervals from {resamples:,} bootstrap resamples of the source {board.noun}s, "
            "the same for "
            "every model. Proportions have Wilson intervals at the effective sample size, and "
            "other scores have percentile intervals. Models were compared by the t statistic of "
            "their paired difference, with Holm's correction over all pairs within a benchmark. "
            f"The effect size d is the difference over its standard deviation per {board.noun}. "
            "A rank "
            "interval runs from the best to the worst place that these tests leave open."
        ),
        cites=("holm1979",),
    )
    for column in board.columns:
        if len(column.ranks) > 1:
            top = [name for name, rank in column.ranks.items() if rank.best == 1]
            verdict = (
                f"{top[0]} ranks first"
                if len(top) == 1
                else f"any of {', '.join(top)} could rank first"
            )
            headline = column.headline
            section.findings.append(f"On {headline.title.lower()}{headline.grounds}, {verdict}.")
    if not section.findings:
        section.findings.append("No benchmark has two models to rank.")
    if len(ranks := board.ranks):
        caption = "Ranks, with the best and worst that the tests allow. The mean is only a summary."
        shown = ranks.assign(
            **{c: ranks[c].map("{:.3g}".format) for c in ("rank", "best", "worst")}
        )
        section.tables.append(Table("ranks", caption, shown))
    return section
