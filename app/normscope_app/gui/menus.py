"""The menus and their shortcuts. Each lab adds its own items."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

from PySide6.QtGui import QAction, QGuiApplication, QKeySequence
from PySide6.QtWidgets import QMenu, QMenuBar

from normscope.loading.sources import SAMPLE, Source
from normscope_app.gui.exporter import Exporter
from normscope_app.gui.file_opener import FileOpener
from normscope_app.gui.help_pages import show_about, show_shortcuts
from normscope_app.gui.labs.lab import Lab, MenuItem
from normscope_app.gui.lesson_card import LessonCard
from normscope_app.gui.presenter import Presenter
from normscope_app.gui.session import Session
from normscope_app.gui.theme import Theme
from normscope_app.gui.toolbar import Toolbar
from normscope_app.gui.unsaved_work import UnsavedWork, described
from normscope_app.model.lessons import built_in_lessons
from normscope_resources import SAMPLES

Key = QKeySequence.StandardKey
_ALSO = {
    Key.Quit: "Ctrl+Q",
    Key.Redo: "Ctrl+Shift+Z",
    Key.Refresh: "F5",
    Key.SaveAs: "Ctrl+Shift+S",
    Key.FullScreen: "Ctrl+Shift+F",
    Key.ZoomIn: "Ctrl+=",
}
"""Keys that work beside a system's own, since some systems have none for these commands."""
_BACKENDS = {"auto": "The fastest", "cpu": "The CPU", "cuda": "The GPU"}


def fill_file(
    menu: QMenu,
    presenter: Presenter,
    opener: FileOpener,
    exporter: Exporter,
    unsaved: UnsavedWork | None,
    close: Callable[[], object],
) -> None:
    _add(menu, "Open…", opener.browse, Key.Open)
    _list_samples(menu.addMenu("Samples"), opener)
    menu.aboutToShow.connect(partial(_list_recent, menu.addMenu("Recent files"), opener))
    if unsaved:
        menu.aboutToShow.connect(partial(_list_unsaved, menu.addMenu("Unsaved work"), unsaved))
    _add(menu, "Reload", opener.reload, Key.Refresh)
    menu.addSeparator()
    _add_all(menu, (item for lab in presenter.labs.values() for item in lab.menus().file))
    menu.addSeparator()
    _add(menu, "Save session", exporter.save_session, Key.Save)
    _add(menu, "Save session as…", exporter.save_session_as, Key.SaveAs)
    _add(menu, "Save settings…", exporter.save_settings)
    _fill_exports(menu.addMenu("Export"), presenter, exporter, has_keys=True)
    menu.addSeparator()
    _add(menu, "Quit", close, Key.Quit).setMenuRole(QAction.MenuRole.QuitRole)


def fill_toolbar(
    bar: Toolbar, presenter: Presenter, opener: FileOpener, exporter: Exporter, card: LessonCard
) -> None:
    def list_files() -> None:
        _list_recent(bar.files, opener)
        bar.files.setEnabled(True)
        bar.files.addSection("Samples")
        _list_samples(bar.files, opener)

    bar.files.aboutToShow.connect(list_files)
    _fill_exports(bar.exports, presenter, exporter, has_keys=False)
    bar.exports.addSeparator()
    _add_copies(bar.exports, presenter, exporter, shortcut="")
    _list_lessons(bar.lessons, card)


def _fill_exports(menu: QMenu, presenter: Presenter, exporter: Exporter, has_keys: bool) -> None:
    def export_figure() -> None:
        exporter.export_figure(presenter.lab.figure, lambda: presenter.is_settled)

    _add_of_labs(menu, presenter, lambda lab: _exports(lab, exporter, has_keys))
    _add(menu, "Export figure…", export_figure)
    cards = menu.addMenu("Export a card")
    menu.aboutToShow.connect(partial(_list_cards, cards, presenter, exporter))


def _add_copies(menu: QMenu, presenter: Presenter, exporter: Exporter, shortcut: str) -> None:
    def can_script() -> bool:
        return presenter.lab.can_script

    _add(menu, "Copy as Python", lambda: exporter.copy_script(presenter.lab), shortcut, can_script)
    _add(menu, "Copy as command", lambda: exporter.copy_command(presenter.lab), "", can_script)


def fill_edit(
    menu: QMenu, presenter: Presenter, opener: FileOpener, exporter: Exporter, session: Session
) -> None:
    _add(menu, "Undo", session.undo, Key.Undo, enabled=lambda: session.can_undo)
    _add(menu, "Redo", session.redo, Key.Redo, enabled=lambda: session.can_redo)
    _add(menu, "Reset settings", lambda: presenter.lab.reset(), "Ctrl+Alt+R")
    menu.addSeparator()
    _add(menu, "Paste", lambda: opener.take(QGuiApplication.clipboard().mimeData()), Key.Paste)
    _add_copies(menu, presenter, exporter, "Ctrl+Shift+C")
    _add_of_labs(menu, presenter, lambda lab: lab.menus().edit)


