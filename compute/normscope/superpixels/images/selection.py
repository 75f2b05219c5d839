"""Which part of a stored array is the image: its slice, its channels and its valid pixels."""

import math
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from normscope.arrays import describe_shape
from normscope.errors import InputError
from normscope.files.entry import NO_TAGS, ImageTags
from normscope.formats import Array
from normscope.settings import check_fields, setting

_MOST_PLAIN_BANDS = 16
"""A longer last axis may as well be the width of a stack of images."""


@dataclass(frozen=True, kw_only=True)
class Selection:
    """Which part of an array is the image. The fields are named as the flags and arguments are."""

    mask: Literal["none", "finite", "alpha"] = setting(
        "finite",
        label="Leave out",
        titles={"none": "Nothing", "finite": "NaN and infinity", "alpha": "Also transparent"},
        help="finite leaves out pixels with NaN or infinity, and alpha transparent ones too. "
        "none takes NaN for black.",
    )
    no_data: float | None = setting(
        None,
        label="No-data value",
        help="Pixels with this value are left out: in any channel; if unsigned, in all. Unset, "
        "it is the one that a GeoTIFF declares.",
    )
    slice: int | None = setting(
        None, low=0, label="Slice", help="Which image of a stack, along its first axis, from 0."
    )
    channel_axis: int | None = setting(
        None,
        low=-3,
        high=2,
        label="Channel axis",
        help="0 if the channels come first, -1 if last. Unset, it follows from the file or "
        "the shape.",
    )

    def __post_init__(self) -> None:
        check_fields(self)


class Selected(NamedTuple):
    """The part of a stored array that is segmented.

    Attributes:
        image: H x W or H x W x C.
        mask: An array, or one of `Selection`'s masks.
        code: Expressions that make `image` of the stored array, when each is assigned to `image`.
        has_alpha: Whether the file declares the last channel to be opacity.
    """

    image: Array
    mask: Any
    code: list[str]
    has_alpha: bool


def without_batch(shape: tuple[int, ...]) -> tuple[int, ...]:
    while len(shape) > 2 and shape[0] == 1:
        shape = shape[1:]
    return shape


def plain_channel_axis(shape: tuple[int, ...]) -> int | None:
    """Return where the channels of a 3-D shape clearly are, or None if it may be a stack."""
    first, middle, last = shape
    if last <= 4 or (last <= _MOST_PLAIN_BANDS and 2 * last <= min(first, middle)):
        return -1
    return 0 if first in (1, 3) else None


def needs_slice(shape: tuple[int, ...], tags: ImageTags) -> bool:
    """Return whether an array is a stack of images, or may be one."""
    shape = without_batch(shape)
    if len(shape) != 3:
        return len(shape) > 3
    return tags.is_stack or (tags.channel_axis is None and plain_channel_axis(shape) is None)


def channel_axis_of(shape: tuple[int, ...]) -> int:
    """Return where the channels of a 3-D shape are, or raise an `InputError` if that is unclear."""
    if (axis := plain_channel_axis(shape)) is None:
        raise InputError(
            f"an array of {describe_shape(shape)} may be a stack of images, or have its bands "
            "first or last; give channel_axis as 0 or -1, or choose one slice of it"
        )
    return axis


def as_image(stored: Array) -> Array:
    """Return an image that is stored as a network takes it as H x W or H x W x C."""
    return select(stored, Selection()).image


def select(
    stored: Array, selection: Selection, mask: Array | None = None, tags: ImageTags = NO_TAGS
) -> Selected:
    """Pick the image out of a stored array. A `mask` takes the place of the selection's own."""
    image, code = stored, []
    if (shape := without_batch(image.shape)) != image.shape:
        image, code = image.reshape(shape), [f"image.reshape{shape}"]
    if (number := selection.slice) is not None:
        if image.ndim < 3 or number >= len(image):
            raise InputError(f"slice: an array of {describe_shape(shape)} has no slice {number}")
        image = image[number]
        image = image.reshape(without_batch(image.shape))
        code.append(f"image[{number}].reshape{image.shape}")
    if image.ndim == 3 and (axis := _channel_axis(image.shape, selection, tags)) % 3 != 2:
        image = np.moveaxis(image, axis, -1)
        code.append(f"np.moveaxis(image, {axis}, -1)")
    no_data = tags.no_data if selection.no_data is None else selection.no_data
    if no_data is not None and math.isfinite(no_data) and image.ndim in (2, 3):
        image, step = _without(no_data, image)
        code.append(step)
    has_alpha = tags.has_alpha and image.ndim == 3 and selection.channel_axis in (None, -1, 2)
    return Selected(image, selection.mask if mask is None else mask, code, has_alpha)


def _channel_axis(shape: tuple[int, ...], selection: Selection, tags: ImageTags) -> int:
    if selection.channel_axis is not None:
        return selection.channel_axis
    if tags.is_stack and selection.slice is None:
        raise InputError(
            f"it is a stack of {shape[0]:,} images; choose one slice of it, "
            "or give channel_axis as 0 if they are the bands of one image"
        )
    return channel_axis_of(shape) if tags.channel_axis is None else tags.channel_axis


@np.errstate(over="ignore")
def _without(value: float, image: Array) -> tuple[Array, str]:
    """Mask the no-data value, and return code that does so.

    Unsigned pixels must have it in every channel, since one channel of a vivid colour is often 0.
    """
    if image.ndim == 2 or image.dtype.kind != "u":
        return np.ma.array(
            image, mask=image == value
        ), f"np.ma.array(image, mask=image == {value!r})"
    missing = (image == value).all(-1, keepdims=True).repeat(image.shape[2], -1)
    code = f"(image == {value!r}).all(-1, keepdims=True).repeat({image.shape[2]}, -1)"
    return np.ma.array(image, mask=missing), f"np.ma.array(image, mask={code})"
