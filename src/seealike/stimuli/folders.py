"""Reading a user's image folder: class folders, `labels.csv` or a published layout."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from seealike.core import labels
from seealike.core.errors import SeealikeError, some
from seealike.core.keys import digest_file
from seealike.core.media import Modality
from seealike.core.progress import log
from seealike.core.text import Row, read_table
from seealike.stimuli import boxes, published, sounds
from seealike.stimuli.images import SUFFIXES, problem_with, upright_size
from seealike.stimuli.listing import Entry, Listing
from seealike.stimuli.model_vs_human import parse_long_name
from seealike.stimuli.sets import Box, Item, StimulusSet, interleave

SAMPLE = Path(__file__).parent / "sample"
LABEL_COLUMNS = ("label", "wnid", "class", "class_index", "category", "category16")


def load_images(source: Path | str = "sample") -> StimulusSet:
    """Read a folder of images or sounds, or the embedded sample. Every unreadable file is named."""
    try:
        name, root, entries = listing = find_images(source)
    except (OSError, ValueError, SyntaxError):  # a box or a mask needed a picture's size
        inspect([path for path in walk(_folder(source)) if path.suffix.lower() in SUFFIXES])
        raise
    drawn = {path: [*e.masks, *filter(None, [e.ignore])] for path, e in entries.items()}
    contents = inspect([*entries, *(mask for masks in drawn.values() for mask in masks)])
    space, identifier = labels.resolve({entry.label for entry in entries.values()}, listing.spoken)
    items: dict[str, Item] = {}
    for path, entry in sorted(entries.items()):
        item = Item(
            name=path.relative_to(root).as_posix(),
            path=path,
            content=contents[path],
            label=identifier[entry.label],
            condition=(parse_long_name(path.name) or [""])[0],
            boxes=entry.boxes,
            masks=entry.masks,
            ignore=entry.ignore,
            mask_content="+".join(contents[mask] for mask in drawn[path]),
        )
        if (first := items.setdefault(item.id, item)) is not item:
            log.warning("%s is a copy of %s and counts once.", item.name, first.name)
    modality: Modality = "audio" if listing.spoken else "vision"
    return StimulusSet(name, space, interleave([*items.values()]), root == SAMPLE, modality)


def _folder(source: Path | str) -> Path:
    root = SAMPLE if source == "sample" else Path(source).expanduser().absolute()
    return root.parent if root.name.casefold() == "labels.csv" else root


def splits(source: Path | str) -> tuple[Path, Path | None]:
    """A data set's training images, and those that it holds out, if any."""
    root = _folder(source)
    if published.is_cub(root):
        return root / "train", root / "test"
    if not (root / "train").is_dir():
        return root, None
    held_out = (root / name for name in ("val", "valid", "validation", "test"))
    return root / "train", next(filter(Path.is_dir, held_out), None)


def find_images(source: Path | str, annotations: bool = True) -> Listing:
    """A data set's files and labels, in any layout. `annotations` are its boxes and masks."""
    root = _folder(source)
    if published.is_cub(root):
        log.info("Taking CUB's test images. %s names the others.", root / "train")
        return published.read_cub(root, "test", annotations)
    if root.name in ("train", "test") and published.is_cub(root.parent) and not root.exists():
        return published.read_cub(root.parent, root.name, annotations)
    if published.is_metadata(root):
        return published.read_metadata(root, annotations)
    if not root.is_dir():
        raise SeealikeError(f"{source} is not a folder. Give a folder of images, or 'sample'.")
    files = walk(root)
    pictures = [path for path in files if path.suffix.lower() in SUFFIXES]
    clips = list(filter(sounds.is_sound, files))
    if pictures and clips:
        fewer = some([path.name for path in min(pictures, clips, key=len)])
        log.warning("%s has both images and sounds. The fewer are left out: %s.", root, fewer)
    images = FileIndex(max(pictures, clips, key=len))
    if not images.paths:
        parts = [str(f.parent) for f in files if f.name == "image_ids.txt"]
        hint = f" Name one split: {some(parts, 3)}." if parts else ""
        raise SeealikeError(f"{root} holds no images or sounds.{hint}")

    masks: dict[Path, Path] = {}
    tables = [path for path in files if path.name.casefold() == "labels.csv"]
    box_tables = [path for path in files if path.name.casefold() == "boxes.csv"]
    wanted = annotations and not box_tables  # the user's own tables outrank ImageNet's
    loose = not tables and len({path.parent for path in images.paths}) == 1
    official = published.read_imagenet(root, files, images.paths, wanted) if wanted or loose else {}
    if tables:
        named, masks = _read_labels(tables, images, annotations)
    elif loose and official:
        named = {path: entry.label for path, entry in official.items()}
        if unlisted := [path.name for path in images.paths if path not in named]:
            log.warning("Not in ImageNet's annotations, so left out: %s.", some(unlisted))
    else:
        named = _label_by_folder(root, images.paths, spoken=images.paths is clips)
    boxed = _read_boxes(box_tables if annotations else [], images)
    for path, entry in official.items():
        boxed[path].update(entry.boxes)
    entries = {
        path: Entry(
            label, tuple(sorted(boxed.get(path, ()))), (masks[path],) if path in masks else ()
        )
        for path, label in named.items()
    }
    return Listing(root.resolve().name, root, entries)


