"""The pane that maps the error over two settings."""

import itertools
from typing import Any

from PySide6.QtGui import QColor

from normscope.formats import FLOATING
from normscope.formats.numerals import number
from normscope.formats.prose import spoken
from normscope.normalization.setting_words import value_text
from normscope_app.gui.runner import JobRunner
from normscope_app.gui.session import Session
from normscope_app.gui.theme import Theme
from normscope_app.gui.views.grids import CellGrid, GridCell
from normscope_app.gui.widgets import Card, Choice, column, label, named, row
from normscope_app.jobs.job import Channel
from normscope_app.jobs.normalization import analyses
from normscope_app.state.state import State

_KEY = "The largest error, as a share of the peak. Red marks a wrong result. Click to adopt."
_COMMON_FORMATS = [name for name, row in FLOATING.items() if not row.is_rare]
_VARIABLES: dict[str, tuple[str, str, tuple[Any, ...]]] = {
    "precision": ("Format", "normalization", (*_COMMON_FORMATS, "q7.8")),
    "eps": ("Epsilon", "normalization", (0.0, 1e-12, 1e-8, 1e-6, 1e-5, 1e-4, 1e-3, 0.01, 0.1)),
    "gain": ("Input gain", "preprocessing", (1e-4, 1e-3, 0.01, 0.1, 1.0, 10.0, 100.0, 1e3, 1e4)),
    "offset": ("Input offset", "preprocessing", (0.0, 1.0, 10.0, 100.0, 1e3, 1e4, 1e5, 1e6, 1e7)),
}


class SweepPane(Card):
    """A map of the error over two settings. Clicking a cell adopts its settings."""

    def __init__(self, session: Session, runner: JobRunner, theme: Theme) -> None:
        super().__init__()
        self._session = session
        self._runner = runner
        self._finished: dict[tuple[int, int], State] | None = None
        self._data: object = None
        titles = {name: title for name, (title, *_) in _VARIABLES.items()}
        self._down, self._across = (
            named(Choice(titles, self._choose), f"sweep_{side}", f"Sweep {side}")
            for side in ("down", "across")
        )
        self._across.display("gain")
        self.grid = named(CellGrid(theme), "sweep_map", "Sweep map")
        self.grid.picked.connect(lambda *place: session.set(self._state_at(*place)))
        key = label(_KEY, "muted", wrap=True)
        key.setFixedWidth(150)
        side = column(self._down, self._across, key, None, spacing=4)
        self.setLayout(row(side, (self.grid, 1), margin=7))

    def refresh(self, data: object) -> None:
        """Start afresh, unless the map on show is complete and still holds for these arrays."""
        rows, columns = (_VARIABLES[choice.value][2] for choice in (self._down, self._across))
        places = itertools.product(range(len(rows)), range(len(columns)))
        states = {place: self._state_at(*place).unviewed for place in places}
        if (states, data) == (self._finished, self._data):
            return
        self._finished = None
        self._data = data
        self.grid.start(*([spoken(value_text(each)) for each in side] for side in (rows, columns)))

        def fill(cell: analyses.SweepCell) -> None:
            caption = number(cell.error, 1)
            self.grid.fill(*cell.place, GridCell(QColor(*cell.rgba), caption, cell.broken > 0))
            self._finished = states if cell.place == max(states) else None

        self._runner.start(analyses.sweep_states(states), fill)

    def _choose(self, _: str) -> None:
        self._down.differ_from(self._across)
        self._runner.cancel(Channel.GRID)
        self.refresh(self._data)

    def _state_at(self, *place: int) -> State:
        state = self._session.state
        for choice, index in zip((self._down, self._across), place, strict=True):
            _, group, values = _VARIABLES[choice.value]
            state = state.tuned(group, **{choice.value: values[index]})
        return state
