"""Figures in one style, drawn from the same rows as the CSV files."""

import io
import textwrap
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from seealike.benchmarks.base import Plot
from seealike.core.text import csv_bytes
from seealike.store.files import write_atomic

MOST_COLOURS = 9
FAINT, DARK, ACCENT = "#c9ced6", "#4b5563", "#14568c"
STYLE: Any = {
    "text.parse_math": False,  # a name with $ in it is still a name
    "svg.hashsalt": "seealike",
    "pdf.fonttype": 42,
    "font.family": "DejaVu Sans",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "#eceef1",
}


@contextmanager
def style() -> Iterator[None]:
    with sns.axes_style("ticks"), mpl.rc_context(STYLE), warnings.catch_warnings():
        # The page and the CSV have the name, whatever its script.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def colours(models: Sequence[str]) -> dict[str, str]:
    """A colour for each of the first models. More could not be told apart, so they are faint."""
    palette = [sns.color_palette("colorblind").as_hex()[i] for i in (0, 1, 2, 4, 9, 3, 8, 5, 6)]
    return {name: palette[i] if i < MOST_COLOURS else FAINT for i, name in enumerate(models)}


def curves(points: pd.DataFrame, plot: Plot, palette: Mapping[str, str]) -> Figure:
    """A line per model and a panel per `panel`. Subjects not in `palette` are dashed baselines."""
    names = list(points["model"].unique())
    baselines = [name for name in names if name not in palette]
    dashes = dict.fromkeys(names, ()) | {
        n: (1 + 3 * (1 - i % 2), 2) for i, n in enumerate(baselines)
    }
    colour = {name: palette.get(name, DARK) for name in names}
    named = [name for name in names if colour[name] != FAINT]
    panels = points.groupby("panel", sort=False)
    figure = Figure(figsize=(min(max(3.8 * len(panels), 8), 12), 3.7), layout="constrained")
    for axes, (title, rows) in zip(
        figure.subplots(1, len(panels), sharey=True, squeeze=False)[0], panels, strict=True
    ):
        # The faint lines are drawn as one, since seaborn's cost grows with the square of its lines.
        faint = rows[~rows["model"].isin(named)].groupby("model")
        lines = [np.column_stack([line["x"], line["value"]]) for _, line in faint]
        axes.add_collection(LineCollection(lines, color=FAINT, linewidth=0.8, zorder=1))
        sns.lineplot(
            rows[rows["model"].isin(named)], x="x", y="value", ax=axes,
            hue="model", hue_order=named[::-1], style="model", style_order=named,
            palette=colour, dashes=dashes, estimator=None, errorbar=None, legend=False,
            marker="o" if rows["x"].nunique() < 12 else None, markersize=5,
        )  # fmt: skip
        for name, line in rows.groupby("model") if len(names) <= MOST_COLOURS else ():
            axes.fill_between(
                line["x"], line["low"], line["high"], color=colour[name], alpha=0.1, lw=0
            )
        if (chance := rows["chance"].max()) > 0.01:
            axes.axhline(chance, color=DARK, linewidth=0.8, linestyle=":")
        axes.set(title=title.replace("_", " "), xlabel=plot.x_label, ylabel=plot.y_label)
        axes.set_ylim(min(points["low"].min(), 0) - 0.03, 1.03)
        ticks = rows.groupby("x")["condition"].unique()
        if "/" not in rows["condition"].iloc[0]:  # named steps; models may name them differently
            axes.set_xticks(ticks.index, [_step_name(x, found) for x, found in ticks.items()])
            axes.tick_params(axis="x", rotation=90 * (len(ticks) > 8))
        elif len(ticks) <= 7:
            axes.set_xticks(ticks.index)
    handles = [Line2D([], [], color=colour[name], dashes=dashes[name]) for name in named]
    legend_below(figure, handles, named)
    return figure


def legend_below(figure: Figure, handles: Sequence[Line2D], names: Sequence[str]) -> None:
    """In as many columns as the longest name leaves room for."""
    each = 0.7 + 0.075 * max(map(len, names), default=0)  # inches
    columns = min(max(int(figure.get_figwidth() / each), 1), 4)
    figure.legend(handles, names, loc="outside lower center", ncols=columns, frameon=False)


def _step_name(x: float, names: Sequence[str]) -> str:
    return "\n".join(names) if len(names) <= 3 else f"{x:g}"


def render(figure: Figure, kind: str = "svg") -> bytes:
    """The figure as a file whose bytes do not depend on the date."""
    file = io.BytesIO()
    figure.savefig(file, format=kind, metadata={"Date" if kind == "svg" else "CreationDate": None})
    return file.getvalue()