def walk(root: Path) -> list[Path]:
    """All files, without hidden ones, archivers' leftovers and our own results folders."""
    found, seen = [], set()
    for folder, subfolders, names in os.walk(root, followlinks=True):
        here = Path(folder)
        if here.resolve() in seen or (here != root and "seealike.json" in names):
            subfolders.clear()
            continue
        seen.add(here.resolve())
        subfolders[:] = sorted(name for name in subfolders if not name.startswith((".", "__")))
        found += [here / name for name in sorted(names) if not name.startswith(".")]
    return found


def _problem_with(path: Path) -> str:
    return sounds.problem_with(path) if sounds.is_sound(path) else problem_with(path)


def inspect(paths: Sequence[Path]) -> dict[Path, str]:
    """Each file's content key, once all are known to be readable."""
    with ThreadPoolExecutor() as pool:
        problems = dict(zip(paths, pool.map(_problem_with, paths), strict=True))
        if broken := [f"  {path}: {problem}" for path, problem in problems.items() if problem]:
            raise SeealikeError("These files cannot be read:\n" + "\n".join(broken))
        return dict(zip(paths, pool.map(digest_file, paths), strict=True))


class FileIndex:
    """Finds the file that a table means, however its path was typed."""

    def __init__(self, paths: list[Path]) -> None:
        self.paths = paths
        self._by_name = defaultdict(list)
        for path in paths:
            for name in {path.name, path.stem}:
                self._by_name[self._fold(name)].append(path)

    @staticmethod
    def _fold(text: str) -> str:
        return unicodedata.normalize("NFKC", text).casefold()

    def find(self, row: Row, column: str) -> Path:
        typed = Path(row[column].replace("\\", "/"))
        folder = row.path.parent
        candidates = self._by_name.get(self._fold(typed.name), [])
        for exact in (folder / typed, folder / "images" / typed):
            if exact in candidates:
                return exact
        ending = self._fold(f"/{typed.parent.as_posix()}") if typed.parent.name else ""
        matches = [
            path
            for path in candidates
            if path.is_relative_to(folder) and self._fold(path.parent.as_posix()).endswith(ending)
        ]
        if len(matches) == 1:
            return matches[0]
        if not matches:
            raise row.error(f"there is no file '{row[column]}' in {folder}.")
        options = some([path.relative_to(folder).as_posix() for path in matches])
        raise row.error(f"'{row[column]}' could be {options}. Give its folder and ending.")


def _read_labels(
    tables: list[Path], images: FileIndex, annotations: bool
) -> tuple[dict[Path, str], dict[Path, Path]]:
    """Each listed image's label, and its mask if it has one."""
    named: dict[Path, str] = {}
    masks = {}
    for table in tables:
        if not (rows := read_table(table, ["file"])):
            raise SeealikeError(f"{table} lists no images.")
        column = next((name for name in LABEL_COLUMNS if any(r.get(name) for r in rows)), None)
        if column is None:
            raise SeealikeError(f"{table} needs labels, in a column {' or '.join(LABEL_COLUMNS)}.")
        for row in rows:
            path, label = images.find(row, "file"), row[column]
            if not label:
                raise row.error(f"'{row['file']}' has no {column}.")
            if column == "class_index":
                label = f"{row.number(column):g}"
            if column in ("wnid", "class_index") and not labels.wnids_of(label):
                raise row.error(f"{column} '{row[column]}' is not one of ImageNet's 1000 classes.")
            if labels.fold(named.setdefault(path, label)) != labels.fold(label):
                raise row.error(f"'{row['file']}' already has the label '{named[path]}'.")
            if row.get("mask"):
                masks[path] = images.find(row, "mask")
            if row.get("mask") and annotations:
                (w, h), (mask_w, mask_h) = map(upright_size, (path, masks[path]))
                if (w - h) * (mask_w - mask_h) < 0:
                    raise row.error(
                        f"the mask is {mask_w} x {mask_h}, and the upright picture {w} x {h}. "
                        "Turn the mask as a viewer turns the picture."
                    )
    if unlisted := sorted(set(images.paths) - set(named) - set(masks.values())):
        names = some([path.name for path in unlisted])
        log.warning("Not in labels.csv, so left out: %s.", names)
    return named, masks


def _label_by_folder(root: Path, paths: list[Path], spoken: bool) -> dict[Path, str]:
    """Label each image by the innermost folder that names a known class, else by its own.

    model-vs-human's long file names hold the label themselves.
    """

    def known(name: str) -> bool:
        if spoken:
            return labels.fold(name) in labels.words()
        return labels.fold(name) in labels.CATEGORIES or bool(labels.wnids_of(name))

    def label(folders: tuple[str, ...]) -> str:
        # A numbered subfolder is more likely a batch or a session than a class.
        classes = sorted(filter(known, folders), key=lambda name: not name.isdigit())
        return (classes or folders)[-1]

    in_name = {path: parsed[1] for path in paths if (parsed := parse_long_name(path.name))}
    folders = {path: path.relative_to(root).parts[:-1] for path in paths if path not in in_name}
    if not any(folders.values()):
        return in_name | dict.fromkeys(folders, root.name if known(root.name) else "")
    if loose := [path.name for path in folders if not folders[path]]:
        raise SeealikeError(f"In {root}, these images are in no class folder: {some(loose)}.")
    return in_name | {path: label(parts) for path, parts in folders.items()}


def _read_boxes(tables: list[Path], images: FileIndex) -> dict[Path, set[Box]]:
    boxed = defaultdict(set)
    for table in tables:
        for row in read_table(table, boxes.COLUMNS):
            path = images.find(row, "file")
            boxed[path].add(boxes.read_box(row, path))
    return boxed
