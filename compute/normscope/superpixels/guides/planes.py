"""The steps of the pixel net on planes, and the gradient of each.

Planes are channels x images x rows x columns in float32, within a frame of zeros one pixel wide.
The frame lets a convolution take all images of a channel for one flat row.
"""

from typing import NamedTuple

import numpy as np

from normscope.formats import Array
from normscope.kernels import cpu_backend


class ConvLayer(NamedTuple):
    """The weights of a convolution, as outputs x inputs x taps, and a bias for each output."""

    weights: Array
    bias: Array


def blank(channels: int, images: int, height: int, width: int) -> Array:
    """Return planes of zeros that have this height and width within their frame."""
    return np.zeros((channels, images, height + 2, width + 2), np.float32)


def within(planes: Array) -> Array:
    """Return a view of planes without their frame."""
    return planes[..., 1:-1, 1:-1]


def convolved(planes: Array, layer: ConvLayer, rectify: bool) -> Array:
    """Return the result of a 3 x 3 convolution, after a ReLU if it is to `rectify`."""
    flat = cpu_backend().convolve(_flat(planes), *layer, _taps(planes), rectify)
    out = flat.reshape(-1, *planes.shape[1:])
    out[..., 0, :] = out[..., -1, :] = out[..., 0] = out[..., -1] = 0
    return out


def layer_gradient(planes: Array, upstream: Array) -> ConvLayer:
    """Return the gradient of a convolution's layer, given its input and its output's gradient."""
    weights = cpu_backend().weight_gradients(_flat(planes), _flat(upstream), _taps(planes))
    return ConvLayer(weights, _flat(upstream).sum(axis=1))


def input_gradient(layer: ConvLayer, upstream: Array) -> Array:
    """Return the gradient of a convolution's input, which is the convolution the other way."""
    reverse = np.ascontiguousarray(layer.weights.swapaxes(0, 1)[..., ::-1])
    return convolved(
        upstream, ConvLayer(reverse, np.zeros(len(reverse), np.float32)), rectify=False
    )


def halved(planes: Array, weight: float) -> Array:
    """Return the sum of each 2 x 2 block times a weight. `add_doubled` is its transpose."""
    inner = within(planes)
    rows = inner[..., ::2, :] + inner[..., 1::2, :]
    channels, images, height, width = rows.shape
    out = blank(channels, images, height, width // 2)
    np.add(rows[..., ::2], rows[..., 1::2], out=within(out))
    out *= weight
    return out


def add_doubled(planes: Array, small: Array, weight: float) -> None:
    """Add each value of planes of half the size, times a weight, to a 2 x 2 block, in place."""
    wide = np.empty((*within(small).shape[:3], within(planes).shape[3]), np.float32)
    wide[..., ::2] = wide[..., 1::2] = within(small) * weight
    within(planes)[..., ::2, :] += wide
    within(planes)[..., 1::2, :] += wide


def _flat(planes: Array) -> Array:
    return planes.reshape(len(planes), -1)


def _taps(planes: Array) -> tuple[int, ...]:
    width = planes.shape[-1]
    return tuple(down * width + right for down in (-1, 0, 1) for right in (-1, 0, 1))
