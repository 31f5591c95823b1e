"""Synthesis on its own: the metamers as named files, a verdict for each, and a contact sheet."""

import io
import re
from pathlib import Path

import pandas as pd
from PIL import Image, ImageDraw, ImageFont

from seealike.benchmarks.job import Job
from seealike.benchmarks.metamers import Metamers
from seealike.core.media import SIZE
from seealike.core.text import csv_bytes
from seealike.store.files import write_atomic
from seealike.store.store import Store

RECIPE = {"steps", "first_step", "momentum", "schedule", "precision"}
SHEET_ROWS = 32  # source images on one contact sheet
CAPTION, GAP = 20, 6  # pixels


def export_metamers(job: Job, benchmark: Metamers) -> pd.DataFrame:
    rows, store = benchmark.measure(job).tables["measures"], job.store
    # The folder names the recipe, so that another run into the same place overwrites nothing.
    recipe = f"{job.name}-{benchmark.protocol}-{job.task(benchmark.model_dump(include=RECIPE))[:6]}"
    saved = []
    for row in rows.itertuples():
        suffix = store.stimulus_path(row.source).suffix
        name = f"{_safe(str(Path(row.file).with_suffix('')))}-{row.item[:6]}{suffix}"
        folder = Path("metamers" if row.accepted else "rejected", _safe(recipe), _safe(row.stage))
        saved.append((folder / name).as_posix() if row.stimulus else "")
        if row.stimulus:
            write_atomic(store.root / saved[-1], store.stimulus_path(row.stimulus).read_bytes())
    rows = rows.assign(model=job.name, saved=saved, protocol=benchmark.protocol)
    rows = rows.assign(**vars(benchmark.recipe), seed=job.seed)
    first = ["model", "stage", "file", "saved", "accepted", "failed"]
    rows = rows[first + [column for column in rows if column not in first]]
    write_atomic(store.root / "metamers.csv", csv_bytes(rows.drop(columns="history")))

    items = rows["item"].unique()
    for old in store.root.glob("contact_sheet_[0-9]*.png"):
        old.unlink()
    for page, start in enumerate(range(0, len(items), SHEET_ROWS), 1):
        sheet = _contact_sheet(rows[rows["item"].isin(items[start : start + SHEET_ROWS])], store)
        write_atomic(store.root / f"contact_sheet{f'_{page}' * (page > 1)}.png", sheet)
    return rows


def _safe(text: str) -> str:
    return re.sub(r"[^\w.-]+", "_", text)[-100:].lstrip(".")


def _contact_sheet(rows: pd.DataFrame, store: Store) -> bytes:
    """A row for each source image: itself, then its metamer at each stage."""
    from seealike.models.cochleagram import picture

    width, height = SIZE + GAP, SIZE + CAPTION + GAP
    by_item = rows.groupby("item", sort=False)
    size = (width * (rows["stage"].nunique() + 1) + GAP, height * len(by_item) + GAP)
    sheet = Image.new("RGB", size, "white")
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(13)
    for line, (_, mine) in enumerate(by_item):
        cells = [(mine["source"].iloc[0], Path(mine["file"].iloc[0]).name, True)] + [
            (row.stimulus, f"{row.stage}: {row.failed or 'accepted'}", row.accepted)
            for row in mine.itertuples()
        ]
        for column, (key, caption, ok) in enumerate(cells):
            x, y = GAP + column * width, GAP + line * height
            if key:
                sheet.paste(Image.fromarray(picture(store.stimulus(key))), (x, y))
            while font.getlength(caption) > SIZE:
                caption = caption[:-1]
            draw.text((x, y + SIZE + 2), caption, "black" if ok else "red", font)
    file = io.BytesIO()
    sheet.save(file, "PNG", compress_level=3)
    return file.getvalue()
