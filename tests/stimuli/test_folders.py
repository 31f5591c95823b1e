import shutil

import numpy as np
import pytest
from PIL import ExifTags, Image

from seealike import SeealikeError
from seealike.stimuli.folders import SAMPLE, load_images
from seealike.stimuli.images import load_mask


def write(folder, *names, size=(40, 20), **options):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        rng = np.random.default_rng(list(name.encode()))
        pixels = rng.integers(0, 256, (*size[::-1], 3), np.uint8)
        Image.fromarray(pixels).save(folder / name, **options)


def test_the_sample_is_small_and_fully_annotated():
    items = load_images().items
    assert len({item.label for item in items}) == len(items) >= 48
    assert sum(path.stat().st_size for path in SAMPLE.rglob("*")) < 5_000_000
    for item in items:
        rows, columns = np.nonzero(load_mask(*item.masks))
        assert item.boxes == ((columns.min(), rows.min(), columns.max(), rows.max()),)
    centres = np.array([item.boxes[0] for item in items]).reshape(-1, 2, 2).mean(1)
    assert np.median(np.linalg.norm(centres - 111.5, axis=1)) > 25


@pytest.mark.parametrize(
    ("folder", "count", "space", "boxed"),
    [
        ("imagenet-val", 300, "imagenet", 300),
        ("imagenette", 1500, "imagenet", 500),
        ("imagenette/val", 500, "imagenet", 500),
        ("photos16", 57, "categories16", 0),
        ("geirhos/stimuli/edge", 160, "categories16", 0),
    ],
)
def test_real_folders_load_as_they_are(real_data, folder, count, space, boxed):
    data = load_images(real_data / folder)
    assert (len(data.items), data.space) == (count, space)
    assert sum(bool(item.boxes) for item in data.items) == boxed


def test_a_prefix_spreads_over_classes_whatever_the_files_are_called(blobs, tmp_path):
    items = load_images(blobs).items
    assert len({item.label for item in items[:4]}) == 4
    for number, item in enumerate(reversed(items)):
        (tmp_path / item.label).mkdir(exist_ok=True)
        shutil.copy(item.path, tmp_path / item.label / f"{number}.png")
    assert [item.id for item in load_images(tmp_path).items] == [item.id for item in items]


def test_all_unreadable_files_are_named_and_no_format_is_dropped(tmp_path):
    write(tmp_path, "cat/a.jpg", "cat/b.tif", "dog/c.png", size=(300, 300))
    (tmp_path / "cat" / "._a.png").write_bytes(b"resource fork")
    assert len(load_images(tmp_path).items) == 3

    (tmp_path / "cat" / "half.jpg").write_bytes((tmp_path / "cat" / "a.jpg").read_bytes()[:9000])
    (tmp_path / "dog" / "phone.HEIC").write_bytes(b"ftypheic")
    with pytest.raises(SeealikeError, match=r"(?s)half.jpg.*phone.HEIC"):
        load_images(tmp_path)


def test_a_copied_file_counts_once(tmp_path, caplog):
    write(tmp_path, "cat/a.png", "dog/b.png")
    shutil.copy(tmp_path / "cat" / "a.png", tmp_path / "cat" / "a copy.png")
    assert len(load_images(tmp_path).items) == 2
    assert "counts once" in caplog.text


def test_labels_and_boxes_are_found_however_the_paths_were_typed(tmp_path):
    write(tmp_path, "images/a.png", "images/sub/B.PNG")
    (tmp_path / "Labels.csv").write_text("File;Label\nA;Tench\nsub\\b.png;goldfish\n")
    header = "file,x0,y0,x1,y1,frame_width,frame_height\n"
    (tmp_path / "boxes.csv").write_text(
        header + "a.png,111,108,441,193,500,375\nB.PNG,0,0,20,10,,\n"
    )
    items = {item.label: item.boxes for item in load_images(tmp_path).items}
    assert items == {"n01440764": ((49, 64, 197, 115),), "n01443537": ((0, 0, 112, 112),)}


def test_unreadable_files_are_all_named_even_if_they_have_boxes(tmp_path):
    write(tmp_path, "cat/a.png", "dog/b.png")
    (tmp_path / "boxes.csv").write_text("file,x0,y0,x1,y1\na.png,0,0,9,9\n")
    for path in tmp_path.glob("*/*.png"):
        path.write_bytes(b"")
    with pytest.raises(SeealikeError, match=r"(?s)cannot be read.*a.png.*b.png"):
        load_images(tmp_path)


def test_names_match_in_any_unicode_form(tmp_path):
    write(tmp_path, "cafe\u0301/a b.png", "caf\xe9/c.png")
    assert load_images(tmp_path).labels == {"caf\xe9"}
    table = "file,label\na\xa0b.png,\uff43\uff41\uff54\nc.png,dog\0\n"
    (tmp_path / "labels.csv").write_text(table, encoding="utf-8")
    assert load_images(tmp_path).labels == {"cat", "dog"}


def test_a_mask_that_did_not_turn_with_its_picture_is_refused(tmp_path):
    (exif := Image.Exif())[ExifTags.Base.Orientation] = 6
    write(tmp_path, "a.jpg", exif=exif)
    write(tmp_path, "mask.png")
    (tmp_path / "labels.csv").write_text("file,label,mask\na.jpg,cat,mask.png\n")
    with pytest.raises(SeealikeError, match="line 2: the mask is 40 x 20, and the upright"):
        load_images(tmp_path)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_a_box_drawn_on_the_stored_pixels_turns_with_the_picture(tmp_path, orientation, name):
    pixels, exif = np.zeros((224, 448, 3), np.uint8), Image.Exif()
    pixels[20:60, 100:300], exif[ExifTags.Base.Orientation] = 255, orientation
    (tmp_path / "cat").mkdir()
    Image.fromarray(pixels).save(tmp_path / "cat" / name, exif=exif)
    header = "file,x0,y0,x1,y1,frame_width,frame_height\n"
    (tmp_path / "boxes.csv").write_text(header + f"{name},100,20,299,59,448,224\n")
    (item,) = load_images(tmp_path).items
    rows, columns = np.nonzero(item.pixels("squash")[..., 0] > 128)
    assert item.boxes == ((columns.min(), rows.min(), columns.max(), rows.max()),)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        (
            "labels.csv",
            "file,label\ncat/a.png,cat\nz.png,cat\n",
            "line 3: there is no file 'z.png'",
        ),
        ("labels.csv", "file,label\na.png,cat\n", "could be cat/a.png, dog/a.png"),
        ("labels.csv", "file,label\ncat/a.png,cat\ndog/a.png,\n", "line 3: .* has no label"),
        ("labels.csv", "file,label\ncat/a.png,cat\ncat/a.png,dog\n", "already has the label"),
        ("labels.csv", "file,class_index\ncat/a.png,1000\n", "not one of ImageNet's"),
        ("boxes.csv", "file,x0,y0,x1,y1\ncat/a.png,30,5,10,9\n", "inverted or outside"),
        ("boxes.csv", "file,x0,y0,x1,y1\ncat/a.png,0.1,0.1,0.9,0.9\n", "fractions"),
    ],
)
def test_a_faulty_table_names_its_line(tmp_path, name, text, message):
    write(tmp_path, "cat/a.png", "dog/a.png")
    (tmp_path / name).write_text(text)
    with pytest.raises(SeealikeError, match=message):
        load_images(tmp_path)
