"""Within a set, the output is a straight line in the input. Its slope is one over the divisor."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from normscope.backends.addressing import broadcast_strides, offsets
from normscope.diagnosis.explain.moments import moments_of
from normscope.diagnosis.explain.observation import Observation
from normscope.formats import FP32, FP64, Array, Format
from normscope.normalization.operators import Operator
from normscope.normalization.sets import AxisSets

_MOST_SETS, _MOST_VALUES = 256, 1 << 17


class Structure(NamedTuple):
    """A way to cut a tensor into sets."""

    axes: tuple[int, ...]
    groups: int = 1

    def positions(self, shape: tuple[int, ...]) -> tuple[Array, Array]:
        """The flat start of each set, and the offset of each of its values."""
        sets = AxisSets(shape, self.axes, self.groups)
        dimensions = list(zip(sets.split_shape, broadcast_strides(sets.split_shape), strict=True))
        kept = (each for axis, each in enumerate(dimensions) if axis not in sets.axes)
        return offsets(*kept), offsets(*(dimensions[axis] for axis in sets.axes))


def structures(shape: tuple[int, ...]) -> Iterator[Structure]:
    """Every different way, the plain ones first."""
    long_axes = [axis for axis, length in enumerate(shape) if length > 1]
    choices = [
        axes
        for count in range(1, len(long_axes) + 1)
        for axes in itertools.combinations(long_axes, count)
    ]
    yield from map(Structure, reversed(choices))
    for axes in choices:
        for cut in axes:
            counts = np.arange(2, shape[cut] // 2 + 1)
            others = (axis for axis in axes if axis != cut)
            listed = (cut, *others)
            yield from (Structure(listed, int(g)) for g in counts[shape[cut] % counts == 0])


def few_values(seen: Observation, structure: Structure) -> Observation:
    """A few values from each of a few sets: enough to see whether they lie on lines."""
    starts, within = structure.positions(seen.x.shape)
    rng = np.random.default_rng(0)
    few = (
        rng.choice(each, min(each.size, most), False)
        for each, most in ((starts, 24), (within, 256))
    )
    return seen.rows(np.add.outer(*few))


def sample(seen: Observation, structure: Structure, most: int = _MOST_SETS) -> Array:
    """The positions of whole sets, from the flattest, where epsilon shows, to the widest."""
    starts, within = structure.positions(seen.x.shape)
    count = min(most, max(3, _MOST_VALUES // within.size))
    if starts.size > count:
        spreads = seen.x.take(np.add.outer(starts, within[:: 1 + within.size // 256])).var(axis=1)
        ranks = np.unique(np.linspace(0, 1, count) ** 2 * (starts.size - 1) // 1).astype(np.int64)
        starts = starts[np.argsort(spreads)[ranks]]
    return np.add.outer(starts, within)


@dataclass(frozen=True, eq=False)
class Lines:
    """The line of each set that has enough usable values.

    Attributes:
        spread: The square of the operator's divisor, without epsilon.
        slope_error: The standard error of the slope, relative to it.
        misfit: The mean squared residual, in units of the rounding noise; near 1 if they fit.
        surprise: The negative log likelihood of all residuals and offsets.
    """

    n: int
    mean: Array
    spread: Array
    slope: Array
    slope_error: Array
    misfit: Array
    surprise: float

    @property
    def straight(self) -> bool:
        return self.misfit.size > 0 and bool(np.median(self.misfit) < 6)


def moments_in(sets: Observation, x: Array, operator: Operator) -> tuple[Array, Array]:
    """`moments_of` these sets as they are assumed to be counted, or the given ones."""
    if sets.mean is not None and sets.var is not None:
        return sets.mean[:, :1], sets.var[:, :1]
    return moments_of(x, operator, sets.assumed.miscount)


def fit_lines(
    sets: Observation, x: Array, operator: Operator, inner: Format, slack: float = 1.0
) -> Lines:
    """Fit lines that cross zero at the operator's centre, give or take `slack` steps of `inner`."""
    m, v = moments_in(sets, x, operator)
    z, noise = sets.before_affine
    usable, centred = np.isfinite(noise), operator.centre is not None
    d = np.where(usable, x - m, 0.0)
    rough_slope = np.sqrt(_sum(z * z) / _sum(d * d))
    # Frameworks compute x * slope + shift, whose rounding grows with the distance from zero.
    hardware = FP64 if sets.output_format == FP64 else FP32
    w = 1 / (noise**2 + hardware.step(m * rough_slope) ** 2)
    leeway = (slack * rough_slope * inner.step(np.abs(m) + np.sqrt(v) / 2)) ** 2
    total = _sum(w) + 1 / (leeway if centred else leeway * 1e-30)
    d_shift, z_shift = _sum(w * d) / total, _sum(w * z) / total
    weight_of_slope = _sum(w * d * (d - d_shift))
    slope = _sum(w * d * (z - z_shift)) / weight_of_slope
    offset = z_shift - slope * d_shift
    squares = _sum(w * (z - slope * d - offset) ** 2) + offset**2 / leeway
    free = _sum(usable) - 1
    surprise = (free + 4) * np.log1p(squares / (free + 4)) + np.log1p(centred * leeway * _sum(w))
    known = (free > 0) & (slope != 0) & np.isfinite(surprise + slope + v)
    slope_error = 1 / np.sqrt(weight_of_slope) / np.abs(slope)
    m, v, slope, slope_error, noise = (a[known] for a in (m, v, slope, slope_error, squares / free))
    return Lines(x.shape[1], m, v, slope, slope_error, noise, float(surprise[known].sum()) / 2)


def _sum(matrix: Array) -> Array:
    return np.asarray(matrix.sum(axis=1, keepdims=True))
