"""The small key under a picture, which takes less room than pyqtgraph's `ColorBarItem`."""

from PySide6.QtCore import QRectF, QSize
from PySide6.QtGui import QColor, QPainter
from PySide6.QtWidgets import QSizePolicy

from normscope.formats.numerals import number
from normscope.pictures.scales import Scale
from normscope_app.gui.images import as_qimage
from normscope_app.gui.theme import Colors, Theme
from normscope_app.gui.views.canvas import LEFT, RIGHT, Canvas, write

_BAR = 8
_LONGEST = 200


class ColorBar(Canvas):
    """The colours of a scale between its two ends."""

    def __init__(self, theme: Theme) -> None:
        super().__init__(theme)
        self.scale: Scale | None = None
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Fixed)

    def sizeHint(self) -> QSize:
        return QSize(0, self.fontMetrics().height())

    def display(self, scale: Scale | None) -> None:
        self.setVisible(scale is not None)
        if scale != self.scale:
            self.scale = scale
            self.update()

    def draw(self, painter: QPainter, colors: Colors) -> None:
        if (scale := self.scale) is None:
            return
        low, high = _ends(scale)
        words = max(map(painter.fontMetrics().horizontalAdvance, (low, high))) + 6
        bar = QRectF(0, 0, min(self.width() - 2 * words, _LONGEST), _BAR)
        bar.moveCenter(QRectF(self.rect()).center())
        painter.drawImage(bar, as_qimage(scale.colors[None]))
        painter.setPen(QColor(colors.line))
        painter.drawRect(bar)
        write(painter, QRectF(0, 0, bar.left() - 6, self.height()), low, colors.muted, RIGHT)
        write(painter, QRectF(bar.right() + 6, 0, words, self.height()), high, colors.muted, LEFT)


def _ends(scale: Scale) -> list[str]:
    ends = scale.low, scale.high
    if scale.log:
        return [number(10**power) if -2 <= power < 4 else f"1e{power:.0f}" for power in ends]
    digits = next((d for d in (4, 6, 9) if number(ends[0], d) != number(ends[1], d)), 12)
    return [number(value, digits) for value in ends]
