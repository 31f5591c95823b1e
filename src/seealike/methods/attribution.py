"""How much each part of a picture matters to one output of a model."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from seealike.core.errors import Unsupported
from seealike.methods.masking import Masker, spaced_cells
from seealike.models.engine import Engine
from seealike.models.hardware import exact
from seealike.models.hooks import LOGITS, Cut


def _gradient(engine: Engine, pixels: Tensor, output: int) -> Tensor:
    pixels = pixels.detach().requires_grad_()
    with exact(engine.device), torch.enable_grad():
        logits = engine.network(LOGITS, "gradients")(pixels)
        if not logits.requires_grad:
            raise Unsupported("No gradient reaches the pixels.")
        return torch.autograd.grad(logits[:, output].sum(), pixels)[0]


def _as_picture(attribution: Tensor) -> np.ndarray:
    if not attribution.isfinite().all() or not attribution.any():
        raise Unsupported("The gradient at the pixels is zero, NaN or infinite.")
    return attribution[0].permute(1, 2, 0).double().cpu().numpy()


def saliency(engine: Engine, image: np.ndarray, output: int) -> np.ndarray:
    """The size of the logit's gradient at the normalised input."""
    gradient = _gradient(engine, engine.tensor([image]), output).cpu()
    return _as_picture(gradient.abs() * engine.model.preprocess.std.cpu())


def integrated_gradients(engine: Engine, image: np.ndarray, output: int, steps: int) -> np.ndarray:
    """DeepExplain's right Riemann sum, from the colour that the model normalises to 0."""
    baseline = engine.model.preprocess.mean.to(engine.device)
    change = engine.tensor([image]) - baseline
    shares = (torch.arange(1, steps + 1, device=engine.device) / steps).view(-1, 1, 1, 1)
    total = torch.zeros_like(change)
    engine.room.in_parts(
        lambda part: total.add_(_gradient(engine, baseline + shares[part] * change, output).sum(0)),
        steps,
    )
    return _as_picture((change * total / steps).cpu())


def relevance(
    engine: Engine, image: np.ndarray, output: int, rule: Callable[..., Tensor]
) -> np.ndarray:
    """By a rule of `methods.relevance`, on the untouched network: fused layers hide their ReLUs."""
    preprocess, net = engine.placed
    pixels = engine.tensor([image])
    baseline = engine.model.preprocess.mean.to(engine.device).expand_as(pixels)
    with exact(engine.device):
        network = nn.Sequential(preprocess, Cut(net))
        return _as_picture(rule(network, pixels, baseline, output).cpu())


def occlusion(engine: Engine, masker: Masker, output: int) -> np.ndarray:
    """Each cell's importance, up to a constant: how low the logit falls without that cell alone.

    The logit is taken above the mean of all logits. Rescaling them, or moving them together,
    changes no decision, and so must not change the ranking.
    """
    images = (masker([cell]) for cell in range(masker.cells))
    logits = engine.logits(images, near=masker.pixels).astype(np.float64)
    return logits.mean(1) - logits[:, output]


def interaction(engine: Engine, masker: Masker, output: int) -> tuple[float, float]:
    """The logit's fall when well-spaced cells go together, and the sum of its falls for each."""
    cells = spaced_cells(masker.side)
    intact, joint = engine.logits([masker.pixels, masker(cells)])[:, output].astype(np.float64)
    single = engine.logits(map(masker, cells[:, None]), near=masker.pixels)[:, output]
    return intact - joint, np.sum(intact - single.astype(np.float64))
