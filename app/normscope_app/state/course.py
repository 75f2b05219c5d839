"""The built-in lessons as a course in parts."""

import itertools
from typing import NamedTuple

from normscope_app.state.lessons import Lesson, built_in_lessons


class CoursePart(NamedTuple):
    """Some lessons that belong together, from the one called `first` up to the next part.

    Attributes:
        needs: What a student must know beforehand.
        minutes: About how long the lessons take, with their exercises.
    """

    title: str
    first: str
    needs: str
    minutes: int

    @property
    def summary(self) -> str:
        return f"About {self.minutes} minutes. You need {self.needs}."


_PARTS = (
    CoursePart("What a norm does", "by-hand", "to know what a mean is", 45),
    CoursePart("Why networks need one", "why-normalize", "part 1", 40),
    CoursePart("When the bits run out", "formats", "part 1, and part 2 for loss scaling", 55),
    CoursePart("Superpixels", "superpixel-priors", "the first lesson of part 1", 30),
)


def course() -> dict[CoursePart, list[Lesson]]:
    """Return the lessons of each part. A part's title starts with its number."""
    lessons = [*built_in_lessons().values()]
    names = [*built_in_lessons()]
    spans = itertools.pairwise([*(names.index(part.first) for part in _PARTS), len(names)])
    return {
        part._replace(title=f"{number}. {part.title}"): lessons[start:stop]
        for number, (part, (start, stop)) in enumerate(zip(_PARTS, spans, strict=True), 1)
    }
