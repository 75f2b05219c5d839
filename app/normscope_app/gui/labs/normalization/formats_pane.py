"""A number in each format: its bits, its neighbours and its rounding error."""

import math
from functools import partial

from PySide6.QtCore import QLineF, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QPainter, QPen
from PySide6.QtWidgets import QComboBox

from normscope import SettingsError
from normscope.formats import FLOATING, Format, bits, parse_format
from normscope.formats.numerals import number
from normscope.formats.prose import spoken
from normscope.settings import typed_number
from normscope_app.gui.session import Session
from normscope_app.gui.theme import Colors, Theme
from normscope_app.gui.views.canvas import LEFT, RIGHT, ClickableCanvas, write
from normscope_app.gui.views.legend import Legend
from normscope_app.gui.widgets import Card, Choice, Line, column, highlightable, label, named, row

_USUAL = "fp32", "bf16", "fp16", "fp8_e4m3"
_OTHERS = *(name for name in FLOATING if name not in (*_USUAL, "fp64")), "q7.8", "q3.4"
_WORTH_A_LOOK = "0.1", "1/3", "1e-5", "1e-8", "256", "2049", "65504", "65520", "-0", "inf", "nan"
_COLUMNS = {"name": 0.1, "bits": 0.34, "stored": 0.14, "error": 0.1, "line": 0.32}
_MOST_BITS = 32


class FormatRows(ClickableCanvas):
    """A row for each format. Emits the value that a click on a bit makes."""

    flipped = Signal(float)

    def __init__(self, theme: Theme) -> None:
        super().__init__(theme)
        self.value = 0.0
        self.formats = [parse_format(name) for name in _USUAL]
        self.setMinimumSize(420, 6 * self.fontMetrics().height())

    def bit_box(self, place: int, bit: int) -> QRectF:
        """Return where a bit of a row is, counted from the sign."""
        cell = self._cell(place + 1, "bits")
        width = min(cell.width() / self.formats[place].bits, 1.6 * cell.width() / _MOST_BITS)
        height = min(cell.height() - 4, 2 * self.fontMetrics().height())
        return QRectF(cell.left() + bit * width, cell.center().y() - height / 2, width - 1, height)

    def targets(self) -> dict[tuple[int, int], QRectF]:
        return {
            (place, bit): self.bit_box(place, bit)
            for place, form in enumerate(self.formats)
            if bits.stored(self.value, form).code is not None
            for bit in range(form.bits)
        }

    def pick(self, key: tuple[int, int]) -> None:
        form = self.formats[key[0]]
        bit = key[1]
        code = bits.stored(self.value, form).code or 0
        self.flipped.emit(bits.decoded(code ^ 1 << form.bits - 1 - bit, form))

    def draw(self, painter: QPainter, colors: Colors) -> None:
        for name, heading in ("stored", "Stored as"), ("error", "Error"):
            write(painter, self._cell(0, name), heading, colors.muted, RIGHT)
        write(painter, self._cell(0, "bits"), "Click a bit to flip it", colors.muted, LEFT)
        write(painter, self._cell(0, "line"), "The value among its neighbours", colors.muted)
        for place, form in enumerate(self.formats):
            held = bits.stored(self.value, form)
            is_lost = 0 < abs(self.value) < math.inf and not 0 < abs(held.value) < math.inf
            ink = colors.bad if is_lost else colors.text
            cell = partial(self._cell, place + 1)
            write(painter, cell("name"), spoken(form.name), colors.text, LEFT)
            write(painter, cell("stored"), _stored_text(held.value), ink, RIGHT)
            write(painter, cell("error"), _error_text(self.value, held.value), ink, RIGHT)
            if held.code is not None:
                self._draw_bits(painter, colors, place, held.code)
            if math.isfinite(self.value):
                _draw_line(painter, cell("line"), self.value, form, colors)

    def _draw_bits(self, painter: QPainter, colors: Colors, place: int, code: int) -> None:
        form = self.formats[place]
        for bit, digit in enumerate(format(code, f"0{form.bits}b")):
            field = "fraction" if bit > bits.exponent_bits(form) else "exponent" if bit else "sign"
            color = QColor(field_colors(colors)[field])
            color.setAlpha(255 if digit == "1" else 45)
            painter.fillRect(box := self.bit_box(place, bit), color)
            write(painter, box, digit, colors.card if digit == "1" else colors.text)

    def _cell(self, line: int, name: str) -> QRectF:
        left = sum(list(_COLUMNS.values())[: list(_COLUMNS).index(name)])
        height = self.height() / (len(self.formats) + 1)
        return QRectF(left * self.width(), line * height, _COLUMNS[name] * self.width(), height)


