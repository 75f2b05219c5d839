"""The pane that finds the recipe behind a device's output."""

from collections.abc import Iterator
from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QListWidget

from normscope import explain
from normscope.diagnosis.explain import Explanation
from normscope.warmup import ALL
from normscope_app import wording
from normscope_app.controls.arrays import Slot
from normscope_app.desk import Desk
from normscope_app.filing import Filing
from normscope_app.frames.normalization import NormalizationFrame
from normscope_app.widgets import Card, button, column, label, named, row
from normscope_app.worker import Channel

_INVITATION = (
    "Load what a device or a framework made of this input, to find the recipe that gives it."
)


class DevicePane(Card):
    """Lists the recipes that fit. For a newly chosen output it adopts the best."""

    chosen = Signal()

    def __init__(self, desk: Desk, filing: Filing, slot: Slot) -> None:
        super().__init__()
        self._desk, self._slot = desk, slot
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
            "Compare with output…", "compare_output", partial(filing.browse, "device_output")
        )
        filing.used.connect(self._note_choice)
        self.setLayout(
            column(row(compare, (slot, 1)), self.status, (self._list, 1), margin=7, spacing=4)
        )

    def sync(self) -> None:
        self._slot.display(self._desk.state.device_output)

    def refresh(self, frame: NormalizationFrame) -> None:
        state, workshop = frame.state, self._desk.workshop
        key = state.device_output and (frame.outcome.data, state.device_output)
        if key == self._explained:
            return
        self._show(None, [], "Searching…" if key else _INVITATION)

        def steps() -> Iterator[object]:
            yield from workshop.kernels(*ALL)
            x, y = frame.outcome.tensor.floats, workshop.inputs.device_output(state)
            yield explain(x, y, **workshop.inputs.parameters(state))

        if key:
            self._desk.run(Channel.EXPLAIN, steps(), partial(self._receive, key))

    def _note_choice(self, purpose: str) -> None:
        if purpose == "device_output":
            self._is_new, self._explained = True, None
            self.chosen.emit()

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
        self._desk.session.set(
            self._desk.state.with_settings(normalization=self.found[rank].settings)
        )
