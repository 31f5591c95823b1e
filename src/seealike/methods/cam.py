"""Class activation maps (Zhou et al. 2016), through the gradient so that any head will do."""

from collections.abc import Callable, Sequence

import numpy as np
import torch

from seealike.core.errors import Unsupported
from seealike.models.engine import Engine
from seealike.models.hardware import exact
from seealike.models.stages import as_grid


def class_maps(
    engine: Engine, images: Sequence[np.ndarray], choose: Callable[[int, np.ndarray], int]
) -> tuple[np.ndarray, np.ndarray]:
    """Each image's coarse map, and its logits. `choose(index, logits)` names the output to map.

    This is Grad-CAM without its ReLU. On a head of average pooling and one linear layer, the
    mean gradient is that layer's weight, so the map is the CAM.
    """
    site, _ = engine.model.cam
    network = engine.network(site, "tap")

    def compute(part: slice) -> tuple[np.ndarray, np.ndarray]:
        with exact(engine.device), torch.enable_grad():
            features, output = network(engine.tensor(images[part]))
            if not output.requires_grad:
                raise Unsupported(f"No gradient reaches '{site}' from the logits.")
            logits = output.detach().cpu().numpy()
            chosen = [choose(index, row) for index, row in enumerate(logits, part.start)]
            total = output[range(len(output)), chosen].sum()
            (gradient,) = torch.autograd.grad(total, features, materialize_grads=True)
        grid, weights = as_grid(features.detach()), as_grid(gradient)
        if grid is None or weights is None:
            raise Unsupported(f"'{site}' has no spatial map. Name another layer with `cam_layer`.")
        return (grid * weights.mean((2, 3), keepdim=True)).sum(1).cpu().numpy(), logits

    maps, logits = zip(*engine.room.in_parts(compute, len(images)), strict=True)
    return np.concatenate(maps), np.concatenate(logits)
