"""A training run: each kind of network, from the same weights, on the same batches."""

import itertools
import math

import numpy as np

from normscope.training.network import NORMS, Classifier, LayerPass, Linear
from normscope.training.points import Points, draw_points
from normscope.training.settings import WIDTH, TrainingSettings

_TO_LEARN, _TO_TEST = 1000, 400


class Learner:
    """A network with its losses so far. `passes` are those of the batch that it learns next.

    Once a loss is not finite it stops, so that the passes show what broke it.
    """

    def __init__(self, network: Classifier, batch: Points) -> None:
        self.network = network
        self.losses: list[float] = []
        self.passes: list[LayerPass] = []
        self._examine(batch)

    @property
    def has_diverged(self) -> bool:
        return not math.isfinite(self.losses[-1])

    def step(self, next_batch: Points) -> None:
        if not self.has_diverged:
            self.network.learn(self.passes)
            self._examine(next_batch)

    def accuracy(self, points: Points) -> float:
        """Return the share of the points that are classed rightly.

        A NaN logit is right for neither class.
        """
        logits = self.network.logits(points.places)
        return float(np.mean(np.where(points.classes > 0, logits > 0, logits <= 0)))

    def _examine(self, batch: Points) -> None:
        loss, self.passes = self.network.examine(batch)
        self.losses.append(loss)


class TrainingRun:
    """All networks as they learn. `test_points` are never learned from; `batch` is the next one."""

    def __init__(self, settings: TrainingSettings) -> None:
        self.settings, self.steps = settings, 0
        of_points, of_weights, self._of_batches = np.random.default_rng(settings.seed).spawn(3)
        self._points = draw_points(settings, _TO_LEARN, of_points)
        self.test_points = draw_points(settings, _TO_TEST, of_points)
        first, self.batch = _first_parameters(settings, of_weights), self._draw_batch()
        self.learners = [Learner(Classifier(norm, settings, first), self.batch) for norm in NORMS]

    def step(self) -> None:
        self.batch = self._draw_batch()
        for learner in self.learners:
            learner.step(self.batch)
        self.steps += 1

    def _draw_batch(self) -> Points:
        chosen = self._of_batches.choice(_TO_LEARN, self.settings.batch_size, replace=False)
        return Points(*(each[chosen] for each in self._points))


def _first_parameters(settings: TrainingSettings, rng: np.random.Generator) -> list[Linear]:
    """Draw the starting parameters. The setting `weight_scale` applies to the hidden layers.

    Only the first has an offset. Without one, a layer norm would hide how far out a point is.
    """
    hidden: list[Linear] = []
    for rows, columns in itertools.pairwise([2, *[WIDTH] * settings.depth]):
        spread = settings.weight_scale * math.sqrt(2 / rows)
        offset = rng.normal(0, spread, columns) * (not hidden)
        hidden.append(Linear(rng.normal(0, spread, (rows, columns)), offset))
    return [*hidden, Linear(rng.normal(0, math.sqrt(1 / WIDTH), (WIDTH, 1)), np.zeros(1))]
