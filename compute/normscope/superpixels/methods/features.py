"""What the method `merge` knows of each pixel: its colour, and the texture around it."""

import numpy as np

from normscope.formats import Array
from normscope.kernels.merge_model import FEATURE_UNIT, HALF_SMOOTHED
from normscope.kernels.protocol import COLOR_UNIT
from normscope.kernels.threads import run_each
from normscope.superpixels.images.color import LEAST_SPREAD, USUAL_SPREAD, mean_and_variance

COLOR_WEIGHTS = 1.0, 1.2, 1.2
_BLUR = 3, 3, 5
"""Boxes of these widths make nearly a Gaussian with a deviation of 1.8."""
_REACH = sum(width // 2 for width in (3, *_BLUR))
"""How far away a pixel can be and still bear on another's roughness."""
_SLAB = 1 << 16
"""About so many pixels are worked on at a time, so that they stay in the cache."""
_MEDIAN_STEP = 0.954
"""The median distance between two values of normal noise, in deviations."""
_LEAST_NOISY = 0.2
"""A volume has no noise if a smaller share of its steps is nonzero."""
_LEAST_SHARE = 0.01
"""Smoothing by less than this share is skipped."""


def color_gain(colors: Array, inside: Array | None) -> float:
    """Return the factor that brings an image's quantized colours to the usual spread."""
    unit = COLOR_UNIT / 100
    spread = np.sqrt(mean_and_variance(colors, inside)[1]) / unit
    return float(USUAL_SPREAD / max(LEAST_SPREAD, spread) / unit)


def features_of(
    colors: Array, inside: Array | None, texture: float, gain: float | None = None
) -> Array:
    """Return four int16 a pixel: L, a and b at the usual spread, and the roughness of L.

    In a volume, roughness is measured within each slice. `gain` is the `color_gain`, if known.
    """
    gain = gain or color_gain(colors, inside)
    gains = *(gain * each for each in COLOR_WEIGHTS), texture
    features = np.empty((*colors.shape[:-1], 4), np.int16)
    slabs = _slabs(colors)
    reach = _REACH if colors.ndim == 3 else 0

    def fill(number: int) -> None:
        wider, own = _widened(slabs[number], reach)
        planes = [colors[wider][..., channel].astype(np.float32) for channel in range(3)]
        light = planes[0] * gain
        within = None if inside is None else inside[wider]
        roughness = _local_mean(np.abs(light - _local_mean(light, within, 3)), within, *_BLUR)
        for place, plane in enumerate((*planes, np.sqrt(roughness))):
            features[slabs[number], ..., place] = np.rint(
                plane[own] * (gains[place] * FEATURE_UNIT)
            )

    run_each(fill, len(slabs))
    return features


def reduce_noise(features: Array, inside: Array | None) -> float:
    """Smooth a volume's colours in place by their noise, and return the variance of L's noise."""
    variances = [_noise_variance(features[..., channel], inside) for channel in range(3)]
    slabs = _slabs(features, _SLAB * 8)
    for channel, variance in enumerate(variances):
        if (share := variance / (variance + HALF_SMOOTHED)) < _LEAST_SHARE:
            continue
        original = features[..., channel].copy()
        for slab in slabs:
            wider, own = _widened(slab, 1)
            values = original[wider].astype(np.float32)
            weights = np.ones_like(values) if inside is None else inside[wider].astype(np.float32)
            totals, counts = (
                _box_sums(each, (3,), (0, 1, 2)) for each in (values * weights, weights)
            )
            values += share * (totals / np.maximum(counts, 1) - values)
            features[slab, ..., channel] = np.rint(values[own])
    return variances[0]


def _noise_variance(volume: Array, inside: Array | None) -> float:
    """Estimate the variance of the noise from the median step between neighbours along x.

    Steps of zero are left out, since the air around a body is often set to one value.
    """
    some = slice(None, None, volume.size // (_SLAB * 4) + 1)
    steps = np.abs(np.diff(volume[:, some].astype(np.float32), axis=-1)) / FEATURE_UNIT
    if inside is not None:
        steps = steps[inside[:, some, 1:] & inside[:, some, :-1]]
    nonzero = steps[steps > 0]
    if nonzero.size <= _LEAST_NOISY * steps.size:
        return 0.0
    return float(np.median(nonzero) / _MEDIAN_STEP) ** 2


def _slabs(colors: Array, size: int = _SLAB) -> list[slice]:
    """Return runs of an image's rows, or of a volume's slices."""
    step = max(size // colors[0, ..., 0].size, 16 * _REACH if colors.ndim == 3 else 1)
    return [slice(start, start + step) for start in range(0, len(colors), step)]


def _widened(slab: slice, reach: int) -> tuple[slice, slice]:
    """Return a slab with so many rows more on either side, and the place of its own in that."""
    start = max(slab.start - reach, 0)
    return slice(start, slab.stop + reach), slice(slab.start - start, slab.stop - start)


def _local_mean(plane: Array, inside: Array | None, *widths: int) -> Array:
    """Return each pixel's local mean, over the pixels that are inside the image and the mask."""
    axes = plane.ndim - 2, plane.ndim - 1
    if inside is not None:
        weights = _box_sums(inside.astype(np.float32), widths, axes)
        return _box_sums(plane * inside, widths, axes) / np.maximum(weights, 1)
    down, across = (_box_sums(np.ones(n, np.float32), widths, (0,)) for n in plane.shape[-2:])
    return _box_sums(plane, widths, axes) / np.outer(down, across)


def _box_sums(values: Array, widths: tuple[int, ...], axes: tuple[int, ...]) -> Array:
    for axis, width in ((axis, width) for axis in axes for width in widths):
        sums = values.copy()
        before = (slice(None),) * axis
        for shift in range(1, width // 2 + 1):
            early = *before, slice(None, -shift)
            late = *before, slice(shift, None)
            sums[early] += values[late]
            sums[late] += values[early]
        values = sums
    return values
