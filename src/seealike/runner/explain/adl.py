"""What the ADL layers of a model trained with them see, and its class maps beside its control's."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import nn

from seealike.benchmarks.base import Picture
from seealike.core.errors import SeealikeError
from seealike.core.labels import display
from seealike.core.media import SIZE
from seealike.methods.adl import attention, drop_mask
from seealike.methods.cam import class_maps
from seealike.methods.highlight import heated
from seealike.methods.score_maps import score_map
from seealike.models.engine import Engine
from seealike.models.loading import load_model
from seealike.models.trained import RECORD, Record, read_record, record_of
from seealike.runner.explain.request import Panel, Request
from seealike.runner.recipe import differences


def _control(folder: Path, record: Record) -> Path | None:
    """A folder beside this one with the same training, but without ADL."""
    wanted = record.model_copy(update={"recipe": record.recipe | {"method": "plain"}})
    for file in sorted(folder.parent.glob(f"*/{RECORD}")):
        with suppress(SeealikeError):
            if (
                (other := read_record(file.parent))
                and other.weights
                and not differences(other, wanted)
            ):
                return file.parent
    return None


def _dropped(pixels: np.ndarray, mask: np.ndarray) -> np.ndarray:
    rows, columns = (np.arange(SIZE) * side // SIZE for side in mask.shape)
    return pixels * mask[np.ix_(rows, columns)].astype(np.uint8)[..., None]


def _maps(network: nn.Module, threshold: float, pixels: torch.Tensor) -> torch.Tensor:
    attended = attention(network(pixels))
    return torch.cat([attended, drop_mask(attended, threshold)], 1)


def _layers(request: Request, record: Record) -> Panel:
    engine, threshold = request.job.engine, record.provenance["drop_threshold"]
    rows = [[Picture(shown.name, shown.pixels)] for shown in request.shown]
    for position in record.provenance["positions"]:
        work = partial(_maps, engine.network(engine.model.stage(position)[1]), threshold)
        maps = np.concatenate([*engine.map(work, (shown.pixels for shown in request.shown))])
        for row, (attended, mask) in zip(rows, maps, strict=True):
            pixels = row[0].pixels
            row.append(Picture(f"{position}: attention", heated(pixels, score_map(attended))))
            row.append(Picture(f"{position}: drop mask", _dropped(pixels, mask)))
    text = (
        "Each layer's attention map is the mean over its channels. Its drop mask hides, in black, "
        f"the places that reach {threshold:g} of the map's maximum. In training it was applied to "
        f"{record.recipe['drop_rate']:.0%} of the batches; here no layer alters what the next sees."
    )
    return Panel("ADL layers", text, rows)


def _beside_control(request: Request, control: Path) -> Panel:
    engine = request.job.engine
    engines = {"CAM": Engine(load_model(str(control)), str(engine.device)), "ADL": engine}
    rows = []
    for shown in request.shown:
        rows.append([Picture(shown.name, shown.pixels)])
        for label, output in shown.outputs.items():
            for name, each in engines.items():
                (coarse,), _ = class_maps(each, [shown.pixels], lambda *_, chosen=output: chosen)  # type: ignore[misc]
                rows[-1].append(
                    Picture(f"{name}: {display(label)}", heated(shown.pixels, score_map(coarse)))
                )
    text = f"CAM is the class map of {control.name}, which had the same training without ADL."
    return Panel("ADL beside CAM", text, rows)


def panels(request: Request) -> Iterator[Panel]:
    spec = request.job.engine.model.spec
    if not (record := record_of(spec)) or record.recipe["method"] != "adl" or not request.shown:
        return
    yield _layers(request, record)
    if control := _control(Path(spec.origin), record):
        yield _beside_control(request, control)
    else:
        text = (
            "There is no control to compare with. Repeat this model's training with "
            "--set method=plain, into a folder beside its own."
        )
        yield Panel("ADL beside CAM", text, [])
