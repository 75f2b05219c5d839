"""TIFF of any depth. Pages of one shape make a stack; others are listed one by one."""

import logging
import math
import struct
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import tifffile

from normscope.errors import InputError
from normscope.files.entry import ONLY, Contents, Entry, ImageTags, upright
from normscope.files.geometry import Geometry
from normscope.files.sidecars import sidecars_of
from normscope.files.tiff_spacing import stack_geometry
from normscope.formats import Array

_LAB = tifffile.PHOTOMETRIC.CIELAB, tifffile.PHOTOMETRIC.ICCLAB, tifffile.PHOTOMETRIC.ITULAB
_ALPHA = tifffile.EXTRASAMPLE.ASSOCALPHA, tifffile.EXTRASAMPLE.UNASSALPHA
_LOSSY = tifffile.COMPRESSION.JPEG, tifffile.COMPRESSION.OJPEG
_PLAIN = tifffile.PHOTOMETRIC.MINISBLACK, tifffile.PHOTOMETRIC.RGB
_MAP_TAGS = 33550, 33922, 34264, 34735, 42113, 50674, 50844
"""GeoTIFF's pixel scale, tie points, matrix and keys; no-data; LERC; a satellite's RPC model."""

# GDAL reads that tag, so tifffile's complaints about it would only mislead.
logging.getLogger("tifffile").addFilter(lambda record: "GDAL_NODATA" not in record.getMessage())


def contents(path: Path) -> Contents:
    with tifffile.TiffFile(path) as file:
        _check_last_page(file)
        entries = _images_in(path, file)
        first = file.series[0]
        if not _is_map(path, file):
            return entries
        from normscope.files import maps

        if ONLY in entries and _has_plain_bands(first, entries[ONLY]):
            _check_complete(first)
            bands = maps.map_entry(path, "GTiff")
            tags = replace(bands.tags, is_lossy=entries[ONLY].tags.is_lossy)
            return {ONLY: replace(bands, tags=tags)}
    name = next(iter(entries))  # GDAL takes the first image of a file for the map.
    return entries | {name: maps.as_map(entries[name], path, "GTiff")}


def _is_map(path: Path, file: tifffile.TiffFile) -> bool:
    has_mask = any(series.keyframe.is_mask for series in file.series)
    has_tag = any(code in file.pages.first.tags for code in _MAP_TAGS)
    return has_mask or has_tag or bool(sidecars_of(path))


def _has_plain_bands(series: tifffile.TiffPageSeries, entry: Entry) -> bool:
    """Return whether an image is one page whose values need no turning and no change of colours."""
    is_one_page = not entry.tags.is_stack and series.axes.replace("S", "") == "YX"
    is_as_stored = entry.tags.orientation == 1 and series.keyframe.photometric in _PLAIN
    return is_one_page and is_as_stored and entry.dtype not in ("bool", "float16")


def _images_in(path: Path, file: tifffile.TiffFile) -> Contents:
    pages = {
        f"page {index + 1}": _entry(path, index, series)
        for index, series in enumerate(file.series)
        if not (index and (series.keyframe.is_reduced or series.keyframe.is_mask))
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
        tags=_tags(series, index, partial(_read, path, index, as_stored=True)),
    )


def _tags(
    series: tifffile.TiffPageSeries, index: int, read_stored: Callable[[], Array]
) -> ImageTags:
    page = series.keyframe
    axes = series.axes
    has_palette = page.photometric == tifffile.PHOTOMETRIC.PALETTE
    orientation = int(page.tags.valueof("Orientation", 1))
    stacked = "".join(axis for axis in axes if axis not in "YXCS")
    is_volume = stacked in ("Z", "TZ") and orientation == 1
    channel_axis = axes.index("C") - len(axes) if "C" in axes else None
    return ImageTags(
        channel_axis=-1 if "S" in axes or has_palette else channel_axis,
        is_stack=bool(stacked),
        has_times=stacked == "TZ",
        has_alpha=bool(page.extrasamples) and page.extrasamples[-1] in _ALPHA,
        orientation=orientation,
        is_lossy=page.compression in _LOSSY,
        read_indices=read_stored if has_palette else None,
        geometry=stack_geometry(series, index) if is_volume else Geometry(unit="unknown"),
    )


def _read(path: Path, index: int, as_stored: bool = False) -> Array:
    with tifffile.TiffFile(path) as file:
        series = file.series[index]
        _check_complete(series)
        _check_decodable(series.keyframe)
        pixels = series.asarray()
        page = series.keyframe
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


def _check_decodable(page: tifffile.TiffPage) -> None:
    if page.compression not in tifffile.TIFF.DECOMPRESSORS:
        name = getattr(page.compression, "name", page.compression)
        raise NotImplementedError(f"the compression {name}")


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
    red = y + cr * (2 - 2 * of_red)
    blue = y + cb * (2 - 2 * of_blue)
    return np.stack([red, (y - of_red * red - of_blue * blue) / of_green, blue], axis=-1)
