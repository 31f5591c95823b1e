"""Redraw the masking figure of Brendel and Bethge (2019), and its table, from a results folder.

seealike run standard -b masking -m vgg16.tv_in1k -m resnet50.tv_in1k --data photos \\
    --set masking.rankings=random,saliency,epsilon_lrp,deeplift,bagnet17,occlusion
python analysis/bagnet_masking.py results --out figures
"""

import argparse
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

import seealike
from seealike import figures

NAMES = {"epsilon_lrp": "ε-LRP", "deeplift": "DeepLIFT", "bagnet": "BagNet"}
NAMES |= {f"bagnet{patch}": f"BagNet-{patch}" for patch in (9, 17, 33)}

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("results", type=Path)
parser.add_argument("--out", type=Path, default=Path("figures"))
options = parser.parse_args()

try:
    scores = seealike.load_results(options.results).board.scores
except seealike.SeealikeError as error:
    parser.error(str(error))
# The first column alone: results under other settings cannot share the axes.
scores = scores.query("column == 'masking' and metric == 'probability' and status == 'ok'")
points = scores[scores["x"].notna()].rename(columns={"panel": "ranking", "x": "cells"})
if points.empty:
    parser.error("these results have no masking scores")
intact = scores[scores["condition"] == "intact"].assign(cells=0)
starts = points[["model", "ranking"]].drop_duplicates().merge(intact)
rows = pd.concat([starts, points])[["model", "ranking", "cells", "value", "low", "high", "n"]]

with figures.style():
    models, rankings = rows.groupby("model", sort=False), list(rows["ranking"].unique())
    columns = min(len(models), 4)
    lines = -(-len(models) // columns)
    figure = Figure(figsize=(max(3.2 * columns, 6), 3 * lines + 0.6), layout="constrained")
    colours, handles = figures.colours([r for r in rankings if r != "random"]), {}
    for place, (model, own) in enumerate(models, 1):
        axes = figure.add_subplot(lines, columns, place)
        for ranking, line in own.groupby("ranking", sort=False):
            colour = colours.get(ranking, figures.DARK)
            dashes = "-" if "bagnet" in ranking else ":" if ranking == "random" else "--"
            (handles[ranking],) = axes.plot(line["cells"], line["value"], dashes, color=colour)
            axes.fill_between(
                line["cells"], line["low"], line["high"], color=colour, alpha=0.06, lw=0
            )
        axes.set(title=model, xlabel="cells masked", ylim=(0, 1))
        axes.set_ylabel("probability of the leading class" * (place % columns == 1 % columns))
    names = [NAMES.get(ranking, ranking.replace("_", " ")) for ranking in handles]
    figures.legend_below(figure, list(handles.values()), names)
    figures.save(figure, rows, options.out / "bagnet_masking")

last = rows[rows["cells"] == rows["cells"].max()]
print(f"Probability of the leading class after {last['cells'].max():.0f} cells:")
table = last.pivot(index="model", columns="ranking", values="value")[rankings]
print(table.to_string(float_format="{:.3f}".format, na_rep="unsupported"))