def field_colors(colors: Colors) -> dict[str, str]:
    return {"sign": colors.series[3], "exponent": colors.series[2], "fraction": colors.series[1]}


def _stored_text(value: float) -> str:
    return "-0" if value == 0 and math.copysign(1, value) < 0 else number(value, 9)


def _error_text(value: float, held: float) -> str:
    if held == value or math.isnan(value):
        return "none" if held == value or math.isnan(held) else "lost"
    return number(held - value, 2) if math.isfinite(held - value) else "lost"


def digits_that_tell_apart(values: set[float]) -> int:
    """Return the fewest digits, from 3 to 10, with which no two values read the same."""
    return next((d for d in range(3, 10) if len({number(v, d) for v in values}) == len(values)), 10)


def _draw_line(painter: QPainter, cell: QRectF, value: float, form: Format, colors: Colors) -> None:
    """Draw a number line: ticks for the format's values, and a dot for the value itself."""
    ticks = bits.neighbours(value, form, 1)
    room = min(0.33 * cell.width(), painter.fontMetrics().horizontalAdvance("0" * 12))
    track = cell.adjusted(room + 8, 0, -room, 0)
    y = cell.center().y()
    digits = digits_that_tell_apart({*ticks, value})
    left = cell.adjusted(0, 0, room + 2 - cell.width(), 0)
    right = cell.adjusted(cell.width() - room + 6, 0, 0, 0)
    write(painter, left, number(ticks[0], digits), colors.muted, RIGHT)
    write(painter, right, number(ticks[-1], digits), colors.muted, LEFT)

    def x(at: float) -> float:
        share = (at - ticks[0]) / (ticks[-1] - ticks[0])
        return track.left() + min(max(share, 0), 1) * track.width()

    painter.setPen(QColor(colors.muted))
    painter.drawLine(QLineF(track.left(), y, track.right(), y))
    for tick in ticks:
        is_held = tick == bits.stored(value, form).value
        painter.setPen(QPen(QColor(colors.accent), 3) if is_held else QPen(QColor(colors.muted)))
        painter.drawLine(QLineF(x(tick), y - 6, x(tick), y + 6))
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(QColor(colors.text if ticks[0] <= value <= ticks[-1] else colors.bad))
    painter.drawEllipse(QPointF(x(value), y), 3, 3)
    painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)


class FormatsPane(Card):
    """A pane that shows one number in several formats.

    `refused` carries the error of a bad entry.
    """

    refused = Signal(object)

    def __init__(self, session: Session, theme: Theme) -> None:
        super().__init__()
        self._session = session
        self._theme = theme
        tip = "Type a value, or click a picture or a stage."
        self._entry = named(QComboBox(editable=True), "value", "Value", tip)
        self._entry.setInsertPolicy(QComboBox.InsertPolicy.NoInsert)
        self._entry.setCompleter(None)  # type: ignore[arg-type]
        self._entry.setMinimumContentsLength(10)
        self._entry.addItems(_WORTH_A_LOOK)
        self._entry.textActivated.connect(self._show_typed)
        if typing := self._entry.lineEdit():
            typing.returnPressed.connect(lambda: self._show_typed(self._entry.currentText()))
        others = Choice({name: spoken(name) for name in _OTHERS}, lambda _: self.sync())
        self._other = named(others, "other_format", "The last row's format")
        self._other.display("fp8_e5m2")
        self._key = Legend()
        self.rows = named(FormatRows(theme), "format_rows", "The value in each format")
        self.rows.flipped.connect(self.inspect)
        self.field = highlightable(self._entry)
        top = row(label("Value", "muted"), self.field, self._other, (Line(), 1), self._key)
        self.setLayout(column(top, (self.rows, 1), margin=7, spacing=0))

    def inspect(self, value: float, form: Format | None = None) -> None:
        """Bring the pane to the front with a value, and with a row for this format."""
        if form and not form.scaled and form.name not in _USUAL and form.bits <= _MOST_BITS:
            self._other.offer({name: spoken(name) for name in (*_OTHERS, form.name)})
            self._other.display(form.name)
        self._session.look(pane="formats", value=repr(value))

    def sync(self) -> None:
        text = self._session.state.view.value
        self._entry.setEditText(text)
        self._key.display(field_colors(self._theme.colors))
        self.rows.value = typed_number(text)
        self.rows.formats = [parse_format(name) for name in (*_USUAL, self._other.value)]
        self.rows.update()

    def _show_typed(self, text: str) -> None:
        try:
            self._session.look(value=text)
        except SettingsError as error:
            self.refused.emit(error)
