"""Time a BagNet's stride-1 heat map beside a pass of the plain network over each patch.

    python benchmarks/speed/heatmap.py

The weights are untrained, which does not change the work. The passes over patches are timed on a
random sample of the 50,176, both one at a time and in one batch of `--patches`. Fewer `--rows` of
the picture make a quick try.
"""

import numpy as np
import timing
import torch
from torch.nn import functional as F

import seealike
from seealike.methods.evidence import Evidence
from seealike.models.engine import Engine
from seealike.models.hardware import exact

parser = timing.parser(__doc__, model="bagnet33", patches=1000, rows=224, device="")


def prepare(options):
    engine = Engine(seealike.load_model(options.model, pretrained=False), options.device)
    return Evidence(engine), seealike.load_images().items[0].pixels()[: options.rows]


def by_seealike(options):
    evidence, image = prepare(options)
    evidence.fine(image[:8], [0])
    return timing.timed(lambda: evidence.fine(image, [0])[0], rounds=1)


def by_patches(options, places, batch):
    evidence, image = prepare(options)
    q, share = evidence.patch, len(places) / image[..., 0].size
    padded = F.pad(evidence.preprocess(evidence.engine.tensor([image])), [q // 2] * 4)
    parts = torch.cat([padded[..., y : y + q, x : x + q] for y, x in places]).split(batch)

    def work():
        return torch.cat([evidence.net(part)[:, 0] for part in parts]).cpu().numpy()

    with exact(evidence.engine.device):
        return timing.timed(work, share, 2, f"PyTorch, batch {batch}")


def rows(options):
    ours = timing.side(by_seealike, options)
    places = np.random.default_rng(0).integers(ours.answer.shape, size=(options.patches, 2))
    for batch, some in ((1, places[: options.patches // 10]), (options.patches, places)):
        theirs, limit = timing.side(by_patches, options, some, batch), np.abs(ours.answer).max()
        np.testing.assert_allclose(ours.answer[*some.T], theirs.answer, atol=1e-4 * limit)
        yield timing.Row(f"{options.model}'s heat map at stride 1", ours, theirs, 8, "same values")


if __name__ == "__main__":
    timing.show(rows(parser.parse_args()))
