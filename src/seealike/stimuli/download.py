"""Downloading model-vs-human's images and trials from the authors' addresses."""

import http.client
import shutil
import tarfile
import tempfile
import urllib.error
import urllib.request
import zlib
from collections.abc import Sequence
from pathlib import Path

from seealike.core.errors import SeealikeError, suggest
from seealike.core.progress import log, progress
from seealike.stimuli.model_vs_human import SETS, read_trials, set_name

IMAGES = "https://github.com/bethgelab/model-vs-human/releases/download/v0.1"
TRIALS = "https://raw.githubusercontent.com/bethgelab/model-vs-human/79ed7cd"
CITATION = (
    "Geirhos et al. (2021), Partial success in closing the gap between human and machine vision"
)
MOST_BYTES, MOST_FILES = 4 << 30, 50_000  # of one archive; a real one has at most 1,280 images


def download(names: str | Sequence[str], out: str | Path = "data", mirror: str = "") -> list[Path]:
    """Fetch sets by name, or "all", into `out/SET` and `out/raw-data/SET`. Returns their folders.

    What is already there stays, and a broken transfer carries on. A `mirror` is an address that
    serves `SET.tar.gz` and `raw-data/SET/FILE`.
    """
    names = [set_name(name) for name in ([names] if isinstance(names, str) else names)]
    for name in set(names) - {*SETS, "all"}:
        raise SeealikeError(f"There is no data set '{name}'.{suggest(name, SETS)}")
    folders, mirror = [], mirror.rstrip("/")
    for name in SETS if "all" in names else names:
        log.info("%s: the images are under %s. Cite %s.", name, SETS[name].terms, CITATION)
        folders.append(folder := Path(out, name))
        if not folder.is_dir():
            archive = Path(out, f"{name}.tar.gz")
            fetch(f"{mirror or IMAGES}/{archive.name}", archive)
            unpack(archive, folder)
            archive.unlink()
        for observer in range(1, SETS[name].observers + 1):
            file = f"raw-data/{name}/{name}_subject-{observer:02}_session_1.csv"
            if fetch(f"{mirror or TRIALS}/{file}", Path(out, file)):
                try:
                    read_trials(name, [Path(out, file)])
                except SeealikeError:  # such as a proxy's login page
                    Path(out, file).unlink()
                    raise
    return folders


def fetch(url: str, path: Path) -> bool:
    """Download to `path` unless it exists, carrying on from a `.part` file. Says if it did."""
    if path.exists():
        return False
    path.parent.mkdir(parents=True, exist_ok=True)
    part, stamp = (path.with_name(f"{path.name}.{ending}") for ending in ("part", "version"))
    have = part.stat().st_size if part.exists() and stamp.exists() else 0
    # If-Range has the server start again, rather than append to the half of an older file.
    headers = {"Range": f"bytes={have}-", "If-Range": stamp.read_text()} if have else {}
    try:
        with urllib.request.urlopen(
            urllib.request.Request(url, None, headers), timeout=60
        ) as reply:
            have = have if reply.status == 206 else 0
            total = have + int(reply.headers.get("Content-Length", 0))
            with (
                part.open("ab" if have else "wb") as file,
                progress(path.name, total, have, "B") as bar,
            ):
                stamp.unlink(missing_ok=True)
                if version := reply.headers.get("ETag") or reply.headers.get("Last-Modified"):
                    stamp.write_text(version)
                while block := reply.read1(1 << 20):
                    bar.update(file.write(block))
                    if max(total, file.tell()) > MOST_BYTES:
                        raise SeealikeError(f"{url} is larger than {MOST_BYTES >> 30} GB.")
        if part.stat().st_size < total:
            raise ConnectionError("the transfer broke off")
    except (OSError, ValueError, http.client.HTTPException) as error:
        if isinstance(error, urllib.error.HTTPError) and error.code == 416 and have:
            part.unlink()  # nothing is left to send, so what is here cannot be vouched for
            return fetch(url, path)
        raise SeealikeError(
            f"Cannot download {url} ({error}). The same command carries on from here; or fetch "
            f"the file elsewhere and put it at {path}."
        ) from None
    part.replace(path)
    stamp.unlink(missing_ok=True)
    return True


def unpack(archive: Path, folder: Path) -> None:
    """Unpack plain files that stay inside `folder`, which appears only when it is whole."""
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".unpacking-") as scratch:
        root, size = Path(scratch, "content").resolve(), 0
        try:
            with tarfile.open(archive, "r:gz") as tar:
                for count, member in enumerate(tar, 1):
                    target, size = (root / member.name).resolve(), size + member.size
                    if not target.is_relative_to(root) or not (member.isfile() or member.isdir()):
                        raise ValueError(f"'{member.name}' is a link, or leads out of the folder")
                    if size > MOST_BYTES or count > MOST_FILES:
                        raise ValueError(
                            f"it exceeds {MOST_BYTES >> 30} GB or {MOST_FILES:,} files"
                        )
                    if member.isfile() and (content := tar.extractfile(member)):
                        target.parent.mkdir(parents=True, exist_ok=True)
                        with target.open("wb") as file:
                            shutil.copyfileobj(content, file)
                while tar.fileobj and tar.fileobj.read(1 << 20):  # gzip checks its sum at the end
                    pass
            (root / folder.name if (root / folder.name).is_dir() else root).rename(folder)
        except (tarfile.TarError, EOFError, ValueError, OSError, zlib.error) as error:
            raise SeealikeError(
                f"{archive} was not unpacked: {error}. Delete it to download it again."
            ) from None
