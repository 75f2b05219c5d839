"""The networks that are compared, and how one learns from a batch."""

import math
from typing import Literal, NamedTuple

import numpy as np

from normscope.formats import FP16, Array
from normscope.normalization.operators import OperatorName
from normscope.normalization.settings import Normalization
from normscope.training.layers import (
    BATCH_AXIS,
    UNIT_AXIS,
    ActivationLayer,
    Block,
    Dense,
    Layer,
    Mode,
    Norm,
)
from normscope.training.optimizers import Optimizer
from normscope.training.points import Points
from normscope.training.settings import WIDTH, TrainingSettings


class Design(NamedTuple):
    """A kind of network: which norm it has, if any, and where that stands in a residual block."""

    name: str
    title: str
    operator: OperatorName | None = None
    axis: int = UNIT_AXIS
    place: Literal["before", "after"] | None = None


_NO_NORM = Design("none", "No norm")
DESIGNS = {
    "plain": (
        _NO_NORM,
        Design("batch", "Batch norm", "standardize", BATCH_AXIS),
        Design("layer", "Layer norm", "standardize"),
        Design("rms", "RMS norm", "rms"),
    ),
    "residual": (
        _NO_NORM,
        Design("pre", "Pre-norm", "standardize", place="before"),
        Design("post", "Post-norm", "standardize", place="after"),
    ),
}
"""The networks that learn side by side, for each value of the setting `network`."""


class Weights(NamedTuple):
    """The first parameters of a dense layer."""

    matrix: Array
    offset: Array


def first_weights(settings: TrainingSettings, rng: np.random.Generator) -> list[Weights]:
    """Draw the starting parameters. The setting `weight_scale` applies to the hidden layers.

    Only the first layer has an offset. Without one, a layer norm would hide how far out a point is.
    """
    hidden: list[Weights] = []
    for _ in range(settings.depth if settings.network == "plain" else 1 + 2 * settings.depth):
        rows = WIDTH if hidden else 2
        spread = settings.weight_scale * math.sqrt(2 / rows)
        offset = rng.normal(0, spread, WIDTH) * (not hidden)
        hidden.append(Weights(rng.normal(0, spread, (rows, WIDTH)), offset))
    return [*hidden, Weights(rng.normal(0, math.sqrt(1 / WIDTH), (WIDTH, 1)), np.zeros(1))]


class Classifier:
    """A network that gives one logit for each point.

    Attributes:
        blocks: Everything from the input to the logit.
        hidden: The hidden layers or the residual blocks among those.
        has_overflowed: Whether the last batch's stored gradients overflowed, so that it is skipped.
    """

    def __init__(self, design: Design, settings: TrainingSettings, first: list[Weights]) -> None:
        self.design = design
        self._settings = settings
        self.normalization = Normalization(
            operator=design.operator or "standardize",
            axes=(design.axis,),
            eps=settings.eps,
            precision=settings.precision,
        )
        self.has_narrow_gradients = settings.gradient_format == "fp16"
        stored_in = FP16 if self.has_narrow_gradients else None
        self._loss_scale = settings.loss_scale if stored_in else 1.0
        *inner, head = (Dense(*each, stored_in) for each in first)
        if settings.network == "plain":
            self.hidden = [Block([dense, *self._norms(), self._activation()]) for dense in inner]
            self.blocks = [*self.hidden, Block([head])]
        else:
            self.hidden = list(map(self._residual_block, inner[1::2], inner[2::2]))
            last_norm = self._norms() if design.place == "before" else []
            self.blocks = [Block([inner[0]]), *self.hidden, Block([*last_norm, head])]
        self._layers = [layer for block in self.blocks for layer in block.layers]
        self._parameters = _in_one_array(self._layers)
        self._optimizer = Optimizer(settings)
        self._gradient = np.zeros(1)
        self.has_overflowed = False

    @np.errstate(all="ignore")
    def examine(self, batch: Points) -> float:
        """Run a batch forwards and backwards, and return its mean cross-entropy."""
        logits = self.logits(batch.places, "learning")
        classes = batch.classes
        g = ((1 / (1 + np.exp(-logits)) - classes) * (self._loss_scale / len(classes)))[:, None]
        for block in reversed(self.blocks):
            g = block.backward(g)
        found = [layer.gradients[name] for layer in self._layers for name in layer.parameters]
        self._gradient = np.concatenate(found, None) / self._loss_scale
        self.has_overflowed = self.has_narrow_gradients and not np.isfinite(self._gradient).all()
        return float(np.mean(np.logaddexp(0, logits) - classes * logits))

    @np.errstate(all="ignore")
    def learn(self) -> None:
        """Take a step by the batch that was last examined."""
        if not self.has_overflowed:
            self._parameters -= self._optimizer.step_for(self._gradient)
        for block in self.blocks:
            if block.norm:
                block.norm.remember_batch()

    @np.errstate(all="ignore")
    def logits(self, places: Array, mode: Mode = "evaluation") -> Array:
        """Return the logit of each point. Any axes before the points' own are separate batches."""
        for block in self.blocks:
            places = block.forward(places, mode)
        return places[..., 0]

    def _norms(self) -> list[Layer]:
        return [Norm(self.normalization)] if self.design.operator else []

    def _activation(self) -> Layer:
        return ActivationLayer(Normalization(activation=self._settings.activation))

    def _residual_block(self, first: Dense, second: Dense) -> Block:
        branch: list[Layer] = [first, self._activation(), second]
        if self.design.place == "after":
            return Block(branch, is_residual=True, after=Norm(self.normalization))
        return Block([*self._norms(), *branch], is_residual=True)


def _in_one_array(layers: list[Layer]) -> Array:
    """Make all parameters views of one array, so that a step is a few operations on that."""
    whole = np.concatenate([each for layer in layers for each in layer.parameters.values()], None)
    start = 0
    for layer in layers:
        for name, each in layer.parameters.items():
            layer.parameters[name] = whole[start : start + each.size].reshape(each.shape)
            start += each.size
    return whole
