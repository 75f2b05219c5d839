"""The figures that a lesson may quote in the training lab."""

from collections.abc import Iterator

from normscope_app.jobs.context import JobContext
from normscope_app.jobs.job import Channel, job
from normscope_app.jobs.training.frames import TrainingFrame, make_frames
from normscope_app.state.figures import Figures, Percent
from normscope_app.state.state import State


@job(Channel.LESSON)
def lesson_figures(_: JobContext, frame: TrainingFrame) -> Iterator[Figures]:
    plain = frame.networks["none"]
    figures: Figures = {"steps": frame.steps, "skipped": int(plain.has_overflowed)}
    if plain.lost is not None:
        figures |= {"lost_first": Percent(plain.lost[0]), "lost_last": Percent(plain.lost[-1])}
    for name, network in frame.networks.items():
        figures[f"accuracy_{name}"] = Percent(network.decisions.accuracy)
        figures[f"signal_{name}"] = float(network.activations[-1])
        if network.decisions.without_eval is not None:
            figures["accuracy_without_eval"] = Percent(network.decisions.without_eval)
    yield figures


def figures_at(context: JobContext, state: State) -> Figures:
    """Compute a state's figures without a window."""
    *_, frame = make_frames(state, is_playing=False).steps(context)
    return dict(*lesson_figures(frame).steps(context))