def fill_view(
    menu: QMenu, presenter: Presenter, session: Session, theme: Theme, pages: Iterable[MenuItem]
) -> None:
    """Fill the menu View. `pages` are the gallery, the labs and presenting."""

    def is_theme(choice: str) -> bool:
        return theme.choice == choice

    def is_backend(name: str) -> bool:
        return session.state.backend == name

    def has_details() -> bool:
        return bool(presenter.lab.details_field)

    def shows_details() -> bool:
        return has_details() and getattr(session.state.view, presenter.lab.details_field)

    def toggle_details() -> None:
        session.look(**{presenter.lab.details_field: not shows_details()})

    _add_all(menu, pages)
    menu.addSeparator()
    _add(menu, "Zoom in", lambda: presenter.lab.zoom(0.5), Key.ZoomIn)
    _add(menu, "Zoom out", lambda: presenter.lab.zoom(2), Key.ZoomOut)
    _add(menu, "Fit to window", partial(session.look, zoom=None), "Ctrl+0")
    _add(menu, "Details", toggle_details, "Ctrl+D", has_details, shows_details)
    _add_of_labs(menu, presenter, lambda lab: lab.menus().view)
    _add(
        menu,
        "Pin result",
        session.toggle_pin,
        "Ctrl+P",
        lambda: presenter.lab.can_pin,
        lambda: bool(session.state.pinned),
    )
    _add(menu, "Stop computing", presenter.stop, "Esc")
    menu.addSeparator()
    backends = menu.addMenu("Compute on")
    for name, title in _BACKENDS.items():
        choose = partial(session.change, backend=name)
        _add(backends, title, choose, checked=partial(is_backend, name))
    themes = menu.addMenu("Theme")
    for choice in "system", "light", "dark":
        _add(
            themes, choice.title(), partial(theme.choose, choice), checked=partial(is_theme, choice)
        )


def fill_lessons(menu: QMenu, card: LessonCard, opener: FileOpener) -> None:
    _list_lessons(menu, card)
    menu.addSeparator()
    _add(menu, "Open a lesson file…", opener.browse)
    _add(menu, "Next step", partial(card.turn, 1), "PgDown", enabled=card.isVisible)
    _add(menu, "Previous step", partial(card.turn, -1), "PgUp", enabled=card.isVisible)


def fill_help(menu: QMenu, bar: QMenuBar, show_manual: Callable[[], object]) -> None:
    _add(menu, "Manual", show_manual, Key.HelpContents)
    _add(menu, "Shortcuts", partial(show_shortcuts, bar), "Ctrl+/")
    about = _add(menu, "About normscope", partial(show_about, bar.window()))
    about.setMenuRole(QAction.MenuRole.AboutRole)


def _list_lessons(menu: QMenu, card: LessonCard) -> None:
    for lesson in built_in_lessons().values():
        _add(menu, _literal(lesson.title), partial(card.start, lesson))


def _list_samples(menu: QMenu, opener: FileOpener) -> None:
    for name, sample in SAMPLES.items():
        _add(menu, sample.title, partial(opener.open, Source(SAMPLE + name)))


def _list_recent(menu: QMenu, opener: FileOpener) -> None:
    menu.clear()
    for path in opener.recent:
        _add(menu, _literal(path), partial(opener.open, Source(path)))
    menu.setEnabled(not menu.isEmpty())


def _list_unsaved(menu: QMenu, unsaved: UnsavedWork) -> None:
    menu.clear()
    for work in unsaved.available:
        text = described(work)
        _add(menu, _literal(text[0].upper() + text[1:]), partial(unsaved.bring_back, work))
    menu.addSeparator()
    _add(menu, "Clear unsaved work…", unsaved.offer_to_clear)


def _list_cards(menu: QMenu, presenter: Presenter, exporter: Exporter) -> None:
    menu.clear()
    for title, card in presenter.lab.cards.items():
        if card.isVisible():
            _add(menu, f"{title}…", partial(exporter.export_card, card))
    menu.setEnabled(not menu.isEmpty())


def _exports(lab: Lab, exporter: Exporter, has_keys: bool) -> Iterator[MenuItem]:
    for each in lab.menus().exports:
        keys = each.shortcut if has_keys else ""
        yield MenuItem(f"Export {each.what}…", partial(exporter.export, each), keys)


def _add_of_labs(
    menu: QMenu, presenter: Presenter, items: Callable[[Lab], Iterable[MenuItem]]
) -> None:
    """Add items that are there only while their lab is on show."""
    actions = {_add(menu, *item): lab for lab in presenter.labs.values() for item in items(lab)}

    def follow() -> None:
        for action, lab in actions.items():
            action.setVisible(lab is presenter.lab)

    presenter.refreshing.connect(follow)
    follow()


def _add_all(menu: QMenu, items: Iterable[MenuItem]) -> None:
    for item in items:
        _add(menu, *item)


def _add(
    menu: QMenu,
    text: str,
    action: Callable[[], object],
    shortcut: Key | str = "",
    enabled: Callable[[], bool] | None = None,
    checked: Callable[[], bool] | None = None,
) -> QAction:
    item = menu.addAction(text)
    item.setShortcuts(_keys(shortcut))
    item.triggered.connect(lambda: (enabled is None or enabled()) and action())
    if enabled:
        menu.aboutToShow.connect(lambda: item.setEnabled(enabled()))
        menu.aboutToHide.connect(lambda: item.setEnabled(True))
    if checked:
        item.setCheckable(True)
        menu.aboutToShow.connect(lambda: item.setChecked(checked()))
    return item


def _keys(shortcut: Key | str) -> list[QKeySequence]:
    if isinstance(shortcut, str):
        return [QKeySequence(shortcut)] if shortcut else []
    own = QKeySequence.keyBindings(shortcut)
    also = QKeySequence(_ALSO.get(shortcut, ""))
    return own if also.isEmpty() or also in own else [*own, also]


def _literal(text: str) -> str:
    return text.replace("&", "&&")
