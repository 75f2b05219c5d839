"""When an exercise is met, and what a student hands in to show that."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from normscope import Precision
from normscope.loading.spec import Edit
from normscope.normalization.precision import STAGES
from normscope.settings import changes
from normscope_app.state.figures import Figures, Goal
from normscope_app.state.state import Settings, State

_SHORT_FOR = {
    "kind": ("operator", "axes", "groups"),
    "precision": tuple(f"{stage}_format" for stage in STAGES),
}
_OF_THE_INPUT = "source", "parameters", "selection", "mask", "truth", "guide", "model", "lab"


@dataclass(frozen=True, kw_only=True)
class Attempt:
    """What a student had set when an exercise was met. Nothing in it refers to a file.

    Attributes:
        lesson: The `key` of the lesson.
        step: Counted from 1.
        steps: How far the networks of the training lab had learned.
        round: How many rounds of BASS were on show; None for all.
    """

    lesson: str
    step: int
    settings: Settings
    edits: tuple[Edit, ...] = ()
    steps: int = 0
    round: int | None = None

    @classmethod
    def of(cls, lesson: str, step: int, state: State) -> "Attempt":
        return cls(
            lesson=lesson,
            step=step,
            settings=state.settings,
            edits=state.edits,
            steps=state.view.steps,
            round=state.view.round,
        )

    def applied_to(self, begun: State) -> State:
        """Return the state in which a step began, with the student's changes."""
        state = replace(begun, settings=self.settings, edits=self.edits)
        return state.viewed(steps=self.steps, round=self.round)


@dataclass(frozen=True, kw_only=True)
class HandIn:
    """The file that a student hands in."""

    name: str = ""
    exercises: tuple[Attempt, ...]


@dataclass(frozen=True)
class Exercise:
    """A step's goal, and the state in which the step begins.

    Attributes:
        may_change: The controls with which the goal is to be met; None for any.
    """

    goal: Goal
    begun: State
    may_change: list[str] | None

    def allows(self, state: State) -> bool:
        """Return whether a state differs from the step's only as the exercise allows."""
        if self.may_change is None:
            return True
        allowed = {each for name in self.may_change for each in _SHORT_FOR.get(name, (name,))}
        return allowed.issuperset(self._changes(state))

    def is_met(self, state: State, figures: Figures) -> bool:
        """Return whether a state, whose result has these figures, meets the exercise."""
        has_tried = self.may_change is None or any(self._changes(state))
        return has_tried and self.allows(state) and self.goal.is_met(figures)

    def _changes(self, state: State) -> Iterator[str]:
        """Yield the name of each control that the student has moved."""
        begun = self.begun
        yield from (name for name in changes(begun, state) if name in _OF_THE_INPUT)
        if state.edits != begun.edits:
            yield "cell"
        if state.view.round != begun.view.round:
            yield "round"
        for group, now in changes(begun.settings, state.settings).items():
            before = getattr(begun.settings, group)
            for name, value in changes(before, now).items():
                if isinstance(value, Precision):
                    yield from (f"{stage}_format" for stage in changes(before.precision, value))
                else:
                    yield name
