"""Which part of a stored array is the image: its slice, its channels and its valid pixels."""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from normscope.arrays import describe_shape
from normscope.errors import InputError
from normscope.files.entry import NO_TAGS, ImageTags, masked_where, no_data_in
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
        "none takes NaN for black, and keeps what the file marks as having no data.",
    )
    no_data: float | None = setting(
        None,
        label="No-data value",
        help="Pixels with this value are left out: in any channel; if unsigned, in all. Unset, "
        "it is the one that a map declares.",
    )
    slice: int | None = setting(
        None,
        low=0,
        label="Slice",
        help="Which image of a stack, along its first axis, from 0. In a film of volumes, which "
        "moment.",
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
        is_negative: Whether the lowest values are shown brightest.
    """

    image: Array
    mask: Any
    code: list[str]
    has_alpha: bool
    channel_axis: int | None
    geometry: Geometry
    is_negative: bool

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the pixels, without the channels."""
        return self.image.shape[: self.channel_axis]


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
    has_spacing = len(tags.geometry.spacing or ()) == 3
    return tags.is_stack and not tags.has_times and shape[0] > 1 and has_spacing


def slice_count(shape: tuple[int, ...], selection: Selection, tags: ImageTags) -> int:
    """Return how many slices a stored array has to choose from."""
    return (
        shape[1] if _has_channels_before_stack(shape, selection, tags) else without_batch(shape)[0]
    )


def as_image(stored: Array) -> Array:
    """Return an image that is stored as a network takes it as H x W or H x W x C."""
    return select(stored, Selection()).image


def select(stored: Array, selection: Selection, tags: ImageTags = NO_TAGS) -> Selected:
    """Pick the image out of a stored array, which may be a masked one."""
    image = stored
    code = []
    geometry = tags.geometry
    if selection.mask == "none":
        image = np.ma.getdata(image)
        tags = replace(tags, no_data=None)
    if _has_channels_before_stack(image.shape, selection, tags):
        image = np.moveaxis(image, 0, -1)
        tags = replace(tags, channel_axis=-1)
        code.append("np.moveaxis(image, 0, -1)")
    is_stack = tags.is_stack
    if (shape := without_batch(image.shape)) != image.shape:
        image = image.reshape(shape)
        geometry = geometry.of_slice(0)
        is_stack = False
        code.append(f"image.reshape{shape}")
    if (number := selection.slice) is not None:
        image = _slice_of(image, number)
        code.append(f"image[{number}].reshape{image.shape}")
        if not tags.has_times:
            geometry = geometry.of_slice(number)
            is_stack = False
    elif tags.has_times and selection.channel_axis is None:
        raise InputError(
            f"it is a film of {shape[0]:,} volumes; choose a moment with --slice, or take the "
            "moments for channels with --channel-axis 0"
        )
    axis = _channel_axis(image.shape, selection, tags, is_stack)
    if axis is not None and axis % image.ndim != image.ndim - 1:
        image = np.moveaxis(image, axis, -1)
        code.append(f"np.moveaxis(image, {axis}, -1)")
    no_data = tags.no_data if selection.no_data is None else selection.no_data
    if no_data is not None and math.isfinite(no_data) and image.ndim in (2, 3, 4):
        image, step = _without(no_data, image, has_channels=axis is not None)
        code.append(step)
    has_alpha = tags.has_alpha and axis is not None and selection.channel_axis in (None, -1, 2)
    channel_axis = None if axis is None else -1
    geometry = _fitted(geometry, image.ndim - (axis is not None), selection.spacing)
    return Selected(
        image, selection.mask, code, has_alpha, channel_axis, geometry, tags.is_negative
    )


def _has_channels_before_stack(
    shape: tuple[int, ...], selection: Selection, tags: ImageTags
) -> bool:
    return tags.is_stack and tags.channel_axis == -len(shape) and selection.channel_axis is None


def _slice_of(stack: Array, number: int) -> Array:
    if stack.ndim < 3 or number >= len(stack):
        raise InputError(f"slice: an array of {describe_shape(stack.shape)} has no slice {number}")
    return stack[number].reshape(without_batch(stack.shape[1:]))


def _fitted(geometry: Geometry, rank: int, spacing: Spacing | None) -> Geometry:
    """Return a file's geometry if it is that of so many axes, with any spacing that was given."""
    if len(geometry.spacing or ()) not in (0, rank):
        geometry = Geometry()
    return replace(geometry, spacing=spacing) if spacing else geometry


def _channel_axis(
    shape: tuple[int, ...], selection: Selection, tags: ImageTags, is_stack: bool
) -> int | None:
    """Return where the channels are, or None if there are none or the shape is no image's."""
    rank = len(shape)
    given = selection.channel_axis
    is_volume = selection.slice is None and (selection.volume or len(selection.spacing or ()) == 3)
    if rank not in (3, 4) or (rank == 3 and is_volume):
        return None
    if given is not None:
        if not -rank <= given < rank:
            raise InputError(
                f"channel_axis: an array of {describe_shape(shape)} has no axis {given}"
            )
        return given
    declared = tags.channel_axis if -rank <= (tags.channel_axis or 0) else None
    if rank == 4:
        is_told = is_volume or (is_stack and declared is not None)
        return (declared or -1) if is_told else None
    if is_stack:
        return None
    return channel_axis_of(shape) if declared is None else declared


def _without(value: float, image: Array, has_channels: bool) -> tuple[Array, str]:
    """Mask the no-data value, and return code that does so."""
    is_missing = no_data_in(image, value, has_channels)
    code = f"image == {value!r}"
    if is_missing.shape != image.shape:
        code = f"({code}).all(-1, keepdims=True).repeat({image.shape[-1]}, -1)"
    return masked_where(is_missing, image), f"np.ma.array(image, mask={code})"
