"""The pane that maps the error over two settings."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from PySide6.QtGui import QColor

from normscope.pictures.scales import Scale
from normscope_app.desk import Desk
from normscope_app.frames.normalization import NormalizationFrames
from normscope_app.state import State
from normscope_app.views.grids import Cell, Grid
from normscope_app.widgets import Card, Choice, column, label, named, row
from normscope_app.wording import number, value_text
from normscope_app.worker import Channel

_VARIABLES: dict[str, tuple[str, str, tuple[Any, ...]]] = {
    "precision": (
        "Format",
        "normalization",
        ("fp64", "fp32", "tf32", "bf16", "fp16", "fp8_e5m2", "fp8_e4m3", "q7.8"),
    ),
    "eps": ("Epsilon", "normalization", (0.0, 1e-12, 1e-8, 1e-6, 1e-5, 1e-4, 1e-3, 0.01, 0.1)),
    "gain": ("Input gain", "feed", (1e-4, 1e-3, 0.01, 0.1, 1.0, 10.0, 100.0, 1e3, 1e4)),
    "offset": ("Input offset", "feed", (0.0, 1.0, 10.0, 100.0, 1e3, 1e4, 1e5, 1e6, 1e7)),
}


class SweepPane(Card):
    """Fills in while it is on show. Clicking a cell adopts its settings."""

    def __init__(self, desk: Desk, frames: NormalizationFrames) -> None:
        super().__init__()
        self._desk, self._frames = desk, frames
        self._finished: list[State] | None = None
        self._scale = Scale(-8, 0, desk.workshop.color_maps.heat, log=True)
        titles = {name: title for name, (title, *_) in _VARIABLES.items()}
        self._down, self._across = (
            named(Choice(titles, self._choose), f"sweep_{side}", f"Sweep {side}")
            for side in ("down", "across")
        )
        self._across.display("gain")
        self.grid = named(Grid(desk.theme), "sweep_map", "Sweep map")
        self.grid.picked.connect(lambda *place: desk.session.set(self._state_at(*place)))
        key = label(
            "Largest error as a share of the peak. Red marks broken sets. Click to adopt.",
            "muted",
            wrap=True,
        )
        key.setFixedWidth(150)
        side = column(self._down, self._across, key, None, spacing=4)
        self.setLayout(row(side, (self.grid, 1), margin=7))

    def refresh(self) -> None:
        """Start afresh, unless the map on show is complete and still holds."""
        rows, columns = (_VARIABLES[choice.value][2] for choice in (self._down, self._across))
        places = list(itertools.product(range(len(rows)), range(len(columns))))
        states = [self._state_at(*place).unviewed for place in places]
        if states == self._finished:
            return
        self._finished = None
        self.grid.start(list(map(value_text, rows)), list(map(value_text, columns)))

        def steps() -> Iterator[object]:
            for place, state in zip(places, states, strict=True):
                yield from self._frames.prepare(state)
                error, broken = self._frames.measure(state)
                yield place, self._scale.paint(np.full((1, 1, 1), error))[0, 0], error, broken

        def fill(result: Any) -> None:
            place, color, error, broken = result
            self.grid.fill(place[0], place[1], Cell(QColor(*color), number(error, 1), broken > 0))
            self._finished = states if place == places[-1] else None

        self._desk.run(Channel.GRID, steps(), fill)

    def _choose(self, _: str) -> None:
        self._down.differ_from(self._across)
        self._desk.worker.cancel(Channel.GRID)
        self.refresh()

    def _state_at(self, *place: int) -> State:
        state = self._desk.state
        for choice, index in zip((self._down, self._across), place, strict=True):
            _, group, values = _VARIABLES[choice.value]
            state = state.tuned(group, **{choice.value: values[index]})
        return state
