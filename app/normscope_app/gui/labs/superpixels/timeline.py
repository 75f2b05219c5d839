"""Scrubbing and playing the rounds of BASS."""

from PySide6.QtCore import QRectF, QSignalBlocker, QTimer
from PySide6.QtGui import QPainter
from PySide6.QtWidgets import QFrame, QSlider

from normscope.superpixels.methods.schedule import proposal_in
from normscope_app.gui.session import Session
from normscope_app.gui.theme import Colors, Theme
from normscope_app.gui.views.canvas import Canvas, write
from normscope_app.gui.widgets import Line, button, column, named, row, slider
from normscope_app.jobs.superpixels.segmentations import Segmentation

_PAUSE_MS = 350
_HANDLE = 8


class _Marks(Canvas):
    """Marks under the slider, which say which rounds split and which merge."""

    def __init__(self, theme: Theme) -> None:
        super().__init__(theme)
        self.rounds = 1
        self.setFixedHeight(self.fontMetrics().height())

    def draw(self, painter: QPainter, colors: Colors) -> None:
        pitch = (self.width() - 2 * _HANDLE) / self.rounds
        for index in range(self.rounds if pitch > 3 else 0):
            if step := proposal_in(index):
                word = step.name.partition("_")[0].lower()
                x = min(_HANDLE + (index + 1) * pitch, self.width() - (24 if pitch > 22 else 4))
                ink = colors.good if word == "split" else colors.series[3]
                write(painter, QRectF(x, 0, 0, self.height()), word if pitch > 22 else word[0], ink)


class Timeline(QFrame):
    """A slider and a play button for the rounds of BASS.

    While it plays, the next round is asked for once the last has been shown.
    """

    def __init__(self, session: Session, theme: Theme) -> None:
        super().__init__()
        self.setProperty("role", "row")
        self._session = session
        self._playing = False
        self._pause = QTimer(self, singleShot=True, interval=_PAUSE_MS)
        self._pause.timeout.connect(lambda: self._go(self._slider.value() + 1))
        self._play = button("Play", "play", self._toggle, "Watch the superpixels form.")
        self._slider: QSlider = named(slider(2), "round", "Round", "How many rounds to show.")
        self._slider.valueChanged.connect(self._go)
        self._marks = _Marks(theme)
        self.text = Line("muted")
        track = column(self._slider, self._marks, spacing=0)
        self.setLayout(row(self._play, (track, 5), (self.text, 2), spacing=10))

    def display(self, rounds: int, number: int | None, shown: Segmentation) -> None:
        is_latest = number == self._session.state.view.round
        number = rounds if number is None else min(number, rounds)
        with QSignalBlocker(self._slider):
            self._slider.setMaximum(rounds)
            if is_latest:
                self._slider.setValue(number)
        self._marks.rounds = rounds
        self._marks.update()
        events = (("split parts, green", shown.split), ("merged, purple", shown.merged))
        said = [f"{each.sum()} {word}" for word, each in events if each is not None and each.any()]
        self.text.setText(" · ".join([f"Round {number} of {rounds}", *said]))
        if self._playing and is_latest:
            self._set_playing(number < rounds)

    def _go(self, number: int) -> None:
        self._session.look(round=None if number >= self._slider.maximum() else number)

    def _toggle(self) -> None:
        self._set_playing(not self._playing)
        if self._playing and self._session.state.view.round is None:
            self._pause.stop()
            self._go(0)

    def _set_playing(self, playing: bool) -> None:
        self._playing = playing
        self._play.setText("Pause" if playing else "Play")
        if playing:
            self._pause.start()
        else:
            self._pause.stop()
