"""TIFF of any depth. Pages of one shape make a stack; others are listed one by one."""

import math
import struct
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import tifffile

from normscope.errors import InputError
from normscope.files.entry import ONLY, Contents, Entry, ImageTags
from normscope.files.geometry import Geometry
from normscope.files.images import upright
from normscope.formats import Array

_LAB = tifffile.PHOTOMETRIC.CIELAB, tifffile.PHOTOMETRIC.ICCLAB, tifffile.PHOTOMETRIC.ITULAB
_ALPHA = tifffile.EXTRASAMPLE.ASSOCALPHA, tifffile.EXTRASAMPLE.UNASSALPHA
_LOSSY = tifffile.COMPRESSION.JPEG, tifffile.COMPRESSION.OJPEG
_MAP_TAGS = 33550, 33922, 34264, 34735, 34736, 34737, 50844
"""GeoTIFF's pixel scale, tie points, matrix and three tags of keys, and a satellite's RPC model."""
_MICRONS = {"nm": 1e-3, "µm": 1, "um": 1, "micron": 1, "mm": 1e3, "cm": 1e4, "m": 1e6}


def contents(path: Path) -> Contents:
    with tifffile.TiffFile(path) as file:
        _check_last_page(file)
        pages = {
            f"page {index + 1}": _entry(path, index, series)
            for index, series in enumerate(file.series)
            if not (index and series.keyframe.is_reduced)
        }
    if not pages:
        raise InputError("it is damaged or cut short: no page can be found")
    first = next(iter(pages.values()))
    if len(pages) == 1:
        return {ONLY: first}
    if any((page.shape, page.dtype) != (first.shape, first.dtype) for page in pages.values()):
        return pages

    def read_all() -> Array:
        return np.stack([page.read() for page in pages.values()])

    tags = replace(first.tags, is_stack=True, read_indices=None)
    return {ONLY: replace(first, shape=(len(pages), *first.shape), read=read_all, tags=tags)}


def _entry(path: Path, index: int, series: tifffile.TiffPageSeries) -> Entry:
    lengths = list(series.shape)
    if "S" in series.axes:
        lengths.append(lengths.pop(series.axes.index("S")))
    parts = (page.parent.filehandle.path for page in series if page and series.is_multifile)
    return Entry(
        tuple(lengths),
        series.dtype.name,
        partial(_read, path, index),
        other_files=tuple(map(Path, dict.fromkeys(parts))),
        tags=_tags(series, partial(_read, path, index, as_stored=True)),
    )


def _tags(series: tifffile.TiffPageSeries, read_stored: Callable[[], Array]) -> ImageTags:
    page, axes = series.keyframe, series.axes
    no_data = page.tags.valueof("GDAL_NODATA")
    has_palette = page.photometric == tifffile.PHOTOMETRIC.PALETTE
    channel_axis = 0 if axes.endswith("CYX") else None
    return ImageTags(
        channel_axis=-1 if "S" in axes or has_palette or axes.endswith("C") else channel_axis,
        is_stack=axes[0] not in "YCS",
        has_alpha=bool(page.extrasamples) and page.extrasamples[-1] in _ALPHA,
        no_data=None if no_data is None else float(no_data.replace(",", ".")),
        orientation=int(page.tags.valueof("Orientation", 1)),
        is_lossy=page.compression in _LOSSY,
        read_indices=read_stored if has_palette else None,
        geometry=_geometry(series),
    )


def _geometry(series: tifffile.TiffPageSeries) -> Geometry:
    page = series.keyframe
    if page.tags.valueof("Orientation", 1) != 1:
        return Geometry()
    found = (page.tags[code] for code in _MAP_TAGS if code in page.tags)
    map_tags = tuple((tag.code, int(tag.dtype), tag.count, _plain(tag.value)) for tag in found)
    steps, unit = _steps(series) if "Z" in series.axes else ([], "unknown")
    is_known = len(steps) == 3 and all(0 < step < math.inf for step in steps)
    return Geometry(tuple(steps) if is_known else None, unit=unit, map_tags=map_tags)


def _plain(value: object) -> object:
    """Return a tag's value in a form that can be compared and written again."""
    if isinstance(value, np.ndarray):
        return tuple(value.ravel().tolist())
    return value.encode() if isinstance(value, str) else value


