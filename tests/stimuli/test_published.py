"""Small data sets in the published layouts."""

import numpy as np
import pytest
from PIL import Image

from seealike import SeealikeError, load_images
from seealike.benchmarks.localization import _judge
from seealike.methods.score_maps import average_precision
from seealike.stimuli.folders import find_images, splits

BIRDS = [
    "001.Black_footed_Albatross/a.jpg",
    "002.Laysan_Albatross/b.jpg",
    "002.Laysan_Albatross/c d.jpg",
]
VAL = "ILSVRC2012_val_00000001"
SNAKE = (49, 64, 197, 115)  # 111,108,441,193 in 500 x 375, truncated to the 224 frame


def write(folder, files, size=(500, 375)):
    """Text files, and for None a picture of its own colour."""
    for name, text in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        if text is None:
            colour = np.random.default_rng(list(name.encode())).integers(0, 255, 3)
            Image.new("RGB", size, tuple(colour)).save(path, "JPEG")
        else:
            path.write_text(text, encoding="utf-8", newline="")
    return folder


def summary(source):
    return {item.name: (item.label, item.boxes) for item in load_images(source).items}


def xml(*objects):
    tags = ("xmin", "ymin", "xmax", "ymax")
    boxes = [
        "".join(f"<{t}>{v}</{t}>" for t, v in zip(tags, box, strict=True)) for _, *box in objects
    ]
    things = "".join(
        f"<object><name>{o[0]}</name><bndbox>{b}</bndbox></object>"
        for o, b in zip(objects, boxes, strict=True)
    )
    return f"<annotation><size><width>500</width><height>375</height></size>{things}</annotation>"


@pytest.fixture
def cub(tmp_path):
    files = {
        "images.txt": "".join(f"{i} {name}\n" for i, name in enumerate(BIRDS, 1)),
        "image_class_labels.txt": "\ufeff3 2\r\n1 1\r\n2 2\r\n\r\n",
        "classes.txt": "1 001.Black_footed_Albatross\n2 002.Laysan_Albatross\n",
        "train_test_split.txt": "1 0\n2 1\n3 0\n",
        "bounding_boxes.txt": "1 60.0 27.0 325.0 304.0\n2 1 1 9 9\n3 250.0 75.0 260.0 300.0\n",
    }
    return write(tmp_path / "CUB_200_2011", files | {f"images/{name}": None for name in BIRDS})


def test_cub_has_its_own_labels_two_splits_and_boxes_clipped_to_the_picture(cub):
    assert (
        summary(cub)
        == summary(cub / "test")
        == {
            BIRDS[0]: ("001.black footed albatross", ((26, 16, 172, 197),)),
            BIRDS[2]: ("002.laysan albatross", ((112, 44, 223, 223),)),
        }
    )
    assert load_images(cub).space == "own"
    assert [len(find_images(part).entries) for part in splits(cub)] == [1, 2]
    (cub / "train_test_split.txt").write_text("1 0\n2 1\n")
    with pytest.raises(SeealikeError, match="train_test_split.txt has no row for '3'"):
        load_images(cub)


def test_metadata_and_cubs_own_files_give_the_same_items(cub, tmp_path):
    (tmp_path / "dataset").mkdir()
    (tmp_path / "dataset" / "CUB").symlink_to(cub / "images")
    a, _, c = BIRDS
    files = {
        "image_ids.txt": f"{a}\n{c}",
        "class_labels.txt": f"{a},0\n{c},1",
        "image_sizes.txt": f"{a},500,375\n{c},500,375",
        "localization.txt": f"{a},60,27,385,331\n{c},250,75,499,374",
    }
    assert summary(write(tmp_path / "metadata/CUB/test", files)) == summary(cub)
    with pytest.raises(SeealikeError, match="Name one split"):
        load_images(tmp_path / "metadata")


