"""Bars along a network's depth: the size of its signals, or the gradients that fp16 loses."""

import math

from PySide6.QtCore import QLineF, QRectF, Signal
from PySide6.QtGui import QColor, QMouseEvent, QPainter

from normscope.pictures.scales import NAN_COLOR
from normscope_app.gui.theme import Colors, Theme
from normscope_app.gui.views.canvas import RIGHT, ClickableCanvas, write
from normscope_app.jobs.training.networks import NetworkFrame

_LEAST, _MOST = -8, 4
"""The decades that the bars of every network span, so that they can be compared."""
_SIZE_TICKS = {0.0: "1e-8", 1 / 3: "1e-4", 2 / 3: "1", 1.0: "1e4"}
_SHARE_TICKS = {0.0: "0", 0.5: "50%", 1.0: "100%"}


class Spreads(ClickableCanvas):
    """Bars for each hidden layer. The signals carry a layer's depth."""

    picked = Signal(int)
    hovered = Signal(int)

    def __init__(self, theme: Theme) -> None:
        super().__init__(theme)
        self.network: NetworkFrame | None = None
        self.setMinimumHeight(4 * self.fontMetrics().height())
        self.setMouseTracking(True)

    def targets(self) -> dict[int, QRectF]:
        depths = len(self.network.broken) if self.network else 0
        line = self.fontMetrics().height()
        width = (self.width() - 2.5 * line) / max(depths, 1)
        height = self.height() - 1.5 * line
        return {d: QRectF(2.5 * line + d * width, line / 2, width, height) for d in range(depths)}

    def pick(self, key: int) -> None:
        self.picked.emit(key)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if (depth := self.target_at(event.position())) is not None:
            self.hovered.emit(depth)

    def draw(self, painter: QPainter, colors: Colors) -> None:
        if (network := self.network) is None:
            return
        slots = self.targets()
        for share, text in (_SIZE_TICKS if network.lost is None else _SHARE_TICKS).items():
            left = slots[0].left()
            y = slots[0].bottom() - share * slots[0].height()
            write(painter, QRectF(0, y, left - 4, 0), text, colors.muted, RIGHT)
            painter.setPen(QColor(colors.line))
            painter.drawLine(QLineF(left, y, self.width(), y))
        inks = [QColor(each) for each in bar_colors(colors, network.lost is not None).values()]
        for depth, slot in slots.items():
            _draw_layer(painter, colors, inks, network, depth, slot)
            if depth % math.ceil(len(slots) / 8) == 0:
                under = QRectF(
                    slot.left(), slot.bottom(), slot.width(), self.height() - slot.bottom()
                )
                write(painter, under, str(depth + 1), colors.muted)


def bar_colors(colors: Colors, shows_lost: bool) -> dict[str, str]:
    """Return the colour of each kind of bar, by the words for it."""
    if shows_lost:
        return {"the share of the gradients that fp16 turns into zero": colors.bad}
    return {"size of the signal": colors.series[4], "size of the gradient": colors.text}


def _draw_layer(
    painter: QPainter,
    colors: Colors,
    inks: list[QColor],
    network: NetworkFrame,
    depth: int,
    slot: QRectF,
) -> None:
    if network.broken[depth]:
        tint = QColor(colors.bad)
        tint.setAlpha(70)
        painter.fillRect(slot, tint)
    shares = [_share(network.activations[depth]), _share(network.gradients[depth])]
    shares = shares if network.lost is None else [network.lost[depth]]
    width = 0.76 * slot.width() / len(shares)
    for place, (share, ink) in enumerate(zip(shares, inks, strict=True)):
        color = ink
        height = share * slot.height()
        if math.isnan(share):
            color = QColor(*NAN_COLOR)
            height = slot.height()
        left = slot.left() + 0.12 * slot.width() + place * width
        painter.fillRect(QRectF(left, slot.bottom() - height, width, height), color)


def _share(size: float) -> float:
    """Return the share of a bar's height that a magnitude fills, or NaN for NaN."""
    if math.isnan(size):
        return size
    return min((math.log10(max(size, 10.0**_LEAST)) - _LEAST) / (_MOST - _LEAST), 1)
