"""The keys of a lesson's step, and what can be wrong with them."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from normscope import InputError
from normscope.normalization.precision import STAGES
from normscope_app.state.exercises import Exercise
from normscope_app.state.figures import Goal, names_in
from normscope_app.state.labs import LAB_NAMES, LABS, LabName
from normscope_app.state.state import STORED_KEYS, Settings, State

Step = dict[str, Any]

GROUPS = {STORED_KEYS.get(name, name): name for name in vars(Settings())}
"""The name of each group of settings, by its key in a lesson."""
LATEX = re.compile(r"\$([^$]+)\$")
MOST_CHOICES = 5
_MAIN_TEXTS = "text", "emphasised", "markdown"
_WITH_FIGURES = *_MAIN_TEXTS, "try", "question", "answer"
_STRINGS = (
    *_WITH_FIGURES,
    "title",
    "predict",
    "formula",
    "goal",
    "highlight",
    "input",
    "tensor",
    "truth",
    "guide",
    "model",
    "lab",
    "preset",
)
_KINDS: dict[str, type] = {
    **dict.fromkeys(_STRINGS, str),
    **dict.fromkeys(("view", *GROUPS), dict),
    **dict.fromkeys(("choices", "may_change"), list),
    "right": int,
}
_KINDS_IN_WORDS = {str: "string", dict: "table", list: "list of strings", int: "whole number"}
_CONTROLS = {f"{stage}_format" for stage in STAGES}.union(
    *(lab.controls.split() for lab in LABS), *(vars(group) for group in vars(Settings()).values())
)


class Prediction(NamedTuple):
    """A question to answer before a step's result is shown. `right` counts from 0."""

    question: str
    choices: list[str]
    right: int


def usable(step: Any) -> Step:
    """Return a step as its file has it, without the keys that cannot be used."""
    given = step.items() if isinstance(step, dict) else ()
    kept = {key: value for key, value in given if _is_of_kind(value, _KINDS.get(key))}
    return {key: value for key, value in kept.items() if key != "lab" or value in LAB_NAMES}


def _is_of_kind(value: Any, kind: type | None) -> bool:
    entries = value if isinstance(value, list) else []
    return type(value) is kind and all(isinstance(each, str) for each in entries)


def goal_of(step: Step) -> Goal | None:
    """Return a step's goal, or None if it has none or a faulty one."""
    try:
        return Goal(step["goal"]) if "goal" in step else None
    except InputError:
        return None


def exercise_of(step: Step, begun: State) -> Exercise | None:
    """Return the exercise of a step that begins in this state, if it has one."""
    goal = goal_of(step)
    return Exercise(goal, begun, step.get("may_change")) if goal else None


def prediction_of(step: Step) -> Prediction | None:
    """Return what a step asks before it shows its result, or None if that is missing or faulty."""
    choices = step.get("choices", [])
    right = step.get("right", 0)
    if "predict" in step and 2 <= len(choices) <= MOST_CHOICES and 1 <= right <= len(choices):
        return Prediction(" ".join(step["predict"].split()), choices, right - 1)
    return None


def figures_of(lab: LabName) -> list[str]:
    """Return the names of the figures that a step in this lab may quote."""
    return next(each.figures.split() for each in LABS if each.name == lab)


def mistakes_in(written: Any, lab: LabName) -> Iterator[str]:
    """Yield what is wrong with a step as its file has it, as far as that needs no input."""
    step = usable(written)
    for key in (written if isinstance(written, dict) else {}).keys() - step.keys():
        if key not in _KINDS:
            yield f"{key} is not one of {', '.join(sorted(_KINDS))}"
        elif key == "lab":
            yield f"lab must be {' or '.join(LAB_NAMES)}"
        else:
            yield f"{key} must be a {_KINDS_IN_WORDS[_KINDS[key]]}"
    if sum(key in step for key in _MAIN_TEXTS) != 1:
        yield "it needs a text, or in its place one called markdown or emphasised"
    if ("question" in step) != ("answer" in step):
        yield "a question and its answer go together"
    if "goal" in step and "try" not in step:
        yield "a goal needs a try that tells the student what to do"
    if step.keys() & {"predict", "choices", "right"} and not prediction_of(step):
        yield f"predict needs 2 to {MOST_CHOICES} choices, and right, the number of one of them"
    for name in (name for name in step.get("may_change", []) if name not in _CONTROLS):
        yield f"may_change names {name!r}, and there is no such control"
    if step.get("highlight", "preset") not in _CONTROLS:
        yield f"there is no control {step['highlight']!r} to highlight"
    yield from _unknown_figures(step, lab)


def _unknown_figures(step: Step, lab: LabName) -> Iterator[str]:
    texts = step | {"markdown": LATEX.sub("", step.get("markdown", ""))}
    names = [name for key in _WITH_FIGURES for name in names_in(texts.get(key, ""))]
    try:
        names += Goal(step["goal"]).names if "goal" in step else []
    except InputError as error:
        yield str(error)
    for name in dict.fromkeys(names):
        if name not in (known := figures_of(lab)):
            yield f"{{{name}}} is not one of the figures of the {lab} lab: {', '.join(known)}"
