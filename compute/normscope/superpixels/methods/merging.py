"""The method `merge`: tiny cells are joined until the count is exact, and borders move between."""

import math
from collections.abc import Iterator
from dataclasses import replace

from normscope.formats import Array
from normscope.kernels import cpu_backend
from normscope.kernels.guide_model import DISTANCE_WEIGHT, TEXTURE_WEIGHT, Guidance
from normscope.kernels.merge_model import (
    FACE_PRICE,
    NOISE_PRICE,
    VOLUME_COMPACTNESS,
    VOLUME_SMOOTHNESS,
    MergeWeights,
)
from normscope.kernels.protocol import GuidedMerger, Merger
from normscope.superpixels.images.photo import Photo
from normscope.superpixels.methods.features import features_of, reduce_noise
from normscope.superpixels.methods.segments import Segments
from normscope.superpixels.methods.statistics import statistics_of
from normscope.superpixels.methods.tiling import cells_along, starting_tiling
from normscope.superpixels.settings import Superpixels

_CELL_SIDES = 3, 2, 1
STOP_RATIO = {2: 3, 3: 5}
"""By dimension, a stop has so many times fewer regions than the one before."""
_LAST_STRETCH = 1.3
"""The last stop has at least so many times the wanted count."""
_FIRST_SWEEPS = 2
_SWEEPS = 2
_LAST_SWEEPS = 4


def wanted_count(photo: Photo, settings: Superpixels) -> int:
    return settings.count or max(round(photo.pixels / settings.side ** len(photo.shape)), 1)


def guided_merger(
    colors: Array,
    inside: Array | None,
    guidance: Guidance,
    priors: Superpixels,
    cells: tuple[Array, int] | None = None,
) -> GuidedMerger:
    """Start from some cells, or the usual ones. The default priors leave a guide's prices alone."""
    features = features_of(colors, inside, TEXTURE_WEIGHT * priors.texture)
    weights = MergeWeights(
        priors.smoothness / Superpixels.smoothness,
        DISTANCE_WEIGHT * priors.compactness / Superpixels.compactness,
    )
    cells = cells or starting_tiling(colors.shape[:2], _CELL_SIDES[0], "square", inside)
    return cpu_backend().guided_merger(features, *cells, weights, guidance)


class Merging:
    """The runs of the method `merge` on one image, under one set of priors.

    The stops on the way do not depend on the count. If they are kept, another count starts from the
    last one above it, and gives the labels that a whole run would.
    """

    def __init__(self, photo: Photo, settings: Superpixels, keep_stops: bool = False) -> None:
        self._photo = photo
        self._priors = settings
        self._keeps = keep_stops
        self._stops: dict[tuple[int, int], Merger] = {}
        self._cells: dict[int, int] = {}

    @property
    def has_stops(self) -> bool:
        return bool(self._stops)

    def steps(self, wanted: int) -> Iterator[float | Segments]:
        """Yield how far it is, from 0 to 1, after each stop; and at last the result."""
        count = wanted + self._photo.specks(wanted)
        ratio = STOP_RATIO[len(self._photo.shape)]
        side = next((side for side in _CELL_SIDES if self._cell_count(side) >= count), 1)
        stops = [self._cell_count(side)]
        while stops[-1] // ratio >= _LAST_STRETCH * count:
            stops.append(stops[-1] // ratio)
        reached = [stop for stop in stops if (side, stop) in self._stops]
        regions = self._stops[side, reached[-1]].copy() if reached else self._start(side)
        for done, stop in enumerate(stops[len(reached) :], len(reached) + 1):
            if done > 1:
                regions.join(stop)
            regions.sweep(_SWEEPS if done > 1 else _FIRST_SWEEPS)
            if self._keeps:
                self._stops[side, stop] = regions.copy()
            yield done / (len(stops) + 1)
        regions.join(count)
        regions.sweep(_LAST_SWEEPS)
        yield segments_of(
            self._photo, regions.labels(), regions.count, replace(self._priors, count=wanted)
        )

    def _cell_count(self, side: int) -> int:
        if side not in self._cells:
            self._cells[side] = cell_count(self._photo, side)
        return self._cells[side]

    def _start(self, side: int) -> Merger:
        return merger_of(self._photo, self._priors, starting_cells(self._photo, side))


def starting_cells(photo: Photo, side: int) -> tuple[Array, int]:
    return starting_tiling(photo.shape, side, "square", photo.inside, photo.steps)


def cell_count(photo: Photo, side: int) -> int:
    if photo.inside is None:
        return math.prod(cells_along(photo.shape, side, photo.steps))
    return starting_cells(photo, side)[1]


def weights_of(photo: Photo, priors: Superpixels, noise: float = 0.0) -> MergeWeights:
    """Return the prices on an image, or on a volume whose noise has this variance."""
    if not photo.is_volume:
        return MergeWeights(priors.smoothness, priors.compactness, photo.steps[::-1])
    return MergeWeights(
        VOLUME_SMOOTHNESS * priors.smoothness,
        VOLUME_COMPACTNESS * priors.compactness,
        photo.steps[::-1],
        (FACE_PRICE + NOISE_PRICE * noise) * priors.smoothness,
    )


def merger_of(
    photo: Photo, priors: Superpixels, cells: tuple[Array, int], gain: float | None = None
) -> Merger:
    """Start from some labels and their number. `gain` is the `color_gain`, if it is known."""
    if photo.guidance:
        return guided_merger(photo.colors, photo.inside, photo.guidance, priors, cells)
    features = features_of(photo.colors, photo.inside, priors.texture, gain)
    noise = reduce_noise(features, photo.inside) if photo.is_volume else 0.0
    return cpu_backend().merger(features, *cells, weights_of(photo, priors, noise))


def segments_of(photo: Photo, labels: Array, count: int, settings: Superpixels) -> Segments:
    return Segments(labels, statistics_of(photo.colors, labels, count), settings)
