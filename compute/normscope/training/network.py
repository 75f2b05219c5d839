"""A stack of linear layers, each with normscope's own normalization, and its backward pass."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from normscope.formats import Array
from normscope.normalization.gradients import gradients_of
from normscope.normalization.operators import OPERATORS, OperatorName
from normscope.normalization.problem import Normalized, Problem
from normscope.normalization.run import normalize
from normscope.normalization.settings import Normalization
from normscope.normalization.slopes import activated, through_activation
from normscope.training.points import Points
from normscope.training.settings import MOMENTUM, WIDTH, TrainingSettings

_FORGETTING = 0.1
"""The share that a batch has in the running statistics, as in PyTorch."""


class Norm(NamedTuple):
    """A kind of network. Its layers hold a row for each point of the batch."""

    name: str
    title: str
    operator: OperatorName | None = None
    axis: int = 1


NORMS = (
    Norm("none", "No norm"),
    Norm("batch", "Batch norm", "standardize", axis=0),
    Norm("layer", "Layer norm", "standardize"),
    Norm("rms", "RMS norm", "rms"),
)


class Linear(NamedTuple):
    matrix: Array
    offset: Array


@dataclass(eq=False)
class DenseLayer:
    """A linear layer: the parameters `matrix` and `offset`, and its norm's `weight` and `bias`."""

    parameters: dict[str, Array]
    running: dict[str, Array] = field(default_factory=dict)

    @property
    def affine(self) -> dict[str, Array]:
        return {
            role: self.parameters[role] for role in ("weight", "bias") if role in self.parameters
        }

    def linear(self, x: Array) -> Array:
        return x @ self.parameters["matrix"] + self.parameters["offset"]


@dataclass(eq=False)
class LayerPass:
    """A batch's way through a layer: `entering` it, `summed` by its matrix, then `normalized`."""

    entering: Array
    summed: Array
    normalized: Normalized | None
    of_summed: Array = field(default_factory=lambda: np.zeros(1))
    of_parameters: dict[str, Array] = field(default_factory=dict)

    @property
    def output(self) -> Array:
        """The layer's values before the activation."""
        return self.summed if self.normalized is None else self.normalized.output


class Classifier:
    """A stack of layers.

    The last gives one logit, and has neither a normalization nor an activation.
    """

    def __init__(self, norm: Norm, settings: TrainingSettings, first: list[Linear]) -> None:
        self.norm, self._rate = norm, settings.learning_rate
        self._activation = Normalization(activation=settings.activation)
        self.normalization = Normalization(
            operator=norm.operator or "standardize",
            axes=(norm.axis,),
            eps=settings.eps,
            precision=settings.precision,
        )
        self.layers = [DenseLayer({"matrix": m.copy(), "offset": o.copy()}) for m, o in first]
        for layer in self.layers[:-1] if norm.operator else ():
            layer.parameters["weight"] = np.ones(WIDTH)
            if OPERATORS[self.normalization.operator].has_mean:
                layer.parameters["bias"] = np.zeros(WIDTH)
            if norm.axis == 0:
                layer.running = {"mean": np.zeros(WIDTH), "var": np.ones(WIDTH)}
        self._parameters, self._velocity = _in_one_array(self.layers), np.zeros(1)
        batch = np.zeros((settings.batch_size, WIDTH))
        self._problems = {  # They are checked once. Their parameters are the layers' own arrays.
            layer: Problem.of(batch, self.normalization, **layer.affine, dtype_name=None)
            for layer in self.layers
            if layer.affine
        }

    @np.errstate(all="ignore")
    def examine(self, batch: Points) -> tuple[float, list[LayerPass]]:
        """Return the mean cross-entropy of a batch, and each layer's values and gradients."""
        passes, x = [], batch.places
        for layer in self.layers:
            summed, affine = layer.linear(x), layer.affine
            normalized = (
                normalize(summed, self.normalization, **affine, backend="cpu") if affine else None
            )
            passes.append(LayerPass(x, summed, normalized))
            x = activated(passes[-1].output.astype(np.float64, copy=False), self._activation)
        logits, classes = passes[-1].summed, batch.classes[:, None]
        self._find_gradients(passes, (1 / (1 + np.exp(-logits)) - classes) / len(classes))
        return float(np.mean(np.logaddexp(0, logits) - classes * logits)), passes

    @np.errstate(all="ignore")
    def learn(self, passes: list[LayerPass]) -> None:
        """Take a step of gradient descent with momentum."""
        pairs = list(zip(self.layers, passes, strict=True))
        found = [each.of_parameters[name] for layer, each in pairs for name in layer.parameters]
        self._velocity = MOMENTUM * self._velocity + np.concatenate(found, None)
        self._parameters -= self._rate * self._velocity
        for layer, each in pairs:
            if layer.running and each.normalized:
                _remember(layer.running, each.normalized)

    @np.errstate(all="ignore")
    def logits(self, places: Array) -> Array:
        """Return the logits as after training, when batch norm takes its running statistics."""
        x, given = places, replace(self.normalization, operator="running")
        for layer in self.layers[:-1]:
            x = layer.linear(x)
            if affine := layer.affine:
                settings = given if layer.running else self.normalization
                x = normalize(x, settings, **affine, **layer.running, backend="cpu").output
            x = activated(x.astype(np.float64, copy=False), self._activation)
        return self.layers[-1].linear(x)[:, 0]

    def _find_gradients(self, passes: list[LayerPass], g: Array) -> None:
        for layer, each in zip(reversed(self.layers), reversed(passes), strict=True):
            if each is not passes[-1]:
                g = through_activation(
                    g, each.output.astype(np.float64, copy=False), self._activation
                )
            if problem := self._problems.get(layer):
                values = each.summed.reshape(problem.values.shape)
                found = gradients_of(replace(problem, values=values), g)
                g, each.of_parameters = found.input, {r: getattr(found, r) for r in layer.affine}
            each.of_summed = g
            each.of_parameters |= {"matrix": each.entering.T @ g, "offset": g.sum(axis=0)}
            g = g @ layer.parameters["matrix"].T


def _in_one_array(layers: list[DenseLayer]) -> Array:
    """Make all parameters views of one array, so that a step is a few operations on that."""
    whole = np.concatenate([each for layer in layers for each in layer.parameters.values()], None)
    start = 0
    for layer in layers:
        for name, each in layer.parameters.items():
            layer.parameters[name] = whole[start : start + each.size].reshape(each.shape)
            start += each.size
    return whole


def _remember(running: dict[str, Array], batch: Normalized) -> None:
    assert batch.mean is not None
    assert batch.variance is not None
    size = len(batch.output)
    running["mean"] += _FORGETTING * (batch.mean[0] - running["mean"])
    running["var"] += _FORGETTING * (batch.variance[0] * (size / (size - 1)) - running["var"])
