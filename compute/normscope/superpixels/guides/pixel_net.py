"""The pixel net: from colours to an embedding, and to the logits of true borders.

The net is a small U. Three levels halve the image, and three double it again, each adding the level
of that size. Every layer is a 3 x 3 convolution, and all but the last end in a ReLU.
"""

import itertools
from collections.abc import Sequence

import numpy as np

from normscope.formats import Array
from normscope.kernels import guide_model
from normscope.kernels.protocol import COLOR_UNIT
from normscope.running.cancelling import check_cancelled
from normscope.superpixels.guides import planes
from normscope.superpixels.guides.planes import ConvLayer, within
from normscope.superpixels.images.color import LEAST_SPREAD, mean_and_variance

WIDTHS = 8, 8, 16, 16, 16, 16, 8, 8, 6
"""The channels of the input, and of each layer's output."""
SHAPES = tuple((outputs, inputs, 9) for inputs, outputs in itertools.pairwise(WIDTHS))
EMBEDDING, LOGITS = slice(0, 4), slice(4, 6)
"""The output's channels. The logits are those of a border to the right, and of one below."""
_LEVELS = 3
_SMALLEST = 8
_TILE = 512
"""An image is seen in tiles of this side."""
_HALO = 32
"""So many pixels around a tile bear on it."""
_RIGHT = np.s_[..., :-1], np.s_[..., 1:]
_DOWN = np.s_[..., :-1, :], np.s_[..., 1:, :]
_COLOR_SHARE = 0.5
"""So much of the input's colours is added to the embedding, which gives learning a start."""


def input_planes(lab: Array, inside: Array) -> Array:
    """Return the net's input for standardized colours, as 3 x images x rows x columns.

    The planes are the colours, the roots of their steps to the right and down, and `inside`.
    Everything is 0 outside, as it is beyond the image.
    """
    out = planes.blank(WIDTHS[0], *inside.shape)
    inner = within(out)
    np.multiply(lab, inside, out=inner[:3])
    inner[7] = inside
    for first, own, following in (3, *_RIGHT), (5, *_DOWN):
        steps = np.abs(lab[following] - lab[own])
        is_pair = inside[following] & inside[own]
        inner[first][own] = 2 * np.sqrt(steps[0]) * is_pair
        inner[first + 1][own] = 4 * np.sqrt(steps[1] + steps[2]) * is_pair
    return out


class Pass:
    """One run of the net, which keeps what its gradients need.

    Attributes:
        output: Planes with the `EMBEDDING` and the `LOGITS`.
    """

    def __init__(self, layers: Sequence[ConvLayer], inputs: Array) -> None:
        self._layers = layers
        self._inputs: list[Array] = []
        self._outputs: list[Array] = []
        x = self._through_next_layer(inputs)
        for _ in range(_LEVELS):
            x = self._through_next_layer(planes.halved(x, 0.25))
        for level in reversed(range(_LEVELS)):
            joined = self._outputs[level].copy()
            planes.add_doubled(joined, x, 1)
            x = self._through_next_layer(joined)
        self.output = self._through_next_layer(x)
        self.output[:3] += _COLOR_SHARE * inputs[:3]

    def gradients(self, upstream: Array) -> list[ConvLayer]:
        """Return the gradient of each layer, given that of the output."""
        found: dict[int, ConvLayer] = {}

        def back_through(number: int, gradient: Array) -> Array:
            if number < len(self._layers) - 1:
                gradient *= self._outputs[number] > 0
            found[number] = planes.layer_gradient(self._inputs[number], gradient)
            return planes.input_gradient(self._layers[number], gradient) if number else gradient

        gradient = back_through(2 * _LEVELS + 1, upstream)
        of_levels = []
        for level in range(_LEVELS):
            of_levels.append(back_through(2 * _LEVELS - level, gradient))
            gradient = planes.halved(of_levels[level], 1)
        for level in reversed(range(_LEVELS)):
            planes.add_doubled(of_levels[level], back_through(level + 1, gradient), 0.25)
            gradient = of_levels[level]
        back_through(0, gradient)
        return [found[number] for number in range(len(self._layers))]

    def _through_next_layer(self, x: Array) -> Array:
        number = len(self._outputs)
        self._inputs.append(x)
        is_last = number == len(self._layers) - 1
        self._outputs.append(planes.convolved(x, self._layers[number], rectify=not is_last))
        return self._outputs[-1]


def standardizer(colors: Array, inside: Array | None) -> tuple[Array, float]:
    """Return the mean of an image's quantized colours, and one over their joint spread."""
    mean, variance = mean_and_variance(colors, inside)
    return mean.astype(np.float32), 1 / max(variance**0.5, LEAST_SPREAD * COLOR_UNIT / 100)


def maps_of(layers: Sequence[ConvLayer], colors: Array, inside: Array | None) -> Array:
    """Return the maps that `Guidance` holds. Only they grow with the image, and not with a tile."""
    height, width, _ = colors.shape
    mean, scale = standardizer(colors, inside)
    maps = np.empty((height, width, guide_model.MAPS), np.int16)
    for rows, columns in itertools.product(_tiles(height), _tiles(width)):
        check_cancelled()
        own, seen, kept = zip(rows, columns, strict=True)
        shape = colors[seen].shape[:2]
        padded = [length + -length % _SMALLEST for length in shape]
        lab = np.zeros((3, 1, *padded), np.float32)
        is_inside = np.zeros((1, *padded), bool)
        lab[:, 0, : shape[0], : shape[1]] = np.moveaxis(colors[seen], -1, 0)
        lab -= mean.reshape(3, 1, 1, 1)
        lab *= scale
        is_inside[0, : shape[0], : shape[1]] = True if inside is None else inside[seen]
        output = Pass(layers, input_planes(lab, is_inside)).output
        _quantize(within(output)[:, 0, *kept], maps[own])
    return maps


def _tiles(length: int) -> list[tuple[slice, slice, slice]]:
    """Return each tile along an axis, the wider span that the net sees, and its place in that."""
    tiles = []
    for start in range(0, length, _TILE):
        first = max(start - _HALO, 0)
        stop = min(start + _TILE, length)
        tiles.append(
            (slice(start, stop), slice(first, stop + _HALO), slice(start - first, stop - first))
        )
    return tiles


def _quantize(output: Array, maps: Array) -> None:
    most = guide_model.LARGEST_LOGIT
    embedding = np.nan_to_num(output[EMBEDDING] * guide_model.EMBEDDING_UNIT).clip(-32767, 32767)
    logits = np.nan_to_num(output[LOGITS]).clip(-most, most)
    chances = guide_model.CHANCE_UNIT / (1 + np.exp(-logits))
    for column, plane in enumerate((*embedding, *(logits * guide_model.LOGIT_UNIT), *chances)):
        maps[..., column] = np.rint(plane)
