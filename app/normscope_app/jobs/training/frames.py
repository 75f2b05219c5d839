"""The frames of the training lab: a run on its way to the step that the state asks for."""

import itertools
import time
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from pathlib import Path

from normscope.files.writers import table_text, write_text
from normscope.formats import Array
from normscope.training.points import Points
from normscope.training.run import TrainingRun
from normscope.training.settings import TrainingSettings
from normscope_app.jobs.context import JobContext, Progress
from normscope_app.jobs.job import Channel, job
from normscope_app.jobs.layers import showing_layer
from normscope_app.jobs.training.networks import (
    Decisions,
    NetworkFrame,
    broken_layers,
    call_of,
    described,
    tested,
)
from normscope_app.state.state import State

_SECONDS_A_FRAME = 0.2
_STEPS_A_TEST = 4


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
        self._tests: dict[str, tuple[Decisions, Array]] = {}
        self._tested: object = None
        self._tested_at = 0

    def towards(self, state: State) -> Iterator[Progress | TrainingRun]:
        """Yield the run now and then on its way, and once it is there."""
        settings = state.settings.training.for_learning
        wanted = state.view.steps
        yield from self._context.kernels(
            "sums",
            "small",
            "fused",
            "values",
            *(["curves"] if settings.activation != "relu" else []),
        )
        while (run := self._advanced(settings, wanted)).steps < wanted:
            yield run
        yield run

    def frame(self, state: State, run: TrainingRun, is_playing: bool) -> TrainingFrame:
        """Return a run's frame. Testing is slow, so during play the networks are tested in turn."""
        settings = state.settings.training
        points = run.test_points(settings.test_shift)
        learners = {each.network.design.name: each for each in run.learners}
        if is_playing and self._tested == (run, settings):
            if run.steps - self._tested_at >= _STEPS_A_TEST:
                del self._tests[next(iter(self._tests))]
        else:
            self._tests = {}
        self._tested = None  # The tests are incomplete if this is cancelled.
        for name in (name for name in learners if name not in self._tests):
            decisions = tested(learners[name], points, settings.test_batch_size)
            self._tests[name] = decisions, broken_layers(learners[name].network)
            self._tested_at = run.steps
        self._tested = run, settings
        networks = {name: described(each, *self._tests[name]) for name, each in learners.items()}
        return TrainingFrame(state, run.steps, networks, points)

    def _advanced(self, settings: TrainingSettings, wanted: int) -> TrainingRun:
        run = self._run
        self._run = None  # A run that is cancelled in mid-step must not go on.
        if run is None or run.settings != settings or run.steps > wanted:
            run = TrainingRun(settings)
        until = time.monotonic() + _SECONDS_A_FRAME
        while run.steps < wanted and time.monotonic() < until:
            run.step()
        self._run = run
        return run


@job(Channel.FRAME)
def make_frames(
    context: JobContext, state: State, is_playing: bool
) -> Iterator[Progress | TrainingFrame]:
    runs = context.cache(_Runs)
    for run in runs.towards(state):
        yield run if isinstance(run, Progress) else runs.frame(state, run, is_playing)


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
    network = next(each.network for each in run.learners if each.network.design.name == name)
    title = f"{name}-layer-{depth + 1}-step-{run.steps}"
    call = call_of(network, network.hidden[depth])
    yield showing_layer(context.latest, call, title, context.scratch)


@job(Channel.SAVING)
def write_losses(context: JobContext, state: State, path: Path) -> Iterator[Progress | str]:
    run = yield from _arrived(context, state)
    rows = itertools.zip_longest(range(run.steps + 1), *(each.losses for each in run.learners))
    names = (each.network.design.name for each in run.learners)
    write_text(path, table_text([["step", *names], *rows]))
    yield f"Saved {path}."
