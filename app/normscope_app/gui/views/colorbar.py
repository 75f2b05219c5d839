"""The key under a picture. pyqtgraph's `ColorBarItem` has no place for NaN and infinity."""

import numpy as np
from PySide6.QtCore import QRectF, QSize
from PySide6.QtGui import QColor, QPainter
from PySide6.QtWidgets import QSizePolicy

from normscope.formats.numerals import number
from normscope.pictures.scales import INF_COLOR, NAN_COLOR, Scale
from normscope_app.gui.images import as_qimage
from normscope_app.gui.theme import Colors, Theme
from normscope_app.gui.views.canvas import CENTRE, LEFT, RIGHT, Canvas, write

_BAR, _SWATCH = 8, 32


class ColorBar(Canvas):
    """The colours of a scale with a few of its values, and the colours of NaN and Inf."""

    def __init__(self, theme: Theme) -> None:
        super().__init__(theme)
        self.scale: Scale | None = None
        self._specials = True
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Fixed)

    def sizeHint(self) -> QSize:
        return QSize(0, _BAR + self.fontMetrics().height() + 2)

    def display(self, scale: Scale | None, specials: bool = True) -> None:
        if scale != self.scale:
            self.scale, self._specials = scale, specials
            self.update()

    def draw(self, painter: QPainter, colors: Colors) -> None:
        if (scale := self.scale) is None:
            return
        specials = {"NaN": NAN_COLOR, "Inf": INF_COLOR} if self._specials else {}
        width, text_height = self.width() - len(specials) * (_SWATCH + 4) - 4, self.height() - _BAR
        painter.drawImage(QRectF(0, 0, width, _BAR), as_qimage(scale.colors[None]))
        ticks = _ticks(scale)
        is_crowded = width < (len(ticks) - 1) * painter.fontMetrics().horizontalAdvance("1e-81e-")
        for value, text in (ticks[0], ticks[-1]) if is_crowded else ticks:
            share = (value - scale.low) / (scale.high - scale.low)
            align, left = (LEFT, 0) if share == 0 else (RIGHT, -80) if share == 1 else (CENTRE, -40)
            write(
                painter,
                QRectF(share * width + left, _BAR, 80, text_height),
                text,
                colors.muted,
                align,
            )
        for place, (text, color) in enumerate(specials.items()):
            left = width + 8 + place * (_SWATCH + 4)
            painter.fillRect(QRectF(left, 0, _SWATCH, _BAR), QColor(*color))
            write(painter, QRectF(left, _BAR, _SWATCH, text_height), text, colors.muted)


def _ticks(scale: Scale) -> list[tuple[float, str]]:
    if scale.log:
        decades = round(scale.high - scale.low)
        parts = next(count for count in (4, 3, 2, 1) if decades % count == 0)
        powers = np.linspace(scale.low, scale.high, parts + 1)
        return [
            (power, number(10**power) if -2 <= power < 4 else f"1e{power:.0f}") for power in powers
        ]
    values = np.linspace(scale.low, scale.high, 3)
    digits = next((d for d in (4, 6, 9) if len({number(v, d) for v in values}) == 3), 12)
    return [(value, number(value, digits)) for value in values]
