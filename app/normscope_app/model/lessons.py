"""Lessons are TOML files of steps. Each step is a whole state, and a few sentences about it."""

import functools
import itertools
import re
import tomllib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import normscope_resources
from normscope import InputError, SettingsError
from normscope.files import errors_naming
from normscope.files.entry import read_text
from normscope.files.guard import note_inputs
from normscope.loading.inputs import Inputs
from normscope.loading.sources import SAMPLE, Source
from normscope.models.opening import kind_of
from normscope.normalization.settings import STAGES
from normscope.preset_table import preset_row
from normscope.settings import from_fields
from normscope_app.model.choices import with_input, with_preset
from normscope_app.model.labs import LAB_NAMES, LABS
from normscope_app.model.model_choice import ModelChoice
from normscope_app.model.state import STORED_KEYS, Settings, State

Figures = dict[str, float | str]
"""The live figures that a step's text may quote."""

_FIGURES = list(dict.fromkeys(name for lab in LABS for name in lab.figures.split()))
_GROUPS = {STORED_KEYS.get(name, name): name for name in vars(Settings())}
"""The name of each group of settings, by its key in a lesson."""
TEXTS = "text", "emphasised", "formula", "try", "question", "answer"
"""The keys of what a step says."""
_KEYS = {*TEXTS, "highlight", "input", "tensor", "model", "lab", "preset", "view", *_GROUPS}
_CONTROLS = {f"{stage}_format" for stage in STAGES}.union(
    *(lab.controls.split() for lab in LABS), *(vars(group) for group in vars(Settings()).values())
)
_PLACEHOLDER = re.compile(r"\{(\w+)\}")
_LARGEST = 1 << 20


@dataclass(frozen=True)
class Lesson:
    """A lesson. `steps` are as the file has them; each builds on those before it."""

    title: str
    steps: tuple[dict[str, Any], ...]
    folder: Path

    def walk(self, inputs: Inputs) -> Iterator[tuple[State, str]]:
        """Yield each step's state, and any fault in it. A faulty step changes no setting."""
        state, lost_input = State(), ""
        for number, step in enumerate(self.steps):
            fault, has_input = "", "input" in step or number == 0
            try:
                if has_input:
                    lost_input = f"step {number + 1} has no input"
                    source = self._source(step.get("input", State.source.path), step.get("tensor"))
                    start = State(lab=state.lab)
                    state = with_input(start, inputs.named(source), inputs, by_column=False).state
                    lost_input = ""
                state = self._applied(step, state, inputs)
            except (InputError, SettingsError) as error:
                fault = str(error)
            yield state, fault or lost_input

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
        if "preset" in step:
            layout = inputs.input(state.source).layout
            state = with_preset(state, preset_row(step["preset"]), layout)
        return _with_fields(state, step)

    def _source(self, path: str, tensor: str | None = None) -> Source:
        return Source.at(path if path.startswith(SAMPLE) else self.folder / path, tensor)


def filled_in(text: str, figure: Callable[[str], str]) -> str:
    """Return a step's sentences on one line, with each figure in place of its name."""
    return _PLACEHOLDER.sub(lambda match: figure(match[1]), " ".join(text.split()))


def _with_fields(state: State, step: dict[str, Any]) -> State:
    from normscope_app.model.documents import view_from  # cattrs is slow to import.

    for key, group in _GROUPS.items():
        before, fields = getattr(state.settings, group), dict(step.get(key, {}))
        if isinstance(fields.get("precision"), dict):
            fields["precision"] = vars(before.precision) | fields["precision"]
        state = state.with_settings(**{group: from_fields(type(before), vars(before) | fields)})
    view = view_from(vars(state.view) | step.get("view", {}))
    return replace(state, lab=step.get("lab", state.lab), view=view)


def load_lesson(path: Path) -> Lesson:
    """Read a lesson, and check what can be checked without its inputs."""
    note_inputs([path])
    with errors_naming(path):
        if path.stat().st_size > _LARGEST:
            raise InputError("it is too large to be a lesson")
        try:
            fields = tomllib.loads(read_text(path))
        except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
            raise InputError(f"it is not valid TOML in UTF-8: {error}") from None
        title, steps = fields.get("title"), fields.get("step")
        if not (isinstance(title, str) and isinstance(steps, list) and steps):
            raise InputError("a lesson needs a title and at least one [[step]]")
        for number, step in enumerate(steps, 1):
            if fault := _fault_in(step):
                raise InputError(f"step {number}: {fault}")
        return Lesson(title, tuple(steps), path.absolute().parent)


def _fault_in(step: Any) -> str | None:
    if not isinstance(step, dict) or ("text" in step) == ("emphasised" in step):
        return "it needs a text, or an emphasised one in its place"
    if ("question" in step) != ("answer" in step):
        return "a question and its answer go together"
    for key, value in step.items():
        kind = dict if key == "view" or key in _GROUPS else str
        if key not in _KEYS:
            return f"{key} is not one of {', '.join(sorted(_KEYS))}"
        if not isinstance(value, kind):
            return f"{key} must be a {'table' if kind is dict else 'string'}"
    said = " ".join(step.get(key, "") for key in TEXTS if key != "formula")
    for name in set(_PLACEHOLDER.findall(said)).difference(_FIGURES):
        return f"{{{name}}} is not one of the figures {', '.join(_FIGURES)}"
    if step.get("highlight", "preset") not in _CONTROLS:
        return f"there is no control {step['highlight']!r} to highlight"
    return (
        None if step.get("lab", State.lab) in LAB_NAMES else f"lab must be {' or '.join(LAB_NAMES)}"
    )


@functools.cache
def built_in_lessons() -> dict[str, Lesson]:
    """Return the built-in lessons by name, in the order of the course."""
    return {name: load_lesson(path) for name, path in normscope_resources.LESSONS.items()}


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
