"""Which axis of an array holds its channels, and how far apart its pixels are along the others."""

from typing import Any, Literal

import numpy as np

from normscope.arrays import describe_shape, real_array
from normscope.errors import InputError, SettingsError
from normscope.formats import Array
from normscope.settings import finite_numbers, whole_number

LONGEST_EDGE = 65_535
"""Keeps every sum of squared positions within 64 bits."""
MOST_BANDS = 2048
_MOST_PLAIN_BANDS = 16
"""A longer last axis may as well be the width of a stack of images."""
_MOST_ANISOTROPY = 1000

ChannelAxis = int | Literal["auto"] | None
Spacing = tuple[float, ...]


def spacing_of(given: Any) -> Spacing:
    """Return the spacing that two or three numbers stand for, or a text such as 3,1,1."""
    spacing = finite_numbers(given)
    if len(spacing) not in (2, 3) or min(spacing) <= 0:
        raise SettingsError(f"must be two or three positive numbers, such as 3,1,1, not {given!r}")
    return spacing


def plain_channel_axis(shape: tuple[int, ...]) -> int | None:
    """Return where the channels of a 3-D shape clearly are, or None if it may be a stack."""
    first, middle, last = shape
    if last <= 4 or (last <= _MOST_PLAIN_BANDS and 2 * last <= min(first, middle)):
        return -1
    return 0 if first in (1, 3) else None


def channel_axis_of(shape: tuple[int, ...]) -> int:
    """Return where the channels of a 3-D shape are, or raise an `InputError` if that is unclear."""
    if (axis := plain_channel_axis(shape)) is None:
        raise InputError(
            f"an array of {describe_shape(shape)} may be a stack of images, or have its bands "
            "first or last; give channel_axis as 0 or -1, or choose one slice of it; "
            "for a volume give channel_axis=None or --volume"
        )
    return axis


def channels_last(
    image: Any, channel_axis: ChannelAxis, spacing: Spacing | None
) -> tuple[Array, Array | None]:
    """Return an image as H x W x C, or a volume as D x H x W x C.

    For a masked array, also return which of its pixels are whole.
    """
    is_masked = isinstance(image, np.ma.MaskedArray)
    array = real_array(image.data if is_masked else image, "the image")
    axis = _channel_axis(array.shape, channel_axis, spacing)

    def arranged(values: Array) -> Array:
        return values[..., None] if axis is None else np.moveaxis(values, axis, -1)

    array = arranged(array if array.dtype.isbuiltin == 1 else _ordinary(array))
    _check_limits(array.shape, spacing)
    if not is_masked:
        return array, None
    return array, ~np.asarray(arranged(np.ma.getmaskarray(image)).any(axis=-1))


def _channel_axis(
    shape: tuple[int, ...], given: ChannelAxis, spacing: Spacing | None
) -> int | None:
    rank = len(shape)
    if rank not in (2, 3, 4) or (rank == 4 and given in ("auto", None)):
        advice = "; choose a slice of it" if rank > 3 else ""
        advice += ", or give channel_axis if it is a volume with channels" if rank == 4 else ""
        raise InputError(
            f"superpixels need an image that is H x W or H x W x C, not {shape}{advice}"
        )
    if given is None or (given == "auto" and rank in (2, len(spacing or ()))):
        return None
    if given == "auto":
        return channel_axis_of(shape)
    most = max(rank, 3)
    if not -most <= (axis := whole_number(given)) < most:
        raise SettingsError(f"channel_axis: must be from {-most} to {most - 1}, not {given}")
    return None if rank == 2 else axis


def _check_limits(shape: tuple[int, ...], spacing: Spacing | None) -> None:
    if max(shape) > LONGEST_EDGE:
        raise InputError(f"the image is {shape}; no edge may exceed {LONGEST_EDGE:,} pixels")
    if shape[-1] > MOST_BANDS:
        raise InputError(f"the image is {shape}, with over {MOST_BANDS:,} bands; are they first?")
    if spacing and len(spacing) != len(shape) - 1:
        raise SettingsError(
            f"spacing: has {len(spacing)} numbers, but the pixels are {describe_shape(shape[:-1])}"
        )
    if spacing and max(spacing) > _MOST_ANISOTROPY * min(spacing):
        raise SettingsError(
            f"spacing: one of {spacing} is over {_MOST_ANISOTROPY:,} times another; "
            "give them all in one unit"
        )


def _ordinary(array: Array) -> Array:
    """Return an array in native byte order, and in a type of NumPy's own."""
    is_own = array.dtype.isbuiltin == 0 and array.dtype.kind in "biuf"
    return array.astype(array.dtype.newbyteorder("=") if is_own else np.float32, copy=False)
