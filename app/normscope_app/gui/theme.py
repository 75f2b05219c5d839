"""Light and dark colours, and the style sheet made from them."""

from typing import NamedTuple

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QObject, Qt, Signal
from PySide6.QtGui import QColor, QFont, QGuiApplication, QPalette
from PySide6.QtWidgets import QApplication, QWidget

from normscope_app.jobs.context import ColorMaps


class Colors(NamedTuple):
    window: str
    card: str
    button: str
    line: str
    text: str
    muted: str
    accent: str
    good: str
    bad: str
    marker: str
    series: tuple[str, ...]


LIGHT = Colors(
    window="#f3f4f6",
    card="#ffffff",
    button="#fafafb",
    line="#d4d7dd",
    text="#1b1f27",
    muted="#636b78",
    accent="#2563eb",
    good="#15803d",
    bad="#d1242f",
    marker="#c77700",
    series=("#636b78", "#2563eb", "#d97706", "#9333ea", "#0d9488", "#65a30d"),
)
DARK = Colors(
    window="#1b1d22",
    card="#25282f",
    button="#33373f",
    line="#414652",
    text="#e6e8ec",
    muted="#9ba3b0",
    accent="#5b95f7",
    good="#4ec97f",
    bad="#ff6b6b",
    marker="#fbbf24",
    series=("#9ba3b0", "#5b95f7", "#fbbf24", "#c084fc", "#2dd4bf", "#a3e635"),
)

_LARGE_TYPE = 1.35
_STYLE = """
[card="true"] {{ background: {card}; border: 1px solid {line}; border-radius: 6px; }}
[tone="good"] {{ border-left: 4px solid {good}; }}
[tone="bad"] {{ border-left: 4px solid {bad}; }}
[tone="doubt"] {{ border-left: 4px solid {marker}; }}
[tone="info"] {{ border-left: 4px solid {accent}; }}
[role="muted"] {{ color: {muted}; }}
[role="warning"] {{ color: {marker}; font-weight: 600; }}
[role="task"] {{ color: {accent}; }}
[role="solved"] {{ color: {good}; font-weight: 600; }}
[role="title"] {{ font-weight: 600; }}
[role="row"] {{ border: 2px solid transparent; border-radius: 5px; }}
[role="row"][highlighted="true"], QPushButton[highlighted="true"],
[card="true"][highlighted="true"] {{
    border: 2px solid {marker}; border-radius: 5px;
}}
QPushButton[highlighted="true"] {{ padding: 2px 22px; }}
QToolButton[role="chip"] {{
    background: {button}; border: 1px solid {line}; border-radius: 4px; padding: 2px 3px;
}}
QToolButton[role="chip"]:checked {{ background: {accent}; border-color: {accent}; color: {card}; }}
QToolButton[role="chip"]:focus {{ border-color: {text}; }}
QToolButton[role="fold"] {{ border: none; color: {muted}; font-weight: 600; padding: 3px 0; }}
QToolButton[role="fold"]:focus {{ color: {accent}; }}
QCheckBox::indicator:unchecked {{
    width: 12px; height: 12px; background: {card}; border: 1px solid {muted}; border-radius: 2px;
}}
QTabWidget::pane {{ border: none; }}
QTabBar::tab {{ padding: 4px 12px; color: {muted}; border-bottom: 2px solid transparent; }}
QTabBar::tab:selected {{ color: {text}; border-bottom-color: {accent}; }}
QTableView {{ border: none; background: {card}; }}
QHeaderView::section {{
    background: {card}; color: {muted}; border: none; border-bottom: 1px solid {line};
    padding: 3px;
}}
QStatusBar::item {{ border: none; }}
"""


class Theme(QObject):
    """The size of the type, and the colours: the system's, or "light" or "dark".

    Views measure and paint themselves anew on `changed`.
    """

    changed = Signal()

    def __init__(self, window: QWidget, choice: str) -> None:
        super().__init__(window)
        self._window, self.choice, self.colors = window, choice, LIGHT
        self._usual_font = QApplication.font()
        QGuiApplication.styleHints().colorSchemeChanged.connect(self.apply)

    def choose(self, choice: str) -> None:
        self.choice = choice
        self.apply()

    def set_large_type(self, is_large: bool) -> None:
        """Use type that can be read from the back of a lecture hall, or the usual size."""
        font = QFont(self._usual_font)
        font.setPointSizeF(font.pointSizeF() * (_LARGE_TYPE if is_large else 1))
        if font != QApplication.font():
            QApplication.setFont(font)
            self.apply()

    def apply(self) -> None:
        system_is_dark = QGuiApplication.styleHints().colorScheme() == Qt.ColorScheme.Dark
        is_dark = system_is_dark if self.choice == "system" else self.choice == "dark"
        self.colors = DARK if is_dark else LIGHT
        QGuiApplication.setPalette(_palette(self.colors))
        self._window.setStyleSheet(_STYLE.format(**self.colors._asdict()))
        self.changed.emit()


def _palette(colors: Colors) -> QPalette:
    role, palette = QPalette.ColorRole, QPalette(QColor(colors.button), QColor(colors.window))
    for roles, color in (
        ((role.Base, role.AlternateBase, role.ToolTipBase, role.HighlightedText), colors.card),
        ((role.Text, role.WindowText, role.ButtonText, role.ToolTipText), colors.text),
        ((role.Highlight, role.Accent, role.Link), colors.accent),
        ((role.PlaceholderText,), colors.muted),
    ):
        for each in roles:
            palette.setColor(each, QColor(color))
    faint = QColor(colors.muted)
    faint.setAlpha(130)
    for each in role.Text, role.WindowText, role.ButtonText:
        palette.setColor(QPalette.ColorGroup.Disabled, each, faint)
    return palette


def color_maps() -> ColorMaps:
    """Return perceptually even maps: Kovesi's blue to red, and Matplotlib's inferno and viridis."""
    ramp = np.arange(256)
    named = (pg.colormap.get(name) for name in ("CET-D1A", "inferno", "viridis"))
    tables = (each.getLookupTable(nPts=256, alpha=True) for each in named)
    return ColorMaps(
        np.stack([ramp, ramp, ramp, np.full(256, 255)], axis=1).astype(np.uint8), *tables
    )
