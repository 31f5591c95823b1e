"""Redraw the comparison table of Choe and Shim (2019) from a results folder.

seealike train adl --data CUB_200_2011 --out adl
seealike train cam --data CUB_200_2011 --out cam
seealike run -b localization -m adl -m cam --data CUB_200_2011
python analysis/adl_table.py results --out figures
"""

import argparse
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

import seealike
from seealike import figures

METRICS = {
    "top1_loc": "Top-1 Loc",
    "top1_class": "Top-1 Clas",
    "gt_known_loc": "GT-known Loc",
    "max_box_acc_v2": "MaxBoxAccV2",
    "pxap": "PxAP",
}

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("results", type=Path, nargs="+")
parser.add_argument("--out", type=Path, default=Path("figures"))
options = parser.parse_args()

results = seealike.load_results(*options.results)
rows = []
for column in results.board.columns:
    for name, entry in column.entries.items() if column.benchmark.name == "localization" else ():
        subject = entry.result.subject
        training = subject.about.get("training", {})
        method = training.get("method", "plain").replace("plain", "CAM").replace("adl", "ADL")
        backbone = training.get("start", name)
        backbone += f", {size} x {size}" if (size := training.get("map_size")) else ""
        who = (backbone, method) if subject.kind == "model" else ("none", "baseline")
        data = entry.result.data.name + column.label.removeprefix("localization").replace(
            "#", ", set "
        )
        rows += [
            (data, *who, name, METRICS[score.metric], e.value, e.low, e.high, e.n)
            for score in entry.scores
            if score.metric in METRICS
            and not score.condition
            and (e := score.estimate).status == "ok"
        ]
if not rows:
    parser.error("these results have no localization scores")
keys = ["data", "backbone", "method", "model"]
rows = pd.DataFrame(rows, columns=[*keys, "metric", "value", "low", "high", "n"])

text = [f"{100 * r.value:.1f} ({100 * r.low:.1f} to {100 * r.high:.1f})" for r in rows.itertuples()]
table = rows.assign(text=text).pivot(index=keys, columns="metric", values="text")
table = table[[title for title in METRICS.values() if title in table]].fillna("").reset_index()
table = table.iloc[
    table.assign(last=table["method"] == "baseline")
    .sort_values(["data", "last"], kind="stable")
    .index
]

with figures.style():
    letters = sum(max(len(name), table[name].str.len().max()) + 3 for name in table)
    figure = Figure(figsize=(0.08 * letters, 0.8 + 0.3 * len(table)), layout="constrained")
    axes = figure.subplots()
    axes.set_axis_off()
    axes.set_title("Per cent, with 95% intervals", loc="left")
    drawn = axes.table(
        table.to_numpy(),
        colLabels=table.columns,
        cellLoc="left",
        colLoc="left",
        edges="horizontal",
        bbox=(0, 0, 1, 1),
    )
    drawn.auto_set_font_size(False)
    drawn.auto_set_column_width(range(table.shape[1]))
    figures.save(figure, rows, options.out / "adl_table")
print(table.to_string(index=False))
