"""The figures that a lesson may quote in the superpixel lab."""

from collections.abc import Iterator

from normscope_app.jobs.context import JobContext
from normscope_app.jobs.job import Channel, job
from normscope_app.jobs.superpixels.frames import SuperpixelFrame, make_frames
from normscope_app.state.figures import Figures, Percent
from normscope_app.state.state import State


@job(Channel.LESSON)
def lesson_figures(_: JobContext, frame: SuperpixelFrame) -> Iterator[Figures]:
    shown = frame.shown
    sizes = frame.shown.segments.statistics.count
    scores = frame.scores or {}
    yield {
        "count": shown.segments.count,
        "smallest": int(sizes.min()),
        "largest": int(sizes.max()),
        "split": 0 if shown.split is None else int(shown.split.sum()),
        "merged": 0 if shown.merged is None else int(shown.merged.sum()),
        "accuracy": Percent(scores["asa"]) if "asa" in scores else "unknown",
        **scores,
    }


def figures_at(context: JobContext, state: State) -> Figures:
    """Compute a state's figures without a window."""
    *_, frame = make_frames(state, pixels=(16, 16)).steps(context)
    return dict(*lesson_figures(frame).steps(context))
