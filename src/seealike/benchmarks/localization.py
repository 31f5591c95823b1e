"""Localization: whether a model's class map finds the object (Choe et al. 2020)."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw
from pydantic import Field

from seealike.benchmarks.base import Benchmark, Headline, Measured, Picture, Plot, Scoring
from seealike.benchmarks.job import Job
from seealike.core.errors import Unsupported
from seealike.core.keys import digest
from seealike.core.media import SIZE
from seealike.core.records import Estimate, Result, Score
from seealike.methods import score_maps
from seealike.methods.highlight import heated
from seealike.stats.bootstrap import proportion, tuned_proportion
from seealike.stimuli.sets import Item, StimulusSet
from seealike.store.store import Store, Tables

OVERLAPS = (0.3, 0.5, 0.7)
CURVE = range(5, 100, 5)  # thresholds on the page, in per cent


def _annotated(item: Item) -> str:
    return digest(item.id, item.boxes, item.mask_content)


def _judge(item: Item, scores: np.ndarray) -> dict[str, Any]:
    """One map's row. At each level, `largest` and `any` count the overlaps that a box reaches."""
    from seealike.methods.boxes import sweep

    row: dict[str, Any] = {"unit": _annotated(item), "item": item.id}
    row |= dict.fromkeys(("largest", "any", "inside", "outside"), np.zeros(0, np.uint16))
    if item.boxes:
        for name, iou in zip(("largest", "any"), sweep(scores, item.boxes)[1:], strict=True):
            row[name] = (iou[:, None] >= OVERLAPS).sum(1, dtype=np.uint16)
    if item.masks:
        row["inside"], row["outside"] = score_maps.pixel_histograms(scores, *item.regions())
    return row


