"""What the training lab shows of one network."""

import math
from typing import NamedTuple

import numpy as np

from normscope.diagnosis.accuracy import Reference
from normscope.formats import Array
from normscope.models.facts.calls import Call
from normscope.training.layers import BATCH_AXIS, Block
from normscope.training.network import Classifier
from normscope.training.points import REACH, Points
from normscope.training.run import Learner

_GRID = 40
_SMOOTHING = 20
_CENTRES = REACH * (np.arange(_GRID) * 2 + 1 - _GRID) / _GRID
_PLACES = np.stack(np.meshgrid(_CENTRES, -_CENTRES), axis=-1).reshape(-1, 2)


class Decisions(NamedTuple):
    """How a network classes points that it has not learned from.

    Attributes:
        accuracy: The share of the test points that it gets right.
        without_eval: That share if a batch norm is left in training mode; None for other networks.
        odds: For a grid over the plane, the probability of class 1.
        missed: The test points that training mode gets wrong, if it sees them in small batches.
    """

    accuracy: float
    without_eval: float | None
    odds: Array
    missed: Array


class NetworkFrame(NamedTuple):
    """One network at one step. The last four fields have an entry for each hidden layer.

    Attributes:
        losses: A running mean of the batches' losses.
        diverged_at: The step at which its loss was no longer finite, if any.
        has_overflowed: Whether a gradient is too large for fp16, so that the step is skipped.
        activations: The RMS of what the layer hands on.
        gradients: The RMS of the gradient at the layer's first matrix, with any loss scale.
        lost: The share of that gradient which fp16 turns into zero; None if it is not in fp16.
        broken: Whether the layer's normalization breaks a set of this batch.
    """

    title: str
    decisions: Decisions
    losses: Array
    diverged_at: int | None
    has_overflowed: bool
    activations: Array
    gradients: Array
    lost: Array | None
    broken: Array


@np.errstate(all="ignore")
def tested(learner: Learner, points: Points, batch_size: int) -> Decisions:
    network = learner.network
    has_modes = network.design.axis == BATCH_AXIS
    is_split = has_modes and batch_size < len(points.classes)
    return Decisions(
        learner.accuracy(points),
        learner.accuracy_in_training_mode(points, batch_size) if has_modes else None,
        1 / (1 + np.exp(-network.logits(_PLACES).reshape(_GRID, _GRID))),
        learner.missed_in_training_mode(points, batch_size) if is_split else np.empty(0, int),
    )


@np.errstate(all="ignore")
def described(learner: Learner, decisions: Decisions, broken: Array) -> NetworkFrame:
    network = learner.network
    losses = np.array(learner.losses)
    counts = np.minimum(np.arange(len(losses)) + 1, _SMOOTHING)
    lost = np.array([block.dense.lost for block in network.hidden])
    return NetworkFrame(
        title=network.design.title,
        decisions=decisions,
        losses=np.convolve(losses, np.ones(_SMOOTHING))[: len(losses)] / counts,
        diverged_at=len(losses) - 1 if learner.has_diverged else None,
        has_overflowed=network.has_overflowed,
        activations=np.array([_rms(block.output) for block in network.hidden]),
        gradients=np.array([_rms(block.dense.of_output) for block in network.hidden]),
        lost=lost if network.has_narrow_gradients else None,
        broken=broken,
    )


@np.errstate(all="ignore")
def broken_layers(network: Classifier) -> Array:
    """Return for each hidden layer whether its normalization breaks a set of the last batch."""
    return np.array([_is_broken(network, block) for block in network.hidden])


def call_of(network: Classifier, block: Block) -> Call:
    """Return the last call of a block's norm, or what one behind its first matrix would get."""
    if block.norm is None:
        return Call(network.normalization, block.dense.output, {})
    parameters = {role: each.copy() for role, each in block.norm.parameters.items()}
    return Call(network.normalization, block.norm.input, parameters)


def _rms(values: Array) -> float:
    return math.sqrt(np.vdot(values, values) / values.size)


def _is_broken(network: Classifier, block: Block) -> bool:
    """Return whether a block's normalization is wrong. NaN in its input is not its fault."""
    if block.norm is None:
        return False
    x = block.norm.input
    output = block.norm.result.output
    if network.normalization.precision.uniform in ("fp32", "fp64"):
        return not np.isfinite(output).all() and bool(np.isfinite(x).all())
    problem = call_of(network, block).problem()
    accuracy = Reference(problem).compare(output, problem.formats.output, False)
    return bool(accuracy.broken.any() and np.isfinite(x).all())
