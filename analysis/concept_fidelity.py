"""Draw held-out fidelity against the number of concepts, a line for each reducer.

    seealike run standard -b concepts -m resnet50.tv_in1k --data imagenette --out results
    python analysis/concept_fidelity.py results --out figures

This is the fidelity figure of Zhang et al. (2021), with the baseline of no concepts at 0.
"""

import argparse
import textwrap
from pathlib import Path

from matplotlib.figure import Figure

import seealike
from seealike import figures

MEASURES = {"fidelity": "same answer as the model", "logit_error": "relative error of the logit"}

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("results", type=Path)
parser.add_argument("--out", type=Path, default=Path("figures"))
options = parser.parse_args()

scores = seealike.load_results(options.results).scores
rows = scores.query("benchmark == 'concepts' and metric in @MEASURES").dropna(subset="x")
if rows.empty:
    parser.error(f"{options.results} has no scores of the concepts benchmark")
rows = rows.rename(columns={"panel": "reducer", "x": "concepts"})
rows = rows[["model", "metric", "reducer", "concepts", "value", "low", "high", "n"]]

with figures.style():
    models, colours = rows.groupby("model"), figures.colours(sorted(set(rows["reducer"])))
    figure = Figure(figsize=(max(3.8 * len(models), 5), 6), layout="constrained")
    grid, lines = figure.subplots(2, len(models), sharex=True, sharey="row", squeeze=False), {}
    for column, (model, own) in zip(grid.T, models, strict=True):
        for axes, (metric, label) in zip(column, MEASURES.items(), strict=True):
            for name, line in own[own["metric"] == metric].groupby("reducer"):
                x, colour = line["concepts"], colours[name]
                (lines[name],) = axes.plot(x, line["value"], "o-", ms=4, color=colour)
                axes.fill_between(x, line["low"], line["high"], color=colour, alpha=0.12, lw=0)
            axes.set(ylabel=label)
        column[0].set(title=textwrap.fill(model, 34))
        column[1].set(xlabel="concepts")
    grid[1, 0].set_ylim(bottom=0)
    figures.legend_below(figure, list(lines.values()), list(lines))
    figures.save(figure, rows, options.out / "concept_fidelity")
print(rows.pivot_table("value", ["model", "metric", "reducer"], "concepts").round(3).to_string())
