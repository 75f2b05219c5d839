"""The menus and their shortcuts. Each lab adds its own items."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

from PySide6.QtGui import QAction, QGuiApplication
from PySide6.QtWidgets import QMenu, QMenuBar

from normscope.loading.sources import SAMPLE, Source
from normscope_app.gui.exporter import Exporter
from normscope_app.gui.file_opener import FileOpener
from normscope_app.gui.help_pages import show_about, show_shortcuts
from normscope_app.gui.labs.lab import Lab, MenuItem
from normscope_app.gui.lessons.lecture_mode import LectureMode
from normscope_app.gui.menu_items import Key, add_item, literal
from normscope_app.gui.presenter import Presenter
from normscope_app.gui.session import Session
from normscope_app.gui.theme import Theme
from normscope_app.gui.toolbar import Toolbar
from normscope_app.gui.unsaved_work import UnsavedWork, described
from normscope_resources import SAMPLES

_BACKENDS = {"auto": "The fastest", "cpu": "The CPU", "cuda": "The GPU"}


def fill_file(
    menu: QMenu,
    presenter: Presenter,
    opener: FileOpener,
    exporter: Exporter,
    unsaved: UnsavedWork | None,
    close: Callable[[], object],
) -> None:
    add_item(menu, "Open…", opener.browse, Key.Open)
    _list_samples(menu.addMenu("Samples"), opener)
    menu.aboutToShow.connect(partial(_list_recent, menu.addMenu("Recent files"), opener))
    if unsaved:
        menu.aboutToShow.connect(partial(_list_unsaved, menu.addMenu("Unsaved work"), unsaved))
    add_item(menu, "Reload", opener.reload, Key.Refresh)
    menu.addSeparator()
    _add_all(menu, (item for lab in presenter.labs.values() for item in lab.menus().file))
    menu.addSeparator()
    add_item(menu, "Save session", exporter.save_session, Key.Save)
    add_item(menu, "Save session as…", exporter.save_session_as, Key.SaveAs)
    add_item(menu, "Save settings…", exporter.save_settings)
    _fill_exports(menu.addMenu("Export"), presenter, exporter, has_keys=True)
    menu.addSeparator()
    add_item(menu, "Quit", close, Key.Quit).setMenuRole(QAction.MenuRole.QuitRole)


def fill_toolbar(
    bar: Toolbar, presenter: Presenter, opener: FileOpener, exporter: Exporter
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


def _fill_exports(menu: QMenu, presenter: Presenter, exporter: Exporter, has_keys: bool) -> None:
    def export_figure() -> None:
        exporter.export_figure(presenter.lab.figure, lambda: presenter.is_settled)

    _add_of_labs(menu, presenter, lambda lab: _exports(lab, exporter, has_keys))
    add_item(menu, "Export figure…", export_figure)
    cards = menu.addMenu("Export a card")
    menu.aboutToShow.connect(partial(_list_cards, cards, presenter, exporter))


def _add_copies(menu: QMenu, presenter: Presenter, exporter: Exporter, shortcut: str) -> None:
    def can_script() -> bool:
        return presenter.lab.can_script

    add_item(
        menu, "Copy as Python", lambda: exporter.copy_script(presenter.lab), shortcut, can_script
    )
    add_item(menu, "Copy as command", lambda: exporter.copy_command(presenter.lab), "", can_script)


def fill_edit(
    menu: QMenu, presenter: Presenter, opener: FileOpener, exporter: Exporter, session: Session
) -> None:
    add_item(menu, "Undo", session.undo, Key.Undo, enabled=lambda: session.can_undo)
    add_item(menu, "Redo", session.redo, Key.Redo, enabled=lambda: session.can_redo)
    add_item(menu, "Reset settings", lambda: presenter.lab.reset(), "Ctrl+Alt+R")
    menu.addSeparator()
    add_item(menu, "Paste", lambda: opener.take(QGuiApplication.clipboard().mimeData()), Key.Paste)
    _add_copies(menu, presenter, exporter, "Ctrl+Shift+C")
    _add_of_labs(menu, presenter, lambda lab: lab.menus().edit)


def fill_view(
    menu: QMenu,
    presenter: Presenter,
    session: Session,
    theme: Theme,
    pages: Iterable[MenuItem],
    lecture: LectureMode,
) -> None:
    """Fill the menu View. `pages` are the gallery and the labs."""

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

    def toggle_presenting() -> None:
        lecture.switch(not lecture.is_on)

    def give_escape(is_presenting: bool) -> None:
        stop.setShortcut("" if is_presenting else "Esc")

    _add_all(menu, pages)
    add_item(menu, "Present", toggle_presenting, Key.FullScreen, checked=lambda: lecture.is_on)
    menu.addSeparator()
    add_item(menu, "Zoom in", lambda: presenter.lab.zoom(0.5), Key.ZoomIn)
    add_item(menu, "Zoom out", lambda: presenter.lab.zoom(2), Key.ZoomOut)
    add_item(menu, "Fit to window", partial(session.look, zoom=None), "Ctrl+0")
    add_item(menu, "Details", toggle_details, "Ctrl+D", has_details, shows_details)
    _add_of_labs(menu, presenter, lambda lab: lab.menus().view)
    add_item(
        menu,
        "Pin result",
        session.toggle_pin,
        "Ctrl+P",
        lambda: presenter.lab.can_pin,
        lambda: bool(session.state.pinned),
    )
    stop = add_item(menu, "Stop computing", presenter.stop)
    give_escape(lecture.is_on)
    lecture.switched.connect(give_escape)
    menu.addSeparator()
    backends = menu.addMenu("Compute on")
    for name, title in _BACKENDS.items():
        choose = partial(session.change, backend=name)
        add_item(backends, title, choose, checked=partial(is_backend, name))
    themes = menu.addMenu("Theme")
    for choice in "system", "light", "dark":
        add_item(
            themes, choice.title(), partial(theme.choose, choice), checked=partial(is_theme, choice)
        )


def fill_help(menu: QMenu, bar: QMenuBar, show_manual: Callable[[], object]) -> None:
    add_item(menu, "Manual", show_manual, Key.HelpContents)
    add_item(menu, "Shortcuts", partial(show_shortcuts, bar), "Ctrl+/")
    about = add_item(menu, "About normscope", partial(show_about, bar.window()))
    about.setMenuRole(QAction.MenuRole.AboutRole)


def _list_samples(menu: QMenu, opener: FileOpener) -> None:
    for name, sample in SAMPLES.items():
        add_item(menu, sample.title, partial(opener.open, Source(SAMPLE + name)))


def _list_recent(menu: QMenu, opener: FileOpener) -> None:
    menu.clear()
    for path in opener.recent:
        add_item(menu, literal(path), partial(opener.open, Source(path)))
    menu.setEnabled(not menu.isEmpty())


def _list_unsaved(menu: QMenu, unsaved: UnsavedWork) -> None:
    menu.clear()
    for work in unsaved.available:
        text = described(work)
        add_item(menu, literal(text[0].upper() + text[1:]), partial(unsaved.bring_back, work))
    menu.addSeparator()
    add_item(menu, "Clear unsaved work…", unsaved.offer_to_clear)


def _list_cards(menu: QMenu, presenter: Presenter, exporter: Exporter) -> None:
    menu.clear()
    for title, card in presenter.lab.cards.items():
        if card.isVisible():
            add_item(menu, f"{title}…", partial(exporter.export_card, card))
    menu.setEnabled(not menu.isEmpty())


def _exports(lab: Lab, exporter: Exporter, has_keys: bool) -> Iterator[MenuItem]:
    for each in lab.menus().exports:
        keys = each.shortcut if has_keys else ""
        yield MenuItem(f"Export {each.what}…", partial(exporter.export, each), keys)


def _add_of_labs(
    menu: QMenu, presenter: Presenter, items: Callable[[Lab], Iterable[MenuItem]]
) -> None:
    """Add items that are there only while their lab is on show."""
    actions = {add_item(menu, *item): lab for lab in presenter.labs.values() for item in items(lab)}

    def follow() -> None:
        for action, lab in actions.items():
            action.setVisible(lab is presenter.lab)

    presenter.refreshing.connect(follow)
    follow()


def _add_all(menu: QMenu, items: Iterable[MenuItem]) -> None:
    for item in items:
        add_item(menu, *item)
