"""Light and dark colours, and the style sheet made from them."""

from pathlib import Path
from string import Template
from typing import NamedTuple

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QObject, Qt, Signal
from PySide6.QtGui import QColor, QFont, QGuiApplication, QPalette
from PySide6.QtWidgets import QApplication, QWidget

from normscope.formats import Array
from normscope_app.jobs.context import ColorMaps
from normscope_resources import ARROW


class Colors(NamedTuple):
    """The colours of one theme. `bad` is red, and nothing else is."""

    window: str
    card: str
    button: str
    line: str
    text: str
    muted: str
    accent: str
    accent_ground: str
    good: str
    bad: str
    bad_ground: str
    marker: str
    series: tuple[str, ...]


LIGHT = Colors(
    window="#f4f5f7",
    card="#ffffff",
    button="#ffffff",
    line="#dcdfe5",
    text="#1b1f27",
    muted="#636b78",
    accent="#2563eb",
    accent_ground="#e8effd",
    good="#15803d",
    bad="#d1242f",
    bad_ground="#fdeceb",
    marker="#b26a00",
    series=("#636b78", "#2563eb", "#e08a00", "#9333ea", "#0d9488", "#65a30d"),
)
DARK = Colors(
    window="#17191e",
    card="#22252c",
    button="#2c3038",
    line="#3a3f4a",
    text="#e6e8ec",
    muted="#9ba3b0",
    accent="#6ba1ff",
    accent_ground="#26344f",
    good="#4ec97f",
    bad="#ff6b6b",
    bad_ground="#3b2226",
    marker="#fbbf24",
    series=("#9ba3b0", "#6ba1ff", "#fbbf24", "#c084fc", "#2dd4bf", "#a3e635"),
)

_TYPE_SIZES = {
    "verdict": 1.15,
    "heading": 1.75,
    "word": 2.1,
    "small": 0.88,
    "slide_text": 1.46,
    "slide_remark": 1.25,
    "slide_title": 2.15,
}
"""The sizes of some kinds of text, as multiples of the usual one."""
_STYLE = Path(__file__).with_name("style.qss")
_RAMPS = {
    "diverging": "#2d1a66 #5e4fa8 #b2abd2 #f7f6f4 #fdc170 #e08214 #7f4a08",
    "rounding": "#fafbfc #eef1f5 #dbe3ec #b4c5d8 #7793b3 #3c5577",
    "wrong": "#fafbfc #fafbfc #fdf0ee #fbd5d1 #f08a84 #c81e2b",
}
"""Colours at even steps. The first follows ColorBrewer's purple to orange."""


class Theme(QObject):
    """The size of the type, and the colours: the system's, or "light" or "dark".

    Views measure and paint themselves anew on `changed`.
    """

    changed = Signal()
    chosen = Signal(str)

    def __init__(self, window: QWidget, choice: str) -> None:
        super().__init__(window)
        self._window = window
        self.choice = choice
        self.colors = LIGHT
        self._usual_font = QApplication.font()
        QGuiApplication.styleHints().colorSchemeChanged.connect(self.apply)
        self.apply()

    def choose(self, choice: str) -> None:
        self.choice = choice
        self.chosen.emit(choice)
        self.apply()

    def set_type_size(self, pixels: int | None) -> None:
        """Use type of so many pixels, as for a lecture hall. It is never smaller than usual."""
        font = QFont(self._usual_font)
        font.setPointSizeF(max(font.pointSizeF(), (pixels or 0) * 72 / self._window.logicalDpiY()))
        if font != QApplication.font():
            QApplication.setFont(font)
            self.apply()

    def apply(self) -> None:
        system_is_dark = QGuiApplication.styleHints().colorScheme() == Qt.ColorScheme.Dark
        is_dark = system_is_dark if self.choice == "system" else self.choice == "dark"
        self.colors = DARK if is_dark else LIGHT
        QGuiApplication.setPalette(_palette(self.colors))
        usual = QApplication.font().pointSizeF()
        sizes = {name: f"{usual * times:.1f}pt" for name, times in _TYPE_SIZES.items()}
        style = Template(_STYLE.read_text("utf-8"))
        self._window.setStyleSheet(
            style.substitute(self.colors._asdict(), arrow=ARROW.as_posix(), **sizes)
        )
        self.changed.emit()


def _palette(colors: Colors) -> QPalette:
    role = QPalette.ColorRole
    palette = QPalette(QColor(colors.button), QColor(colors.window))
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
    """Return the maps of the pictures. Amounts have Matplotlib's viridis."""
    ramps = {name: _ramp(colors.split()) for name, colors in _RAMPS.items()}
    viridis = pg.colormap.get("viridis").getLookupTable(nPts=256, alpha=True)
    return ColorMaps(grey=_ramp(["black", "white"]), amount=viridis, **ramps)


def _ramp(colors: list[str]) -> Array:
    stops = np.array([QColor(color).getRgb() for color in colors])
    places = np.linspace(0, len(stops) - 1, 256)
    channels = [np.interp(places, range(len(stops)), channel) for channel in stops.T]
    return np.rint(np.stack(channels, axis=1)).astype(np.uint8)
