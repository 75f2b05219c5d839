"""The method `merge` on a halved image, with one sweep over the borders at each larger size."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from normscope.formats import Array
from normscope.kernels import cpu_backend
from normscope.kernels.merge_model import FEATURE_UNIT, Shifts
from normscope.kernels.protocol import Merger
from normscope.superpixels.images.photo import Photo
from normscope.superpixels.methods.features import COLOR_WEIGHTS, color_gain
from normscope.superpixels.methods.merging import (
    Merging,
    cell_count,
    merger_of,
    segments_of,
    starting_cells,
    weights_of,
)
from normscope.superpixels.methods.segments import Segments
from normscope.superpixels.settings import Superpixels

_FIRST_WIDTH = 8.0
"""An axis is halved if a superpixel is so many pixels wide along it."""
_LATER_WIDTH = 12.5
"""An axis is halved again only if a superpixel is still so many pixels wide."""
_CELL_SIDES = 4, 3, 2
_CELLS_PER_REGION = 3
_SMOOTHNESS = 0.25
"""The factor on the smoothness on the smallest image."""
_REFINING_SMOOTHNESS = 0.8
"""The factor on the smoothness for the sweeps at the larger sizes."""


def merging_of(
    photo: Photo, settings: Superpixels, keep_stops: bool = False
) -> "Merging | Halving":
    """Return what runs the method `merge`. A guide needs every pixel, so it rules out halving."""
    if settings.halving and not photo.guidance:
        return Halving(photo, settings)
    return Merging(photo, settings, keep_stops)


def halvings(photo: Photo, count: int) -> list[Shifts]:
    """Return the steps from an image to the smallest size at which its superpixels are found."""
    shape = np.array(photo.shape)
    widths = (photo.pixels / count) ** (1 / len(shape)) / np.array(photo.steps)
    found: list[Shifts] = []
    while (shifts := (widths >= (_LATER_WIDTH if found else _FIRST_WIDTH)) & (shape > 1)).any():
        found.append(tuple(map(int, shifts)))
        widths = widths / (1 + shifts)
        shape = (shape + shifts) >> shifts
    return found


class Halving:
    """The runs of `merge` with halving on one image, under one set of priors."""

    def __init__(self, photo: Photo, settings: Superpixels) -> None:
        self._photo = photo
        self._priors = settings

    def steps(self, wanted: int) -> Iterator[float | Segments]:
        """Yield how far it is, from 0 to 1, now and then; and at last the result."""
        photo = self._photo
        priors = self._priors
        count = wanted + photo.specks(wanted)
        plan = halvings(photo, count)
        if not plan:
            yield from Merging(photo, priors).steps(wanted)
            return
        sizes = [photo]
        for shifts in plan:
            sizes.append(_halved(sizes[-1], shifts))
        gain = color_gain(sizes[-1].colors, sizes[-1].inside)
        regions = _merged(sizes.pop(), priors, count, gain)
        yield 0.5
        gains = np.float32(gain * FEATURE_UNIT) * np.array(COLOR_WEIGHTS, np.float32)
        refiner = regions.refiner()
        refining = _smoothed(priors, _REFINING_SMOOTHNESS)
        for size, shifts in zip(reversed(sizes), reversed(plan), strict=True):
            refiner.refine(size.colors, size.inside, shifts, gains, weights_of(size, refining))
        labels = refiner.labels()
        found = regions.count
        if photo.inside is not None:
            labels, found = _in_whole_pieces(photo, priors, labels, count)
        yield segments_of(photo, labels, found, replace(priors, count=wanted))


def _halved(photo: Photo, shifts: Shifts) -> Photo:
    """Return a photo of which only the colours, the mask and the spacing are fit for use."""
    colors, inside = cpu_backend().halved(photo.colors, photo.inside, shifts)
    spacing = tuple(step * (1 + shift) for step, shift in zip(photo.steps, shifts, strict=True))
    return replace(photo, colors=colors, inside=inside, spacing=spacing)


def _smoothed(priors: Superpixels, factor: float) -> Superpixels:
    return replace(priors, smoothness=factor * priors.smoothness)


def _merged(small: Photo, priors: Superpixels, count: int, gain: float) -> Merger:
    enough = (side for side in _CELL_SIDES if cell_count(small, side) >= _CELLS_PER_REGION * count)
    cells = starting_cells(small, next(enough, 1))
    regions = merger_of(small, _smoothed(priors, _SMOOTHNESS), cells, gain)
    regions.sweep(1)
    regions.join(count)
    regions.sweep(1)
    return regions


def _in_whole_pieces(
    photo: Photo, priors: Superpixels, labels: Array, count: int
) -> tuple[Array, int]:
    """Give each piece that a mask has cut off to a neighbour, or else a label of its own."""
    pieces = cpu_backend().pieces(labels)
    if pieces[1] <= count:
        return pieces
    regions = merger_of(photo, priors, pieces)
    regions.join(count)
    return regions.labels(), regions.count
