"""The leaderboard: one HTML file that works offline, and its numbers as CSV."""

from collections.abc import Sequence
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from seealike.analysis import figures
from seealike.analysis.board import SCORE_COLUMNS, Board, all_ranks
from seealike.analysis.columns import Column, Entry
from seealike.analysis.pages import data_uri, picture_uri, render_page, sound_uri
from seealike.core.progress import log
from seealike.core.text import csv_bytes
from seealike.store.files import Damaged, write_atomic
from seealike.store.store import Store

MOST_METRICS = 20  # columns of a table; beyond that it shows only the summaries
LOSSLESS_UP_TO = 6  # models; a larger board shows fewer pictures, as compressed previews


class _Pictures(Store):
    """A folder whose source pictures, which every model's gallery shows, are decoded once."""

    def __init__(self, root: Path) -> None:
        super().__init__(root)
        self.sources: set[str] = set()
        self._source = cache(super().stimulus)

    def stimulus(self, key: str) -> np.ndarray:
        return self._source(key) if key in self.sources else super().stimulus(key)


def write_leaderboard(boards: Sequence[Board], out: Path) -> None:
    scores = csv_bytes(pd.concat(board.scores[SCORE_COLUMNS] for board in boards))
    write_atomic(out / "scores.csv", scores)
    write_atomic(out / "ranks.csv", csv_bytes(all_ranks(boards)))
    for column in (column for board in boards for column in board.columns if not column.people):
        for entry in (column.entries[result.subject.name] for result in column.scored):
            exports = column.benchmark.exports(entry.result, entry.store)
            for path, table in exports.items():
                write_atomic(out / path, csv_bytes(table))
    palettes = [figures.colours(list(board.mean_ranks)) for board in boards]
    models, folder = sum(map(len, palettes)), cache(_Pictures)
    page = render_page(
        "leaderboard.html",
        boards=boards,
        parts=[
            (board, palette, [_section(board, c, palette) for c in board.columns if c.scored])
            for board, palette in zip(boards, palettes, strict=True)
        ],
        latest=max((board.latest for board in boards), key=lambda result: result.started),
        lossless=models <= LOSSLESS_UP_TO,
        gallery=lambda column, entry: _gallery(column, entry, folder(entry.store.root), models),
        scores_uri=data_uri(scores, "text/csv"),
    )
    write_atomic(out / "leaderboard.html", page)


def _section(board: Board, column: Column, palette: dict[str, str]) -> dict[str, Any]:
    """One benchmark's figure, and its table of metrics that are not points of a curve."""
    rows = board.scores.query("column == @column.label and evidence != 'published'")
    figure = ""
    if len(points := board.points(column)) and (plot := column.plot):
        with figures.style():
            figure = data_uri(
                figures.render(figures.curves(points, plot, palette)), "image/svg+xml"
            )
    cells = {
        name: {(s.metric, s.condition): s.estimate for s in column.entries[name].scores}
        for name in board.order
        if name in column.entries and column.entries[name].result.status == "ok"
    }
    headline = column.headline.metric
    shown = (rows["metric"] == headline) & rows["x"].isna()
    shown |= ~rows["condition"].str.contains("/") & rows["x"].isna()
    shown &= rows["status"] != "unsupported"
    if len(rows.loc[shown, ["metric", "condition"]].drop_duplicates()) > MOST_METRICS:
        shown &= rows["condition"] == ""
    metrics = rows.loc[shown, ["metric", "condition"]].drop_duplicates()
    return {
        "column": column,
        "figure": figure,
        "cells": cells,
        "metrics": [*metrics.itertuples(False, None)],
    }


def _gallery(
    column: Column, entry: Entry, store: _Pictures, models: int
) -> list[list[dict[str, Any]]]:
    few = models <= LOSSLESS_UP_TO
    examples = entry.result.notes.get("examples", ())
    store.sources.update(e["picture"] for e in examples if isinstance(e, dict) and "picture" in e)
    try:
        rows = column.benchmark.gallery(entry.result, store.tables(entry.result), store)
        exact = few and column.benchmark.name == "metamers"
        return [
            [
                {
                    "caption": p.caption,
                    "ok": p.ok,
                    "uri": picture_uri(p.pixels, exact and p.sound is None),
                    "sound": p.sound is not None and sound_uri(p.sound),
                }
                for p in row
            ]
            for row in islice(rows, 6 if exact else 2 if few else 1)
        ]
    except Damaged as error:
        log.warning("%s", error)
        return []
