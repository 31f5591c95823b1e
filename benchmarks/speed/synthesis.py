"""Time `paper` synthesis beside plenoptic, on the same network, stage and images.

    pip install -e ".[speed]"
    python benchmarks/speed/synthesis.py

Each side gets the network cut at the stage, and a fresh process so that neither inherits the
other's settings. plenoptic is tried at several batch sizes and its best counts; seealike runs as
it does by default. Set-up is left out on both sides, since a real run has 24,000 steps.
"""

import argparse
import multiprocessing
import os
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import torch

import seealike
from seealike.methods.protocols import PROTOCOLS
from seealike.methods.synthesis import starting_noise, synthesize
from seealike.models import hardware
from seealike.models.engine import Engine
from seealike.stimuli.folders import load_images


def photos(count: int) -> list[np.ndarray]:
    items = load_images().items
    return [items[index % len(items)].pixels() for index in range(count)]


def clock() -> float:
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter()


def peak(batch: int) -> float:
    """The most GPU memory that was in use, in MB an image."""
    return torch.cuda.max_memory_allocated() / batch / 1e6


def time_plenoptic(options: argparse.Namespace, stage: str, batch: int) -> tuple:
    import plenoptic

    warnings.simplefilter("ignore")
    torch.backends.cudnn.benchmark = True
    network = seealike.load_model(options.model, not options.untrained).cut(stage)
    images = torch.from_numpy(np.stack(photos(batch))).permute(0, 3, 1, 2).contiguous() / 255
    metamer = plenoptic.Metamer(images.to(options.device), network.to(options.device))
    metamer.synthesize(2)
    began = clock()
    metamer.synthesize(1)
    steps = max(2, round(options.seconds / (clock() - began)))
    began = clock()
    metamer.synthesize(steps, stop_iters_to_check=10**9)
    return steps * batch / (clock() - began), peak(batch)


def time_seealike(options: argparse.Namespace, stage: str, half: bool) -> tuple:
    model = seealike.load_model(options.model, not options.untrained)
    engine = Engine(model, options.device)
    network = engine.synthesis_network(model.stage(stage)[1], half)
    images = engine.tensor(photos(engine.batch))
    start = torch.from_numpy(starting_noise(np.random.default_rng(0), images.shape))
    marks: list[float] = []

    class Enough(Exception):
        pass

    def advance(_: int) -> None:
        marks.append(clock())
        if len(marks) > 5 and marks[-1] - marks[2] > options.seconds:
            raise Enough

    try:
        synthesize(network, images, start, PROTOCOLS["paper"], None, advance, 400)
    except Enough:
        rate = (len(marks) - 3) * len(images) / (marks[-1] - marks[2])
        return rate, peak(len(images)), str(network)
    raise RuntimeError("--seconds is longer than a whole synthesis")


def alone(function, *arguments):
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"  # so that no import starts CUDA before a fork
    method = "forkserver" if sys.platform == "linux" else "spawn"
    multiprocessing.set_forkserver_preload(["timm", "seealike.methods.synthesis"])
    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
        return pool.submit(function, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", default="resnet50.tv_in1k")
    parser.add_argument("--untrained", action="store_true", help="skip the download")
    parser.add_argument("--stages", nargs="+", default=["layer2", "layer4"])
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--batches", nargs="+", type=int, help="to try plenoptic at")
    parser.add_argument("--seconds", type=float, default=3, help="of each timing")
    parser.add_argument("--rounds", type=int, default=3, help="the median counts")
    options = parser.parse_args()
    batches = options.batches or ([1, 2, 4, 8] if options.device == "cpu" else [128, 256, 512])
    device = torch.device(options.device)
    print(f"{options.model} on {hardware.describe_device(device)}, image-steps per second")
    print(f"{'stage':9} {'plenoptic':>9} {'batch':>5} {'seealike':>9} {'ratio':>6}  path")
    for stage in options.stages:
        tried = {batch: alone(time_plenoptic, options, stage, batch) for batch in batches}
        best = max(tried, key=tried.__getitem__)
        peer, ours = [tried[best]], {}
        for number in range(options.rounds):
            peer += [alone(time_plenoptic, options, stage, best)] if number else []
            for half in (True, False) if hardware.half_types(device) else (False,):
                *measured, path = alone(time_seealike, options, stage, half)
                ours.setdefault(path, []).append(measured)
        for path, rounds in ours.items():
            (theirs, their_peak), (mine, my_peak) = np.median(peer, 0), np.median(rounds, 0)
            path += f", {my_peak:.0f} MB an image to its {their_peak:.0f}" * bool(my_peak)
            print(f"{stage:9} {theirs:9.1f} {best:5} {mine:9.1f} {mine / theirs:6.2f}  {path}")


if __name__ == "__main__":
    main()
