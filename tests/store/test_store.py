import errno
import os

import numpy as np
import pytest
from PIL import Image

from seealike import SeealikeError
from seealike.store.files import write_atomic
from seealike.store.store import Store

PIXELS = np.random.default_rng(0).integers(0, 256, (224, 224, 3), np.uint8)


def test_a_stimulus_comes_back_exactly_and_a_jpeg_copy_is_refused(tmp_path):
    store = Store(tmp_path, create=True)
    key = store.save_stimulus(PIXELS)
    assert np.array_equal(store.stimulus(key), PIXELS)
    Image.fromarray(PIXELS).save(store.stimulus_path(key), "JPEG", quality=100)
    with pytest.raises(SeealikeError, match=f"{key}.png is damaged"):
        store.stimulus(key)


def test_a_full_disk_leaves_the_old_file_whole(tmp_path, monkeypatch):
    write_atomic(tmp_path / "scores.csv", b"old")

    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(SeealikeError, match="No space left"):
        write_atomic(tmp_path / "scores.csv", b"new")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_other_folders_and_later_formats_are_refused(tmp_path):
    with pytest.raises(SeealikeError, match="not a results folder"):
        Store(tmp_path)
    (tmp_path / "seealike.json").write_text('{"format": 99}')
    with pytest.raises(SeealikeError, match="upgrade seealike"):
        Store(tmp_path, create=True)
