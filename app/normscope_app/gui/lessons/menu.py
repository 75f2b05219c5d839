"""The menu Lessons."""

from collections.abc import Callable
from functools import partial

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QMenu

from normscope_app.gui.lessons.course_list import exercises_met, tick
from normscope_app.gui.lessons.files import LessonFiles
from normscope_app.gui.lessons.player import LessonPlayer
from normscope_app.gui.menu_items import add_item, literal
from normscope_app.gui.theme import Theme
from normscope_app.state.course import course
from normscope_app.state.lessons import Lesson


def fill_course(menu: QMenu, player: LessonPlayer, files: LessonFiles, theme: Theme) -> None:
    """Add a submenu for each part of the course, and the commands on a student's work."""
    ticked: dict[QAction, list[Lesson]] = {}
    for part, lessons in course().items():
        own = menu.addMenu(part.title)
        own.addAction(part.summary).setEnabled(False)
        own.addSeparator()
        ticked[own.menuAction()] = lessons
        for lesson in lessons:
            ticked[add_item(own, literal(lesson.title), partial(player.start, lesson))] = [lesson]

    def mark() -> None:
        for item, lessons in ticked.items():
            item.setIcon(tick(player.progress, theme, *lessons))
            item.setIconVisibleInMenu(True)
            item.setStatusTip(f"You have met {exercises_met(player.progress, *lessons)}.")

    menu.aboutToShow.connect(mark)
    menu.addSeparator()
    add_item(menu, "Hand in your work…", files.hand_in)
    add_item(menu, "Export slides…", files.export_slides, enabled=lambda: bool(player.lesson))


def fill_rest(
    menu: QMenu, player: LessonPlayer, files: LessonFiles, browse: Callable[[], object]
) -> None:
    """Add the commands that only the menu bar has."""
    add_item(menu, "Open a lesson file…", browse)
    add_item(menu, "Forget my progress…", files.offer_to_forget)
    menu.addSeparator()
    add_item(menu, "Next step", partial(player.turn, 1), "PgDown", enabled=player.card.isVisible)
    add_item(menu, "Previous step", partial(player.turn, -1), "PgUp", enabled=player.card.isVisible)
