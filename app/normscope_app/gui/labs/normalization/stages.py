"""The way of one set through the stages, and its running sum."""

import math

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QRectF, QSize, QSizeF, Qt, Signal
from PySide6.QtGui import QColor, QPainter, QPen
from PySide6.QtWidgets import QSizePolicy, QWidget

from normscope.diagnosis.trace import StageValue, Trace
from normscope.formats.numerals import number, plural
from normscope.formats.prose import spoken
from normscope_app.gui.theme import Colors, Theme
from normscope_app.gui.views.canvas import LEFT, RIGHT, Canvas, ClickableCanvas, write
from normscope_app.gui.views.plots import Plot
from normscope_app.gui.widgets import Card, Line, column, named, row

_GAP = 9
_ON = "\N{SINGLE RIGHT-POINTING ANGLE QUOTATION MARK}"
_LABELS = "stage", "shows", "got", "exact", "format", "used", "range"
"""What each line of a stage's box holds."""


class StageStrip(ClickableCanvas):
    """A box for each stage: its value, the exact one, and where that lies in the format's range.

    Emits the `StageValue` that is clicked.
    """

    picked = Signal(object)

    def __init__(self, theme: Theme) -> None:
        super().__init__(theme)
        self.trace: Trace | None = None
        self.setToolTip("The bar is the share of the format's range in use. Click to see the bits.")
        self.setMinimumSize(340, 6 * self.fontMetrics().height())

    def targets(self) -> dict[int, QRectF]:
        count = len(self.trace.stages) if self.trace else 0
        left = self._label_width
        width = (self.width() - left - 2 + _GAP) / max(count, 1)
        first = QRectF(left, 1, width - _GAP, self.height() - 2)
        return {place: first.translated(place * width, 0) for place in range(count)}

    def pick(self, key: int) -> None:
        assert self.trace is not None
        self.picked.emit(self.trace.stages[key])

    def draw(self, painter: QPainter, colors: Colors) -> None:
        if self.trace is None:
            return
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        failed, cause = self.trace.failure or (None, "")
        for stage, (place, box) in zip(self.trace.stages, self.targets().items(), strict=True):
            _draw_stage(painter, box, stage, cause if stage.stage == failed else "", colors)
            if place:
                write(painter, QRectF(box.left() - _GAP, 0, _GAP, box.height()), _ON, colors.muted)
        labels = _lines_of(QRectF(0, 1, self._label_width, self.height() - 2))
        for line, text in zip(labels, _LABELS, strict=True):
            write(painter, line, text, colors.good if text == "exact" else colors.muted, RIGHT)

    @property
    def _label_width(self) -> int:
        return self.fontMetrics().horizontalAdvance("format") + 4


class BriefStages(Canvas):
    """One set's value at each stage, in a single strip that marks the first to fail."""

    def __init__(self, theme: Theme) -> None:
        super().__init__(theme)
        self.trace: Trace | None = None
        self.title = ""
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)

    def sizeHint(self) -> QSize:
        return QSize(0, 2 * self.fontMetrics().height() + 10)

    def display(self, trace: Trace, noun: str) -> None:
        self.trace = trace
        self.title = f"{noun.capitalize()} {trace.number:,}"
        values = (f"{each.stage} {number(each.value)}" for each in trace.stages)
        self.setAccessibleDescription(f"{self.title}: {', '.join(values)}")
        self.update()

    def draw(self, painter: QPainter, colors: Colors) -> None:
        if self.trace is None:
            return
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        plain = painter.font()
        bold = self.font()
        line = self.fontMetrics().height()
        bold.setBold(True)
        painter.setFont(bold)
        left = max(painter.fontMetrics().horizontalAdvance(f"{self.title}00"), 6 * line)
        write(painter, QRectF(4, 0, left, self.height()), self.title, colors.text, LEFT)
        pitch = min((self.width() - left) / len(self.trace.stages), 11 * line)
        failed, _ = self.trace.failure or (None, "")
        for place, stage in enumerate(self.trace.stages):
            box = QRectF(left + place * pitch, 1, pitch - 14, self.height() - 2)
            fails = stage.stage == failed
            painter.setPen(QPen(QColor(colors.bad if fails else colors.window)))
            painter.setBrush(QColor(colors.bad_ground if fails else colors.window))
            painter.drawRoundedRect(box, 6, 6)
            top = box.adjusted(0, 3, 0, -line - 3)
            bottom = box.adjusted(0, line + 2, 0, -3)
            painter.setFont(bold)
            write(painter, bottom, _brief(painter, stage, fails, box), _ink(colors, fails))
            painter.setFont(plain)
            write(painter, top, _title(painter, stage, box), colors.bad if fails else colors.muted)
            if place:
                write(painter, QRectF(box.left() - 14, 0, 14, self.height()), _ON, colors.muted)


def _title(painter: QPainter, stage: StageValue, box: QRectF) -> str:
    """Return a stage's name, and which of its numbers is shown if there is room."""
    name = stage.stage.capitalize()
    both = f"{name}: {stage.meaning}"
    has_room = painter.fontMetrics().horizontalAdvance(both) < box.width()
    if has_room and stage.meaning != stage.stage:
        return both
    return painter.fontMetrics().elidedText(name, Qt.TextElideMode.ElideRight, int(box.width()) + 8)


def _brief(painter: QPainter, stage: StageValue, fails: bool, box: QRectF) -> str:
    """Return a stage's value in the digits that fit, after the exact one if it fails."""
    texts = [number(stage.value, digits) for digits in (5, 3, 1)]
    if fails:
        texts.insert(0, f"{number(stage.exact, 5)} → {texts[0]}")
    fitting = (
        text for text in texts if painter.fontMetrics().horizontalAdvance(text) < box.width()
    )
    return next(fitting, "")


