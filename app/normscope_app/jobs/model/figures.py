"""The figures that a lesson may quote in the model lab."""

from collections.abc import Iterator

from normscope.models.results import layer_table, summary
from normscope.models.results.findings import Findings
from normscope_app.jobs.context import JobContext
from normscope_app.jobs.job import Channel, job
from normscope_app.jobs.model.frames import make_frames
from normscope_app.state.figures import Figures
from normscope_app.state.state import State


@job(Channel.LESSON)
def lesson_figures(_: JobContext, scan: Findings) -> Iterator[Figures]:
    broken = layer_table.worst_first(layer for layer in scan.layers if layer.report.broken)
    effects = [layer.effect for layer in broken if layer.effect is not None]
    figures = {
        "layers": len(scan.layers),
        "broken_layers": len(broken),
        "largest_input": max((layer.largest_input for layer in scan.layers), default=None),
        "least_headroom": min(
            (min(each.report.headroom.values()) for each in scan.layers), default=None
        ),
        "verdict": summary.about_layers(scan),
        "operations": len(scan.operations),
        **{f"effect_{name}": each.effect for name, each in scan.verdicts.items()},
        "effect": scan.effect,
        "effect_when_fixed": scan.effect_when_fixed,
        "worst_layer": broken[0].name if broken else "none",
        "worst_effect": max(effects, default=None),
        "least_effect": min(effects, default=None),
    }
    yield {name: "unknown" if value is None else value for name, value in figures.items()}


def figures_at(context: JobContext, state: State) -> Figures:
    """Compute a state's figures without a window."""
    *_, frame = make_frames(state).steps(context)
    return dict(*lesson_figures(frame.scan).steps(context)) if frame.scan else {}
