"""Figures in one style, drawn from the same rows as the CSV files."""

import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from seealike.benchmarks.base import Plot

MOST_COLOURS = 9
FAINT, DARK = "#c9ced6", "#4b5563"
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
    with sns.axes_style("ticks"), mpl.rc_context(STYLE):
        yield


def colours(models: Sequence[str]) -> dict[str, str]:
    """A colour for each of the first models. More could not be told apart, so they are faint."""
    palette = [c for i, c in enumerate(sns.color_palette("colorblind").as_hex()) if i != 7]
    return {name: palette[i] if i < MOST_COLOURS else FAINT for i, name in enumerate(models)}


def curves(points: pd.DataFrame, plot: Plot, palette: Mapping[str, str]) -> Figure:
    """A line per model and a panel per `panel`. Subjects not in `palette` are dashed baselines."""
    names = list(points["model"].unique())
    baselines = [name for name in names if name not in palette]
    dashes = dict.fromkeys(names, ()) | {
        n: (1 + 3 * (1 - i % 2), 2) for i, n in enumerate(baselines)
    }
    colour = {name: palette.get(name, DARK) for name in names}
    panels = points.groupby("panel", sort=False)
    figure = Figure(figsize=(min(max(3.8 * len(panels), 8), 12), 3.7), layout="constrained")
    for axes, (title, rows) in zip(
        figure.subplots(1, len(panels), sharey=True, squeeze=False)[0], panels, strict=True
    ):
        sns.lineplot(
            rows, x="x", y="value", hue="model", style="model", hue_order=names[::-1], ax=axes,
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
        axes.set_ylim(-0.03, 1.03)
        ticks = rows.groupby("x")["condition"].unique()
        if "/" not in rows["condition"].iloc[0]:  # named steps; models may name them differently
            axes.set_xticks(ticks.index, [_step_name(x, found) for x, found in ticks.items()])
        elif len(ticks) <= 7:
            axes.set_xticks(ticks.index)
    named = [name for name in names if colour[name] != FAINT]
    handles = [Line2D([], [], color=colour[name], dashes=dashes[name]) for name in named]
    figure.legend(handles, named, loc="outside lower center", ncols=3, frameon=False)
    return figure


def _step_name(x: float, names: Sequence[str]) -> str:
    return "\n".join(names) if len(names) <= 3 else f"{x:g}"


def render(figure: Figure, kind: str = "svg") -> bytes:
    """The figure as a file whose bytes do not depend on the date."""
    file = io.BytesIO()
    figure.savefig(file, format=kind, metadata={"Date" if kind == "svg" else "CreationDate": None})
    return file.getvalue()