def save(figure: Figure, rows: pd.DataFrame, stem: Path) -> None:
    """Write a figure as PDF and SVG, and the numbers behind it as CSV."""
    for kind in ("pdf", "svg", "csv"):
        data = csv_bytes(rows) if kind == "csv" else render(figure, kind)
        write_atomic(stem.with_name(f"{stem.name}.{kind}"), data)


def forest(rows: pd.DataFrame, x_label: str, zero: bool = False) -> Figure:
    """Each row's `label`, `value`, and interval from `low` to `high`."""
    width = 5 + 0.07 * rows["label"].str.len().max()
    figure = Figure(figsize=(width, 0.9 + 0.28 * len(rows)), layout="constrained")
    axes, places = figure.subplots(), range(len(rows))
    axes.hlines(places, rows["low"], rows["high"], color=ACCENT, alpha=0.45, linewidth=3)
    axes.plot(rows["value"], places, "o", color=ACCENT)
    if zero:
        axes.axvline(0, color=DARK, linewidth=0.8)
    axes.set_yticks(places, rows["label"])
    axes.set(xlabel=x_label, ylim=(len(rows) - 0.4, -0.6))
    return figure


def human_vs_model(curves: pd.DataFrame, who: str = "people") -> Figure:
    """A panel per generating model, from the rows of `Recognition.curves` for one experiment."""
    models = curves.groupby("model", sort=False)
    columns = len(models) if len(models) <= 4 else 3
    lines = -(-len(models) // columns)
    figure = Figure(figsize=(max(3.3 * columns, 5), 3.1 * lines + 0.3), layout="constrained")
    grid = figure.subplots(lines, columns, sharey=True, squeeze=False).ravel()
    looks = {"human": (ACCENT, "-", who), "model": (DARK, "--", "the generating model")}
    for axes, (model, rows) in zip(grid, models, strict=False):
        for observer, line in rows.groupby("observer"):
            colour, dashes, label = looks[observer]
            axes.plot(
                line["x"], line["value"], dashes, marker="o", ms=3.5, color=colour, label=label
            )
            axes.fill_between(line["x"], line["low"], line["high"], color=colour, alpha=0.15, lw=0)
        stages = rows.drop_duplicates("x")
        axes.set_xticks(stages["x"], stages["stage"], rotation=45, ha="right")
        axes.set(title=textwrap.fill(model, 34), ylim=(-0.03, 1.03), ylabel="proportion correct")
    for axes in grid[len(models) :]:
        axes.remove()
    figure.legend(
        *grid[0].get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False
    )
    return figure


def matrix(cells: pd.DataFrame) -> Figure:
    """The `accuracy` of each `observer` on each `model`."""
    table = cells.pivot(index="model", columns="observer", values="accuracy")
    size = (5 + 0.42 * table.shape[1], 2.6 + 0.32 * len(table))
    figure = Figure(figsize=size, layout="constrained")
    axes = figure.subplots()
    sns.heatmap(
        table, vmin=0, vmax=1, cmap="mako", annot=table.size <= 600, fmt=".2f", ax=axes,
        annot_kws={"size": 7}, cbar_kws={"label": "accuracy"}, xticklabels=True, yticklabels=True,
    )  # fmt: skip
    axes.set_xticks(axes.get_xticks(), table.columns, rotation=45, ha="right")
    axes.set(xlabel="observer", ylabel="generating model")
    axes.tick_params(axis="y", rotation=0)
    axes.grid(False)
    return figure


def proxy_vs_people(points: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(4.5, 4.2), layout="constrained")
    axes = figure.subplots()
    axes.axline((0, 0), slope=1, color=FAINT, zorder=1)
    sns.scatterplot(points, x="proxy", y="human", color=ACCENT, alpha=0.7, ax=axes, zorder=2)
    axes.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03))
    axes.set(xlabel="recognised by other models (proxy)", ylabel="recognised by people")
    return figure


def power(table: pd.DataFrame, trials: str, target: float) -> Figure:
    figure = Figure(figsize=(6.5, 3.6), layout="constrained")
    axes, rows = figure.subplots(), table.astype({"trials": str})
    sns.lineplot(
        rows, x="participants", y="power", hue="trials", palette="crest", marker="o", ax=axes
    )
    axes.axhline(target, color=DARK, linewidth=0.8, linestyle=":")
    axes.set(ylim=(0, 1.03), ylabel="power (simulated)")
    sns.move_legend(axes, "center left", bbox_to_anchor=(1, 0.5), title=trials, frameon=False)
    return figure
