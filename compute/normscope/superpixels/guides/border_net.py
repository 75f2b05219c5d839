"""The border net: how unlike the true labels on the two sides of a border are."""

from collections.abc import Sequence

import numpy as np

from normscope.formats import Array
from normscope.kernels import cpu_backend
from normscope.kernels.guide_model import BORDER_INPUTS
from normscope.superpixels.guides.planes import ConvLayer

HIDDEN = 16
SHAPES = (HIDDEN, BORDER_INPUTS, 1), (1, HIDDEN, 1)


def judged(layers: Sequence[ConvLayer], inputs: Array) -> Array:
    """Return a number from 0 to 1 for each column of inputs."""
    first, second = layers
    hidden = cpu_backend().convolve(inputs, *first, (0,), rectify=True)
    return sigmoid(cpu_backend().convolve(hidden, *second, (0,), rectify=False)[0])


def sigmoid(x: Array) -> Array:
    return 0.5 + 0.5 * np.tanh(0.5 * x)
