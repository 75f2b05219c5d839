"""Between sRGB and the CIELAB / 100 that superpixels are found in."""

import functools

import numpy as np
from numpy.typing import ArrayLike

from normscope.formats import Array
from normscope.kernels import cpu_backend

USUAL_SPREAD = 22.0
"""The root of the summed variances of L, a and b in an ordinary photograph."""
LEAST_SPREAD = 5.0
"""No image's spread is taken to be less than this."""
_SLAB = 1 << 16
_TO_XYZ = np.array(
    [
        [0.4124564, 0.3575761, 0.1804375],
        [0.2126729, 0.7151522, 0.0721750],
        [0.0193339, 0.1191920, 0.9503041],
    ]
) / np.array([[0.950456], [1.0], [1.088754]])


def eight_bit(srgb: Array) -> Array:
    """Return uint8 or uint16 colours as uint8."""
    return srgb if srgb.dtype == np.uint8 else (srgb >> 8).astype(np.uint8)


def mean_and_variance(colors: Array, inside: Array | None) -> tuple[Array, float]:
    """Return the mean of quantized colours, and the sum of the three channels' variances."""
    count = 0
    totals = np.zeros(3)
    squares = 0.0
    step = max(_SLAB // colors[0, ..., 0].size, 1)
    for slab in (slice(start, start + step) for start in range(0, len(colors), step)):
        counted = colors[slab].reshape(-1, 3) if inside is None else colors[slab][inside[slab]]
        channels = counted.T.astype(np.float64, order="C")
        count = count + len(counted)
        totals = totals + channels.sum(axis=1)
        squares += np.einsum("ij,ij", channels, channels)
    return totals / count, max(float(squares / count - np.sum((totals / count) ** 2)), 0)


def nearest(values: ArrayLike) -> Array:
    """Round to int64 with ties upward."""
    return np.floor(np.add(values, 0.5)).astype(np.int64)


@functools.cache
def tables(white: int) -> tuple[Array, Array, Array]:
    """Return integer tables for sRGB up to `white`: linear light, the mix into XYZ, cube root."""
    v = np.arange(white + 1) / white
    linear = np.where(v <= 0.04045, v / 12.92, ((v + 0.055) / 1.055) ** 2.4)
    t = np.arange(65536) / 65535
    curve = np.where(t > 0.008856, np.cbrt(t), (903.3 * t + 16) / 116)
    return (
        nearest(65535 * linear).astype(np.uint16),
        nearest(16384 * _TO_XYZ),
        nearest(32768 * curve).astype(np.int32),
    )


def quantized_lab(srgb: Array) -> Array:
    """Return uint8 or uint16 sRGB as CIELAB, in int16 multiples of 1 / `COLOR_UNIT`."""
    return cpu_backend().to_lab(srgb, *tables(np.iinfo(srgb.dtype).max))


def lab_of_greys(greys: Array) -> Array:
    """Return `quantized_lab` of grey pixels. If they outnumber the levels, a table is faster."""
    levels = np.arange(np.iinfo(greys.dtype).max + 1, dtype=greys.dtype)
    if greys.size <= levels.size:
        return quantized_lab(np.broadcast_to(greys[..., None], (*greys.shape, 3)))
    table = quantized_lab(levels.repeat(3).reshape(1, -1, 3))[0]
    lab = np.empty((*greys.shape, 3), np.int16)
    rows = max(levels.size // greys[0].size, 64 if greys.ndim == 2 else 1)
    for start in range(0, len(greys), rows):
        table.take(greys[start : start + rows], axis=0, out=lab[start : start + rows], mode="clip")
    return lab


def lab_to_srgb(lab: Array) -> Array:
    """Return CIELAB / 100 as 8-bit sRGB, clipped to what that can show."""
    y = (100 * lab[..., 0] + 16) / 116
    f = np.stack([y + lab[..., 1] / 5, y, y - lab[..., 2] / 2], axis=-1)
    xyz = np.where(f**3 > 0.008856, f**3, (116 * f - 16) / 903.3)
    linear = (xyz @ np.linalg.inv(_TO_XYZ).T).clip(0, 1)
    v = np.where(linear <= 0.04045 / 12.92, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
    return nearest(255 * v).astype(np.uint8)
