"""The common image formats, through Pillow."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from normscope.files.entry import ONLY, Contents, Entry
from normscope.formats import Array

# Left to itself Pillow would also try PostScript, which it hands to an interpreter.
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "WEBP", "AVIF", "PPM", "JPEG2000", "TGA")
_KEPT_MODES = {"1": "bool", "I;16": "uint16", "I": "int32", "F": "float32"} | dict.fromkeys(
    ("L", "LA", "RGB", "RGBA"), "uint8"
)
_PNG_BIT_DEPTH = 24


def contents(path: Path) -> Contents:
    with _opened(path) as image, path.open("rb") as file:
        deep = image.format == "PNG" and file.read(32)[_PNG_BIT_DEPTH] == 16
        mode = _mode_for(image)
        shape = (image.height, image.width, *{Image.getmodebands(mode)} - {1})

    def read() -> Array:
        with _opened(path) as image:
            image.load()
            orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
            pixels = _decode_deep_png(path) if deep else np.array(image.convert(mode))
        return upright(pixels, orientation)

    return {ONLY: Entry(shape, "uint16" if deep else _KEPT_MODES[mode], read)}


def upright(pixels: Array, orientation: int, axis: int = 0) -> Array:
    """Turn an image as its EXIF orientation says. Its rows lie along `axis`."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(axis, axis + 1)
    flips = {2: (1,), 3: (0, 1), 4: (0,), 6: (1,), 7: (0, 1), 8: (0,)}.get(orientation, ())
    return np.ascontiguousarray(np.flip(pixels, tuple(axis + flip for flip in flips)))


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    """Open an image without Pillow's limit on its size: the caller has one that users can set."""
    limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
    try:
        with Image.open(path, formats=_FORMATS) as image:
            yield image
    finally:
        Image.MAX_IMAGE_PIXELS = limit


def _mode_for(image: Image.Image) -> str:
    if image.mode in _KEPT_MODES:
        return image.mode
    return "RGBA" if image.has_transparency_data else "RGB"


def _decode_deep_png(path: Path) -> Array:
    """Pillow would drop 16-bit colour to 8 bits."""
    import imagecodecs

    return np.asarray(imagecodecs.png_decode(path.read_bytes()))