class Localization(Benchmark):
    name = "localization"
    headline = Headline(
        "max_box_acc_v2",
        "Localization",
        higher_is_better=True,
        meaning="MaxBoxAccV2: the share of images whose class map yields a box on the object, "
        "averaged over three overlaps. Its thresholds are tuned on the scored images, so small "
        "sets read high; compare it with the baselines, which ignore the image.",
    )
    plot = Plot("box_acc", "threshold on the map", "box accuracy")
    cites = ("zhou2016", "choe2020")

    threshold: float = Field(0.2, ge=0, lt=1)  # of GT-known Loc and Top-1 Loc

    def select(self, data: StimulusSet) -> Sequence[Item]:
        if not (items := [item for item in data.items if item.boxes or item.masks]):
            raise Unsupported(f"{data.name} has no boxes.csv and no masks.")
        return items[: self.images]

    def inputs(self, data: StimulusSet) -> object:
        return [_annotated(item) for item in self.select(data)]

    def measure(self, job: Job) -> Measured:
        from seealike.methods.cam import class_maps

        def compute(items: list[Item]) -> pd.DataFrame:
            maps, logits = class_maps(
                job.engine,
                [item.pixels("squash") for item in items],
                lambda index, logits: job.readout.output_for(items[index].label, logits),
            )
            rows = [_judge(i, score_maps.score_map(m)) for i, m in zip(items, maps, strict=True)]
            return pd.DataFrame(rows).assign(
                correct=job.readout.decide(logits) == [item.label for item in items],
                flat=[score_maps.is_flat(coarse) for coarse in maps],
                map=list(maps.reshape(len(maps), -1)),
                map_rows=maps.shape[1],
            )

        items = self.select(job.data)
        site, kind = job.engine.model.cam
        task = job.task(self.name, self.version, job.data.space, str(site), site.calls)
        rows = job.rows(
            "localization",
            task,
            items,
            compute,
            chunk=max(64, job.engine.batch),
            key=_annotated,
            fetch=lambda item: item.pixels("squash"),
        )
        if rows["flat"].all():
            raise Unsupported(f"Every map at '{site}' is flat. Name a layer with `cam_layer`.")
        notes = {"map": f"{kind} at {site}", "examples": job.examples(items, "squash")}
        return Measured({"measures": rows.drop(columns="unit")}, notes)

    def baselines(self, data: StimulusSet) -> dict[str, Measured]:
        maps = {
            "centre baseline": score_maps.centre_map(),
            "whole-frame baseline": np.ones((SIZE, SIZE)),
        }
        items = self.select(data)
        tables = {name: pd.DataFrame(_judge(i, maps[name]) for i in items) for name in maps}
        return {name: Measured({"measures": t.drop(columns="unit")}) for name, t in tables.items()}

    def score(self, scoring: Scoring) -> Iterator[Score]:
        rows = scoring.tables["measures"]
        boxed, masked = (rows[rows[column].map(len) > 0] for column in ("any", "inside"))
        if len(boxed):
            yield from self._box_scores(scoring, boxed)
        else:
            yield Score("max_box_acc_v2", Estimate(status="unsupported", reason="No boxes."))
        if len(masked):
            pxap = scoring.bootstrap.totals(
                masked["item"],
                np.hstack([np.stack(masked[column]) for column in ("inside", "outside")]),
                lambda sums: score_maps.average_precision(*np.hsplit(sums, 2)),
            )
            yield Score("pxap", proportion(pxap, len(masked)))
        else:
            yield Score("pxap", Estimate(status="unsupported", reason="No masks."))
        if "flat" in rows:
            found = scoring.proportions(rows.set_index("item")[["correct", "flat"]])
            yield Score("top1_class", found["correct"])
            yield Score("flat_rate", found["flat"])

    def _box_scores(self, scoring: Scoring, rows: pd.DataFrame) -> Iterator[Score]:
        n, items = len(rows), rows["item"]
        drawn = scoring.bootstrap.totals(items, np.ones((n, 1)))
        drawn[drawn == 0] = np.nan

        def share(hits: np.ndarray) -> np.ndarray:
            return scoring.bootstrap.totals(items, hits.reshape(n, -1)) / drawn

        def best_share(hits: np.ndarray) -> np.ndarray:
            return scoring.bootstrap.totals(items, hits, lambda sums: sums.max(1)) / drawn[:, 0]

        # One threshold serves the whole set, and each resample chooses it anew.
        reached = np.stack(rows["any"])
        best = {overlap: best_share(reached > index) for index, overlap in enumerate(OVERLAPS)}
        yield Score("max_box_acc_v2", tuned_proportion(np.mean(list(best.values()), axis=0), n))
        for overlap in OVERLAPS:
            yield Score("max_box_acc_v2", tuned_proportion(best[overlap], n), f"iou{overlap}")

        hits = np.stack(rows["largest"]) > OVERLAPS.index(0.5)
        yield Score("max_box_acc", tuned_proportion(best_share(hits), n))
        known = hits[:, int(255 * self.threshold)]
        yield Score("gt_known_loc", proportion(share(known)[:, 0], n))
        if "correct" in rows:
            yield Score("top1_loc", proportion(share(known & rows["correct"].to_numpy())[:, 0], n))
        plotted = reached[:, [255 * percent // 100 for percent in CURVE]]
        for index, overlap in enumerate(OVERLAPS):
            for percent, draws in zip(CURVE, share(plotted > index).T.copy(), strict=True):
                point = proportion(draws, n)
                condition = f"iou{overlap}/{percent / 100}"
                yield Score("box_acc", point, condition, panel=f"IoU {overlap}", x=percent / 100)

    def describe(self, results: Sequence[Result]) -> str:
        return (
            "Images were squashed to 224 x 224 pixels, and maps were taken for the true class. "
            "MaxBoxAcc and MaxBoxAccV2 use the best of all 255 thresholds on these images; "
            f"GT-known and Top-1 Loc use {self.threshold:g}."
        )

    def gallery(self, result: Result, tables: Tables, store: Store) -> Iterator[list[Picture]]:
        rows, pictures = tables["measures"].set_index("item"), []
        for example in result.notes.get("examples", ()):
            row = rows.loc[example["item"]]
            scores = score_maps.score_map(row["map"].reshape(row["map_rows"], -1))
            picture = Image.fromarray(heated(store.stimulus(example["picture"]), scores))
            for box in example["boxes"]:
                ImageDraw.Draw(picture).rectangle(box, outline="white", width=2)
            pictures.append(Picture(example["label"], np.asarray(picture)))
        yield pictures
