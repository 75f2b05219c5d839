"""The common image formats, through Pillow."""

import re
from functools import partial
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageFile

from normscope.errors import InputError
from normscope.files.entry import ONLY, Contents, Entry, ImageTags, upright
from normscope.files.sidecars import sidecars_of
from normscope.formats import Array

# Left to itself Pillow would also try PostScript, which it hands to an interpreter.
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "WEBP", "AVIF", "PPM", "JPEG2000", "TGA")
_KEPT_MODES = {"1": "bool", "I;16": "uint16", "I": "int32", "F": "float32"} | dict.fromkeys(
    ("L", "LA", "RGB", "RGBA"), "uint8"
)
_J2K_START = b"\xff\x4f\xff\x51"
_DEEP = {
    "PNG": (rb"\A.{24}\x10", "png_decode"),
    "JPEG2000": (_J2K_START + rb".{38}[\x08-\x0f]", "jpeg2k_decode"),
    "AVIF": (rb"av1C\x81.[\x40-\x7f\xc0-\xff]", "avif_decode"),
}
"""How a header says that it has more than 8 bits, and imagecodecs' decoder for that.

Pillow would rescale such values, or drop them to 8 bits.
"""
_LONGEST_HEADER = 1 << 20
_JPEG2000_START = rb"\0\0\0\x0cjP  |" + _J2K_START
_JPEG2000_PLACE = rb"\xb1\x4b\xf8\xbd\x08\x3d\x4b\x43|gml\.data"
"""The boxes of GeoJP2 and of GMLJP2."""
_DRIVERS = {"PNG": "PNG", "JPEG": "JPEG", "MPO": "JPEG", "BMP": "BMP", "GIF": "GIF", "WEBP": "WEBP"}
"""GDAL's name for each of Pillow's formats that a world file may put on the map."""


def contents(path: Path) -> Contents:
    if _is_jpeg_2000_for_gdal(path):
        from normscope.files.maps import map_entry

        _check_jpeg_2000_ends(path)
        return {ONLY: map_entry(path, "JP2OpenJPEG")}
    entry, kind = _picture(path)
    if kind in _DRIVERS and sidecars_of(path):
        from normscope.files.maps import as_map

        entry = as_map(entry, path, _DRIVERS[kind])
    return {ONLY: entry}


def _is_jpeg_2000_for_gdal(path: Path) -> bool:
    """Return whether a file is a JPEG 2000 with a place, or with bands that Pillow cannot read."""
    with path.open("rb") as file:
        if not re.match(_JPEG2000_START, start := file.read(8)):
            return False
        boxes, _, stream = (start + file.read(_LONGEST_HEADER)).partition(_J2K_START)
    bands = int.from_bytes(stream[36:38])
    is_called_grey = b"colr\x01\0\0\0\0\0\x11" in boxes
    has_place = re.search(_JPEG2000_PLACE, boxes) or sidecars_of(path)
    return bool(has_place) or bands > (2 if is_called_grey else 4)


def _picture(path: Path) -> tuple[Entry, str | None]:
    """Return an image as Pillow reads it, and Pillow's name for its format."""
    with _opened(path) as image:
        decoder = _deep_decoder(path, image.format)
        mode = _mode_for(image)
        shape = (image.height, image.width, *{Image.getmodebands(mode)} - {1})
        left_out = "the frames after the first" if getattr(image, "is_animated", False) else ""
        has_palette = image.mode == "P"
        is_lossy = _is_lossy(path, image.format)
        # Pillow's own `getexif` would decode a whole PNG, whatever its size.
        orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)

    def read(as_mode: str) -> Array:
        with _opened(path) as image:
            _check_whole(image, path)
        with _opened(path) as image:
            pixels = _decode_deep(path, decoder) if decoder else np.array(image.convert(as_mode))
            return upright(pixels, image.getexif().get(ExifTags.Base.Orientation, 1))

    tags = ImageTags(
        channel_axis=-1,
        has_alpha=mode.endswith("A"),
        orientation=orientation,
        is_lossy=is_lossy,
        read_indices=partial(read, "P") if has_palette else None,
    )
    dtype = "uint16" if decoder else _KEPT_MODES[mode]
    return Entry(shape, dtype, partial(read, mode), left_out, tags=tags), image.format


def _opened(path: Path) -> ImageFile.ImageFile:
    """Open an image without Pillow's process-wide size limit.

    The caller has one that users can set.
    """
    with path.open("rb") as file:
        head = file.read(16)
    Image.preinit()
    for name in _FORMATS:
        if name not in Image.OPEN:
            Image.init()
        opener, accepts = Image.OPEN[name]
        if accepts is None or accepts(head) is True:
            return opener(str(path), str(path))  # type: ignore[arg-type]
    raise InputError("it is not an image")


def _check_whole(image: Image.Image, path: Path) -> None:
    """Refuse a damaged image.

    Decoding checks neither a PNG's checksums nor the end of a JPEG 2000.
    """
    image.verify()
    if image.format == "JPEG2000":
        _check_jpeg_2000_ends(path)


def _check_jpeg_2000_ends(path: Path) -> None:
    if b"\xff\xd9" not in path.read_bytes().partition(_J2K_START)[2]:
        raise InputError("it is cut short")


def _is_lossy(path: Path, kind: str | None) -> bool:
    if kind == "WEBP":
        with path.open("rb") as file:
            return b"VP8L" not in file.read(_LONGEST_HEADER)
    return kind in ("JPEG", "MPO", "AVIF")


def _mode_for(image: Image.Image) -> str:
    if image.mode in _KEPT_MODES:
        return image.mode
    return "RGBA" if image.has_transparency_data else "RGB"


def _deep_decoder(path: Path, kind: str | None) -> str | None:
    if kind not in _DEEP:
        return None
    mark, decoder = _DEEP[kind]
    with path.open("rb") as file:
        return decoder if re.search(mark, file.read(_LONGEST_HEADER), re.S) else None


def _decode_deep(path: Path, decoder: str) -> Array:
    import imagecodecs

    return np.asarray(getattr(imagecodecs, decoder)(path.read_bytes()))
