"""Which part of a stored array is the image: its slice, its channels and its valid pixels."""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from normscope.arrays import describe_shape
from normscope.errors import InputError
from normscope.files.entry import NO_TAGS, ImageTags
from normscope.files.geometry import Geometry
from normscope.formats import Array
from normscope.settings import CheckedSettings, setting
from normscope.superpixels.images.axes import (
    Spacing,
    channel_axis_of,
    plain_channel_axis,
    spacing_of,
)


@dataclass(frozen=True, kw_only=True)
class Selection(CheckedSettings):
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
        low=-4,
        high=3,
        label="Channel axis",
        help="0 if the channels come first, -1 if last. Unset, it follows from the file or "
        "the shape.",
    )
    volume: bool = setting(
        False,
        label="Whole volume",
        help="Take an array of three dimensions for one volume, with no channels. A scan or a "
        "stack of TIFF pages is one anyway, unless a slice is chosen.",
    )
    spacing: Spacing | None = setting(
        None,
        parse=spacing_of,
        label="Spacing",
        help="The distance between neighbours along each axis, such as 3,1,1, for the method "
        "merge. Unset, it is the one that the file declares.",
    )


class Selected(NamedTuple):
    """The part of a stored array that is segmented.

    Attributes:
        image: H x W or D x H x W, with any channels last.
        mask: An array, or one of `Selection`'s masks.
        code: Expressions that make `image` of the stored array, when each is assigned to `image`.
        has_alpha: Whether the file declares the last channel to be opacity.
        channel_axis: -1 if `image` has channels, and otherwise None.
        geometry: Where the pixels of `image` lie in space.
    """

    image: Array
    mask: Any
    code: list[str]
    has_alpha: bool
    channel_axis: int | None
    geometry: Geometry


def without_batch(shape: tuple[int, ...]) -> tuple[int, ...]:
    while len(shape) > 2 and shape[0] == 1:
        shape = shape[1:]
    return shape


def needs_slice(shape: tuple[int, ...], tags: ImageTags) -> bool:
    """Return whether an array is a stack of images, or may be one."""
    shape = without_batch(shape)
    if len(shape) != 3:
        return len(shape) > 3
    return tags.is_stack or (tags.channel_axis is None and plain_channel_axis(shape) is None)


def is_measured_volume(shape: tuple[int, ...], tags: ImageTags) -> bool:
    """Return whether a file says that its stack is a volume, by giving a spacing for three axes."""
    return tags.is_stack and shape[0] > 1 and len(tags.geometry.spacing or ()) == 3


def as_image(stored: Array) -> Array:
    """Return an image that is stored as a network takes it as H x W or H x W x C."""
    return select(stored, Selection()).image


def select(
    stored: Array, selection: Selection, mask: Array | None = None, tags: ImageTags = NO_TAGS
) -> Selected:
    """Pick the image out of a stored array. A `mask` takes the place of the selection's own."""
    image, code, geometry = stored, [], tags.geometry
    if (shape := without_batch(image.shape)) != image.shape:
        image, code = image.reshape(shape), [f"image.reshape{shape}"]
        geometry = geometry.of_slice(0)
    is_stack = tags.is_stack and stored.shape == shape and selection.slice is None
    if (number := selection.slice) is not None:
        if image.ndim < 3 or number >= len(image):
            raise InputError(f"slice: an array of {describe_shape(shape)} has no slice {number}")
        image, geometry = image[number], geometry.of_slice(number)
        image = image.reshape(without_batch(image.shape))
        code.append(f"image[{number}].reshape{image.shape}")
    axis = _channel_axis(image.shape, selection, tags, is_stack)
    if axis is not None and axis % image.ndim != image.ndim - 1:
        image = np.moveaxis(image, axis, -1)
        code.append(f"np.moveaxis(image, {axis}, -1)")
    no_data = tags.no_data if selection.no_data is None else selection.no_data
    if no_data is not None and math.isfinite(no_data) and image.ndim in (2, 3, 4):
        image, step = _without(no_data, image, has_channels=axis is not None)
        code.append(step)
    has_alpha = tags.has_alpha and axis is not None and selection.channel_axis in (None, -1, 2)
    rank = image.ndim - (axis is not None)
    geometry = geometry if len(geometry.spacing or ()) in (0, rank) else Geometry()
    if selection.spacing:
        geometry = replace(geometry, spacing=selection.spacing)
    inside = selection.mask if mask is None else mask
    return Selected(image, inside, code, has_alpha, None if axis is None else -1, geometry)


def _channel_axis(
    shape: tuple[int, ...], selection: Selection, tags: ImageTags, is_stack: bool
) -> int | None:
    """Return where the channels are, or None if there are none or the shape is no image's."""
    rank, given = len(shape), selection.channel_axis
    is_volume = selection.slice is None and (selection.volume or len(selection.spacing or ()) == 3)
    if rank not in (3, 4) or (rank == 3 and is_volume):
        return None
    if given is not None:
        if not -rank <= given < rank:
            raise InputError(
                f"channel_axis: an array of {describe_shape(shape)} has no axis {given}"
            )
        return given
    if rank == 4:
        is_told = is_volume or (is_stack and tags.channel_axis is not None)
        return (1 if tags.channel_axis == 0 else -1) if is_told else None
    if is_stack:
        return None
    return channel_axis_of(shape) if tags.channel_axis is None else tags.channel_axis


@np.errstate(over="ignore")
def _without(value: float, image: Array, has_channels: bool) -> tuple[Array, str]:
    """Mask the no-data value, and return code that does so.

    Unsigned pixels must have it in every channel, since one channel of a vivid colour is often 0.
    """
    missing, code = image == value, f"image == {value!r}"
    if has_channels and image.dtype.kind == "u":
        missing = missing.all(-1, keepdims=True).repeat(image.shape[-1], -1)
        code = f"({code}).all(-1, keepdims=True).repeat({image.shape[-1]}, -1)"
    return np.ma.array(image, mask=missing), f"np.ma.array(image, mask={code})"
