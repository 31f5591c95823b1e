"""Small data sets and networks whose right scores are known. `planted.py:NAME` loads one."""

import csv

import numpy as np
import torch
from PIL import Image
from torch import nn
from torch.nn import functional as F

import seealike
from seealike.core.labels import CATEGORIES

COLOURS = {
    "ruby": (230, 30, 30),
    "jade": (30, 230, 30),
    "navy": (30, 30, 230),
    "gold": (200, 200, 0),
}
CLASSES = tuple(COLOURS)
HUES = F.normalize(torch.tensor([[2.0, -1, -1], [-1, 2, -1], [-1, -1, 2], [1, 1, -2]]), dim=1)
CORNERS = [(0, 0), (10, 0), (20, 1), (0, 10), (20, 11), (1, 20), (10, 20), (20, 20)]
PATCH = 32, 64  # the rows, and the columns, that `one_patch` reads


def source(name):
    return f"{__file__}:{name}"


QUICK = {
    "metamers.images": 4,
    "metamers.steps": 24,
    "metamers.first_step": 16,
    "metamers.momentum": 0,
    "metamers.stages": "stem,depth1",
    "metamers.panel": [source(f"observer_{letter}") for letter in "abcd"],
    "masking.images": 8,
    "masking.fill": "grey",
    "masking.ig_steps": 2,
    "masking.interaction": False,
    "scrambling.images": 16,
    "scrambling.grids": "2,4",
    "scrambling.phases": 180,
}


def run(names, settings=(), **arguments):
    """A quick run of planted models under their short names."""
    models = {name: source(name) for name in names} if isinstance(names, list) else names
    return seealike.run(models=models, settings=QUICK | dict(settings), device="cpu", **arguments)


def value(results, model, metric, condition="", benchmark=None):
    """The one row of scores that matches."""
    rows = results.scores.query("model == @model and metric == @metric and condition == @condition")
    (row,) = (rows if benchmark is None else rows[rows["benchmark"] == benchmark]).itertuples()
    return row


