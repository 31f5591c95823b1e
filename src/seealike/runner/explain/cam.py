"""The class activation map of each image and class."""

from collections.abc import Iterator

from seealike.benchmarks.base import Picture
from seealike.core.labels import display
from seealike.methods.cam import class_maps
from seealike.methods.highlight import heated
from seealike.methods.score_maps import score_map
from seealike.runner.explain.request import Panel, Request


def panels(request: Request) -> Iterator[Panel]:
    engine, rows = request.job.engine, []
    site, kind = engine.model.cam
    for shown in request.shown:
        outputs = list(shown.outputs.values())
        maps, _ = class_maps(engine, [shown.pixels] * len(outputs), lambda i, _, o=outputs: o[i])  # type: ignore[misc]
        rows.append([Picture(shown.name, shown.pixels)])
        for label, coarse in zip(shown.outputs, maps, strict=True):
            rows[-1].append(Picture(display(label), heated(shown.pixels, score_map(coarse))))
    text = f"{kind} at {site}. Each map runs from its own lowest value (dark) to its highest."
    yield Panel("Class maps", text, rows)
