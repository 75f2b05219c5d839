"""NaN, infinity and lost values on a picture: large areas are named, and single ones are marked."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Literal

import numpy as np

from normscope.formats import Array
from normscope.pictures.picture import Area, Picture
from normscope.pictures.viewport import Viewport

Fault = Literal["nan", "inf", "lost"]
_WORDS: dict[Fault, str] = {"nan": "NaN", "inf": "Infinity", "lost": "Lost: 0"}
_BLOCK = 8
"""An area counts as large if it holds whole blocks of so many screen pixels each way."""
_LEAST_SHARE = 0.015
"""Such blocks must also cover this share of the picture."""
_MOST_SPECKS = 40
_OPACITY_OF_LOST = 120
"""A lost value is still a number, so it keeps some of its colour over the hatching."""


def with_faults(
    picture: Picture,
    broken: Array | None = None,
    words: Callable[[Fault], str] = _WORDS.__getitem__,
) -> Picture:
    """Return a picture whose large faulty areas are clear and named, with a list of its specks.

    `broken` flags the cells of wrong sets, in which a zero is a lost value.
    """
    cells = picture.cells
    if cells is None or picture.is_vector or (broken is None and _is_finite(cells)):
        return picture
    is_nan = _in_any_channel(np.isnan(cells))
    is_infinite = _in_any_channel(np.isinf(cells))
    faults: dict[Fault, Array] = {"nan": is_nan, "inf": is_infinite & ~is_nan}
    if broken is not None:
        faults["lost"] = broken & ~_in_any_channel(cells != 0)
    rgba = picture.rgba.copy()
    areas = []
    singles = is_nan | is_infinite
    for fault, flags in faults.items():
        if large := _large_part(flags, picture.viewport):
            hatched, (x, y) = large
            np.putmask(rgba[..., 3], hatched, _OPACITY_OF_LOST if fault == "lost" else 0)
            singles &= ~hatched
            areas.append(Area(words(fault), x, y))
    return replace(
        picture, rgba=rgba, areas=tuple(areas), specks=_places(singles, picture.viewport)
    )


@np.errstate(all="ignore")
def _is_finite(cells: Array) -> bool:
    return math.isfinite(cells.sum())


def _in_any_channel(flags: Array) -> Array:
    return np.logical_or.reduce(list(np.moveaxis(flags, 2, 0)))


def _large_part(flags: Array, viewport: Viewport) -> tuple[Array, tuple[float, float]] | None:
    """Return the flagged cells in and beside whole blocks, and a place among those blocks."""
    if flags.mean() < _LEAST_SHARE:
        return None
    steps = [math.ceil(_BLOCK / max(viewport.magnification(axis), 1)) for axis in (0, 1)]
    starts = [np.arange(0, length, step) for length, step in zip(flags.shape, steps, strict=True)]
    blocks = np.logical_and.reduceat(np.logical_and.reduceat(flags, starts[0]), starts[1], 1)
    if blocks.mean() < _LEAST_SHARE:
        return None
    padded = np.pad(blocks, 1)
    near = np.lib.stride_tricks.sliding_window_view(padded, (3, 3)).any(axis=(2, 3))
    near = near.repeat(steps[0], 0).repeat(steps[1], 1)[: len(flags), : flags.shape[1]]
    rows = _longest_run(blocks.sum(axis=1) >= blocks.sum(axis=1).max() / 2)
    columns = _longest_run(blocks[sum(rows) // 2])
    y, x = (
        float(viewport.edges(axis).take(np.array(run) * steps[axis], mode="clip").mean())
        for axis, run in enumerate((rows, columns))
    )
    return flags & near, (x, y)


def _longest_run(flags: Array) -> tuple[int, int]:
    """Return the start and the end of the longest stretch of flags."""
    runs = np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)
    start, end = runs[np.diff(runs).argmax()]
    return int(start), int(end)


def _places(flags: Array, viewport: Viewport) -> Array | None:
    """Return the centres of the flagged cells, unless there are so many that they show anyway."""
    if not 0 < np.count_nonzero(flags) <= _MOST_SPECKS:
        return None
    down, across = (viewport.edges(axis) for axis in (0, 1))
    rows, columns = np.nonzero(flags)
    return np.column_stack([across[columns] + across[columns + 1], down[rows] + down[rows + 1]]) / 2
