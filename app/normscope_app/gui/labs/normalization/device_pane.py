"""The pane that finds the recipe behind a device's output."""

from dataclasses import replace
from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QListWidget

from normscope.diagnosis import explanation_words
from normscope.diagnosis.explain import Explanation
from normscope.formats.prose import sentence
from normscope.loading.spec import Parameters, ProblemSpec
from normscope.normalization import setting_words
from normscope_app.gui.controls.arrays import Slot
from normscope_app.gui.runner import JobRunner
from normscope_app.gui.session import Session
from normscope_app.gui.widgets import Card, button, column, label, named, row
from normscope_app.jobs.normalization import analyses
from normscope_app.jobs.normalization.frames import NormalizationFrame

_INVITATION = (
    "Load what a device or a framework made of this input, to find the recipe that gives it."
)


class DevicePane(Card):
    """A list of the recipes that fit a device's output.

    For a new output, the best one is adopted.
    """

    listed = Signal()

    def __init__(self, session: Session, runner: JobRunner, slot: Slot) -> None:
        super().__init__()
        self._session = session
        self._runner = runner
        self._slot = slot
        self.found: list[Explanation] = []
        self._explained: object = None
        self._is_new = False
        self.status = named(label(_INVITATION, "muted", wrap=True), "device_status", "Status")
        self._list = named(QListWidget(), "recipes", "Recipes that fit")
        self._list.setWordWrap(True)
        self._list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self._list.itemClicked.connect(lambda item: self._adopt(self._list.row(item)))
        self._list.itemActivated.connect(lambda item: self._adopt(self._list.row(item)))
        browse = partial(slot.browse.emit, "device_output")
        top = row(button("Compare with output…", "compare_output", browse), (slot, 1))
        self.setLayout(column(top, self.status, (self._list, 1), margin=7, spacing=4))

    def sync(self) -> None:
        self._slot.display(self._session.state.device_output)

    @property
    def misfits(self) -> tuple[int, ...]:
        """The sets that the recipe in use does not fit, if it is one of those found."""
        settings = self._session.state.settings
        in_use = (each for each in self.found if each.settings == settings.normalization)
        misfits = next((each.misfits for each in in_use), ())
        return () if settings.preprocessing.per_superpixel else misfits

    def refresh(self, frame: NormalizationFrame) -> None:
        state = frame.state
        spec = _without_estimates(state.spec)
        given = [frame.outcome.parameters[role] for role in spec.parameters.given]
        axis = spec.parameters.axis if given else None
        key = state.device_output and (frame.outcome.tensor, given, axis, frame.device)
        if key == self._explained:
            return
        self._show(None, [], "Searching…" if key else _INVITATION)
        if state.device_output:
            job = analyses.find_recipes(spec, state.device_output)
            self._runner.start(job, partial(self._receive, key))

    def expect_new_output(self) -> None:
        self._is_new = True
        self._explained = None

    def _receive(self, key: object, found: list[Explanation]) -> None:
        hint = "These recipes fit, the best first. Click one to adopt it and see what it misses."
        if found and found[0].misfits:
            hint += " Red marks the sets that do not fit."
        self._show(key, found, hint if found else explanation_words.NOTHING_FITS)
        if found and self._is_new:
            self._adopt(0)
        self._is_new = False

    def _show(self, key: object, found: list[Explanation], status: str) -> None:
        self._explained = key
        self.found = found
        self.status.setText(status)
        self._list.clear()
        for each in found:
            findings = map(sentence, explanation_words.findings(each))
            lines = (
                setting_words.recipe(each.settings, "window"),
                *findings,
                explanation_words.fit(each, "window"),
            )
            self._list.addItem("\n".join(lines))
        self.listed.emit()

    def _adopt(self, rank: int) -> None:
        self._list.setCurrentRow(rank)
        job = analyses.keep_estimates(self.found[rank])
        self._runner.start(job, partial(self._use, self.found[rank]))

    def _use(self, explanation: Explanation, estimates: Parameters) -> None:
        spec = _without_estimates(self._session.state.spec).tuned("parameters", **estimates.given)
        if estimates.given and not _without_estimates(spec).parameters.given:
            spec = spec.tuned("parameters", axis=-1)
        spec = replace(spec, normalization=explanation.settings)
        self._session.set(self._session.state.with_spec(spec))


def _without_estimates(spec: ProblemSpec) -> ProblemSpec:
    given = spec.parameters.given.items()
    estimated = [role for role, source in given if source.file.name.startswith(analyses.ESTIMATED)]
    return spec.tuned("parameters", **dict.fromkeys(estimated))
