"""The menus and their shortcuts. Each lab adds its own items."""

from collections.abc import Callable, Iterable
from functools import partial

from PySide6.QtGui import QAction, QGuiApplication, QKeySequence
from PySide6.QtWidgets import QMenu, QMenuBar, QWidget

from normscope.loading.sources import SAMPLE, Source
from normscope_app.gui.exporter import Exporter
from normscope_app.gui.file_opener import FileOpener
from normscope_app.gui.help_pages import show_about, show_shortcuts
from normscope_app.gui.labs.lab import Lab, MenuItem
from normscope_app.gui.lesson_card import LessonCard
from normscope_app.gui.presenter import Presenter
from normscope_app.gui.session import Session
from normscope_app.gui.theme import Theme
from normscope_app.gui.unsaved_work import UnsavedWork, described
from normscope_app.model.lessons import built_in_lessons
from normscope_resources import SAMPLES

Key = QKeySequence.StandardKey


def samples_menu(parent: QWidget, opener: FileOpener) -> QMenu:
    menu = QMenu("Samples", parent)
    for name, sample in SAMPLES.items():
        _add(menu, sample.title, partial(opener.open, Source(SAMPLE + name)))
    return menu


def fill_file(
    menu: QMenu,
    presenter: Presenter,
    opener: FileOpener,
    exporter: Exporter,
    unsaved: UnsavedWork | None,
    close: Callable[[], object],
) -> None:
    _add(menu, "Open…", opener.browse, Key.Open)
    menu.addMenu(samples_menu(menu, opener))
    menu.aboutToShow.connect(partial(_list_recent, menu.addMenu("Recent files"), opener))
    if unsaved:
        menu.aboutToShow.connect(partial(_list_unsaved, menu.addMenu("Unsaved work"), unsaved))
    _add(menu, "Reload", opener.reload, "F5")
    menu.addSeparator()
    _add_all(menu, (item for lab in presenter.labs.values() for item in lab.menus().file))
    menu.addSeparator()
    _add(menu, "Save session…", exporter.save_session, Key.Save)
    _add(menu, "Save settings…", exporter.save_settings, "Ctrl+Shift+S")
    _add_of_labs(menu, presenter, lambda lab: _exports(lab, exporter))
    _add(
        menu,
        "Export figure…",
        lambda: exporter.export_figure(presenter.lab.figure, lambda: presenter.is_settled),
    )
    cards = menu.addMenu("Export a card")
    menu.aboutToShow.connect(partial(_list_cards, cards, presenter, exporter))
    menu.addSeparator()
    _add(menu, "Quit", close, "Ctrl+Q")


def fill_edit(
    menu: QMenu, presenter: Presenter, opener: FileOpener, exporter: Exporter, session: Session
) -> None:
    _add(menu, "Undo", session.undo, Key.Undo, enabled=lambda: session.can_undo)
    _add(menu, "Redo", session.redo, "Ctrl+Shift+Z", enabled=lambda: session.can_redo)
    _add(menu, "Reset settings", lambda: presenter.lab.reset(), "Ctrl+R")
    menu.addSeparator()
    _add(menu, "Paste", lambda: opener.take(QGuiApplication.clipboard().mimeData()), Key.Paste)

    def can_script() -> bool:
        return presenter.lab.can_script

    _add(
        menu,
        "Copy as Python",
        lambda: exporter.copy_script(presenter.lab),
        "Ctrl+Shift+C",
        can_script,
    )
    _add(menu, "Copy as command", lambda: exporter.copy_command(presenter.lab), "", can_script)
    _add_of_labs(menu, presenter, lambda lab: lab.menus().edit)


def fill_view(
    menu: QMenu, presenter: Presenter, session: Session, theme: Theme, present: MenuItem
) -> None:
    def is_lab(name: str) -> bool:
        return session.state.lab == name

    def is_theme(choice: str) -> bool:
        return theme.choice == choice

    for key, name in enumerate(presenter.labs, 1):
        switch = partial(session.change, lab=name)
        _add(menu, name.title(), switch, f"Ctrl+{key}", checked=partial(is_lab, name))
    menu.addSeparator()
    _add(menu, "Zoom in", lambda: presenter.lab.zoom(0.5), Key.ZoomIn)
    _add(menu, "Zoom out", lambda: presenter.lab.zoom(2), Key.ZoomOut)
    _add(menu, "Fit to window", partial(session.look, zoom=None), "Ctrl+0")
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
    _add(menu, *present)
    themes = menu.addMenu("Theme")
    for choice in "system", "light", "dark":
        _add(
            themes, choice.title(), partial(theme.choose, choice), checked=partial(is_theme, choice)
        )


def fill_lessons(menu: QMenu, card: LessonCard, opener: FileOpener) -> None:
    for lesson in built_in_lessons().values():
        _add(menu, _literal(lesson.title), partial(card.start, lesson))
    menu.addSeparator()
    _add(menu, "Open a lesson file…", opener.browse)
    _add(menu, "Next step", partial(card.turn, 1), "PgDown", enabled=card.isVisible)
    _add(menu, "Previous step", partial(card.turn, -1), "PgUp", enabled=card.isVisible)


def fill_help(menu: QMenu, bar: QMenuBar) -> None:
    _add(menu, "Shortcuts", partial(show_shortcuts, bar), "F1")
    _add(menu, "About normscope", partial(show_about, bar.window()))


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


def _exports(lab: Lab, exporter: Exporter) -> list[MenuItem]:
    return [
        MenuItem(f"Export {each.what}…", partial(exporter.export, each), each.shortcut)
        for each in lab.menus().exports
    ]


def _add_of_labs(
    menu: QMenu, presenter: Presenter, items: Callable[[Lab], Iterable[MenuItem]]
) -> None:
    """Add items that are there only while their lab is on show."""
    actions = {_add(menu, *item): lab for lab in presenter.labs.values() for item in items(lab)}

    def follow() -> None:
        for action, lab in actions.items():
            action.setVisible(lab is presenter.lab)

    presenter.refreshing.connect(follow)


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
    item.setShortcut(QKeySequence(shortcut))
    item.triggered.connect(lambda: (enabled is None or enabled()) and action())
    if enabled:
        menu.aboutToShow.connect(lambda: item.setEnabled(enabled()))
        menu.aboutToHide.connect(lambda: item.setEnabled(True))
    if checked:
        item.setCheckable(True)
        menu.aboutToShow.connect(lambda: item.setChecked(checked()))
    return item


def _literal(text: str) -> str:
    return text.replace("&", "&&")
