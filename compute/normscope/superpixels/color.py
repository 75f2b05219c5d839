"""Between images as people have them and the CIELAB / 100 that BASS works in."""

import functools

import numpy as np
from numpy.typing import ArrayLike

from normscope.arrays import real_array
from normscope.backends import cpu_backend
from normscope.errors import InputError
from normscope.formats import Array

LONGEST_EDGE = 65_535
"""Keeps every sum of squared positions within 64 bits."""

_TO_XYZ = np.array(
    [
        [0.4124564, 0.3575761, 0.1804375],
        [0.2126729, 0.7151522, 0.0721750],
        [0.0193339, 0.1191920, 0.9503041],
    ]
) / np.array([[0.950456], [1.0], [1.088754]])


def image_order(shape: tuple[int, ...]) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The shape without a batch of one, and the order of its axes that puts colours last."""
    while len(shape) > 2 and shape[0] == 1:
        shape = shape[1:]
    colors_first = len(shape) == 3 and shape[0] == 3 and shape[2] > 4
    return shape, (1, 2, 0) if colors_first else tuple(range(len(shape)))


def as_image(tensor: Array) -> Array:
    """An image that was stored as a network takes it, as H x W or H x W x C."""
    shape, order = image_order(tensor.shape)
    return tensor.reshape(shape).transpose(order)


def eight_bit(srgb: Array) -> Array:
    """uint8 or uint16 colours as uint8."""
    return srgb if srgb.dtype == np.uint8 else (srgb >> 8).astype(np.uint8)


def as_srgb(image: ArrayLike) -> Array:
    """An image as H x W x 3 of uint8 or uint16. Grey is repeated and alpha is dropped."""
    array = real_array(image, "the image")
    if array.ndim == 2:
        array = array[..., None]
    if array.ndim != 3 or array.shape[2] > 4:
        raise InputError(
            f"superpixels need an image that is H x W, or H x W x C with up to 4 channels, "
            f"not {array.shape}"
        )
    if max(array.shape) > LONGEST_EDGE:
        raise InputError(f"the image is {array.shape}; no edge may exceed {LONGEST_EDGE:,} pixels")
    colors = _as_unsigned(array[..., : 3 if array.shape[2] >= 3 else 1])
    return np.broadcast_to(colors, (*colors.shape[:2], 3))


def _as_unsigned(colors: Array) -> Array:
    if colors.dtype.kind == "u" and colors.itemsize <= 2:
        return colors.astype(colors.dtype.newbyteorder("="), copy=False)
    colors = colors.astype(np.result_type(colors.dtype, np.float32))
    finite = np.isfinite(colors)
    low = float(colors.min(where=finite, initial=np.inf))
    high = float(colors.max(where=finite, initial=-np.inf))
    if low >= -0.25 and high <= 1.25:  # 0 to 1, give or take the overshoot of resampling
        low, high = 0.0, 1.0
    elif low >= 0 and high <= 255 and np.all(colors == np.rint(colors), where=finite):
        low, high = 0.0, 255.0
    # Halving first keeps the widest range of floats from overflowing.
    shares = (colors / 2 - low / 2) / ((high / 2 - low / 2) or 1)
    return np.rint(np.nan_to_num(shares.clip(0, 1), copy=False) * 65535).astype(np.uint16)


def nearest(values: ArrayLike) -> Array:
    """Round to int64 with ties upward."""
    return np.floor(np.add(values, 0.5)).astype(np.int64)


@functools.cache
def tables(white: int) -> tuple[Array, Array, Array]:
    """Integer tables for sRGB up to `white`: its linear light, the mix into XYZ, the cube root."""
    v = np.arange(white + 1) / white
    linear = np.where(v <= 0.04045, v / 12.92, ((v + 0.055) / 1.055) ** 2.4)
    t = np.arange(65536) / 65535
    curve = np.where(t > 0.008856, np.cbrt(t), (903.3 * t + 16) / 116)
    return (
        nearest(65535 * linear).astype(np.uint16),
        nearest(16384 * _TO_XYZ),
        nearest(32768 * curve).astype(np.int32),
    )


def quantized_lab(image: ArrayLike) -> Array:
    """The colours of an image as int16 multiples of 1 / `COLOR_UNIT`."""
    srgb = as_srgb(image)
    return cpu_backend().to_lab(srgb, *tables(np.iinfo(srgb.dtype).max))


def lab_to_srgb(lab: Array) -> Array:
    """CIELAB / 100 as 8-bit sRGB, clipped to what that can show."""
    y = (100 * lab[..., 0] + 16) / 116
    f = np.stack([y + lab[..., 1] / 5, y, y - lab[..., 2] / 2], axis=-1)
    xyz = np.where(f**3 > 0.008856, f**3, (116 * f - 16) / 903.3)
    linear = (xyz @ np.linalg.inv(_TO_XYZ).T).clip(0, 1)
    v = np.where(linear <= 0.04045 / 12.92, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
    return nearest(255 * v).astype(np.uint8)
