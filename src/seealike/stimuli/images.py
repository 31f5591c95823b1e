"""Decoding a picture once, the same way for people and models."""

import io
import warnings
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Literal

import numpy as np
from PIL import ExifTags, Image, ImageCms, ImageOps
from PIL.TiffImagePlugin import TiffImageFile

from seealike.core.media import SIZE

BACKGROUND = (128, 128, 128)  # what transparent pixels become
SIDEWAYS = (5, 6, 7, 8)  # the EXIF orientations that swap width and height
MOST_PIXELS = 150_000_000
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # the limit is ours

# `square`: the largest central square, bicubic (Feather et al. 2023).
# `squash`: the whole picture, bilinear, so that boxes stay aligned (Choe et al. 2020).
View = Literal["square", "squash"]

SUFFIXES = frozenset(
    ".jpg .jpeg .jpe .jfif .png .tif .tiff .bmp .webp .gif .ppm .pgm .pbm .pnm .avif .jp2 .tga "
    # Pillow cannot read these, but they are pictures: name them rather than skip them.
    ".heic .heif .jxl .cr2 .nef .dng".split()
)


def _open(path: Path) -> Image.Image:
    """A file whose header alone has been read."""
    with suppress(Image.DecompressionBombError):
        file = Image.open(path)
        if file.width * file.height <= MOST_PIXELS:
            return file
        file.close()
    raise ValueError(f"it has more than {MOST_PIXELS // 10**6} megapixels; scale it down")


def _to_8_bit(image: Image.Image) -> Image.Image:
    if image.mode == "F":
        values = np.asarray(image)
        if not (values.min() >= 0 and values.max() <= 255):
            raise ValueError("floating-point pixels must lie within 0 to 1, or 0 to 255")
        scale = 255 if values.max() < 2 else 1
        return Image.fromarray(np.rint(values * scale).clip(0, 255).astype(np.uint8))
    if image.mode.startswith("I"):
        values = np.asarray(image)
        if values.min() < 0 or values.max() > 65535:
            raise ValueError("integer pixels must lie within 0 to 65535")
        return Image.fromarray(np.rint(values / 257).astype(np.uint8))
    return image


@lru_cache(maxsize=32)
def _to_srgb(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """The conversion that a colour profile asks for. Viewers ignore a broken one; so do we."""
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        return ImageCms.buildTransform(
            source, ImageCms.createProfile("sRGB"), mode, "RGB", flags=ImageCms.Flags.NOCACHE
        )
    except (OSError, ImageCms.PyCMSError):
        return None


def decode(path: Path) -> Image.Image:
    """The picture as a viewer shows it: upright, 8-bit sRGB, transparency flattened."""
    with _open(path) as file:
        profile = file.info.get("icc_profile")
        image = _to_8_bit(ImageOps.exif_transpose(file))
    alpha = image.convert("RGBA").getchannel("A") if image.has_transparency_data else None
    image = image.convert({"CMYK": "CMYK", "L": "L", "LA": "L"}.get(image.mode, "RGB"))
    transform = _to_srgb(profile, image.mode) if profile else None
    image = transform.apply(image) if transform else image.convert("RGB")
    if alpha:
        image = Image.composite(image, Image.new("RGB", image.size, BACKGROUND), alpha)
    return image


@lru_cache(maxsize=1024)  # 150 MB at most; spares every model and benchmark a second decoding
def load(path: Path, content: str, view: View) -> np.ndarray:
    """A file's SIZE x SIZE x 3 pixels, read-only. `content` is the key of the file's bytes."""
    return fit(decode(path), view)


def fit(image: Image.Image, view: View) -> np.ndarray:
    if view == "squash":
        return np.asarray(image.resize((SIZE, SIZE), Image.Resampling.BILINEAR))
    side = min(image.size)
    left, top = (image.width - side) // 2, (image.height - side) // 2
    square = image.crop((left, top, left + side, top + side))
    return np.asarray(square.resize((SIZE, SIZE), Image.Resampling.BICUBIC))


def load_mask(path: Path) -> np.ndarray:
    """Where a mask is not black, sampled to SIZE x SIZE as Choe et al. (2020) do."""
    with _open(path) as file:
        image = ImageOps.exif_transpose(file)
    if image.has_transparency_data and (alpha := image.convert("RGBA").getchannel("A")):
        opaque = np.asarray(alpha) > 0
        if not opaque.all():
            return _sample(opaque)
    values = np.asarray(image.convert("RGB") if image.mode in ("P", "RGBA", "LA") else image)
    return _sample(np.atleast_3d(values).max(axis=2) > 0)


def _sample(mask: np.ndarray) -> np.ndarray:
    rows, columns = (np.arange(SIZE) * side // SIZE for side in mask.shape)
    return mask[np.ix_(rows, columns)]


def stored_geometry(path: Path) -> tuple[tuple[int, int], int]:
    """A file's width and height as stored, and its EXIF orientation."""
    with _open(path) as file:
        size = file.size
        if isinstance(file, TiffImageFile):  # its `size` is that of the upright picture
            size = file.tag_v2[ExifTags.Base.ImageWidth], file.tag_v2[ExifTags.Base.ImageLength]
        return size, file.getexif().get(ExifTags.Base.Orientation, 1)


def upright_size(path: Path) -> tuple[int, int]:
    (width, height), orientation = stored_geometry(path)
    return (height, width) if orientation in SIDEWAYS else (width, height)


def problem_with(path: Path) -> str:
    """Why a file cannot be decoded; empty if it can."""
    try:
        with _open(path) as file:
            file.draft(None, (SIZE, SIZE))  # a JPEG is read to its end, at a fraction of the cost
            ImageOps.exif_transpose(file, in_place=True)
            _to_8_bit(file)
    except Image.UnidentifiedImageError:
        return "not an image format that can be read; convert it to PNG"
    except Exception as error:  # a decoder may raise anything at a damaged file
        return str(error) or type(error).__name__
    return ""


def to_8_bit(values: np.ndarray) -> np.ndarray:
    """Pixels in 0..1 as they are saved: clipped, then rounded."""
    return np.rint(values.clip(0, 1) * 255).astype(np.uint8)
