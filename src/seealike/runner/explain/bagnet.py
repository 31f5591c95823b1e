"""A BagNet's exact heat maps, and the patches that speak most for a class."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import ndimage

from seealike.benchmarks.base import Picture
from seealike.core.errors import Unsupported
from seealike.core.labels import display
from seealike.core.progress import progress
from seealike.methods.evidence import Evidence
from seealike.models.bagnet import STRIDE
from seealike.runner.explain.request import Panel, Request
from seealike.stimuli.sets import Item

SEARCHED = 50  # images of a class, and as many of other classes
PATCHES = 8  # in a row
PATCH_SHOWN = 132  # pixels, at most


def red_and_blue(pixels: np.ndarray, evidence: np.ndarray) -> np.ndarray:
    """As in the paper: even about 0, clipped at the 99th percentile, with the edges on top."""
    from matplotlib import colormaps

    limit = np.percentile(np.abs(evidence), 99) or 1
    colours = colormaps["RdBu_r"](0.5 + evidence / (2 * limit), bytes=True)[..., :3]
    edges = ndimage.gaussian_gradient_magnitude(pixels.mean(2), 1.5)
    shade = 1 - 0.4 * (edges / (np.percentile(edges, 98) or 1)).clip(0, 1) ** 2
    return (colours * shade[..., None]).astype(np.uint8)


def _in_place(cells: np.ndarray, patch: int, size: int) -> np.ndarray:
    """Each cell drawn at the centre of its patch. The margin, where no patch is centred, is 0."""
    blocks, before = cells.repeat(STRIDE, 0).repeat(STRIDE, 1), patch // 2 - STRIDE // 2
    return np.pad(blocks, (before, size - len(blocks) - before))


def _heat_maps(request: Request, evidence: Evidence) -> Panel:
    rows, patch = [], evidence.patch
    with progress(f"{request.job.name}: heat maps", len(request.shown), 0, "image") as bar:
        for name, pixels, _, _, outputs in request.shown:
            fine = evidence.fine(pixels, [*outputs.values()])
            (coarse,) = evidence.coarse([pixels], [*outputs.values()])
            rows.append([Picture(name, pixels)])
            for label, dense, cells in zip(map(display, outputs), fine, coarse, strict=True):
                placed = red_and_blue(pixels, _in_place(cells, patch, len(pixels)))
                rows[-1] += [
                    Picture(f"{label}, stride 1", red_and_blue(pixels, dense)),
                    Picture(f"{label}, stride 8: logit {cells.mean():.2f}", placed),
                ]
            bar.update()
    text = (
        f"The logit that the network gives each patch of {patch} x {patch} pixels alone: red above "
        "0, blue below, each map on its own scale. At stride 8 these are the very patches that the "
        "network sees, and their mean is the image's logit."
    )
    return Panel("BagNet evidence", text, rows)


def _best_patches(
    request: Request, evidence: Evidence, label: str, items: Sequence[Item]
) -> list[Picture]:
    """The best patch of each image, for the images whose best is highest."""
    outputs, zoom = request.job.readout.members[label].tolist(), PATCH_SHOWN // evidence.patch
    maps = evidence.coarse((item.pixels() for item in items), outputs)
    found = [(cells.max(0), item) for cells, item in zip(maps, items, strict=True)]
    return [
        Picture(
            f"{cells.max():.1f}: {display(item.label)}",
            evidence.best_patch(item.pixels(), cells).repeat(zoom, 0).repeat(zoom, 1),
            item.label == label,
        )
        for cells, item in sorted(found, key=lambda pair: -pair[0].max())[:PATCHES]
    ]


def panels(request: Request) -> Iterator[Panel]:
    try:
        evidence = Evidence(request.job.engine)
    except Unsupported:
        return
    yield _heat_maps(request, evidence)
    items = request.job.data.items
    for label in request.classes if items else ():
        own = [item for item in items if item.label == label][:SEARCHED]
        others = [item for item in items if item.label != label][:SEARCHED]
        rows = [_best_patches(request, evidence, label, part) for part in (own, others) if part]
        text = (
            f"The patches with the most evidence, one an image, with their logits: first from "
            f"{len(own)} images of this class, then from {len(others)} of other classes, where "
            "they mislead."
        )
        yield Panel(f"Patches that say “{display(label)}”", text, rows)
