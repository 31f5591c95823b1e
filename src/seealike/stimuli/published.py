"""Data sets in their published layouts: CUB-200-2011, ImageNet and wsolevaluation's metadata."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from xml.etree import ElementTree

from seealike.core import labels
from seealike.core.errors import SeealikeError, some
from seealike.core.progress import log
from seealike.core.text import Row, read_table, read_text
from seealike.stimuli.boxes import COLUMNS, FRAME, read_box
from seealike.stimuli.images import stored_geometry
from seealike.stimuli.listing import Entry, Listing
from seealike.stimuli.sets import Box

CORNERS = COLUMNS[1:]
XML_CORNERS = ("xmin", "ymin", "xmax", "ymax")


def _rows(path: Path, columns: Sequence[str], separator: str | None) -> Iterator[Row]:
    """The rows of a file with no header. The last column takes the rest of a line."""
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if line.strip():
            cells = [cell.strip() for cell in line.split(separator, len(columns) - 1)]
            row = Row(dict(zip(columns, cells, strict=False)), path, number)
            if len(cells) < len(columns):
                raise row.error(f"expected {', '.join(columns)}.")
            yield row


class _Table(dict[str, Row]):
    """Such a file's rows by their first column. A missing one is named."""

    def __init__(self, path: Path, columns: Sequence[str], separator: str | None = None) -> None:
        super().__init__((row[columns[0]], row) for row in _rows(path, columns, separator))
        self.path = path

    def __missing__(self, key: str) -> Row:
        raise SeealikeError(f"{self.path} has no row for '{key}'.")


def _in_frame(row: Row, image: Path, size: Sequence[object], corners: Sequence[object] = ()) -> Box:
    """A published box. It refers to the pixels as they are stored, in a frame of this size."""
    cells = dict(zip((*FRAME, *CORNERS), map(str, (*size, *corners)), strict=False))
    return read_box(Row(row | cells, row.path, row.line), image)


def _require(paths: Sequence[Path], listed_in: Path) -> None:
    if not paths:
        raise SeealikeError(f"{listed_in} lists no images.")
    if missing := [str(path) for path in paths if not path.is_file()]:
        raise SeealikeError(f"{listed_in} lists files that are not there: {some(missing, 3)}.")


def is_cub(folder: Path) -> bool:
    return all((folder / name).is_file() for name in ("images.txt", "image_class_labels.txt"))


def read_cub(root: Path, split: str, annotations: bool) -> Listing:
    """The `train` or `test` images of a CUB_200_2011 folder."""
    files = _Table(root / "images.txt", ("id", "file"))
    numbers = _Table(root / "image_class_labels.txt", ("id", "class"))
    names = _Table(root / "classes.txt", ("class", "name"))
    flags = _Table(root / "train_test_split.txt", ("id", "train"))
    chosen = {
        key: root / "images" / row["file"]
        for key, row in files.items()
        if (flags[key]["train"] == "1") == (split == "train")
    }
    _require([*chosen.values()], files.path)
    entries = {path: Entry(names[numbers[key]["class"]]["name"]) for key, path in chosen.items()}
    if annotations and (root / "bounding_boxes.txt").is_file():
        boxes = _Table(root / "bounding_boxes.txt", ("id", "x", "y", "width", "height"))
        for key, path in chosen.items():
            x, y, width, height = map(boxes[key].number, ("x", "y", "width", "height"))
            size, _ = stored_geometry(path)
            corners = x, y, min(x + width, size[0] - 1), min(y + height, size[1] - 1)
            entries[path] = entries[path]._replace(
                boxes=(_in_frame(boxes[key], path, size, corners),)
            )
    return Listing(f"{root.resolve().name}/{split}", root / "images", entries)


def is_metadata(folder: Path) -> bool:
    return all((folder / name).is_file() for name in ("image_ids.txt", "class_labels.txt"))


def _metadata_labels(ids: Sequence[str], numbers: _Table, name: str) -> dict[str, str]:
    """ILSVRC's numbers are ImageNet's classes. Other sets' classes take their folders' names."""
    number = {key: numbers[key]["class"] for key in ids}
    if name.casefold().startswith(("ilsvrc", "imagenet")) or "ILSVRC2012" in ids[0]:
        if wrong := [key for key in ids if not labels.wnids_of(number[key])]:
            raise numbers[wrong[0]].error("that is not one of ImageNet's classes, 0 to 999.")
        return number
    folder = {key: Path(key).parent.name for key in ids}
    pairs = {(number[key], folder[key]) for key in ids}
    named = len(pairs) == len(set(number.values())) == len(set(folder.values()))
    if named and not any(name.isdigit() or not name for name in folder.values()):
        return folder
    return {key: f"class {number[key]}" for key in ids}  # a bare number would mean ImageNet's


