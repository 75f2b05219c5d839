"""Keeping the model that ran last, so that another precision can reuse its recording."""

from collections.abc import Generator

from normscope import InputError
from normscope.models.inputs.batches import Text
from normscope.models.opening import kind_of
from normscope.models.results.scan import Scan
from normscope.models.scan_settings import ScanSettings
from normscope.models.scanner import Effects, Scanner
from normscope.running.memo import Memo
from normscope.warmup import ALL
from normscope_app.jobs.context import JobContext, Progress
from normscope_app.state.model_choice import ModelChoice
from normscope_app.state.state import State

_NEEDS_CONSENT = {
    "function": "import and run the code {}",
    "hub": "download {} from Hugging Face",
    "folder": "load {} with PyTorch",
}


class Scans:
    """Keeps the scanner of one model at a time.

    Attributes:
        to_weigh: The settings under which the user has asked for the effect of every layer.
    """

    def __init__(self, context: JobContext) -> None:
        self._context = context
        self._scanners: Memo[Scanner] = Memo()
        self.to_weigh: set[ScanSettings] = set()

    def question(self, model: ModelChoice) -> str:
        """Return what the user must allow before this model is loaded, or an empty text."""
        action = _NEEDS_CONSENT.get(kind_of(model.argument))
        is_asked = action and model.argument not in self._context.allowed
        return f"Allow normscope to {action.format(model.argument)}?" if action and is_asked else ""

    def holds(self, model: ModelChoice) -> bool:
        """Return whether this model has run, and none of its files has changed since."""
        return model in self._scanners and all(each.is_current for each in self._scanners.values())

    def with_other_inputs(self, model: ModelChoice) -> ModelChoice | None:
        """Return the model that is held, if it differs from this one only in its inputs."""
        held = (
            each for each in self._scanners if each != model and each.argument == model.argument
        )
        return next(held, None)

    def effects(self, settings: ScanSettings) -> Effects:
        """Return how much to measure. A format without verdicts needs no new run, unless asked."""
        if settings in self.to_weigh:
            return "all"
        return "likeliest" if settings.has_verdicts else "none"

    def scanner(self, state: State) -> Generator[Progress, None, Scanner]:
        model = state.model
        if question := self.question(model):
            raise InputError(f"the model is not loaded. {question}")
        yield from self._context.kernels(*ALL)
        if not self.holds(model):
            if not self.with_other_inputs(model):
                self._scanners.clear()  # Two models may not fit in memory.
            self.to_weigh.clear()
            yield Progress("Loading and running the model")
        inputs = model.inputs.file if model.inputs else Text(model.text) or None
        limit = self._context.inputs.files.max_values
        scanner = self._scanners(model, lambda: Scanner(model.argument, inputs, max_values=limit))
        self._context.model_files = scanner.input_files
        return scanner

    def whole(self, state: State) -> Generator[Progress, None, Scan]:
        """Return the finished scan: its verdicts, its fix and every layer."""
        scanner = yield from self.scanner(state)
        for step in scanner.steps(state.settings.scan, self.effects(state.settings.scan)):
            yield Progress(step.next_work, step.share)
        return step.scan
