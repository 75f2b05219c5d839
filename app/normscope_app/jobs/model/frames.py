"""The frames of the model lab: a scan as it fills in."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from normscope import InputError
from normscope.formats.prose import sentence
from normscope.models.results.findings import Findings
from normscope.models.scanner import Scanner
from normscope_app.jobs.context import JobContext, Progress
from normscope_app.jobs.job import Channel, job
from normscope_app.jobs.model.scans import Scans
from normscope_app.state.choices import Change
from normscope_app.state.state import State


@dataclass(frozen=True, eq=False)
class ModelFrame:
    """What the model lab shows. `scan` is None until the model has run.

    Attributes:
        question: What the user must allow first.
        layers: How many layers the scan will have.
        work: What is being done next; empty once the scan is whole.
        is_last: Whether no more is to come.
        can_measure: Whether effects are missing that running the model would give.
        takes: The kinds of input that the model takes beside arrays.
        fix_forms: The forms in which the fix can be written, as `exports.write_fixed` names them.
        instead: The state to go back to, with the reason, if new inputs or settings are refused.
    """

    state: State
    scan: Findings | None = None
    question: str = ""
    layers: int = 0
    is_last: bool = False
    can_measure: bool = False
    is_recording: bool = False
    has_tensors: bool = True
    work: str = ""
    takes: frozenset[str] = frozenset()
    fix_forms: tuple[str, ...] = ()
    instead: Change | None = None


@job(Channel.FRAME)
def make_frames(context: JobContext, state: State) -> Iterator[Progress | ModelFrame]:
    scans = context.cache(Scans)
    settings = state.settings.scan
    before = scans.with_other_inputs(state.model)
    if not (before or scans.holds(state.model)):
        yield ModelFrame(state)
    if question := scans.question(state.model):
        yield ModelFrame(state, question=question, is_last=True)
        return
    try:
        scanner = yield from scans.scanner(state)
    except InputError as error:
        if before is None:
            raise
        note = f"{sentence(str(error))} The last scan stays."
        yield ModelFrame(state, instead=Change(replace(state, model=before), note))
        return
    if why := scanner.diagnoses.why_not(settings):
        own = state.with_settings(scan=scanner.diagnoses.nearest_known(settings))
        note = f"{sentence(why)} Scan the model itself to try other settings."
        yield ModelFrame(state, instead=Change(own, note))
        return
    for scan, next_work, share in scanner.steps(settings, scans.effects(settings)):
        yield ModelFrame(
            state,
            scan,
            layers=len(scanner.recording.layers),
            work=next_work,
            is_last=not next_work,
            can_measure=scanner.can_measure and scan.lacks_effects,
            is_recording=scanner.run is None,
            has_tensors=scanner.recording.has_tensors,
            takes=scanner.run.network.takes if scanner.run else frozenset(),
            fix_forms=_fix_forms(scanner, settings.has_verdicts),
        )
        if next_work:
            yield Progress(next_work, share)


def _fix_forms(scanner: Scanner, can_convert: bool) -> tuple[str, ...]:
    if scanner.recording.framework == "onnx":
        forms = ("graph", "converted") if can_convert else ("graph",)
        return forms if scanner.run else ()
    has_checkpoint = scanner.run and scanner.run.network.has_checkpoint
    return ("script", "checkpoint") if has_checkpoint else ("script",)


@job(Channel.FILES)
def want_effects(context: JobContext, state: State) -> Iterator[None]:
    context.cache(Scans).to_weigh.add(state.settings.scan)
    yield None
