"""The exercises that a student has met, kept from one start to the next."""

import hashlib

from PySide6.QtCore import QObject, Signal

from normscope import InputError
from normscope_app.gui.preferences import Preferences
from normscope_app.state.documents import hand_in_from, hand_in_text
from normscope_app.state.exercises import Attempt, HandIn
from normscope_app.state.lessons import Lesson

_GROUP = "exercises"


class CourseProgress(QObject):
    """The met exercises. Each is a preference of its own, so two windows add to the same record."""

    changed = Signal()

    def __init__(self, preferences: Preferences) -> None:
        super().__init__(preferences)
        self._preferences = preferences

    def is_met(self, lesson: Lesson, step: int) -> bool:
        """Return whether the exercise of a step, counted from 1, has been met."""
        return bool(self._preferences.get(_name(lesson.key, step), ""))

    def count(self, *lessons: Lesson) -> tuple[int, int]:
        """Return how many exercises of some lessons are met, and how many they have."""
        marks = [self.is_met(lesson, step) for lesson in lessons for step in lesson.exercises]
        return sum(marks), len(marks)

    def is_done(self, *lessons: Lesson) -> bool:
        met, whole = self.count(*lessons)
        return met == whole

    def record(self, attempt: Attempt) -> None:
        text = hand_in_text(HandIn(exercises=(attempt,)))
        self._preferences.set(_name(attempt.lesson, attempt.step), text)
        self._preferences.flush()
        self.changed.emit()

    def attempts(self) -> tuple[Attempt, ...]:
        """Return the settings with which each exercise was met."""
        try:
            kept = [hand_in_from(self._preferences.get(name, "")) for name in self._names()]
        except (InputError, ValueError) as error:
            raise InputError(f"The record of your exercises cannot be read: {error}") from error
        attempts = (attempt for each in kept for attempt in each.exercises)
        return tuple(sorted(attempts, key=lambda each: (each.lesson, each.step)))

    def clear(self) -> None:
        for name in self._names():
            self._preferences.remove(name)
        self.changed.emit()

    def _names(self) -> list[str]:
        return self._preferences.names_in(_GROUP)


def _name(lesson: str, step: int) -> str:
    """Return a preference's name. A lesson's title may have characters that those cannot."""
    return f"{_GROUP}/{hashlib.sha256(lesson.encode()).hexdigest()[:16]}-{step}"
