"""The pane that finds the recipe behind a device's output."""

from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QListWidget

from normscope.diagnosis.explain import Explanation
from normscope_app.gui.controls.arrays import Slot
from normscope_app.gui.runner import JobRunner
from normscope_app.gui.session import Session
from normscope_app.gui.widgets import Card, button, column, label, named, row
from normscope_app.jobs.normalization import analyses
from normscope_app.jobs.normalization.frames import NormalizationFrame
from normscope_app.model import wording

_INVITATION = (
    "Load what a device or a framework made of this input, to find the recipe that gives it."
)


class DevicePane(Card):
    """Lists the recipes that fit. For a newly chosen output it adopts the best."""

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
        compare = button(
            "Compare with output…", "compare_output", partial(slot.browse.emit, "device_output")
        )
        self.setLayout(
            column(row(compare, (slot, 1)), self.status, (self._list, 1), margin=7, spacing=4)
        )

    def sync(self) -> None:
        self._slot.display(self._session.state.device_output)

    def refresh(self, frame: NormalizationFrame) -> None:
        state = frame.state
        key = state.device_output and (frame.outcome.data, state.device_output)
        if key == self._explained:
            return
        self._show(None, [], "Searching…" if key else _INVITATION)
        if state.device_output:
            job = analyses.find_recipes(state.spec, state.device_output)
            self._runner.start(job, partial(self._receive, key))

    def expect_new_output(self) -> None:
        self._is_new, self._explained = True, None

    def _receive(self, key: object, found: list[Explanation]) -> None:
        hint = "These fit, best first. Click one to adopt it; the third picture is its residual."
        self._show(key, found, hint if found else wording.NOTHING_FITS)
        if found and self._is_new:
            self._adopt(0)
        self._is_new = False

    def _show(self, key: object, found: list[Explanation], status: str) -> None:
        self._explained, self.found = key, found
        self.status.setText(status)
        self._list.clear()
        self._list.addItems([f"{wording.recipe(e.settings)}\n{wording.fit(e)}" for e in found])

    def _adopt(self, rank: int) -> None:
        self._list.setCurrentRow(rank)
        self._session.adopt(normalization=self.found[rank].settings)
