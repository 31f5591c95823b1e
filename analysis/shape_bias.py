"""Redraw the shape-bias figure of Geirhos et al. (2019) from a results folder.

seealike data download cue-conflict --out data
seealike run -b behavior -m resnet50.tv_in1k -m vgg16.tv_in1k --data data/cue-conflict
python analysis/shape_bias.py results --out figures
"""

import argparse
from pathlib import Path

import seaborn as sns
from matplotlib.figure import Figure

import seealike
from seealike import figures

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("results", type=Path)
parser.add_argument("--out", type=Path, default=Path("figures"))
options = parser.parse_args()

scores = seealike.load_results(options.results).scores.query("metric == 'shape_bias'")
if scores.empty:
    parser.error("these results have no behavior scores on cue-conflict images")
overall = scores[scores["condition"] == ""].set_index("model")["value"]
rows = scores[scores["condition"].str.contains("/")]
rows = rows.assign(shape=rows["condition"].str.split("/").str[1])
rows = rows[["model", "shape", "value", "low", "high", "n"]]

with figures.style():
    figure = Figure(figsize=(6.5, 5.5), layout="constrained")
    axes, colours = figure.subplots(), figures.colours(list(overall.index)) | {"humans": "black"}
    order = rows.groupby("shape")["value"].mean().sort_values(ascending=False).index
    sns.stripplot(
        rows,
        x="value",
        y="shape",
        hue="model",
        order=order,
        palette=colours,
        jitter=False,
        size=7,
        legend=False,
        ax=axes,
    )
    lines = [axes.axvline(value, color=colours[model], lw=1.2) for model, value in overall.items()]
    axes.set(xlim=(-0.03, 1.03), ylabel="category of the shape")
    axes.set_xlabel("shape answers, of shape and texture answers (lines: overall)")
    figures.legend_below(figure, lines, list(overall.index))
    figures.save(figure, rows, options.out / "shape_bias")
print(overall.to_string(float_format="{:.3f}".format))
