"""A stored array as the 8-bit colour picture that an image processor expects."""

import numpy as np
from PIL import Image

from normscope import ranges
from normscope.arrays import describe_shape
from normscope.errors import InputError
from normscope.formats import Array

_MOST_CHANNELS = 4


def as_rgb(stored: Array) -> Image.Image:
    """Return a grey or colour picture of any depth as RGB, without its alpha."""
    pixels = _channels_last(stored)
    pixels = pixels[..., :3] if pixels.shape[-1] >= 3 else pixels[..., :1]
    if pixels.dtype != np.uint8:
        levels = ranges.in_16_bits(pixels, ranges.range_of(pixels).span)
        pixels = (levels >> 8).astype(np.uint8)
    return Image.fromarray(np.broadcast_to(pixels, (*pixels.shape[:2], 3)))


def _channels_last(stored: Array) -> Array:
    pixels = stored
    while pixels.ndim > 2 and len(pixels) == 1:
        pixels = pixels[0]
    if pixels.ndim == 2:
        return pixels[..., None]
    if pixels.ndim == 3 and pixels.shape[-1] <= _MOST_CHANNELS:
        return pixels
    if pixels.ndim == 3 and len(pixels) == 3:
        return np.moveaxis(pixels, 0, -1)
    raise InputError(
        f"an array of {describe_shape(stored.shape)} is not one grey or colour picture; "
        "give the model arrays"
    )
