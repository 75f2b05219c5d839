"""Checking handed-in work, by running each student's settings again."""

import importlib
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from normscope import InputError, SettingsError
from normscope.loading.inputs import Inputs
from normscope_app.jobs.context import ColorMaps, JobContext
from normscope_app.state.documents import load_hand_in
from normscope_app.state.exercises import Attempt, Exercise
from normscope_app.state.figures import Figures
from normscope_app.state.lesson_steps import exercise_of
from normscope_app.state.lessons import Lesson
from normscope_app.state.state import State

ExercisePlace = tuple[str, int]
"""The key of a lesson, and a step counted from 1."""


@dataclass
class Marks:
    """The result for one file.

    Attributes:
        is_met: For each exercise that the file claims, whether its settings really meet it.
        unchecked: The lessons of any other exercises in the file.
        problem: Why the file could not be read, if so.
    """

    file: Path
    name: str = ""
    is_met: dict[ExercisePlace, bool] = field(default_factory=dict)
    unchecked: set[str] = field(default_factory=set)
    problem: str = ""


def handed_in(folder: Path) -> list[Path]:
    """List the JSON files in a folder and in the folders within it. No link is followed."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder")
    found = (Path(place, name) for place, _, names in os.walk(folder) for name in names)
    return sorted(
        path for path in found if path.suffix.lower() == ".json" and not path.name.startswith(".")
    )


class Grader:
    """Marks files against some lessons. Only the lessons say which inputs are read.

    Attributes:
        exercises: All that can be met, in the order of the lessons.
    """

    def __init__(self, lessons: Iterable[Lesson]) -> None:
        unseen = ColorMaps._make(np.zeros((256, 4), np.uint8) for _ in ColorMaps._fields)
        self._context = JobContext(Inputs(), unseen, State())
        self._known: dict[Attempt, bool] = {}
        self.exercises = dict(each for lesson in lessons for each in self._exercises_of(lesson))

    def mark(self, path: Path) -> Marks:
        if path.is_symlink() or not path.is_file():
            return Marks(
                path, problem=f"{path.name} is a link or no plain file, so it was not read"
            )
        try:
            work = load_hand_in(path)
        except InputError as error:
            return Marks(path, problem=str(error))
        marks = Marks(path, work.name)
        for place, attempt in {(each.lesson, each.step): each for each in work.exercises}.items():
            if place in self.exercises:
                marks.is_met[place] = self._meets(attempt, self.exercises[place])
            else:
                marks.unchecked.add(attempt.lesson)
        return marks

    def close(self) -> None:
        self._context.warmup.stop()

    def _exercises_of(self, lesson: Lesson) -> Iterator[tuple[ExercisePlace, Exercise]]:
        for number, (begun, mistakes) in enumerate(lesson.walk(self._context.inputs)):
            if "goal" in lesson.steps[number] and mistakes:
                raise InputError(f"step {number + 1} of {lesson.path.name} is faulty: {mistakes}")
            if exercise := exercise_of(lesson.steps[number], begun):
                yield (lesson.key, number + 1), exercise

    def _meets(self, attempt: Attempt, exercise: Exercise) -> bool:
        if attempt not in self._known:
            try:
                state = attempt.applied_to(exercise.begun)
                is_met = exercise.allows(state) and exercise.is_met(state, self._figures(state))
            except (InputError, SettingsError):
                is_met = False
            self._known[attempt] = is_met
        return self._known[attempt]

    def _figures(self, state: State) -> Figures:
        """Return the figures that the window would show for a state."""
        of_lab = importlib.import_module(f"{__package__}.{state.lab}.figures")
        figures: Figures = of_lab.figures_at(self._context, state)
        return figures