def _write(folder, pictures):
    rows = [["file", "x0", "y0", "x1", "y1"]]
    for index, (label, pixels, box) in enumerate(pictures):
        (folder / label).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(folder / label / f"{index}.png")
        rows.append([f"{label}/{index}.png", *box])
    with (folder / "boxes.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return folder


def write_blobs(folder, count=32, corner=None, side=64):
    rng, pictures = np.random.default_rng(0), []
    for index in range(count):
        label = CLASSES[index % 4]
        pixels = rng.normal(128, 3, (28, 28, 3)).repeat(8, 0).repeat(8, 1)
        x, y = corner or 8 * np.array(CORNERS[index // 4 % 8])
        pixels[y : y + side, x : x + side] = np.add(COLOURS[label], rng.normal(0, 12, 3))
        pictures.append((label, pixels, (x, y, x + side - 1, y + side - 1)))
    return _write(folder, pictures)


def write_layouts(folder):
    """A tint all over, and one bright quadrant."""
    rng, pictures = np.random.default_rng(0), []
    for index in range(32):
        pixels = rng.normal(100, 3, (224, 224, 3)) + 25 * HUES[index % 4].numpy()
        y, x = (112 * place for place in divmod(index % 4, 2))
        pixels[y : y + 112, x : x + 112] += 90
        pictures.append((CLASSES[index % 4], pixels, (x, y, x + 111, y + 111)))
    return _write(folder, pictures)


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, pixels):
        return self.function(pixels)


def wrap(net, **fields):
    net = net if isinstance(net, nn.Module) else Function(net)
    return seealike.Model(net, normalization="none", classes=CLASSES, **fields)


def hue(pixels):
    return 50 * pixels.mean((2, 3)) @ HUES.T.to(pixels)


def one_patch():
    return wrap(lambda x: hue(x[..., slice(*PATCH), slice(*PATCH)]) + torch.tensor([0, 0, 0, 0.1]))


def bag():
    """Ignores the arrangement."""
    return wrap(hue)


def quadrants(pixels):
    return 20 * F.adaptive_avg_pool2d(pixels, 2).mean(1).flatten(1)


def layout():
    """Reads nothing but the arrangement."""
    return wrap(quadrants)


def collapsing():
    """A bag of features, until it meets any edge that the intact pictures lack."""

    def forward(pixels):
        steps = (pixels[..., 1:] - pixels[..., :-1]).abs().mean((1, 2))
        disturbed = (steps > 0.05).sum(1, keepdim=True) > 1
        return torch.where(disturbed, torch.tensor([9.0, 0, 0, 0]), hue(pixels))

    return wrap(forward)


def hue_net(cell=8, gain=50.0):
    """Each channel fires on one hue, so the CAM of a class is the box of its colour."""
    net = nn.Sequential(
        nn.Conv2d(3, 4, cell, cell, bias=False),
        nn.LeakyReLU(0.01),
        nn.Conv2d(4, 4, 1, bias=False),
        nn.BatchNorm2d(4),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(4, 4, bias=False),
    )
    with torch.no_grad():
        net[0].weight.copy_(HUES[..., None, None].expand(4, 3, cell, cell) / cell**2)
        net[2].weight.copy_(torch.eye(4)[..., None, None])
        net[6].weight.copy_(gain * torch.eye(4))
    return net


def conv():
    return wrap(hue_net())


def coarse():
    return wrap(hue_net(cell=56))


def rescaled():
    return wrap(hue_net(gain=50 / 1024))


def shuffled_head():
    net = hue_net()
    net[6].weight.data = net[6].weight.data.roll(1, 0)
    return wrap(net)


def constant():
    return wrap(lambda pixels: 0 * hue(pixels) + torch.tensor([1.0, 0, 0, 0]))


class _Noisy(torch.autograd.Function):
    @staticmethod
    def forward(ctx, pixels):
        return pixels.clone()

    @staticmethod
    def backward(ctx, gradient):
        return torch.randn(gradient.shape, generator=torch.Generator().manual_seed(0))


def noisy_gradients():
    return wrap(nn.Sequential(Function(_Noisy.apply), *hue_net()))


def dead_late():
    """The same function as `conv`, but no gradient passes back from its second layer."""
    layers = list(hue_net())
    return wrap(nn.Sequential(*layers[:2], Function(lambda x: x.detach() + 0 * x), *layers[2:]))


def broken():
    raise RuntimeError("this model does not load")


def observer_a():
    return wrap(hue_net(cell=16))


def observer_b():
    return wrap(hue_net(cell=28))


def observer_c():
    return wrap(hue_net(cell=32))


def observer_d():
    return wrap(hue_net(cell=112))


def sixteen(cell=8):
    """`hue_net`, answering with four of the 16 categories. The other twelve never win."""
    net = nn.Sequential(*hue_net(cell), Function(lambda logits: F.pad(logits, (0, 12), value=-99)))
    return seealike.Model(net, normalization="none", classes=CATEGORIES)


def sixteen_coarse():
    return sixteen(56)


def sixteen_a():
    return sixteen(16)


def sixteen_b():
    return sixteen(28)


def sixteen_c():
    return sixteen(32)


CONCEPTS = torch.eye(4).repeat_interleave(4, 1) * torch.linspace(1, 2, 16)  # over 16 channels


def write_mixtures(folder, count=120):
    """A large square in the colour of the class, and smaller ones in some of the others."""
    rng, pictures = np.random.default_rng(0), []
    for index in range(count):
        pixels = rng.normal(128, 3, (7, 7, 3))
        cells = np.split(
            rng.permutation(49), np.cumsum([rng.integers(7, 12), *rng.integers(0, 5, 3)])
        )
        for shift in range(4):
            pixels.reshape(49, 3)[cells[shift]] = COLOURS[CLASSES[(index + shift) % 4]]
        pictures.append((CLASSES[index % 4], pixels.repeat(32, 0).repeat(32, 1), (0, 0, 9, 9)))
    return _write(folder, pictures)


def concept_net(shift=0.0):
    """Each colour adds its own row of CONCEPTS to the map. `shift` makes the map negative."""
    net = nn.Sequential(
        nn.Conv2d(3, 4, 32, 32),
        nn.ReLU(),
        nn.Conv2d(4, 16, 1),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(16, 4),
    )
    with torch.no_grad():
        net[0].weight.copy_(hue_net(32)[0].weight), net[0].bias.fill_(-0.4)
        net[2].weight.copy_(CONCEPTS.T[..., None, None]), net[2].bias.fill_(shift)
        net[5].weight.copy_(50 * CONCEPTS / CONCEPTS.square().sum(1, keepdim=True))
        net[5].bias.copy_(0.25 - shift * net[5].weight.sum(1))
    return net


def concepts():
    return wrap(concept_net())


def signed_concepts():
    return wrap(concept_net(-0.1))


FEW_CONCEPTS = {"concepts.concepts": 4, "concepts.counts": "1,4", "concepts.seeds": 1}
