"""Superpixels as a result, as a graph and as polygons."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from normscope.arrays import label_array, real_array
from normscope.arrays.on_gpu import to_host
from normscope.files.geometry import Geometry
from normscope.files.polygons import geojson_bytes
from normscope.formats import Array
from normscope.formats.display import ShortRepr
from normscope.superpixels.methods.borders import neighbours
from normscope.superpixels.methods.statistics import SuperpixelStatistics
from normscope.superpixels.settings import Superpixels


@dataclass(frozen=True, eq=False, repr=False)
class Segments(ShortRepr):
    """The result of `segment`.

    Attributes:
        labels: H x W or D x H x W int32, from 0 to `count` - 1, and -1 outside the mask. Each label
            is one piece: 4-connected in an image, and 6-connected in a volume.
        statistics: The size, means and covariance of each superpixel.
        settings: Settings that give these labels in one run: BASS's `side` and `rounds` are filled
            in, or the `count` of `merge`.
    """

    labels: Array
    statistics: SuperpixelStatistics
    settings: Superpixels

    @property
    def count(self) -> int:
        """The number of superpixels."""
        return len(self.statistics.count)

    @property
    def edges(self) -> Array:
        """Each pair of touching labels once, as E x 2: the smaller first, in rising order."""
        return self._graph[0]

    @property
    def border_lengths(self) -> Array:
        """For each edge, how many pairs of neighbouring pixels or voxels lie across it."""
        return self._graph[1]

    def pool(self, features: ArrayLike) -> Array:
        """Return each superpixel's mean of some values, as K or K x C in float64.

        The values have the shape of the labels, with or without a last axis of C channels.
        """
        if isinstance(features, np.ma.MaskedArray):
            features = np.ma.filled(features.astype(np.float64), np.nan)
        values = real_array(features, "features")
        bins = label_array(self.labels, values.shape, self.labels.ndim).ravel() + 1
        channels = values.reshape(bins.size, -1).T
        totals = [np.bincount(bins, each.astype(np.float64))[1:] for each in channels]
        means = np.stack(totals, axis=1) / self.statistics.count[:, None]
        return means if values.ndim > self.labels.ndim else means[:, 0]

    @cached_property
    def _graph(self) -> tuple[Array, Array]:
        labels = to_host(self.labels)
        keys = []
        for own, beside in neighbours(labels):
            across = (own != beside) & (own >= 0) & (beside >= 0)
            one, other = own[across].astype(np.int64), beside[across]
            keys.append(np.minimum(one, other) * self.count + np.maximum(one, other))
        pairs, lengths = np.unique(np.concatenate(keys), return_counts=True)
        return np.stack(np.divmod(pairs, self.count), axis=1), lengths


def geojson_of(segments: Segments, image: Array, geometry: Geometry, start_label: int) -> bytes:
    """Return a polygon for each superpixel, with its label, its size and its mean of each band."""
    means = segments.pool(image).reshape(segments.count, -1).tolist()
    sizes = segments.statistics.count.tolist()

    def properties(label: int) -> dict[str, Any]:
        known = {f"mean_{n}": mean for n, mean in enumerate(means[label], 1) if math.isfinite(mean)}
        own = {"label": label + start_label, "pixels": sizes[label], **known}
        return own | {"objectType": "detection", "measurements": own}  # QuPath reads these two.

    return geojson_bytes(segments.labels, segments.labels >= 0, geometry, properties)


def graph_arrays(segments: Segments, image: Array) -> dict[str, Array]:
    """Return what is exported: the edges, and each superpixel's mean values, centre and size."""
    return {
        "edges": segments.edges,
        "border_lengths": segments.border_lengths,
        "features": segments.pool(image),
        "positions": segments.statistics.position_mean,
        "sizes": segments.statistics.count,
    }
