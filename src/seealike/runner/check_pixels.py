"""Evidence that a model is being fed pixels on another scale than it was trained with."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from scipy import special, stats
from torch import Tensor, nn

from seealike.benchmarks.job import Job
from seealike.core.labels import imagenet
from seealike.models.spec import NORMALIZATIONS
from seealike.stimuli.folders import load_images
from seealike.stimuli.sets import Item

# A first batch norm sees this share of its ImageNet contrast in the sample's plain backgrounds.
# It was 0.46 to 0.56 in three ResNets, a DenseNet, an EfficientNet and a MobileNet.
SAMPLE_CONTRAST = 0.51
CONTRAST_WITHIN = 1.6  # neighbouring conventions are a factor of 2 apart


def better_convention(job: Job, items: Sequence[Item]) -> str:
    """Show the images as other conventions would. Says which does clearly better, if one does."""
    engine, readout, preprocess = job.engine, job.readout, job.engine.model.preprocess
    true = readout.answers == np.array([item.label for item in items])[:, None]

    def shown_as(mean: Tensor, std: Tensor, bgr: bool, pixels: Tensor) -> Tensor:
        normalised = ((pixels.flip(1) if bgr else pixels) - mean.to(pixels)) / std.to(pixels)
        return engine.network()(normalised * preprocess.std.to(pixels) + preprocess.mean.to(pixels))

    def log_probabilities(mean: object, std: object, bgr: bool = False) -> np.ndarray:
        shift, scale = (torch.tensor(values).view(-1, 1, 1) for values in (mean, std))
        work = partial(shown_as, shift, scale, bgr)
        logits = np.concatenate(list(engine.map(work, (item.pixels() for item in items))))
        return special.log_softmax(readout.evidence(np.nan_to_num(logits)), axis=1)[true]

    used = (preprocess.recipe["mean"], preprocess.recipe["std"])
    options: dict[str, tuple] = {f"'{n}'": NORMALIZATIONS[n] for n in ("imagenet", "half", "none")}
    options |= {"pixels of 0 to 255": (0.0, 1 / 255), "BGR order": (*used, True)}
    own = log_probabilities(*used)
    gains = {name: log_probabilities(*option) - own for name, option in options.items()}
    best = max(gains, key=lambda name: gains[name].mean())
    if (
        gains[best].mean() > 0.25
        and stats.wilcoxon(gains[best], alternative="greater").pvalue < 1e-3
    ):
        times = min(np.exp(gains[best].mean()), 999)
        return f"With {best}, the true classes become {times:.3g} times as probable."
    return ""


def wrong_contrast(job: Job, items: Sequence[Item]) -> str:
    """Compare what the first batch norm sees with what it saw in training.

    This catches networks that tolerate a wrong scale well enough to keep their accuracy.
    """
    model = job.engine.model
    weighted = [(n, m) for n, m in model.net.named_modules() if [*m.parameters(recurse=False)]]
    path, norm = weighted[1] if len(weighted) > 1 else ("", None)
    if not isinstance(norm, nn.BatchNorm2d) or norm.running_var is None:
        return ""
    on_imagenet = set(model.classes) >= set(imagenet())
    images = [item.pixels() for item in (load_images().items if on_imagenet else items)]
    seen = np.stack([*job.engine.activations(images[:48], model.stage(f"{path}:input")[1])])
    variance = seen.reshape(len(seen), norm.num_features, -1).var((0, 2))
    trained = norm.running_var.cpu().numpy()
    if not (trained > 1e-6).any() or (trained == 1).all():  # it never saw any
        return ""
    ratio = np.sqrt(np.median((variance / (trained + 1e-12))[trained > 1e-6]))
    ratio /= SAMPLE_CONTRAST if on_imagenet else 1
    if 1 / CONTRAST_WITHIN < ratio < CONTRAST_WITHIN:
        return ""
    wanted = model.preprocess.std.mean().item() * ratio
    nearest = min(
        ("imagenet", "half", "none"), key=lambda n: abs(np.log(NORMALIZATIONS[n][1][0] / wanted))
    )
    return (
        f"Its first batch norm sees {ratio:.2g} times the contrast that it saw in training, which "
        f"points to an SD near {wanted:.2g}; the nearest convention is '{nearest}'."
    )
