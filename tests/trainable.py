"""Tiny networks that learn the planted pictures in a moment. `trainable.py:NAME` loads one."""

import os
import signal
from collections import OrderedDict

from torch import nn

import seealike

BRIEF = {"epochs": 3, "batch": 8, "learning_rate": 0.05, "precision": "float32"}


def source(name):
    return f"{__file__}:{name}"


def train(folder, data, model="small", device="cpu", **settings):
    """Train into `folder` from a recipe that has only the defaults."""
    recipe = folder.with_suffix(".toml")
    recipe.touch()
    settings = BRIEF | {"model": source(model), "augmentation": "none"} | settings
    return seealike.train(recipe, data=data, out=folder, settings=settings, device=device)


def _wrap(*between):
    layers = OrderedDict(
        conv1=nn.Conv2d(3, 8, 4, 4),
        relu1=nn.ReLU(),
        conv2=nn.Conv2d(8, 8, 3, padding=1),
        between=nn.Sequential(*between, nn.Identity()),
        relu2=nn.ReLU(),
        pool=nn.AdaptiveAvgPool2d(1),
        flatten=nn.Flatten(),
        fc=nn.Linear(8, 2),
    )
    return seealike.Model(nn.Sequential(layers), normalization="imagenet", input_size=32)


class Killer(nn.Module):
    """Kills its process, with no chance to tidy up, at the training pass that KILL_AT counts."""

    passes = 0

    def forward(self, x):
        self.passes += self.training
        if str(self.passes) == os.environ.get("KILL_AT"):
            os.kill(os.getpid(), signal.SIGKILL)
        return x


def small():
    return _wrap(nn.BatchNorm2d(8), nn.Dropout(0.1), Killer())


def plain():
    """No layer looks at the rest of its batch, or draws anything."""
    return _wrap()
