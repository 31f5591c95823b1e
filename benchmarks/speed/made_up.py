"""Inputs of any size for timing: stimuli, and answers and recordings that are drawn at random."""

import shutil

import numpy as np
import pandas as pd
from PIL import Image

from seealike.stimuli.folders import load_images


def write_stimuli(data, classes, count, folder):
    """`count` different stimuli of the commonest classes, as a table of `file` and `label`."""
    source = load_images(data)
    labels = pd.Series([i.label for i in source.items]).value_counts().index[:classes]
    items, written, boxes = [item for item in source.items if item.label in labels], [], []
    for number in range(count):
        turn, index = divmod(number, len(items))
        item = items[index]
        suffix = ".png" if source.modality == "vision" else item.path.suffix
        file = folder / item.label / f"{number}{suffix}"
        file.parent.mkdir(parents=True, exist_ok=True)
        if source.modality == "vision":
            Image.fromarray(np.roll(item.pixels("squash"), divmod(turn, 224), (0, 1))).save(file)
            boxes += [(file.relative_to(folder), *box, 224, 224) for box in item.boxes]
        elif turn:
            raise SystemExit(f"{data} has fewer than {count} sounds of these words.")
        else:
            shutil.copy(item.path, file)
        written.append((file, item.label))
    if boxes:
        columns = ["file", "x0", "y0", "x1", "y1", "frame_width", "frame_height"]
        pd.DataFrame(boxes, columns=columns).to_csv(folder / "boxes.csv", index=False)
    return pd.DataFrame(written, columns=["file", "label"])


def write_answers(stimuli, folder, observers=10):
    """Trials in model-vs-human's layout, right four times in five."""
    rng, labels = np.random.default_rng(0), stimuli["label"]
    folder.mkdir()
    for observer in (f"subject-{number:02}" for number in range(observers)):
        trials = {
            "subj": observer,
            "object_response": labels.where(rng.random(len(labels)) < 0.8, "na"),
            "category": labels,
            "imagename": [file.name for file in stimuli["file"]],
        }
        pd.DataFrame(trials).to_csv(folder / f"timing_{observer}_session_1.csv", index=False)


def write_recordings(stimuli, folder, units=16):
    """Of one region in two participants, with three repetitions."""
    rng = np.random.default_rng(0)
    folder.mkdir()
    stimuli[["file"]].to_csv(folder / "stimuli.csv", index=False)
    regions = pd.DataFrame({"region": "IT", "participant": np.arange(units) % 2})
    regions.to_csv(folder / "units.csv", index=False)
    signal, noise = (rng.normal(size=(len(stimuli), units, repeats)) for repeats in (1, 3))
    np.save(folder / "responses.npy", signal + noise)
