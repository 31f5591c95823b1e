"""Past the limits of docs/limits.md, a refusal takes little time and little memory."""

import gzip
import struct
import subprocess
import sys
import tarfile
import zlib

import numpy as np
import pytest

CAPPED = """
import re, resource, signal, sys
from pathlib import Path
import scipy.signal, soundfile
from seealike import SeealikeError
from seealike.runner.suite import load_suite
from seealike.stimuli.download import unpack
from seealike.stimuli.folders import load_images
from seealike.stimuli.recordings import load_recordings

used = int(re.search(r"VmData:\\s*(\\d+)", Path("/proc/self/status").read_text())[1]) << 10
resource.setrlimit(resource.RLIMIT_DATA, (used + (200 << 20),) * 2)
for call in sys.argv[1:]:
    signal.setitimer(signal.ITIMER_PROF, 2)  # of processor time; then the process dies
    try:
        eval(call)
    except SeealikeError as error:
        print(" ".join(str(error).split()))
"""


def sparse(path, head, size):
    """A file that is `size` bytes longer than its head, and takes no room."""
    path.parent.mkdir(exist_ok=True)
    with path.open("wb") as file:
        file.write(head)
        file.truncate(len(head) + size)


def black_png(side):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 1, 0, 0, 0, 0)
    rows = b"IDAT" + zlib.compress(bytes((side // 8 + 1) * side), 1)
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, (header, rows, b"IEND")))


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
def test_what_is_too_large_is_refused_within_200_mb_and_two_seconds(tmp_path):
    for side in (12_400, 20_000):  # below and above Pillow's own limit
        sparse(tmp_path / f"picture{side}" / "a.png", black_png(side), 0)
    size = 3601 * 48_000 * 2
    head = struct.pack("<4sI8sIHH", b"RIFF", size + 36, b"WAVEfmt ", 16, 1, 1)
    head += struct.pack("<IIHH4sI", 48_000, 96_000, 2, 16, b"data", size)
    sparse(tmp_path / "sound" / "a.wav", head, size)
    for name in ("rows", "bytes", "brain"):
        sparse(tmp_path / name / "a.png", black_png(8), 0)
    sparse(tmp_path / "rows" / "labels.csv", b"file,label\n" + b"a.png,cat\n" * 2_000_100, 0)
    sparse(tmp_path / "bytes" / "labels.csv", b"file,label\n", 257 << 20)
    sparse(tmp_path / "suite.toml", b"", 9 << 20)
    (tmp_path / "brain" / "stimuli.csv").write_text("file\na.png")
    (tmp_path / "brain" / "units.csv").write_text("region\nV1")
    np.lib.format.open_memmap(tmp_path / "brain/responses.npy", "w+", "u1", (1, 1, 2 * 10**9 + 1))
    (member := tarfile.TarInfo("edge/a.png")).size = 5 << 30
    sparse(tmp_path / "edge.tar.gz", gzip.compress(member.tobuf() + bytes(1 << 20)), 0)

    refusals = {
        "load_images('picture12400')": "a.png: it has more than 150 megapixels",
        "load_images('picture20000')": "a.png: it has more than 150 megapixels",
        "load_images('sound')": "last up to 3600 s",
        "load_images('rows')": "labels.csv has more than 2,000,000 rows",
        "load_images('bytes')": "labels.csv is larger than 256 MB",
        "load_suite('suite.toml')": "suite.toml is larger than 8 MB",
        "load_recordings('brain')": "responses.npy has more than 2,000,000,000 values",
        "unpack(Path('edge.tar.gz'), Path('edge'))": "exceeds 4 GB",
    }
    command = [sys.executable, "-c", CAPPED, *refusals]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    for line, expected in zip(done.stdout.splitlines(), refusals.values(), strict=True):
        assert expected in line