def read_metadata(folder: Path, annotations: bool) -> Listing:
    """One split of clovaai/wsolevaluation, such as `metadata/CUB/test`."""
    listed, name = folder / "image_ids.txt", folder.parent.name
    if not (ids := [row["id"] for row in _rows(listed, ["id"], ",")]):
        raise SeealikeError(f"{listed} lists no images.")
    homes = [folder.parent.parent.parent / "dataset" / name, folder / "images", folder]
    if not (root := next((home for home in homes if (home / ids[0]).is_file()), None)):
        raise SeealikeError(
            f"{listed} lists {ids[0]}, which is not in {homes[0]}. Put the images there, or link "
            f"their folder as {homes[1]}."
        )
    _require([root / key for key in ids], listed)
    named = _metadata_labels(ids, _Table(folder / "class_labels.txt", ("id", "class"), ","), name)
    boxes, masks = defaultdict(set), defaultdict(list)
    ignored: dict[str, Path] = {}
    places = folder / "localization.txt"
    lines = read_text(places).split() if annotations and places.is_file() else []
    if lines and ".png" in lines[0].partition(",")[2].lower():
        for row in _rows(places, ("id", "files"), ","):
            mask, _, ignore = row["files"].partition(",")
            masks[row["id"]].append(root / mask)
            ignored |= {row["id"]: root / ignore} if ignore else {}
        _require(
            [
                *(path for key in ids for path in masks[key]),
                *(ignored[key] for key in ids if key in ignored),
            ],
            places,
        )
    elif lines:
        sizes = _Table(folder / "image_sizes.txt", ("id", *FRAME), ",")
        for row in _rows(places, ("id", *CORNERS), ","):
            if (key := row["id"]) in named:
                boxes[key].add(_in_frame(row, root / key, [sizes[key][side] for side in FRAME]))
    entries = {
        root / key: Entry(
            named[key], tuple(sorted(boxes[key])), tuple(masks[key]), ignored.get(key)
        )
        for key in ids
    }
    return Listing(f"{name}/{folder.name}", root, entries)


def _from_xml(file: Path, image: Path, annotations: bool) -> list[tuple[str, Box | None]]:
    try:
        tree = ElementTree.parse(file)
    except (ElementTree.ParseError, OSError, LookupError, ValueError) as error:
        raise SeealikeError(f"{file} is not readable XML: {error}.") from None
    size = [tree.findtext(f"size/{side}", "").strip() for side in ("width", "height")]
    found = []
    for thing in tree.findall("object"):
        if re.fullmatch(r"n\d{8}", wnid := thing.findtext("name", "").strip()):
            corners = [thing.findtext(f"bndbox/{corner}", "").strip() for corner in XML_CORNERS]
            found.append(
                (wnid, _in_frame(Row({}, file, 1), image, size, corners) if annotations else None)
            )
    return found


def _from_kaggle(row: Row, image: Path, annotations: bool) -> list[tuple[str, Box | None]]:
    words = row["predictionstring"].split()
    if all(re.fullmatch(r"n\d{8}", word) for word in words):  # a copy without its boxes
        return [(word, None) for word in words]
    if len(words) % 5:
        raise row.error("expected a wnid and four corners for each box.")
    size = stored_geometry(image)[0] if annotations else ()
    groups = [words[start : start + 5] for start in range(0, len(words), 5)]
    return [
        (wnid, _in_frame(row, image, size, corners) if size else None) for wnid, *corners in groups
    ]


def read_imagenet(
    root: Path, files: Sequence[Path], images: Sequence[Path], annotations: bool
) -> dict[Path, Entry]:
    """The labels and boxes that ImageNet's XML files or Kaggle's table give, by the files' names.

    They lie among `files`, or where Kaggle's archive has them.
    """
    stems = {image.stem for image in images}
    xml = {file.stem: file for file in files if file.suffix.lower() == ".xml"}
    tables = [file for file in files if re.fullmatch(r"loc_\w+_solution\.csv", file.name.lower())]
    tables += [
        t for up in root.parents[:4] if (t := up / f"LOC_{root.name}_solution.csv").is_file()
    ]
    if not xml and root.parent.parent.name == "Data" and (annotations or not tables):
        twin = root.parents[2] / "Annotations" / root.parent.name / root.name
        xml = {file.stem: file for file in twin.rglob("[!.]*.xml")}
    rows: dict[str, Row] = {}
    for table in tables if stems - xml.keys() else ():
        rows |= {
            Path(row["imageid"]).stem: row
            for row in read_table(table, ["imageid", "predictionstring"])
        }

    entries: dict[Path, Entry] = {}
    owners: dict[str, Path] = {}
    for image in images:
        if image.stem in xml:
            found = _from_xml(xml[image.stem], image, annotations)
        else:
            found = _from_kaggle(rows[image.stem], image, annotations) if image.stem in rows else []
        if not found:
            continue
        if owners.setdefault(image.stem, image) != image:
            raise SeealikeError(f"{owners[image.stem]} and {image} share one ImageNet annotation.")
        label = found[0][0]
        if any(wnid != label for wnid, _ in found):
            log.warning("%s has boxes of several classes; those of %s count.", image.name, label)
        entries[image] = Entry(
            label, tuple(sorted({box for wnid, box in found if box and wnid == label}))
        )
    return entries
