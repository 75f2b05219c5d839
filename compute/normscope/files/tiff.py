"""TIFF of any depth. Pages of one shape make a stack; others are listed one by one."""

import math
from functools import partial
from pathlib import Path

import numpy as np
import tifffile

from normscope.errors import InputError
from normscope.files.entry import ONLY, Contents, Entry
from normscope.files.images import upright
from normscope.formats import Array


def contents(path: Path) -> Contents:
    with tifffile.TiffFile(path) as file:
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
    shape = (len(pages), *first.shape)
    return {ONLY: Entry(shape, first.dtype, lambda: np.stack([p.read() for p in pages.values()]))}


def _entry(path: Path, index: int, series: tifffile.TiffPageSeries) -> Entry:
    lengths = list(series.shape)
    if "S" in series.axes:
        lengths.append(lengths.pop(series.axes.index("S")))
    return Entry(tuple(lengths), series.dtype.name, partial(_read, path, index))


def _read(path: Path, index: int) -> Array:
    with tifffile.TiffFile(path) as file:
        series = file.series[index]
        _check_complete(series, file.filehandle.size)
        pixels, page = series.asarray(), series.keyframe
        if "S" in series.axes:
            pixels = np.moveaxis(pixels, series.axes.index("S"), -1)
        orientation = page.tags.valueof("Orientation", 1)
        if orientation != 1:
            pixels = upright(pixels, orientation, series.axes.replace("S", "").index("Y"))
        return _as_seen(pixels, page)


def _check_complete(series: tifffile.TiffPageSeries, file_size: int) -> None:
    """tifffile would fill what is missing with zeros."""
    for page in series:
        if page is None or len(page.dataoffsets) < math.prod(series.keyframe.chunked):
            raise InputError("it is damaged: part of the image is missing")
        if max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))) > file_size:
            raise InputError("it is cut short")


def _as_seen(pixels: Array, page: tifffile.TiffPage) -> Array:
    """Undo the encodings in which stored values are not brightness."""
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
        case _:
            return pixels
