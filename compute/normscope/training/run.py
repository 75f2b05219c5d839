"""A training run: each kind of network, from the same weights, on the same batches."""

import math

import numpy as np

from normscope.formats import Array
from normscope.training.network import DESIGNS, Classifier, first_weights
from normscope.training.points import Points, draw_points
from normscope.training.settings import TEST_POINTS, TrainingSettings

_TO_LEARN = 1000


class Learner:
    """A network with its losses so far. Its layers hold the batch that it learns next.

    Once a loss is not finite it stops, so that the layers show what broke it.
    """

    def __init__(self, network: Classifier, batch: Points) -> None:
        self.network = network
        self.losses = [network.examine(batch)]

    @property
    def has_diverged(self) -> bool:
        return not math.isfinite(self.losses[-1])

    def step(self, next_batch: Points) -> None:
        if not self.has_diverged:
            self.network.learn()
            self.losses.append(self.network.examine(next_batch))

    def accuracy(self, points: Points) -> float:
        """Return the share of the points that are classed rightly, as after `eval()`."""
        return share_right(self.network.logits(points.places), points.classes)

    def accuracy_in_training_mode(self, points: Points, batch_size: int) -> float:
        """Return the share that is right if batch norm takes its statistics from the test batches.

        Points that fill no whole batch are left out.
        """
        count = len(points.classes) // batch_size * batch_size
        return (count - len(self.missed_in_training_mode(points, batch_size))) / count

    def missed_in_training_mode(self, points: Points, batch_size: int) -> Array:
        """Return the numbers of the points that `accuracy_in_training_mode` counts as wrong."""
        count = len(points.classes) // batch_size * batch_size
        order = np.random.default_rng(0).permutation(len(points.classes))[:count]
        batches = order.reshape(-1, batch_size)
        logits = self.network.logits(points.places[batches], "training")
        return batches[~_is_right(logits, points.classes[batches])]


def _is_right(logits: Array, classes: Array) -> Array:
    return np.where(classes > 0, logits > 0, logits <= 0)


def share_right(logits: Array, classes: Array) -> float:
    """Return the share of logits that have their class's sign. NaN is right for neither class."""
    return float(np.mean(_is_right(logits, classes)))


class TrainingRun:
    """All networks as they learn. `batch` is the next one."""

    def __init__(self, settings: TrainingSettings) -> None:
        self.settings = settings
        self.steps = 0
        of_points, of_weights, self._of_batches = np.random.default_rng(settings.seed).spawn(3)
        self._points = draw_points(settings, _TO_LEARN, of_points)
        self._unseen = draw_points(settings, TEST_POINTS, of_points)
        first = first_weights(settings, of_weights)
        self.batch = self._draw_batch()
        self.learners = [
            Learner(Classifier(design, settings, first), self.batch)
            for design in DESIGNS[settings.network]
        ]

    def test_points(self, shift: float = 0.0) -> Points:
        """Return points that are never learned from, moved to the right by `shift`."""
        return self._unseen._replace(places=self._unseen.places + np.array([shift, 0]))

    def step(self) -> None:
        self.batch = self._draw_batch()
        for learner in self.learners:
            learner.step(self.batch)
        self.steps += 1

    def _draw_batch(self) -> Points:
        chosen = self._of_batches.choice(_TO_LEARN, self.settings.batch_size, replace=False)
        return Points(*(each[chosen] for each in self._points))
