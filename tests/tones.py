"""Recordings whose "word" is their pitch, and small networks that hear it."""

import numpy as np
import torch
from scipy.io import wavfile
from torch import nn

import seealike

PITCHES = {"hum": 300, "buzz": 800, "peep": 2000, "hiss": 5000}
PANEL = [f"{__file__}:listener_{letter}" for letter in "abc"]
QUICK = {
    "metamers.images": 4,
    "metamers.steps": 32,
    "metamers.first_step": 2,
    "metamers.stages": "stem",
    "metamers.null_images": 16,
    "metamers.panel": PANEL,
}


def write_tones(folder, count=24, rate=16_000):
    rng = np.random.default_rng(0)
    for index in range(count):
        word = list(PITCHES)[index % 4]
        time = np.arange(int(rate * 2.1)) / rate
        gate = np.repeat(rng.random(21) < 0.5, rate // 10)
        tone = gate * np.sin(2 * np.pi * PITCHES[word] * rng.uniform(0.95, 1.05) * time)
        (folder / word).mkdir(parents=True, exist_ok=True)
        wavfile.write(folder / word / f"speaker{index // 4}.wav", rate, (9000 * tone).astype("i2"))
    return folder


class Power(nn.Module):
    def forward(self, waves):
        return nn.functional.avg_pool1d(waves.square(), 100).add(1e-12).sqrt()


def filter_bank(taps=40):
    """The loudness around each pitch over time, and then over the clip."""
    bank = nn.Conv1d(1, 4, taps, 3, bias=False)
    phases = 2 * torch.pi * torch.tensor([*PITCHES.values()])[:, None] * torch.arange(taps) / 20_000
    bank.weight.data = (phases.sin() * torch.hann_window(taps))[:, None]
    net = nn.Sequential(
        nn.Unflatten(1, (1, -1)), bank, Power(), nn.AdaptiveAvgPool1d(1), nn.Flatten()
    )
    return seealike.Model(net, modality="audio", classes=tuple(PITCHES), stages={"stem": "2"})


def listener_a():
    return filter_bank(50)


def listener_b():
    return filter_bank(60)


def listener_c():
    return filter_bank(70)


def small_coch():
    """Untrained, on the cochleagram."""
    net = nn.Sequential(nn.AvgPool2d((8, 390)), nn.Flatten(), nn.LayerNorm(26), nn.Linear(26, 4))
    stages = {"cochleagram": "0:input"}
    return seealike.Model(net, front_end="cochleagram", classes=tuple(PITCHES), stages=stages)


def run(data, out, settings=(), **arguments):
    models = {"bank": f"{__file__}:filter_bank"}
    return seealike.run(
        models=models, data=data, out=out, settings=QUICK | dict(settings), **arguments
    )
