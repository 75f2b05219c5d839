"""Lessons are TOML files of steps. Each step is a whole state, and a few sentences about it."""

import functools
import itertools
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import normscope_resources
from normscope import InputError, SettingsError
from normscope.files import errors_naming
from normscope.files.entry import read_text
from normscope.files.overwriting import note_inputs
from normscope.loading.inputs import Inputs
from normscope.loading.sources import SAMPLE, Source
from normscope.models.opening import kind_of
from normscope.preset_table import preset_row
from normscope.settings import from_fields
from normscope_app.state.choices import with_input, with_preset
from normscope_app.state.lesson_steps import GROUPS, Step, goal_of, mistakes_in, usable
from normscope_app.state.model_choice import ModelChoice
from normscope_app.state.state import Bookmark, State

_LARGEST = 1 << 20


@dataclass(frozen=True)
class Lesson:
    """A lesson, whose steps each build on those before.

    Attributes:
        written: The steps as the file has them, mistakes included.
        name: The name of a built-in lesson; empty for a user's own.
    """

    title: str
    written: tuple[Any, ...]
    path: Path
    name: str = ""

    @functools.cached_property
    def steps(self) -> list[Step]:
        return [usable(step) for step in self.written]

    @property
    def key(self) -> str:
        """What progress and handed-in work call the lesson. A user's own goes by its title."""
        return self.name or f"“{self.title}”"

    @functools.cached_property
    def exercises(self) -> list[int]:
        """The steps that have an exercise, counted from 1."""
        return [number for number, step in enumerate(self.steps, 1) if goal_of(step)]

    def bookmark(self, step: int) -> Bookmark:
        return Bookmark(self.name, None if self.name else Source.at(self.path), step)

    def walk(self, inputs: Inputs) -> Iterator[tuple[State, str]]:
        """Yield each step's state, and its mistakes. A step with a bad setting changes none."""
        state = State()
        lost_input = ""
        for number, step in enumerate(self.steps):
            fault = ""
            has_input = "input" in step or number == 0
            try:
                if has_input:
                    lost_input = f"step {number + 1} has no input"
                    source = self._source(step.get("input", State.source.path), step.get("tensor"))
                    start = State(lab=state.lab)
                    state = with_input(
                        start, inputs.files.named(source), inputs, by_column=False
                    ).state
                    lost_input = ""
                state = self._applied(step, state, inputs)
            except (InputError, SettingsError) as error:
                fault = str(error)
            mistakes = fault or lost_input, *mistakes_in(self.written[number], state.lab)
            yield (
                replace(state, lesson=self.bookmark(number)),
                "; ".join(part for part in mistakes if part),
            )

    def state_at(self, number: int, inputs: Inputs) -> tuple[State, str]:
        """Return the state of one step, counted from 0, and its fault.

        The student's changes play no part.
        """
        return next(itertools.islice(self.walk(inputs), number, None))

    def _applied(self, step: dict[str, Any], state: State, inputs: Inputs) -> State:
        if "model" in step:
            model = ModelChoice(source=self._source(step["model"]))
            kind_of(model.argument)
            state = replace(state, model=model)
        if "truth" in step:
            state = replace(state, truth=inputs.files.named(self._source(step["truth"]), "truth"))
        if "guide" in step:
            inputs.images.guide(guide := self._source(step["guide"]))
            state = state.guided_by(guide)
        if "preset" in step:
            layout = inputs.files.input(state.source).layout
            state = with_preset(state, preset_row(step["preset"]), layout)
        return _with_fields(state, step)

    def _source(self, path: str, tensor: str | None = None) -> Source:
        return Source.at(path if path.startswith(SAMPLE) else self.path.parent / path, tensor)


def _with_fields(state: State, step: dict[str, Any]) -> State:
    from normscope_app.state.documents import view_with  # cattrs is slow to import.

    for key, group in GROUPS.items():
        before = getattr(state.settings, group)
        fields = dict(step.get(key, {}))
        if isinstance(fields.get("precision"), dict):
            fields["precision"] = vars(before.precision) | fields["precision"]
        state = state.with_settings(**{group: from_fields(type(before), vars(before) | fields)})
    view = view_with(state.view, step.get("view", {}))
    return replace(state, lab=step.get("lab", state.lab), view=view)


def load_lesson(path: Path, name: str = "") -> Lesson:
    """Read a lesson. A mistake within a step is no error, but is shown at that step."""
    note_inputs([path])
    with errors_naming(path):
        if path.stat().st_size > _LARGEST:
            raise InputError("it is too large to be a lesson")
        try:
            fields = tomllib.loads(read_text(path))
        except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
            raise InputError(f"it is not valid TOML in UTF-8: {error}") from None
        title = fields.get("title")
        steps = fields.get("step")
        if not (isinstance(title, str) and isinstance(steps, list) and steps):
            raise InputError("a lesson needs a title and at least one [[step]]")
        return Lesson(title, tuple(steps), path.absolute(), name)


@functools.cache
def built_in_lessons() -> dict[str, Lesson]:
    """Return the built-in lessons by name, in the order of the course."""
    return {name: load_lesson(path, name) for name, path in normscope_resources.LESSONS.items()}


def lesson_after(lesson: Lesson) -> Lesson | None:
    """Return the next lesson of the course, or None after the last one or a user's own."""
    return next(
        (b for a, b in itertools.pairwise(built_in_lessons().values()) if a == lesson), None
    )


def find_lesson(name: str) -> Lesson:
    """Return a built-in lesson by its name, or any by its path."""
    if name in built_in_lessons():
        return built_in_lessons()[name]
    if Path(name).is_file():
        return load_lesson(Path(name))
    raise SettingsError(f"lesson: there is none called {name!r}; `normscope lessons` lists them")


def lesson_at(bookmark: Bookmark) -> Lesson:
    """Return the lesson that a bookmark lies in, read anew if it is a user's file."""
    return load_lesson(bookmark.file.file) if bookmark.file else find_lesson(bookmark.name)
