"""Adam with decoupled weight decay, and the layers that it starts from."""

from collections.abc import Iterable, Sequence

import numpy as np

from normscope.superpixels.guides.planes import ConvLayer

_BETAS = 0.9, 0.99
_EPS = 1e-8


def random_layers(
    shapes: Iterable[tuple[int, int, int]], rng: np.random.Generator
) -> list[ConvLayer]:
    """Return layers whose weights keep the size of a signal through a ReLU."""
    layers = []
    for outputs, inputs, taps in shapes:
        weights = rng.normal(0, (2 / (inputs * taps)) ** 0.5, (outputs, inputs, taps))
        layers.append(ConvLayer(weights.astype(np.float32), np.zeros(outputs, np.float32)))
    return layers


class Adam:
    """Changes some layers in place. A gradient that is longer than 1 is shortened to that."""

    def __init__(self, layers: Sequence[ConvLayer], decay: float) -> None:
        self._parameters = [array for layer in layers for array in layer]
        self._means = [np.zeros_like(each) for each in self._parameters]
        self._squares = [np.zeros_like(each) for each in self._parameters]
        self._decay = decay
        self._steps = 0

    def step(self, gradients: Sequence[ConvLayer], rate: float) -> None:
        arrays = [array for layer in gradients for array in layer]
        length = sum(float(np.square(each).sum()) for each in arrays) ** 0.5
        self._steps += 1
        of_mean, of_square = (1 - beta**self._steps for beta in _BETAS)
        parts = zip(self._parameters, self._means, self._squares, arrays, strict=True)
        for parameter, mean, square, gradient in parts:
            clipped = gradient / max(length, 1)
            mean[...] += (1 - _BETAS[0]) * (clipped - mean)
            square[...] += (1 - _BETAS[1]) * (clipped * clipped - square)
            parameter[...] *= 1 - rate * self._decay
            parameter[...] -= rate / of_mean * mean / (np.sqrt(square / of_square) + _EPS)
