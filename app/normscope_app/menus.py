"""The menu bar and its shortcuts."""

import html
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtGui import QAction, QGuiApplication, QKeySequence
from PySide6.QtWidgets import QMenu, QWidget

import normscope
from normscope_app.filing import Filing
from normscope_app.lessons import built_in_lessons
from normscope_app.state import LABS, SAMPLE, Source
from normscope_resources import SAMPLES

if TYPE_CHECKING:
    from normscope_app.window import Window

Key = QKeySequence.StandardKey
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


def _add(
    menu: QMenu,
    text: str,
    action: Callable[[], object],
    shortcut: Key | str = "",
    *,
    enabled: Callable[[], bool] | None = None,
    checked: Callable[[], bool] | None = None,
) -> None:
    """`enabled` and `checked` are asked each time the menu opens."""
    item = menu.addAction(text)
    item.setShortcut(QKeySequence(shortcut))
    item.triggered.connect(lambda: (enabled is None or enabled()) and action())
    if enabled:
        menu.aboutToShow.connect(lambda: item.setEnabled(enabled()))
        menu.aboutToHide.connect(lambda: item.setEnabled(True))
    if checked:
        item.setCheckable(True)
        menu.aboutToShow.connect(lambda: item.setChecked(checked()))


def _literal(text: str) -> str:
    return text.replace("&", "&&")


def add_menus(window: "Window") -> None:
    bar = window.menuBar()
    for title, fill in (
        ("&File", _file),
        ("&Edit", _edit),
        ("&View", _view),
        ("&Lessons", _lessons),
        ("&Help", _help),
    ):
        fill(bar.addMenu(title), window)


def samples_menu(parent: QWidget, filing: Filing) -> QMenu:
    menu = QMenu("Samples", parent)
    for name, sample in SAMPLES.items():
        _add(menu, sample.title, partial(filing.open, Source(SAMPLE + name)))
    return menu


def _file(menu: QMenu, window: "Window") -> None:
    filing, exporting = window.filing, window.exporting
    _add(menu, "Open…", filing.browse, Key.Open)
    menu.addMenu(samples_menu(menu, filing))
    recent = menu.addMenu("Recent files")

    def list_recent() -> None:
        recent.clear()
        for path in filing.recent:
            _add(recent, _literal(path), partial(filing.open, Source(path)))
        recent.setEnabled(not recent.isEmpty())

    menu.aboutToShow.connect(list_recent)
    _add(menu, "Reload", filing.reload, "F5")
    menu.addSeparator()
    _add(menu, "Compare with output…", partial(filing.browse, "device_output"))
    _add(menu, "Load ground truth…", partial(filing.browse, "truth"))
    menu.addSeparator()
    _add(menu, "Save session…", exporting.save_session, Key.Save)
    _add(menu, "Save settings…", exporting.save_settings, "Ctrl+Shift+S")
    for what, shortcut in ("output", "Ctrl+E"), ("error", ""), ("labels", "Ctrl+Shift+E"):
        _add(menu, f"Export {what}…", partial(exporting.export_array, what), shortcut)
    _add(menu, "Export figure…", partial(exporting.export_figure, lambda: window.lab.panels))
    menu.addSeparator()
    _add(menu, "Quit", window.close, "Ctrl+Q")


def _edit(menu: QMenu, window: "Window") -> None:
    session, exporting = window.desk.session, window.exporting

    def reproducer() -> str:
        report = window.normalization.report
        return (report and report.reproducer) or ""

    _add(menu, "Undo", session.undo, Key.Undo, enabled=lambda: session.can_undo)
    _add(menu, "Redo", session.redo, "Ctrl+Shift+Z", enabled=lambda: session.can_redo)
    _add(menu, "Reset settings", window.reset_settings, "Ctrl+R")
    menu.addSeparator()
    _add(
        menu,
        "Paste image",
        lambda: window.filing.take(QGuiApplication.clipboard().mimeData()),
        Key.Paste,
    )
    _add(menu, "Copy as Python", exporting.copy_python, "Ctrl+Shift+C")
    _add(menu, "Copy as command", exporting.copy_command)
    _add(
        menu,
        "Copy a reproducer",
        lambda: exporting.copy("A reproducer", reproducer()),
        enabled=lambda: bool(reproducer()),
    )


def _view(menu: QMenu, window: "Window") -> None:
    desk = window.desk

    def is_lab(lab: str) -> bool:
        return desk.state.lab == lab

    def is_theme(choice: str) -> bool:
        return desk.theme.choice == choice

    for key, lab in enumerate(LABS, 1):
        _add(
            menu,
            lab.title(),
            partial(window.switch_to, lab),
            f"Ctrl+{key}",
            checked=partial(is_lab, lab),
        )
    menu.addSeparator()
    _add(menu, "Zoom in", lambda: window.lab.panels.zoom(0.5), Key.ZoomIn)
    _add(menu, "Zoom out", lambda: window.lab.panels.zoom(2), Key.ZoomOut)
    _add(menu, "Fit to window", partial(desk.session.look, zoom=None), "Ctrl+0")
    _add(
        menu,
        "Lock levels",
        window.toggle_levels,
        "Ctrl+L",
        checked=lambda: bool(desk.state.view.levels),
    )
    _add(menu, "Pin result", window.toggle_pin, "Ctrl+P", checked=lambda: bool(desk.state.pinned))
    _add(menu, "Stop computing", window.stop, "Esc")
    menu.addSeparator()
    themes = menu.addMenu("Theme")
    for choice in "system", "light", "dark":
        _add(
            themes,
            choice.title(),
            partial(desk.theme.choose, choice),
            checked=partial(is_theme, choice),
        )


def _lessons(menu: QMenu, window: "Window") -> None:
    card = window.lessons
    for lesson in built_in_lessons().values():
        _add(menu, _literal(lesson.title), partial(card.start, lesson))
    menu.addSeparator()
    _add(menu, "Open a lesson file…", window.filing.browse)
    _add(menu, "Next step", partial(card.turn, 1), "PgDown", enabled=card.isVisible)
    _add(menu, "Previous step", partial(card.turn, -1), "PgUp", enabled=card.isVisible)


def _help(menu: QMenu, window: "Window") -> None:
    def shortcuts() -> str:
        items = (
            item for item in window.menuBar().findChildren(QAction) if not item.shortcut().isEmpty()
        )
        native = QKeySequence.SequenceFormat.NativeText
        keys = {item.text().rstrip("…"): item.shortcut().toString(native) for item in items}
        rows = (
            f"<tr><td>{name}&emsp;</td><td><b>{html.escape(key)}</b></td></tr>"
            for name, key in (keys | _GESTURES).items()
        )
        return f"<table>{''.join(rows)}</table>"

    credits = "<br>".join(f"{name}: {each.credit}" for name, each in SAMPLES.items())
    about = _ABOUT.format(version=normscope.__version__, credits=credits)
    _add(menu, "Shortcuts", lambda: window.show_page("Shortcuts", shortcuts()), "F1")
    _add(menu, "About normscope", lambda: window.show_page("About normscope", about))
