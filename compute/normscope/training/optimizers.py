"""From gradients to steps, as PyTorch's SGD with momentum and its Adam take them."""

import numpy as np

from normscope.formats import Array
from normscope.training.settings import MOMENTUM, TrainingSettings

_SQUARES_KEPT = 0.999
_ADAM_EPSILON = 1e-8


class Optimizer:
    """Keeps the running averages of one network's gradients."""

    def __init__(self, settings: TrainingSettings) -> None:
        self._settings = settings
        self._steps = 0
        self._average = self._squares = np.zeros(1)

    def step_for(self, gradient: Array) -> Array:
        """Return what to subtract from the parameters."""
        settings = self._settings
        self._steps = self._steps + 1
        rate = settings.learning_rate * min(1, self._steps / (settings.warm_up or 1))
        if settings.optimizer == "momentum":
            self._average = MOMENTUM * self._average + gradient
            return rate * self._average
        self._average = MOMENTUM * self._average + (1 - MOMENTUM) * gradient
        self._squares = _SQUARES_KEPT * self._squares + (1 - _SQUARES_KEPT) * gradient**2
        size = np.sqrt(self._squares / (1 - _SQUARES_KEPT**self._steps)) + _ADAM_EPSILON
        return rate / (1 - MOMENTUM**self._steps) * self._average / size
