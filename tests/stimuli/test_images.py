import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image, ImageCms

from seealike.stimuli.images import decode, load, load_mask, to_8_bit

RAMP = np.tile(np.arange(256, dtype=np.uint8), (40, 1))
GREY = Image.fromarray(RAMP)
COLOUR = np.random.default_rng(0).integers(0, 256, (30, 50, 3), np.uint8)


def saved(tmp_path, image, name, **options):
    image.save(tmp_path / name, **options)
    return np.asarray(decode(tmp_path / name))


@pytest.mark.parametrize(
    ("image", "name", "options"),
    [
        (GREY, "grey.png", {}),
        (Image.fromarray(RAMP.astype(np.uint16) * 257), "16 bit.png", {}),
        (Image.fromarray(RAMP.astype(np.uint16) * 257), "16 bit.tif", {}),
        (Image.fromarray(RAMP.astype(np.float32) / 255), "float.tif", {}),
        (GREY.convert("P"), "palette.png", {}),
        (GREY.convert("CMYK"), "cmyk.tif", {}),
        (GREY.convert("RGBA"), "opaque.png", {}),
        (GREY, "lossless.webp", {"lossless": True}),
        (GREY, "misnamed.JPEG", {"format": "PNG"}),
        (GREY, "broken profile.png", {"icc_profile": b"not a profile"}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_one_picture_gives_the_same_pixels_in_any_form(tmp_path, image, name, options):
    assert np.array_equal(saved(tmp_path, image, name, **options), np.dstack([RAMP] * 3))


@pytest.mark.parametrize(("orientation", "turns"), [(0, 0), (1, 0), (3, 2), (6, -1), (8, 1)])
def test_orientation_is_applied(tmp_path, orientation, turns):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    pixels = saved(tmp_path, Image.fromarray(COLOUR), "a.png", exif=exif)
    assert np.array_equal(pixels, np.rot90(COLOUR, turns))


def test_a_picture_hidden_under_zero_alpha_stays_hidden(tmp_path):
    hidden = Image.fromarray(np.dstack([COLOUR, np.zeros((30, 50), np.uint8)]))
    assert (saved(tmp_path, hidden, "a.png") == 128).all()


def test_a_colour_profile_is_applied(tmp_path):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"temp").replace(b"bXYZ", b"rXYZ").replace(b"temp", b"bXYZ")
    pixels = saved(tmp_path, Image.fromarray(COLOUR), "a.png", icc_profile=swapped)
    assert np.abs(pixels.astype(int) - COLOUR[..., ::-1]).max() <= 2


def test_a_finished_stimulus_is_untouched_and_a_photo_is_cropped_or_squashed(tmp_path):
    finished = np.random.default_rng(0).integers(0, 256, (224, 224, 3), np.uint8)
    Image.fromarray(finished).save(tmp_path / "a.png")
    Image.fromarray(np.pad(finished, ((0, 0), (112, 112), (0, 0)))).save(tmp_path / "wide.png")
    assert np.array_equal(load(tmp_path / "a.png", "a", "squash"), finished)
    assert np.array_equal(load(tmp_path / "wide.png", "b", "square"), finished)
    assert not load(tmp_path / "wide.png", "b", "squash")[:, :54].any()


@pytest.mark.parametrize("mode", ["1", "L", "RGB", "P", "RGBA"])
def test_a_mask_is_sampled_as_opencv_does(tmp_path, mode):
    mask = 255 * (np.random.default_rng(0).random((375, 501)) > 0.5).astype(np.uint8)
    Image.fromarray(mask).convert(mode).save(tmp_path / "m.png")
    expected = cv2.resize(mask, (224, 224), interpolation=cv2.INTER_NEAREST) > 0
    assert (load_mask(tmp_path / "m.png") != expected).mean() < 0.01


def test_saving_clips_and_then_rounds():
    assert to_8_bit(np.array([-0.02, 1.02, 0.999, 0.003])).tolist() == [0, 255, 255, 1]
