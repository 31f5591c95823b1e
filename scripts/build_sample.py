"""Rebuild the embedded sample from Debian's tuxpaint-stamps-default (2022.06.04-1).

    apt-get install tuxpaint-stamps-default
    python scripts/build_sample.py /usr/share/tuxpaint/stamps src/seealike/stimuli/sample

A stamp is listed if it is a photograph of one object of one ImageNet class, at least about 100
pixels long. No network under test had a say in the choice.
"""

import argparse
import csv
from pathlib import Path

import numpy as np
from PIL import Image

from seealike.core.keys import rng_for
from seealike.core.labels import display, wnids_of
from seealike.core.media import SIZE

SEED = 0
STAMPS = {
    "animals/birds": {
        "crowned_crane": "n02012849", "drake": "drake", "gander": "goose", "hen": "hen",
        "ostrich": "ostrich", "peacock": "peacock", "pelican": "pelican",
        "penguin": "king penguin", "pink_flamingo": "flamingo", "rainbow-lorikeet": "lorikeet",
        "rooster": "cock", "tucan": "toucan", "vulture": "vulture",
    },
    "animals/fish": {"lionfish": "lionfish", "lobster": "spiny lobster"},
    "animals/insects": {
        "Brown_slug": "slug", "Woodlouse": "isopod", "grasshopper": "grasshopper",
        "mantis": "mantis",
    },
    "animals/lizards": {"iguana": "common iguana"},
    "animals/mammals": {
        "apes/chimp": "chimpanzee", "apes/gorilla": "gorilla", "aquatic/otter": "otter",
        "aquatic/sea_lion": "sea lion", "badger": "badger", "bears/european-bear": "brown bear",
        "bovines/bison": "bison", "bovines/ram": "ram", "camel/dromedary": "Arabian camel",
        "cats/lion-2": "lion", "cats/tiger_sumatran": "tiger", "dogs/dingo": "dingo",
        "dogs/fox": "red fox", "elephant": "African elephant", "equines/zebra": "zebra",
        "hippopotamus": "hippopotamus", "pig": "hog", "rodents/beaver": "beaver",
        "rodents/marmot": "marmot",
    },
    "animals/marsupials": {"koala": "koala", "wombat": "wombat"},
    "food": {
        "fruit/Strawberry2": "strawberry", "fruit/cherimoya": "custard apple",
        "fruit/lemon": "lemon", "fruit/pineapple": "pineapple", "vegetables/broccoli": "broccoli",
        "vegetables/corn": "corn",
    },
    "hobbies": {
        "binoculars": "binoculars", "camera_35mm": "reflex camera", "music/brass/trumpet": "cornet",
        "music/percussion/drum_tomtom_floor": "drum", "music/string/cello": "cello",
        "music/string/guitar_classical": "acoustic guitar",
        "music/string/guitar_electric": "electric guitar", "music/string/violin": "violin",
    },
    "household": {
        "dishes/pitcher_small": "pitcher", "tools/hammer": "hammer", "wheelie_bin": "ashcan",
    },
    "medical": {"bandage_adhesive": "Band Aid", "stethoscope": "stethoscope"},
    "military": {"vehicles/f22_raptor": "warplane"},
    "plants": {"mushrooms/cep": "bolete"},
    "seasonal": {"candle": "candle"},
    "sports": {"basketball": "basketball", "soccer": "soccer ball"},
    "town": {"usps_mailbox": "mailbox"},
    "vehicles": {
        "auto/truck": "pickup", "cycle/pink_tricycle": "tricycle",
        "emergency/firetruck": "fire engine", "flight/balloon360": "balloon",
        "flight/planes/747": "airliner", "garbagetruck": "garbage truck",
    },
}  # fmt: skip


def compose(stamp: Image.Image, rng: np.random.Generator) -> tuple[Image.Image, Image.Image]:
    """The cut-out on a soft background, off centre and at a random size; and its mask."""
    stamp = stamp.crop(stamp.getchannel("A").getbbox())
    scale = min(rng.uniform(0.5, 0.85) * SIZE / max(stamp.size), 1.35)
    size = np.rint(np.array(stamp.size) * scale).astype(int)
    stamp = stamp.resize(tuple(size), Image.Resampling.LANCZOS)
    # Each axis uses the outer thirds of the room that is left.
    share = rng.uniform(0.03, 0.33, 2)
    corner = tuple(((SIZE - size) * np.where(rng.random(2) < 0.5, share, 1 - share)).astype(int))

    tones = rng.uniform(110, 190) + rng.normal(0, 14, (3, 3, 1)) + rng.normal(0, 7, (3, 3, 3))
    picture = Image.fromarray(tones.clip(0, 255).astype(np.uint8))
    picture = picture.resize((SIZE, SIZE), Image.Resampling.BICUBIC)
    picture.paste(stamp, corner, stamp)
    mask = Image.new("1", (SIZE, SIZE))
    mask.paste(Image.fromarray(np.asarray(stamp.getchannel("A")) >= 128), corner)
    return picture, mask


def build(stamps: Path, out: Path) -> None:
    labels = [["file", "wnid", "mask", "stamp"]]
    boxes = [["file", "x0", "y0", "x1", "y1", "frame_width", "frame_height"]]
    for folder in ("images", "masks"):
        (out / folder).mkdir(parents=True, exist_ok=True)
    for group, members in STAMPS.items():
        for member, label in members.items():
            source = f"{group}/{member}.png"
            (wnid,) = wnids_of(label)
            name = display(wnid).lower().replace(" ", "_") + ".png"
            stamp = Image.open(stamps / source).convert("RGBA")
            picture, mask = compose(stamp, rng_for(SEED, source))
            picture.save(out / "images" / name, optimize=True)
            mask.save(out / "masks" / name, optimize=True)
            left, top, right, bottom = mask.getbbox()
            labels.append([f"images/{name}", wnid, f"masks/{name}", source])
            boxes.append([f"images/{name}", left, top, right - 1, bottom - 1, SIZE, SIZE])
    for name, rows in (("labels.csv", labels), ("boxes.csv", boxes)):
        with (out / name).open("w", newline="", encoding="utf-8") as file:
            csv.writer(file, lineterminator="\n").writerows(rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("stamps", type=Path)
    parser.add_argument("out", type=Path)
    build(**vars(parser.parse_args()))
