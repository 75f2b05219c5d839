"""The list of shortcuts, and the About box."""

import html

from PySide6.QtCore import QSize, Qt, qVersion
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QMenuBar, QMessageBox, QTextBrowser, QWidget

import normscope
from normscope_app.gui.widgets import named
from normscope_resources import GENERATED, SAMPLES

_GESTURES = {
    "Zoom": "Wheel",
    "Pan": "Drag",
    "Fit": "Double click",
    "Paint with a class": "Its number",
    "Pan while painting": "Drag with the middle button",
    "Flip to the pinned result": "Hold B",
}
_ABOUT = """<h2>normscope {version}</h2>
<p>See what normalization does to your data, and where it breaks. MIT licence.</p>
<p>BASS is by R. Uziel, M. Ronen and O. Freifeld, <i>Bayesian Adaptive Superpixel Segmentation</i>,
ICCV 2019. The window is made with Qt {qt}, pyqtgraph and superqt. Its icons are Phosphor's, and its
colour maps are Matplotlib's viridis and one after Cynthia Brewer's ColorBrewer.</p>
<p><small>{credits}</small></p>"""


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
    by_others = (each for each in SAMPLES.values() if each.credit != GENERATED)
    credits = "<br>".join(f"{each.title}. {each.credit}" for each in by_others)
    box = named(QMessageBox(parent), "about", "About normscope")
    box.setWindowTitle("About normscope")
    box.setIconPixmap(parent.windowIcon().pixmap(QSize(72, 72), parent.devicePixelRatioF()))
    box.setText(_ABOUT.format(version=normscope.__version__, qt=qVersion(), credits=credits))
    box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    box.open()


def _show(parent: QWidget, title: str, text: str) -> None:
    page = named(QTextBrowser(parent), "help_page", title)
    page.setWindowTitle(title)
    page.setWindowFlag(Qt.WindowType.Window)
    page.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    page.setHtml(text)
    page.resize(480, 520)
    page.show()
