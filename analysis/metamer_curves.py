"""Redraw the metamer paper's curves of people against models, from its per-participant table.

    python analysis/metamer_curves.py human_vision.csv --experiment V1 --out figures

The table is that of Feather et al. (2023), or your own in the same columns (docs/compare.md).
"""

import argparse
from pathlib import Path

import seealike
from seealike import figures

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("table", type=Path)
parser.add_argument("--experiment", default="V1", help="V1 is the paper's standard models")
parser.add_argument("--out", type=Path, default=Path("figures"))
options = parser.parse_args()

people = seealike.Recognition.read(options.table)
curves = people.curves().query("experiment == @options.experiment")
if curves.empty:
    parser.error(f"the experiments are {', '.join(people.table['experiment'].unique())}")
with figures.style():
    figures.save(figures.human_vs_model(curves), curves, options.out / "metamer_curves")

print("Recognizability to people, as the mean over stages, from all experiments:")
print(people.recognizability().to_string(float_format="{:.4f}".format))
