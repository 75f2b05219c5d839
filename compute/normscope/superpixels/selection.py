"""Which part of a stored array is the image: its slice, its channels and its valid pixels."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from normscope.arrays import describe_shape
from normscope.errors import InputError
from normscope.formats import Array
from normscope.settings import check_fields, setting


@dataclass(frozen=True, kw_only=True)
class Selection:
    """The names are those of flags, and of `segment_files`' arguments."""

    mask: Literal["none", "finite", "alpha"] = setting(
        "finite",
        label="Mask",
        help="finite leaves out pixels with NaN or infinity, and alpha transparent ones too.",
    )
    no_data: float | None = setting(
        None,
        label="No-data value",
        help="Pixels with this value are left out: in any channel; if unsigned, in all.",
    )
    slice: int | None = setting(
        None, low=0, label="Slice", help="Which image of a stack, along its first axis, from 0."
    )
    channel_axis: int | None = setting(
        None,
        low=-3,
        high=2,
        label="Channel axis",
        help="0 if the channels come first, -1 if last. Unset, it follows from the shape.",
    )

    def __post_init__(self) -> None:
        check_fields(self)


class Selected(NamedTuple):
    """The arguments of `segment`. Assigned to `image` in turn, `code` makes it of the array."""

    image: Array
    mask: Any
    code: list[str]


def without_batch(shape: tuple[int, ...]) -> tuple[int, ...]:
    while len(shape) > 2 and shape[0] == 1:
        shape = shape[1:]
    return shape


def usual_channel_axis(shape: tuple[int, ...]) -> int:
    """Three colours come first, as do other channels that are few beside height and width."""
    return 0 if shape[2] > 4 and (shape[0] == 3 or 2 * shape[0] <= min(shape[1:])) else -1


def as_image(stored: Array) -> Array:
    """An image that was stored as a network takes it, as H x W or H x W x C."""
    return select(stored, Selection()).image


def select(stored: Array, selection: Selection, mask: Array | None = None) -> Selected:
    """An array of a `mask` takes the place of the selection's own."""
    image, code = stored, []
    if (shape := without_batch(image.shape)) != image.shape:
        image, code = image.reshape(shape), [f"image.reshape{shape}"]
    if (number := selection.slice) is not None:
        if image.ndim < 3 or number >= len(image):
            raise InputError(f"slice: an array of {describe_shape(shape)} has no slice {number}")
        image = image[number]
        image = image.reshape(without_batch(image.shape))
        code.append(f"image[{number}].reshape{image.shape}")
    if image.ndim == 3:
        given = selection.channel_axis
        if (axis := usual_channel_axis(image.shape) if given is None else given) % 3 != 2:
            image = np.moveaxis(image, axis, -1)
            code.append(f"np.moveaxis(image, {axis}, -1)")
    if selection.no_data is not None and image.ndim in (2, 3):
        image, step = _without(selection.no_data, image)
        code.append(step)
    named = None if selection.mask == "none" else selection.mask
    return Selected(image, named if mask is None else mask, code)


@np.errstate(over="ignore")
def _without(value: float, image: Array) -> tuple[Array, str]:
    """A photograph's no-data value is often 0, which one channel of a vivid colour is as well."""
    if image.ndim == 2 or image.dtype.kind != "u":
        return np.ma.array(
            image, mask=image == value
        ), f"np.ma.array(image, mask=image == {value!r})"
    missing = (image == value).all(-1, keepdims=True).repeat(image.shape[2], -1)
    code = f"(image == {value!r}).all(-1, keepdims=True).repeat({image.shape[2]}, -1)"
    return np.ma.array(image, mask=missing), f"np.ma.array(image, mask={code})"
