"""Folders of recordings whose units are planted in known features."""

import numpy as np
import pandas as pd
from PIL import Image
from scipy.io import wavfile


def write_pictures(folder, count, side=64):
    """Smooth random pictures, some coarse and some fine."""
    rng, folder = np.random.default_rng(0), folder / "pictures"
    folder.mkdir(parents=True)
    for index in range(count):
        cells = rng.integers(0, 256, (*rng.integers(2, 24, 2), 3), dtype=np.uint8)
        picture = Image.fromarray(cells).resize((side, side), int(rng.choice([0, 3])))
        picture.save(folder / f"{index}.png")
    return [f"pictures/{index}.png" for index in range(count)]


def write_sounds(folder, count):
    folder.mkdir(parents=True, exist_ok=True)
    for index in range(count):
        noise = np.random.default_rng(index).integers(-9000, 9000, 500, np.int16)
        wavfile.write(folder / f"{index}.wav", 20_000, noise)
    return [f"{index}.wav" for index in range(count)]


def plant(features, units, noise, repeats, components=6):
    """Mixtures of the features' first components, with variance 1, plus noise on every trial."""
    rng, centred = np.random.default_rng(1), features - features.mean(axis=0)
    signal = np.linalg.eigh(centred @ centred.T)[1][:, -components:]
    signal = signal @ rng.normal(size=(components, units))
    return (signal / signal.std(axis=0))[..., None] + rng.normal(0, noise, (*signal.shape, repeats))


def write(folder, files, responses, regions, **units):
    pd.DataFrame({"file": files}).to_csv(folder / "stimuli.csv", index=False)
    table = pd.DataFrame({"unit": range(responses.shape[1]), "region": regions, **units})
    table.to_csv(folder / "units.csv", index=False)
    np.save(folder / "responses.npy", responses)
    return folder
