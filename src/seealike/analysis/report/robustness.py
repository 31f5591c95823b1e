"""Whether robust models have more recognisable metamers (Feather et al. 2023)."""

import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure

from seealike.analysis import figures
from seealike.analysis.board import Board
from seealike.analysis.columns import Column
from seealike.analysis.report.across_models import headlines
from seealike.analysis.report.parts import Chart, Section, Table, p_clause, slug, span
from seealike.stats.models_as_units import FEWEST, spearman
from seealike.stats.ranks import ALPHA, holm

ALL, TRAINED, OTHERS = "all models", "adversarially trained models", "other models"
MEAN = "mean over budgets"


def _points(board: Board, metamers: Column) -> pd.DataFrame:
    """A row per model and budget, for the models that have both scores."""
    recognised = headlines(board)[metamers.label].dropna()
    rows = board.scores.query(
        "column == 'robustness' and metric == 'robust_accuracy' and status == 'ok'"
    )
    rows = rows[rows["model"].isin(recognised.index)]
    regimes = [board.subjects[name].about.get("regime", "") for name in rows["model"]]
    return pd.DataFrame(
        {
            "model": rows["model"],
            "group": [TRAINED if "adversarial" in regime.lower() else OTHERS for regime in regimes],
            "budget": rows["condition"].replace("", MEAN),
            "robust_accuracy": rows["value"],
            "recognizability": rows["model"].map(recognised),
        }
    )


def _scatter(points: pd.DataFrame, y_label: str) -> Figure:
    figure = Figure(figsize=(6, 4.4), layout="constrained")
    axes, palette = figure.subplots(), {TRAINED: figures.ACCENT, OTHERS: figures.DARK}
    sns.scatterplot(
        points,
        x="robust_accuracy",
        y="recognizability",
        hue="group",
        style="group",
        palette=palette,
        s=50,
        ax=axes,
    )
    for point in points.itertuples() if len(points) <= 12 else ():
        axes.annotate(
            point.model,
            (point.robust_accuracy, point.recognizability),
            (6, 3),
            textcoords="offset points",
            size=7,
        )
    axes.set(
        xlim=(-0.03, 1.03), ylim=(-0.03, 1.03), xlabel=f"robust accuracy, {MEAN}", ylabel=y_label
    )
    sns.move_legend(
        axes, "lower center", bbox_to_anchor=(0.5, 1), ncols=2, title=None, frameon=False
    )
    return figure


def _section(points: pd.DataFrame, metamers: Column) -> Section:
    by = "by people" if metamers.people else "by other models (a proxy)"
    section = Section(
        f"Robust accuracy, and metamer recognition {by}", cites=("feather2023", "bonett2000")
    )
    section.methods = (
        f"Robust accuracy was correlated with the recognition of metamers {by} across models, by "
        "Spearman's rho with Holm's correction over the attack's budgets. Adversarial training "
        "can raise both, so models with and without it were also taken apart."
    )
    groups = {ALL: points} | (
        dict([*points.groupby("group")]) if points["group"].nunique() > 1 else {}
    )
    rows = [
        (
            group,
            budget,
            len(part),
            *spearman(part["robust_accuracy"].to_numpy(), part["recognizability"].to_numpy()),
        )
        for group, members in groups.items()
        for budget, part in members.groupby("budget", sort=False)
    ]
    columns = ["among", "budget", "models", "rho", "low", "high", "p", "effect_size", "reason"]
    found = pd.DataFrame(rows, columns=columns).drop(columns="effect_size")
    found.insert(7, "p_holm", found.groupby("among")["p"].transform(holm))
    for row in found[found["budget"] == MEAN].itertuples():
        if row.reason:
            section.findings.append(
                f"Among {row.among} there is no correlation to report. {row.reason}"
            )
            continue
        verdict = f"have {'more' if row.rho > 0 else 'less'} recognisable metamers"
        verdict = verdict if row.p_holm < ALPHA else "do not reliably differ in their metamers"
        section.findings.append(
            f"Among {row.among} ({row.models}), the more robust ones {verdict}: "
            f"rho = {row.rho:z.2f} (95% interval {span(row.low, row.high)}; "
            f"{p_clause(row.p_holm, 'Holm p')})."
        )
    name, drawn = f"robustness-{slug(metamers.label)}", points[points["budget"] == MEAN]
    label = f"metamers recognised {by}"
    section.charts.append(
        Chart(
            name, f"Each model's robust accuracy, and its {label}.", _scatter(drawn, label), drawn
        )
    )
    if found["models"].max() >= FEWEST:
        section.tables.append(
            Table(f"{name}-correlations", "The correlation at each budget.", found)
        )
    return section


def robustness_sections(board: Board) -> list[Section]:
    """One for the observer models' answers, and one for people's if there are any."""
    columns = [c for c in board.columns if c.benchmark.name == "metamers" and "#" not in c.label]
    found = [(_points(board, column), column) for column in columns]
    return [_section(points, column) for points, column in found if points["model"].nunique() > 1]
