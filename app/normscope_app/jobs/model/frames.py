"""The frames of the model lab: a scan as it fills in."""

from collections.abc import Iterator
from dataclasses import dataclass

from normscope.models import summary
from normscope.models.findings import Findings
from normscope_app.jobs.context import JobContext, Progress
from normscope_app.jobs.job import Channel, job
from normscope_app.jobs.model.scans import Scans
from normscope_app.model.lessons import Figures
from normscope_app.model.state import State


@dataclass(frozen=True, eq=False)
class ModelFrame:
    """What the model lab shows. `scan` is None until the model has run.

    Attributes:
        question: What the user must allow first.
        layers: How many the scan will have.
        is_last: Whether no more is to come.
        can_measure: Whether effects are missing that running the model would give.
        fix_suffix: That of the file which mends the model; none if it cannot be written.
    """

    state: State
    scan: Findings | None = None
    question: str = ""
    layers: int = 0
    is_last: bool = False
    can_measure: bool = False
    is_recording: bool = False
    fix_suffix: str = ""


@job(Channel.FRAME)
def make_frames(context: JobContext, state: State) -> Iterator[Progress | ModelFrame]:
    scans, settings = context.cache(Scans), state.settings.scan
    if not scans.holds(state.model):
        yield ModelFrame(state)
    if question := scans.question(state.model):
        yield ModelFrame(state, question=question, is_last=True)
        return
    scanner = yield from scans.scanner(state)
    is_graph, is_recording = scanner.recording.framework == "onnx", scanner.network is None
    for scan, next_work, share in scanner.steps(settings, settings in scans.to_measure):
        yield ModelFrame(
            state,
            scan,
            layers=len(scanner.recording.layers),
            is_last=not next_work,
            can_measure=scanner.can_measure and scan.lacks_effects,
            is_recording=is_recording,
            fix_suffix=(".onnx" if not is_recording else "") if is_graph else ".py",
        )
        if next_work:
            yield Progress(next_work, share)


@job(Channel.FILES)
def want_effects(context: JobContext, state: State) -> Iterator[None]:
    context.cache(Scans).to_measure.add(state.settings.scan)
    yield None


@job(Channel.LESSON)
def lesson_figures(_: JobContext, scan: Findings) -> Iterator[Figures]:
    broken = summary.worst_first(layer for layer in scan.layers if layer.report.broken)
    figures = {
        "layers": len(scan.layers),
        "broken_layers": len(broken),
        "largest_input": max(layer.largest_input for layer in scan.layers),
        "least_headroom": min(min(layer.report.headroom.values()) for layer in scan.layers),
        "verdict": summary.verdict(scan),
        "effect": scan.effect,
        "effect_when_fixed": scan.effect_when_fixed,
        "worst_layer": broken[0].name if broken else "none",
        "worst_effect": broken[0].effect if broken else None,
        "least_effect": broken[-1].effect if broken else None,
    }
    yield {name: "unknown" if value is None else value for name, value in figures.items()}  # type: ignore[misc]
