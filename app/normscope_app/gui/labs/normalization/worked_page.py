"""The worked example of a small input, tied to the session."""

import numpy as np

from normscope_app.gui.labs.normalization.worked_table import Cell, WorkedTable
from normscope_app.gui.session import Session
from normscope_app.gui.theme import Theme
from normscope_app.gui.widgets import Switch
from normscope_app.jobs.normalization.frames import NormalizationFrame

_CHOICES = {"table": "Step by step", "pictures": "Pictures"}


class WorkedPage:
    """The tables of a small input, and the switch between them and its pictures."""

    def __init__(self, session: Session, theme: Theme) -> None:
        self._session = session
        self._frame: NormalizationFrame | None = None
        self.table = WorkedTable(theme)
        self.table.chosen.connect(lambda cell: session.look(selected=cell[::-1]))
        self.table.edited.connect(self._edit)
        self.switch = Switch(
            "worked_or_pictures",
            _CHOICES,
            lambda name: session.look(worked=name == "table"),
            "switch",
        )
        self.switch.hide()

    @property
    def is_chosen(self) -> bool:
        """Whether the tables take the place of the pictures."""
        return bool(self._frame and self._frame.example and self._session.state.view.worked)

    def display(self, frame: NormalizationFrame) -> None:
        self._frame = frame
        view = self._session.state.view
        self.switch.setVisible(frame.example is not None)
        self.switch.display("table" if view.worked else "pictures")
        if example := frame.example:
            last = np.subtract(example.sets.shape, 1)
            row, column = np.clip((view.selected or (0, 0))[::-1], 0, last).tolist()
            outcome = frame.outcome
            self.table.display(
                example, (row, column), outcome.accuracy.broken, outcome.tensor.headings
            )

    def choose(self, index: tuple[int, ...]) -> None:
        """Choose the cell at an index of the tensor, if the tables are on show."""
        if self._frame and self.is_chosen:
            shape = self._frame.plane.tensor_shape
            row, column = divmod(int(np.ravel_multi_index(index, shape)), shape[-1])
            self._session.look(selected=(column, row))

    def _edit(self, cell: Cell, value: float) -> None:
        assert self.table.example is not None
        position = int(np.ravel_multi_index(cell, self.table.example.sets.shape))
        self._session.set(self._session.state.edited(position, value))
