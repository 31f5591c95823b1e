"""Time one stage's score against brainscore-vision's own pipeline, on made-up recordings.

python benchmarks/speed/brain.py --images 100 --stage layer3
"""

import argparse
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import torch
from brainscore_vision.model_helpers.activations import pytorch
from brainscore_vision.model_helpers.brain_transformation import ModelCommitment
from PIL import Image

import seealike
from seealike.benchmarks.brain_library import guarded, on_screen, own_region
from seealike.methods.embedding import embed
from seealike.models.engine import Engine
from seealike.stimuli.recordings import Recordings

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--model", default="resnet18.a1_in1k")
parser.add_argument("--stage", default="layer3", help="a module's name")
parser.add_argument("--images", type=int, default=100)
parser.add_argument("--units", type=int, default=16)
options = parser.parse_args()

model, rng = seealike.load_model(options.model), np.random.default_rng(0)
engine, site = Engine(model, "cpu"), model.stage(options.stage)[1]
with tempfile.TemporaryDirectory() as scratch:
    names = [f"{index:05}" for index in range(options.images)]
    files = [Path(scratch, f"{name}.png") for name in names]
    for file in files:
        cells = rng.integers(0, 256, (*rng.integers(2, 24, 2), 3), dtype=np.uint8)
        Image.fromarray(cells).resize((224, 224)).save(file)

    start = time.perf_counter()
    activations = engine.activations((on_screen(file, 1) for file in files), site)
    features = embed(activations, len(files), Path(scratch))
    ours = time.perf_counter() - start

    signal = features @ rng.normal(size=(features.shape[1], options.units))
    responses = (signal / signal.std(axis=0))[..., None] + rng.normal(size=(*signal.shape, 4))
    units = np.arange(options.units)
    made = Recordings("", (*files,), (*names,), ("",) * len(names), responses, {"IT": units}, units)
    region = own_region("IT", made, None, 8)
    ceiling = region.ceiling  # both would compute it alike, so neither is charged for it
    region.benchmark._ceiling_func, region.benchmark.timebins = lambda: ceiling, [(70, 170)]

    start = time.perf_counter()
    r = region.predict(names, features)[0].mean()
    ours += time.perf_counter() - start

    start = time.perf_counter()
    with guarded(), torch.no_grad():
        reader = partial(pytorch.load_preprocess_images, image_size=224)
        wrapper, layer = pytorch.PytorchWrapper(model.net, reader), options.stage
        score = region.benchmark(ModelCommitment("", wrapper, [layer], None, {"IT": layer}))
    theirs = time.perf_counter() - start

same = "same" if abs(r - float(score.raw)) < 1e-3 else "DIFFERENT"
print(f"seealike {ours:.1f} s, brainscore-vision {theirs:.1f} s: {theirs / ours:.1f} times as fast")
print(f"{same} correlation: {r:.5f} and {float(score.raw):.5f}; {torch.get_num_threads()} threads")
