"""What the method `merge` knows of each pixel: its colour, and the texture around it."""

import numpy as np

from normscope.formats import Array
from normscope.kernels.merge_model import FEATURE_UNIT
from normscope.kernels.protocol import COLOR_UNIT
from normscope.superpixels.images.color import USUAL_SPREAD

_LEAST_SPREAD, _COLOR_GAIN = 5.0, 1.2
_BLUR = 3, 3, 5
"""Boxes of these widths make nearly a Gaussian with a deviation of 1.8."""


def features_of(colors: Array, inside: Array | None, texture: float) -> Array:
    """Return H x W x 4 int16: L, a and b at the usual spread, and the roughness of L."""
    planes = [colors[..., channel].astype(np.float32) for channel in range(3)]
    variance = sum(np.var(each if inside is None else each[inside], dtype=float) for each in planes)
    unit = COLOR_UNIT / 100
    gain = float(USUAL_SPREAD / max(_LEAST_SPREAD, np.sqrt(variance) / unit) / unit)
    light = planes[0] * gain
    roughness = _local_mean(np.abs(light - _local_mean(light, inside, 3)), inside, *_BLUR)
    features = np.empty((*light.shape, 4), np.int16)
    gains = gain, gain * _COLOR_GAIN, gain * _COLOR_GAIN, texture
    for place, (plane, factor) in enumerate(zip((*planes, np.sqrt(roughness)), gains, strict=True)):
        features[..., place] = np.rint(plane * (factor * FEATURE_UNIT))
    return features


def _local_mean(plane: Array, inside: Array | None, *widths: int) -> Array:
    """Return each pixel's local mean, over the pixels that are inside the image and the mask."""
    if inside is not None:
        weights = _box_sums(inside.astype(np.float32), widths, (0, 1))
        return _box_sums(plane * inside, widths, (0, 1)) / np.maximum(weights, 1)
    down, across = (_box_sums(np.ones(n, np.float32), widths, (0,)) for n in plane.shape)
    return _box_sums(plane, widths, (0, 1)) / np.outer(down, across)


def _box_sums(values: Array, widths: tuple[int, ...], axes: tuple[int, ...]) -> Array:
    for axis, width in ((axis, width) for axis in axes for width in widths):
        sums, before = values.copy(), (slice(None),) * axis
        for shift in range(1, width // 2 + 1):
            early, late = (*before, slice(None, -shift)), (*before, slice(shift, None))
            sums[early] += values[late]
            sums[late] += values[early]
        values = sums
    return values
