"""What a report is made of, and how its numbers read."""

import math
import re
from dataclasses import dataclass, field

import pandas as pd
from matplotlib.figure import Figure

P_COLUMNS = {"p": "p", "p_holm": "Holm p", "p_bonferroni": "Bonferroni p"}


@dataclass
class Table:
    name: str
    caption: str
    rows: pd.DataFrame

    @property
    def text(self) -> pd.DataFrame:
        """The cells as they are printed, with each interval in one. The CSV has the raw values."""
        rows, shown = self.rows, {}
        for column in rows.columns.drop("high", errors="ignore"):
            if column == "low":
                shown["95% interval"] = list(map(span, rows["low"], rows["high"]))
            elif column in P_COLUMNS:
                shown[P_COLUMNS[column]] = list(map(p_value, rows[column]))
            elif rows[column].dtype.kind == "f":
                shown[column.replace("_", " ")] = list(map(figure, rows[column]))
            elif any(cells := [str(cell) for cell in rows[column]]):
                shown[column.replace("_", " ")] = cells
        return pd.DataFrame(shown)


@dataclass
class Chart:
    name: str
    caption: str
    figure: Figure
    rows: pd.DataFrame  # the numbers that it draws


@dataclass
class Section:
    title: str
    findings: list[str] = field(default_factory=list)  # one plain sentence each
    charts: list[Chart] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    methods: str = ""
    cites: tuple[str, ...] = ()  # keys of references.bib


def slug(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-")[:60]


def figure(value: float) -> str:
    return f"{value:z.{3 if abs(value) < 10 else 2}f}" if math.isfinite(value) else ""


def span(low: float, high: float) -> str:
    return f"{figure(low)} to {figure(high)}" if math.isfinite(low) else ""


def p_value(p: float) -> str:
    return (
        ""
        if math.isnan(p)
        else "< 0.001"
        if p < 0.001
        else f"{p:.{4 if 0.0495 <= p < 0.0505 else 3}f}"
    )


def p_clause(p: float, name: str = "p") -> str:
    return f"{name} {'' if p < 0.001 else '= '}{p_value(p)}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
