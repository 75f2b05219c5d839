"""The frames of the training lab: a run on its way to the step that the state asks for."""

import itertools
import time
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from normscope.diagnosis.accuracy import Reference
from normscope.files.writers import table_text, write_text
from normscope.formats import Array
from normscope.models.calls import Call
from normscope.training.points import REACH, Points
from normscope.training.run import Learner, TrainingRun
from normscope.training.settings import TrainingSettings
from normscope_app.jobs.context import JobContext, Progress
from normscope_app.jobs.job import Channel, job
from normscope_app.jobs.layers import showing_layer
from normscope_app.model.lessons import Figures
from normscope_app.model.state import State

_GRID, _SMOOTHING, _SECONDS_A_FRAME = 40, 20, 0.2
_CENTRES = REACH * (np.arange(_GRID) * 2 + 1 - _GRID) / _GRID
_PLACES = np.stack(np.meshgrid(_CENTRES, -_CENTRES), axis=-1).reshape(-1, 2)


class NetworkFrame(NamedTuple):
    """One network at one step.

    `activations`, `gradients` and `broken` have an entry for each hidden layer.

    Attributes:
        losses: A running mean of those of the batches.
        diverged_at: The step at which its loss was no longer finite, if any.
        odds: For a grid over the plane, the probability of class 1.
        activations: The RMS of what the layer hands on.
        gradients: That of the gradient before its normalization.
        broken: Whether its normalization breaks a set of this batch.
    """

    title: str
    losses: Array
    accuracy: float
    diverged_at: int | None
    odds: Array
    activations: Array
    gradients: Array
    broken: Array


@dataclass(frozen=True, eq=False)
class TrainingFrame:
    """All networks by name at one step, with the points that accuracy is measured on."""

    state: State
    steps: int
    networks: dict[str, NetworkFrame]
    points: Points


class _Runs:
    """Keeps the latest run. Going back, or another setting, starts it again."""

    def __init__(self, context: JobContext) -> None:
        self._context = context
        self._run: TrainingRun | None = None

    def towards(self, state: State) -> Iterator[Progress | TrainingRun]:
        """Yield the run now and then on its way, and once it is there."""
        settings, wanted = state.settings.training, state.view.steps
        yield from self._context.kernels(
            "sums", "small", "values", *(["curves"] if settings.activation != "relu" else [])
        )
        while (run := self._advanced(settings, wanted)).steps < wanted:
            yield run
        yield run

    def _advanced(self, settings: TrainingSettings, wanted: int) -> TrainingRun:
        run, self._run = self._run, None  # One that is cancelled in mid-step must not go on.
        if run is None or run.settings != settings or run.steps > wanted:
            run = TrainingRun(settings)
        until = time.monotonic() + _SECONDS_A_FRAME
        while run.steps < wanted and time.monotonic() < until:
            run.step()
        self._run = run
        return run


@job(Channel.FRAME)
def make_frames(context: JobContext, state: State) -> Iterator[Progress | TrainingFrame]:
    for run in context.cache(_Runs).towards(state):
        if isinstance(run, Progress):
            yield run
        else:
            networks = {each.network.norm.name: _described(each, run) for each in run.learners}
            yield TrainingFrame(state, run.steps, networks, run.test_points)


@np.errstate(all="ignore")
def _described(learner: Learner, run: TrainingRun) -> NetworkFrame:
    def rms(values: Array) -> float:
        return float(np.sqrt(np.mean(np.square(values))))

    losses = np.array(learner.losses)
    counts = np.minimum(np.arange(len(losses)) + 1, _SMOOTHING)
    return NetworkFrame(
        title=learner.network.norm.title,
        losses=np.convolve(losses, np.ones(_SMOOTHING))[: len(losses)] / counts,
        accuracy=learner.accuracy(run.test_points),
        diverged_at=len(losses) - 1 if learner.has_diverged else None,
        odds=1 / (1 + np.exp(-learner.network.logits(_PLACES).reshape(_GRID, _GRID))),
        activations=np.array([rms(each.entering) for each in learner.passes[1:]]),
        gradients=np.array([rms(each.of_summed) for each in learner.passes[:-1]]),
        broken=np.array([_is_broken(learner, depth) for depth in range(run.settings.depth)]),
    )


def _call(learner: Learner, depth: int) -> Call:
    network = learner.network
    affine = {role: each.copy() for role, each in network.layers[depth].affine.items()}
    return Call(network.normalization, learner.passes[depth].summed, affine)


def _is_broken(learner: Learner, depth: int) -> bool:
    """Return whether a layer's normalization is wrong.

    NaN in its input is not the layer's fault.
    """
    each, precision = learner.passes[depth], learner.network.normalization.precision
    if each.normalized is None or not np.isfinite(each.summed).all():
        return False
    if precision.uniform in ("fp32", "fp64"):
        return not np.isfinite(each.output).all()
    problem = _call(learner, depth).problem()
    return bool(Reference(problem).compare(each.output, problem.formats.output, False).broken.any())


def _arrived(context: JobContext, state: State) -> Generator[Progress, None, TrainingRun]:
    for run in context.cache(_Runs).towards(state):
        yield (
            run
            if isinstance(run, Progress)
            else Progress("Training", run.steps / (state.view.steps or 1))
        )
    assert isinstance(run, TrainingRun)
    return run


@job(Channel.FILES)
def open_layer(
    context: JobContext, state: State, name: str, depth: int
) -> Iterator[Progress | State]:
    """Show what enters a layer's normalization, or would enter one in the plain network."""
    run = yield from _arrived(context, state)
    learner = next(each for each in run.learners if each.network.norm.name == name)
    title = f"{name}-layer-{depth + 1}-step-{run.steps}"
    yield showing_layer(context.latest, _call(learner, depth), title, context.scratch)


@job(Channel.SAVING)
def write_losses(context: JobContext, state: State, path: Path) -> Iterator[Progress | str]:
    run = yield from _arrived(context, state)
    rows = itertools.zip_longest(range(run.steps + 1), *(each.losses for each in run.learners))
    write_text(
        path, table_text([["step", *(each.network.norm.name for each in run.learners)], *rows])
    )
    yield f"Saved {path}."


@job(Channel.LESSON)
def lesson_figures(_: JobContext, frame: TrainingFrame) -> Iterator[Figures]:
    figures: Figures = {"steps": frame.steps}
    for name, network in frame.networks.items():
        figures[f"accuracy_{name}"] = f"{network.accuracy:.0%}"
        figures[f"signal_{name}"] = float(network.activations[-1])
    yield figures