def _steps(series: tifffile.TiffPageSeries) -> tuple[list[float], str]:
    """Return the spacing along z, y and x that OME or ImageJ has noted, and its unit."""
    page = series.keyframe
    if description := page.parent.ome_metadata:
        pixels = ElementTree.fromstring(description).find(".//{*}Pixels")
        noted = {} if pixels is None else pixels.attrib
        keys = (f"PhysicalSize{axis}" for axis in "ZYX")
        sizes = [(noted.get(key), noted.get(f"{key}Unit", "µm")) for key in keys]
        return [float(size) * _MICRONS.get(unit, 1) for size, unit in sizes if size], "micron"
    if (noted_by_imagej := page.parent.imagej_metadata) and "spacing" in noted_by_imagej:
        across, down = page.get_resolution()
        microns = _MICRONS.get(noted_by_imagej.get("unit", ""))
        steps = float(noted_by_imagej["spacing"]), 1 / (down or 1), 1 / (across or 1)
        return [step * (microns or 1) for step in steps], "micron" if microns else "unknown"
    return [], "unknown"


def _read(path: Path, index: int, as_stored: bool = False) -> Array:
    with tifffile.TiffFile(path) as file:
        series = file.series[index]
        _check_complete(series)
        pixels, page = series.asarray(), series.keyframe
        if "S" in series.axes:
            pixels = np.moveaxis(pixels, series.axes.index("S"), -1)
        orientation = page.tags.valueof("Orientation", 1)
        if orientation != 1:
            pixels = upright(pixels, orientation, series.axes.replace("S", "").index("Y"))
        return pixels if as_stored else _as_seen(pixels, page)


def _check_last_page(file: tifffile.TiffFile) -> None:
    """Refuse a TIFF whose last page points to a missing one, which tifffile would overlook."""
    end = file.pages.next_page_offset
    file.filehandle.seek(end or 0)
    if file.filehandle.read(file.tiff.offsetsize) != struct.pack(file.tiff.offsetformat, 0):
        raise InputError("it is damaged or cut short: a page is missing")


def _check_complete(series: tifffile.TiffPageSeries) -> None:
    """Refuse an image with missing parts, which tifffile would fill with zeros."""
    for page in series:
        if page is None or len(page.dataoffsets) < math.prod(series.keyframe.chunked):
            raise InputError("it is damaged: part of the image is missing")
        file_size = page.parent.filehandle.size  # An OME-TIFF may keep each page in its own file.
        if max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))) > file_size:
            raise InputError("it is cut short")


def _as_seen(pixels: Array, page: tifffile.TiffPage) -> Array:
    """Undo the encodings in which stored values are not brightness."""
    if page.photometric in _LAB:
        raise InputError("its colours are CIELAB; save it as RGB")
    if pixels.dtype.kind not in "ub":
        return pixels
    white = 2**page.bitspersample - 1
    match page.photometric:
        case tifffile.PHOTOMETRIC.MINISWHITE:
            return ~pixels if pixels.dtype == bool else white - pixels
        case tifffile.PHOTOMETRIC.PALETTE if page.colormap is not None:
            return page.colormap.T.take(pixels, axis=0)
        case tifffile.PHOTOMETRIC.SEPARATED if page.samplesperpixel == 4:
            light = white - pixels.astype(np.float64)
            return np.rint(light[..., :3] * light[..., 3:] / white).astype(pixels.dtype)
        case tifffile.PHOTOMETRIC.YCBCR if not _is_decoded_to_rgb(page):
            pixels[..., :3] = np.rint(_from_ycbcr(pixels[..., :3], page, white).clip(0, white))
            return pixels
        case _:
            return pixels


def _is_decoded_to_rgb(page: tifffile.TiffPage) -> bool:
    is_jpeg = "JPEG" in tifffile.COMPRESSION(page.compression).name
    return is_jpeg and page.planarconfig == tifffile.PLANARCONFIG.CONTIG


def _from_ycbcr(pixels: Array, page: tifffile.TiffPage, white: int) -> Array:
    """Convert to RGB by section 21 of TIFF 6.0, with the full range where the file names none."""

    def fractions(tag: str, default: list[float]) -> Array:
        pairs = page.tags.valueof(tag)
        return np.array(default) if pairs is None else np.divide(pairs[::2], pairs[1::2])

    middle = (white + 1) / 2
    levels = fractions("ReferenceBlackWhite", [0, white, middle, white, middle, white])
    spans = np.array([white, middle - 1, middle - 1]) / (levels[1::2] - levels[::2])
    y, cb, cr = np.moveaxis((pixels - levels[::2]) * spans, -1, 0)
    of_red, of_green, of_blue = fractions("YCbCrCoefficients", [0.299, 0.587, 0.114])
    red, blue = y + cr * (2 - 2 * of_red), y + cb * (2 - 2 * of_blue)
    return np.stack([red, (y - of_red * red - of_blue * blue) / of_green, blue], axis=-1)
