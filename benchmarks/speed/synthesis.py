"""Time `paper` synthesis beside plenoptic, on the same network, stage and images.

    python benchmarks/speed/synthesis.py

Each side gets the network cut at the stage. plenoptic is tried at several batch sizes and its best
counts; seealike runs as it does by default. Set-up is left out on both sides, since a real run has
24,000 steps. Their optimisers differ, so the check is on the activations that they match.
"""

import io
import warnings
from contextlib import redirect_stderr

import numpy as np
import timing
import torch

import seealike
from seealike.methods.protocols import PROTOCOLS
from seealike.methods.synthesis import starting_noise, synthesize
from seealike.models import hardware
from seealike.models.engine import TOLERANCE, Engine

parser = timing.parser(
    __doc__,
    model="resnet50.tv_in1k",
    untrained=False,
    stages=["layer2", "layer4"],
    device="",
    seconds=2.0,
    rounds=2,
)
parser.add_argument("--batches", nargs="+", type=int, help="to try plenoptic at")


def photos(count):
    items = seealike.load_images().items
    return [items[index % len(items)].pixels() for index in range(count)]


def by_plenoptic(options, device, stage, batch):
    import plenoptic

    warnings.simplefilter("ignore")
    torch.backends.cudnn.benchmark = True
    network = seealike.load_model(options.model, not options.untrained).cut(stage)
    images = torch.from_numpy(np.stack(photos(batch))).permute(0, 3, 1, 2).contiguous() / 255
    metamer = plenoptic.Metamer(images.to(device), network.to(device))

    def take(steps):
        with redirect_stderr(io.StringIO()):  # its progress bar
            metamer.synthesize(steps, stop_iters_to_check=10**9)

    take(2)
    steps = max(2, round(options.seconds / timing.timed(lambda: take(1), 1, 1).seconds))
    side = timing.timed(lambda: take(steps), steps * batch, 1)
    with hardware.exact(device):
        answer = network(images[:1].to(device)).cpu().numpy()
    return side._replace(answer=answer, setting=f"plenoptic, batch {batch}")


def by_seealike(options, stage, half):
    model = seealike.load_model(options.model, not options.untrained)
    engine = Engine(model, options.device)
    network = engine.synthesis_network(model.stage(stage)[1], half)
    images = engine.tensor(photos(engine.batch))
    start = torch.from_numpy(starting_noise(np.random.default_rng(0), images.shape))
    marks = []

    class Enough(Exception):
        pass

    def advance(_):
        marks.append(timing.clock())
        if len(marks) > 5 and marks[-1] - marks[2] > options.seconds:
            raise Enough

    try:
        synthesize(network, images, start, PROTOCOLS["paper"], None, advance, 400)
    except Enough:
        with hardware.exact(engine.device):
            answer = network(images)[:1].float().cpu().numpy(), TOLERANCE[network.dtype][0]
        seconds = (marks[-1] - marks[2]) / (len(marks) - 3) / len(images)
        return timing.Side(seconds, answer, str(network))
    raise RuntimeError("--seconds is longer than a whole synthesis")


def rows(options):
    device = torch.device(options.device or ("cuda" if torch.cuda.is_available() else "cpu"))
    batches = options.batches or ([1, 2, 4, 8] if device.type == "cpu" else [128, 256, 512])
    targets = {True: 4, False: 2} if device.type == "cpu" else {True: 5, False: None}
    for stage in options.stages:
        tried = {
            batch: timing.side(by_plenoptic, options, device, stage, batch) for batch in batches
        }
        best = min(tried, key=lambda batch: tried[batch].seconds)
        peer, ours = [tried[best]], {}
        for number in range(options.rounds):
            peer += [timing.side(by_plenoptic, options, device, stage, best)] if number else []
            for half in (True, False) if hardware.half_types(device) else (False,):
                ours.setdefault(half, []).append(timing.side(by_seealike, options, stage, half))
        theirs = timing.fastest(peer)
        for half, sides in ours.items():
            found, limit = (mine := timing.fastest(sides)).answer
            error = np.linalg.norm(found - theirs.answer) / np.linalg.norm(theirs.answer)
            assert error <= limit, error
            work, check = f"Synthesis at {stage}, an image-step", f"activations within {error:.0e}"
            yield timing.Row(work, mine, theirs, targets[half], check)


if __name__ == "__main__":
    timing.show(rows(parser.parse_args()))
