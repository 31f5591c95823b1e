"""Time audio synthesis beside a plain loop that makes one clip at a time.

    python benchmarks/speed/audio.py

The loop follows the paper's description: the cochleagram at the full sample rate, in float32. It
is given the network cut at the stage. The weights are untrained, which does not change the time.
"""

from dataclasses import replace

import numpy as np
import timing
import torch

import plain_hearing
import seealike
from seealike.methods.protocols import PROTOCOLS
from seealike.methods.synthesis import synthesize
from seealike.models.engine import Engine
from seealike.models.hearing import probe_sounds
from seealike.models.hooks import Cut

parser = timing.parser(
    __doc__, stages=["cochleagram", "depth2", "depth4"], device="", clips=4, steps=4
)
parser.add_argument("--model", choices=["cochresnet50", "cochcnn9"], default="cochresnet50")


def prepare(options, stage):
    engine = Engine(seealike.load_model(options.model, pretrained=False), options.device)
    references = probe_sounds(options.clips).to(engine.device)
    start = 0.01 * torch.randn(references.shape, generator=torch.Generator().manual_seed(0))
    return engine, engine.model.stage(stage)[1], references, start


def by_loop(options, stage):
    engine, site, references, start = prepare(options, stage)
    cut = Cut(engine.placed[1], site, open_relu=True)

    def loop(steps):
        clip, protocol = start[:1].to(engine.device), replace(PROTOCOLS["paper"], steps=steps)
        target = cut(plain_hearing.cochleagram(references[:1]))
        for step in range(steps):
            error = cut(plain_hearing.cochleagram(clip.requires_grad_())) - target
            (gradient,) = torch.autograd.grad(error.norm() / target.norm(), clip)
            move = protocol.step_length(step) * gradient / (gradient.norm() + 1e-10)
            clip = (clip.detach() - move).clamp(-1, 1)
        return clip.cpu().numpy()

    first = loop(1)
    side = timing.timed(lambda: loop(options.steps), options.steps, 1, "a plain loop")
    return side._replace(answer=first)


def by_seealike(options, stage, half):
    engine, site, references, start = prepare(options, stage)
    network = engine.synthesis_network(site, half)

    def make(steps):
        protocol = replace(PROTOCOLS["paper"], steps=steps)
        return synthesize(network, references, start, protocol, bounds=(-1, 1))[0]

    first, units = make(1)[:1], options.steps * options.clips
    return timing.timed(lambda: make(options.steps), units, 1, str(network))._replace(answer=first)


def rows(options):
    for stage in options.stages:
        theirs = timing.side(by_loop, options, stage)
        for half in (False, True):
            ours = timing.side(by_seealike, options, stage, half)
            error = np.linalg.norm(ours.answer - theirs.answer)  # of a step of length 1
            assert half or error < 0.05
            work = f"{options.model} at {stage}, a clip-step"
            yield timing.Row(work, ours, theirs, check=f"first step within {error:.0e}")


if __name__ == "__main__":
    timing.show(rows(parser.parse_args()))