def _ink(colors: Colors, fails: bool) -> str:
    return colors.bad if fails else colors.text


def _lines_of(box: QRectF) -> list[QRectF]:
    inner = box.adjusted(5, 4, -5, -3)
    inner.setHeight(inner.height() / len(_LABELS))
    return [inner.translated(0, line * inner.height()) for line in range(len(_LABELS))]


def _draw_stage(
    painter: QPainter, box: QRectF, stage: StageValue, cause: str, colors: Colors
) -> None:
    ink = _ink(colors, bool(cause))
    painter.setPen(QPen(QColor(colors.bad if cause else colors.line), 2 if cause else 1))
    painter.setBrush(QColor(colors.bad_ground if cause else colors.window))
    painter.drawRoundedRect(box, 5, 5)
    lines = _lines_of(box)
    font = painter.font()
    font.setBold(True)
    painter.save()
    painter.setFont(font)
    write(painter, lines[0], stage.stage.capitalize(), ink)
    write(painter, lines[2], number(stage.value, 5), ink)
    painter.restore()
    is_total = stage.meaning == "total"
    said = stage.meaning if is_total or not cause else cause.replace("_", " ")
    cut = painter.fontMetrics().elidedText(said, Qt.TextElideMode.ElideRight, int(box.width()) - 2)
    write(painter, lines[1], cut, ink if cause else colors.muted)
    write(painter, lines[3], number(stage.exact, 5), colors.good)
    write(painter, lines[4], spoken(stage.format.name), colors.muted)
    if not stage.format.scaled:  # The range of a scaled format moves with the data.
        _draw_range(painter, lines[5], lines[6], stage, colors)


def _draw_range(
    painter: QPainter, bar: QRectF, under: QRectF, stage: StageValue, colors: Colors
) -> None:
    """Draw a format's normal range on a log scale, filled up to the stage's largest value."""
    form = stage.format
    size = stage.need
    low = form.smallest_normal
    track = QRectF(bar.left() + 6, bar.center().y() - 4, bar.width() - 12, 8)
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(QColor(colors.line))
    painter.drawRect(track)
    if size > 0:
        span = math.log2(max(form.largest, 2 * low)) - math.log2(low)
        share = min(max((math.log2(size) - math.log2(low)) / span, 0.03), 1)
        painter.setBrush(QColor(colors.accent if low <= size <= form.largest else colors.bad))
        painter.drawRect(QRectF(track.topLeft(), QSizeF(share * track.width(), track.height())))
    top = number(form.largest, 5 if form.largest < 1e5 else 1)
    if painter.fontMetrics().horizontalAdvance(f"{number(low, 1)} {top}") > under.width():
        write(painter, under, f"≤ {top}", colors.muted)
    else:
        write(painter, under, number(low, 1), colors.muted, LEFT)
        write(painter, under, top, colors.muted, RIGHT)


class Stages(QWidget):
    """The strip of stages, beside a plot of the running sum against the exact one."""

    def __init__(self, theme: Theme, detail: QWidget) -> None:
        """`detail` has the rest of the verdict, and stands under the stages."""
        super().__init__()
        self.strip = named(StageStrip(theme), "stage_strip", "Stages of the set")
        self.heading = Line("muted")
        self._plot_title = Line("muted")
        self._plot = Plot(theme, 6)
        self._plot.setMouseEnabled(False, False)
        self._plot.setMinimumSize(90, 60)
        self._exact = pg.PlotCurveItem(connect="finite", antialias=True)
        self.running = pg.PlotCurveItem(connect="finite", antialias=True)
        at_start = {"position": 0, "anchors": [(0, 1), (0, 1)]}
        self.limit = pg.InfiniteLine(angle=0, label="", labelOpts=at_start)
        for item in self.limit, self._exact, self.running:
            self._plot.addItem(item)
        left = column(self.heading, (self.strip, 1), detail, spacing=3)
        right = column(self._plot_title, (self._plot, 1), spacing=0)
        self.setLayout(row(Card(row((left, 3), (right, 1), margin=7))))

    def display(self, trace: Trace, noun: str, where: str) -> None:
        colors = self._plot.theme.colors
        total = trace.running_sum
        size = plural(trace.size, "value")
        self.strip.trace = trace
        self.strip.update()
        self.heading.setText(f"{noun.capitalize()} {trace.number}, {where}, has {size}.")
        self._plot.setVisible(total is not None)
        self._plot_title.setText(f"The {total.meaning} so far" if total else "Nothing is added up.")
        if total:
            self._exact.setData(total.terms, total.exact, pen=pg.mkPen(colors.good, width=4))
            self.running.setData(total.terms, total.value, pen=pg.mkPen(colors.text, width=1.5))
            values = np.concatenate([[0], total.exact, total.value])
            values = values[np.abs(values) < 1e300]
            largest = math.copysign(total.format.largest, total.exact[-1])
            self.limit.setPen(pg.mkPen(colors.bad, style=Qt.PenStyle.DashLine))
            self.limit.setVisible(bool(np.abs(values).max() > abs(largest) / 2))
            self.limit.label.setColor(colors.bad)
            self.limit.label.setFormat(f"{spoken(total.format.name)} ends")
            self.limit.setValue(largest if self.limit.isVisible() else 0)
            values = np.append(values, 1.35 * self.limit.value())
            span = values.min(), values.max()
            self._plot.setRange(xRange=(0, trace.size), yRange=span, padding=0.06)
