"""Findings whose unit is the model: correlations between benchmarks, and groups of models."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from itertools import combinations

import numpy as np
import pandas as pd

from seealike.analysis import figures
from seealike.analysis.board import Board
from seealike.analysis.report.parts import Chart, Section, Table, count, figure, p_clause, span
from seealike.core.errors import SeealikeError, some
from seealike.stats.models_as_units import FEWEST, spearman, welch
from seealike.stats.ranks import ALPHA, holm

Groups = str | Mapping[str, str | Sequence[str]]
FIELDS = ("regime", "family", "training_data")


def headlines(board: Board) -> pd.DataFrame:
    """A row per model and a column per benchmark. One model under two names is one unit."""
    names = {board.subjects[name].key: name for name in reversed(board.mean_ranks)}.values()
    values = {
        column.label: {n: column.entries[n].headline.value for n in names if n in column.entries}
        for column in board.columns
    }
    return pd.DataFrame(values, dtype=float).sort_index()


def correlation_section(board: Board) -> Section | None:
    table = headlines(board)
    labels = [column.label for column in board.columns if column.ranks]
    if len(labels) < 2:
        return None
    rows = []
    for a, b in combinations(labels, 2):
        for control in ([], ["clean"]) if "clean" in table else ([],):
            values = table[[a, b, *control]].dropna().to_numpy()
            rho, low, high, p, _, reason = spearman(*values.T)
            adjusted = "clean accuracy" if control else "nothing"
            rows.append((a, b, adjusted, len(values), rho, low, high, p, reason))
    columns = ["benchmark", "other", "adjusted_for", "models", "rho", "low", "high", "p", "reason"]
    found = pd.DataFrame(rows, columns=columns)
    found.insert(8, "p_holm", found.groupby("adjusted_for")["p"].transform(holm))
    section = Section("Correlations between benchmarks")
    if found["rho"].isna().all() and (most := found["models"].max()) < FEWEST:
        section.findings.append(f"Too few models for a correlation: {most}, and it needs {FEWEST}.")
        return section

    section.methods = (
        "Benchmarks' headline values were correlated across models by Spearman's rho, plain and "
        "with the rank of clean accuracy partialled out. Intervals follow Bonett and Wright, and p "
        "values come from 10,000 permutations, with Holm's correction over pairs of benchmarks."
    )
    section.cites = ("bonett2000",)
    for row in found.itertuples():
        subject = f"{row.benchmark} and {row.other}"
        subject += ", adjusted for clean accuracy," * (row.adjusted_for != "nothing")
        if row.reason:
            section.findings.append(f"{subject} have no correlation to report. {row.reason}")
            continue
        verdict = "rise together" if row.rho > 0 else "move in opposite directions"
        verdict = verdict if row.p_holm < ALPHA else "show no reliable relation"
        section.findings.append(
            f"Across {row.models} models, the scores on {subject} {verdict}: rho = {row.rho:z.2f} "
            f"(95% interval {span(row.low, row.high)}; {p_clause(row.p_holm, 'Holm p')})."
        )
    caption = "Rank correlations of the scores themselves, whichever direction is more human-like."
    section.tables.append(Table("correlations", caption, found))
    if len(drawn := found.dropna(subset="rho")):
        marks = np.where(drawn["adjusted_for"] == "nothing", "", ", adjusted")
        labelled = drawn.assign(label=drawn["benchmark"] + " and " + drawn["other"] + marks)
        chart = figures.forest(labelled.assign(value=drawn["rho"]), "Spearman's rho", zero=True)
        section.charts.append(Chart("correlations", caption, chart, drawn))
    section.tables.append(
        Table("headlines", "Each model's headlines.", table.reset_index(names="model"))
    )
    return section


def _members(board: Board, names: Sequence[str], groups: Groups) -> dict[str, list[str]]:
    if isinstance(groups, str):
        if groups not in FIELDS:
            raise SeealikeError(
                f"Group by {', '.join(FIELDS)}, or write NAME=PATTERN for each group."
            )
        of = {name: board.subjects[name].about.get(groups) for name in names}
        return {g: [n for n in names if of[n] == g] for g in sorted(filter(None, set(of.values())))}
    members = {}
    for group, given in groups.items():
        patterns = given.split(",") if isinstance(given, str) else given
        members[group] = [n for n in names if any(n == p or fnmatchcase(n, p) for p in patterns)]
        if not members[group]:
            raise SeealikeError(f"The group '{group}' matches none of {some(list(names))}.")
    for a, b in combinations(members, 2):
        if shared := sorted(set(members[a]) & set(members[b])):
            raise SeealikeError(f"{some(shared)} cannot be in both '{a}' and '{b}'.")
    return members


def group_section(board: Board, groups: Groups | None) -> Section | None:
    """Without `groups`, training regimes are compared if two of them have two models each."""
    table = headlines(board)
    members = _members(board, list(table.index), groups or "regime")
    if not groups:
        members = {group: names for group, names in members.items() if len(names) > 1}
    if len(members) < 2:
        if groups:
            raise SeealikeError(f"A comparison needs two groups, and there are {len(members)}.")
        return None

    listed = "; ".join(f"{group}: {', '.join(names)}" for group, names in members.items())
    section = Section(
        "Groups of models",
        methods=f"Groups were compared with the model as the unit ({listed}), by Welch's t test, "
        "with Hedges' g and Holm's correction over pairs of groups within a benchmark. These tests "
        "generalise to other models of each kind, on the same images.",
    )
    rows = []
    for label in (column.label for column in board.columns if column.ranks):
        scores = {
            group: table.loc[names, label].dropna().to_numpy() for group, names in members.items()
        }
        for a, b in combinations(members, 2):
            rows.append((label, a, b, len(scores[a]), len(scores[b]), *welch(scores[a], scores[b])))
    columns = ["benchmark", "group", "other", "models", "other_models", "difference", "low", "high"]
    found = pd.DataFrame(rows, columns=[*columns, "p", "hedges_g", "reason"])
    found.insert(9, "p_holm", found.groupby("benchmark")["p"].transform(holm))
    metrics = {column.label: column.headline for column in board.columns}
    for row in found.itertuples():
        a = f"{row.group} ({count(row.models, 'model')})"
        b = f"{row.other} ({count(row.other_models, 'model')})"
        if row.reason:
            section.findings.append(
                f"On {row.benchmark}, {a} and {b} cannot be tested. {row.reason}"
            )
            continue
        metric = metrics[row.benchmark]
        way = "more" if (row.difference > 0) == metric.higher_is_better else "less"
        verdict = (
            f"scores as {way} human-like than" if row.p_holm < ALPHA else "cannot be told from"
        )
        section.findings.append(
            f"On {row.benchmark}{metric.grounds}, {a} {verdict} {b}: a difference of "
            f"{figure(row.difference)} (95% interval {span(row.low, row.high)}; "
            f"g = {row.hedges_g:z.2f}; {p_clause(row.p_holm, 'Holm p')})."
        )
    section.tables.append(Table("groups", "Differences between the groups' mean headlines.", found))
    if len(drawn := found.dropna(subset="low")):
        labelled = drawn.assign(
            label=drawn["benchmark"] + ": " + drawn["group"] + " - " + drawn["other"]
        )
        chart = figures.forest(labelled.assign(value=drawn["difference"]), "difference", zero=True)
        section.charts.append(
            Chart("groups", "Differences between groups of models.", chart, drawn)
        )
    return section
