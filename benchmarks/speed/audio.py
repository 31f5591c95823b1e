"""Time audio synthesis beside a plain loop that makes one clip at a time.

    python benchmarks/speed/audio.py

The loop follows the paper's description: the cochleagram at the full sample rate, in float32. It
is given the network cut at the stage. The weights are untrained, which does not change the time.
"""

import argparse
import time
from dataclasses import replace

import numpy as np
import torch

import plain_hearing
import seealike
from seealike.methods.protocols import PROTOCOLS
from seealike.methods.synthesis import synthesize
from seealike.models.engine import Engine
from seealike.models.hearing import probe_sounds
from seealike.models.hooks import Cut

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("--model", choices=["cochresnet50", "cochcnn9"], default="cochresnet50")
parser.add_argument("--stages", nargs="+", default=["cochleagram", "depth2", "depth4"])
parser.add_argument("--device")
for name, default in {"clips": 4, "steps": 4}.items():
    parser.add_argument(f"--{name}", type=int, default=default)
options = parser.parse_args()

engine = Engine(seealike.load_model(options.model, pretrained=False), options.device)
references = probe_sounds(options.clips).to(engine.device)
start = 0.01 * torch.randn(references.shape, generator=torch.Generator().manual_seed(0))
protocol = replace(PROTOCOLS["paper"], steps=options.steps)


def plain(cut: Cut, steps: int) -> np.ndarray:
    clip = start[:1].to(engine.device)
    target = cut(plain_hearing.cochleagram(references[:1]))
    for step in range(steps):
        loss = (
            cut(plain_hearing.cochleagram(clip.requires_grad_())) - target
        ).norm() / target.norm()
        (gradient,) = torch.autograd.grad(loss, clip)
        move = (
            replace(protocol, steps=steps).step_length(step) * gradient / (gradient.norm() + 1e-10)
        )
        clip = (clip.detach() - move).clamp(-1, 1)
    return clip.cpu().numpy()


def timed(work, *arguments, **keywords) -> float:
    began = time.perf_counter()
    work(*arguments, **keywords)
    return time.perf_counter() - began


print(f"{options.model} on {engine.device}, {torch.get_num_threads()} threads; clip-steps a second")
for name, site in map(engine.model.stage, options.stages):
    cut = Cut(engine.placed[1], site, open_relu=True)
    expected, theirs = plain(cut, 1), options.steps / timed(plain, cut, options.steps)
    for half in (False, True):
        network = engine.synthesis_network(site, half)
        first = synthesize(network, references, start, replace(protocol, steps=1), bounds=(-1, 1))[
            0
        ]
        assert half or np.linalg.norm(first[:1] - expected) < 0.05  # of a step of length 1
        seconds = timed(synthesize, network, references, start, protocol, bounds=(-1, 1))
        ours = options.steps * options.clips / seconds
        print(
            f"{name}, {network}: seealike {ours:.1f}, plain {theirs:.1f}, ratio {ours / theirs:.1f}"
        )
