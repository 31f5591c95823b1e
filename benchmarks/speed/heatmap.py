"""Time a BagNet's stride-1 heat map beside a pass of the plain network over each patch.

    python benchmarks/speed/heatmap.py

The weights are untrained, which does not change the work. The passes over patches are timed on a
random sample of the 50,176, both one at a time and in batches.
"""

import argparse
import time

import numpy as np
import torch
from torch.nn import functional as F

import seealike
from seealike.methods.evidence import Evidence
from seealike.models.engine import Engine
from seealike.models.hardware import exact

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("--model", default="bagnet33")
parser.add_argument("--patches", type=int, default=1000, help="in the one batch that is timed")
parser.add_argument("--rows", type=int, default=224, help="of the picture; fewer for a quick try")
parser.add_argument("--device")
options = parser.parse_args()

evidence = Evidence(Engine(seealike.load_model(options.model, pretrained=False), options.device))
image, q = seealike.load_images().items[0].pixels()[: options.rows], evidence.patch
# On one thread, processor time is the same figure without the waits for other programs.
alone = evidence.engine.device.type == "cpu" and torch.get_num_threads() == 1
clock = time.process_time if alone else time.perf_counter
evidence.fine(image[:8], [0])
began = clock()
ours = evidence.fine(image, [0])[0]
seconds = clock() - began
print(f"{options.model}, {torch.get_num_threads()} threads: seealike {seconds:.1f} s an image")

padded = F.pad(evidence.preprocess(evidence.engine.tensor([image])), [q // 2] * 4)
places = np.random.default_rng(0).integers(ours.shape, size=(options.patches, 2))
patches = torch.cat([padded[..., y : y + q, x : x + q] for y, x in places])
for batch, count in ((1, options.patches // 10), (options.patches, options.patches)):
    with exact(evidence.engine.device):
        evidence.net(patches[:batch])
        began = clock()
        theirs = torch.cat(
            [evidence.net(part)[:, 0] for part in patches[:count].split(batch)]
        ).cpu()
    whole = (clock() - began) * ours.size / count
    np.testing.assert_allclose(ours[*places[:count].T], theirs, atol=1e-4 * np.abs(ours).max())
    print(f"{batch} at a time: {whole:.0f} s, ratio {whole / seconds:.1f}; same values")
