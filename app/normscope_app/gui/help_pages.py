"""The pages of the Help menu."""

import html

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QMenuBar, QTextBrowser, QWidget

import normscope
from normscope_app.gui.widgets import named
from normscope_resources import SAMPLES

_GESTURES = {
    "Zoom": "Wheel",
    "Pan": "Drag",
    "Fit": "Double click",
    "Flip to the pinned result": "Hold B",
}
_ABOUT = """<h3>normscope {version}</h3>
<p>See what normalization does to your data, and where it breaks. MIT licence.</p>
<p>The superpixels are BASS: R. Uziel, M. Ronen and O. Freifeld, <i>Bayesian Adaptive Superpixel
Segmentation</i>, ICCV 2019. The colour maps are Peter Kovesi's CET-D1A (CC BY) and Matplotlib's
inferno and viridis (CC0).</p><p>{credits}</p>"""


def show_shortcuts(bar: QMenuBar) -> None:
    items = (item for item in bar.findChildren(QAction) if not item.shortcut().isEmpty())
    native = QKeySequence.SequenceFormat.NativeText
    keys = {item.text().rstrip("…"): item.shortcut().toString(native) for item in items}
    rows = (
        f"<tr><td>{name}&emsp;</td><td><b>{html.escape(key)}</b></td></tr>"
        for name, key in (keys | _GESTURES).items()
    )
    _show(bar.window(), "Shortcuts", f"<table>{''.join(rows)}</table>")


def show_about(parent: QWidget) -> None:
    credits = "<br>".join(f"{name}: {each.credit}" for name, each in SAMPLES.items())
    _show(parent, "About normscope", _ABOUT.format(version=normscope.__version__, credits=credits))


def _show(parent: QWidget, title: str, text: str) -> None:
    page = named(QTextBrowser(parent), "help_page", title)
    page.setWindowTitle(title)
    page.setWindowFlag(Qt.WindowType.Window)
    page.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    page.setHtml(text)
    page.resize(480, 520)
    page.show()
