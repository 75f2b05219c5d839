"""The words of a lesson's step: a card above the result, or the head of a slide."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QBoxLayout, QLabel

from normscope_app.gui.lessons import text as lesson_text
from normscope_app.gui.theme import Theme
from normscope_app.gui.widgets import (
    Card,
    Line,
    button,
    column,
    holding,
    icon_button,
    label,
    named,
    restyle,
    row,
)
from normscope_app.jobs.lessons import OpenedStep
from normscope_app.state.lessons import lesson_after


class Remark(NamedTuple):
    """A line under a step's text, with the role by which the style sheet colours it."""

    text: str = ""
    role: str = ""


class LessonCard(Card):
    """Shows what the `LessonPlayer` says, and reports the buttons.

    Attributes:
        stand: A place beside the title, to which a control can be moved.
        buttons: All that a printed slide leaves out.

    Signals:
        turned: By how many steps to turn. 0 starts the step again.
        continued: The user wants the next lesson.
    """

    turned = Signal(int)
    continued = Signal()
    left = Signal()
    answer_wanted = Signal()

    def __init__(self, theme: Theme) -> None:
        super().__init__()
        self.setProperty("tone", "info")
        self._theme = theme
        self._title = named(label(role="step_title"), "lesson_title", "Title")
        self._place = named(Line("muted"), "lesson_place", "Lesson and step")
        names = "text", "formula", "task", "outcome", "question", "mistakes", "ahead"
        self._lines = {
            name: named(label(wrap=True), f"lesson_{name}", name.title()) for name in names
        }
        for line in self._title, *self._lines.values():
            line.setMinimumWidth(1)
        self._build_buttons()
        self.stand = named(holding(column()), "lesson_stand", "The step's control")
        self.stand.hide()
        text, formula, task, outcome, question, *last = self._lines.values()
        self._head = row(self._title, (row((self._place, 1), self.buttons), 1))
        top = row((self._head, 1), self.stand, spacing=20)
        top.setAlignment(self.stand, Qt.AlignmentFlag.AlignBottom)
        asking = row((question, 1), self._reveal)
        self._parts = column(top, text, formula, outcome, task, asking, *last)
        self.setLayout(self._parts)
        self.set_slide(False)
        self.hide()

    def _build_buttons(self) -> None:
        def turning(steps: int) -> Callable[[], None]:
            return partial(self.turned.emit, steps)

        self._reveal = button("Answer", "lesson_answer", self.answer_wanted.emit)
        tip = "Undo your changes to this step."
        self._restore = button("Restore", "lesson_restore", turning(0), tip)
        self._back = button("Back", "lesson_back", turning(-1), "Page Up")
        self._next = button("Next", "lesson_next", turning(1), "Page Down")
        self._onward = button("Next lesson", "lesson_onward", self.continued.emit)
        leave = icon_button("x", "lesson_close", "Leave the lesson", self.left.emit)
        self.buttons = holding(row(self._restore, self._back, self._next, self._onward, leave))

    def set_slide(self, is_slide: bool) -> None:
        """Become the head of a slide, with large type and no frame, or a card again."""
        line = self.fontMetrics().height()
        ways = QBoxLayout.Direction
        sides = Qt.AlignmentFlag
        self._head.setDirection(ways.BottomToTop if is_slide else ways.LeftToRight)
        self._head.setSpacing(0 if is_slide else 12)
        self._place.setAlignment(sides.AlignLeft if is_slide else sides.AlignRight)
        self._parts.setContentsMargins(*((0, 0, 0, line // 2) if is_slide else (9, 6, 7, 6)))
        self._parts.setSpacing(line // 3 if is_slide else 2)
        self.stand.setFixedWidth(20 * line)
        restyle(self, "slide", is_slide)
        for each in self._title, *self._lines.values():
            restyle(each, "slide", is_slide)

    def display(self, opened: OpenedStep, title: str, can_restore: bool) -> None:
        """Show where a step stands in its lesson."""
        lesson = opened.lesson
        number = opened.number
        place = f"step {number + 1} of {len(lesson.steps)}"
        self._title.setText(title or lesson.title)
        self._place.setText(f"{lesson.title} · {place}" if title else place.capitalize())
        is_last = number + 1 == len(lesson.steps)
        following = lesson_after(lesson)
        self._back.setEnabled(number > 0)
        self._next.setEnabled(not is_last)
        self._onward.setToolTip(following.title if following else "")
        self._onward.setVisible(is_last and following is not None)
        self._next.setVisible(self._onward.isHidden())
        self._restore.setVisible(can_restore)
        self.show()

    def write_text(self, opened: OpenedStep, figure: Callable[[str], str], is_past: bool) -> None:
        """Write a step's main text. One that `is_past` describes how the step began."""
        step = opened.step
        line = self._lines["text"]
        colors = self._theme.colors
        before = "As the step began: " if is_past else ""
        restyle(line, "role", "muted" if is_past else "")
        if "markdown" in step:
            look = opened.formulas, line, colors.muted if is_past else colors.text
            page = lesson_text.markdown(step["markdown"], figure, *look)
            is_paragraph = page.startswith("<p>")
            page = page.replace("<p>", f"<p>{before}", 1) if is_paragraph else before + page
            _say(line, page, Qt.TextFormat.RichText)
        elif "emphasised" in step:
            page = lesson_text.emphasised(before + step["emphasised"], figure)
            _say(line, page, Qt.TextFormat.RichText)
        else:
            _say(line, before + lesson_text.plain(step.get("text", ""), figure))

    def write_remarks(self, remarks: dict[str, Remark], offers_answer: bool = False) -> None:
        """Write the named lines, and hide the others. With none, the text is hidden too."""
        for name, line in self._lines.items():
            if name != "text" or not remarks:
                text, role = remarks.get(name, Remark())
                restyle(line, "role", role)
                _say(line, text)
        self._reveal.setVisible(offers_answer)


def _say(line: QLabel, text: str, kind: Qt.TextFormat = Qt.TextFormat.PlainText) -> None:
    line.setTextFormat(kind)
    line.setText(text)
    line.setVisible(bool(text))