def test_imagenet_metadata_scales_by_the_listed_size(tmp_path):
    name = f"val/{VAL}.JPEG"
    files = {
        "image_ids.txt": name,
        "class_labels.txt": f"{name},65",
        "image_sizes.txt": f"{name},500,375",
        "localization.txt": f"{name},111,108,441,193",
    }
    folder = write(tmp_path / "metadata/ILSVRC/test", files)
    with pytest.raises(SeealikeError, match="dataset/ILSVRC"):
        load_images(folder)
    write(tmp_path / "dataset/ILSVRC", {name: None}, size=(64, 64))
    assert summary(folder) == {name: ("n01751748", (SNAKE,))}


def test_openimages_joins_instances_and_leaves_ignored_pixels_out(tmp_path):
    stem = "val/0bt_c3/1cd9"
    rows = f"{stem}.jpg,{stem}_m1.png,{stem}_ignore.png\n{stem}.jpg,{stem}_m2.png,"
    files = {
        "image_ids.txt": f"{stem}.jpg",
        "class_labels.txt": f"{stem}.jpg,0",
        "image_sizes.txt": "",
        "localization.txt": rows,
    }
    images = write(tmp_path / "dataset/OpenImages", {f"{stem}.jpg": None})
    for name, (top, bottom), mode in [
        ("m1", (0, 20), "1"),
        ("m2", (40, 60), "RGB"),
        ("ignore", (50, 100), "1"),
    ]:
        mask = np.zeros((448, 448), bool)
        mask[2 * top : 2 * bottom] = True
        Image.fromarray(mask).convert(mode).save(images / f"{stem}_{name}.png")
    (item,) = load_images(write(tmp_path / "metadata/OpenImages/val", files)).items
    scores = np.zeros((224, 224))
    scores[:100] = 1
    row = _judge(item, scores)
    assert (item.label, row["inside"].sum(), row["outside"].sum()) == (
        "0bt c3",
        40 * 224,
        144 * 224,
    )
    assert average_precision(row["inside"] / 1, row["outside"] / 1) == pytest.approx(40 / 60)


OBJECTS = [("n01751748", 111, 108, 441, 193), ("n01751748", 0, 0, 250, 250)]
PREDICTION = " ".join(str(word) for thing in OBJECTS for word in thing)
TABLE = f"ImageId,PredictionString\n{VAL},{PREDICTION} \nother,n01440764 1 1 9 9\n"


@pytest.mark.parametrize(
    ("images", "files"),
    [
        ("", {f"boxes/{VAL}.xml": xml(*OBJECTS)}),
        ("n01751748/", {f"{VAL}.xml": xml(*OBJECTS)}),
        ("", {f"../../../Annotations/CLS-LOC/val/{VAL}.xml": xml(*OBJECTS)}),
        ("", {"../../../../LOC_val_solution.csv": TABLE}),
        ("n01751748/", {"LOC_val_solution.csv": TABLE.replace(",", ";").replace("\n", "\r\n")}),
    ],
)
def test_imagenets_xml_and_kaggles_table_give_labels_and_every_box(tmp_path, images, files):
    folder = write(tmp_path / "ILSVRC/Data/CLS-LOC/val", {f"{images}{VAL}.JPEG": None} | files)
    assert summary(folder) == {f"{images}{VAL}.JPEG": ("n01751748", ((0, 0, 112, 149), SNAKE))}


def test_annotations_that_cannot_be_right_are_named_and_other_xml_is_passed_over(tmp_path):
    resized = write(
        tmp_path / "resized", {f"{VAL}.JPEG": None, "LOC_val_solution.csv": TABLE}, (224, 224)
    )
    with pytest.raises(SeealikeError, match="LOC_val_solution.csv, line 2.*outside"):
        load_images(resized)
    with pytest.raises(SeealikeError, match=f"{VAL}.xml is not readable"):
        load_images(
            write(tmp_path / "cut", {f"{VAL}.JPEG": None, f"{VAL}.xml": xml(*OBJECTS)[:50]})
        )
    own = write(tmp_path / "own", {"moth/a.jpg": None, "moth/a.xml": xml(("moth", 1, 1, 9, 9))})
    assert summary(own) == {"moth/a.jpg": ("moth", ())}
