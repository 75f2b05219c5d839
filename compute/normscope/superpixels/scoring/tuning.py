"""`tune`: the priors that are best on a data set, judged on images that had no say in them."""

import math
from collections.abc import Generator, Iterator
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np

from normscope.errors import InputError, SettingsError
from normscope.formats import Array
from normscope.formats.display import ShortRepr, html_table
from normscope.formats.numerals import aligned, plural
from normscope.settings import changes, finite_number
from normscope.superpixels.folders.executors import Runner, runner_for
from normscope.superpixels.guides.guide import GuideArgument, guide_of
from normscope.superpixels.methods.run import checked
from normscope.superpixels.scoring.data_sets import DataSet, Folder
from normscope.superpixels.scoring.evaluation import (
    Evaluation,
    ReadingOptions,
    evaluation_steps,
    means_table,
    open_data_set,
    run_with_progress,
)
from normscope.superpixels.scoring.scores import OF_TRUTH, TITLES, TOLERANCE, Matching, Scores
from normscope.superpixels.settings import Superpixels

GOALS = {
    "boundary_recall": 1,
    "boundary_f_measure": 1,
    "undersegmentation_error": -1,
    "asa": 1,
    "explained_variation": 1,
    "compactness": 1,
}
"""Each with the direction in which it is better."""
_RANGES = {
    "bass": {"color_std": (0.006, 0.08), "beta": (0.2, 80.0), "alpha": (0.01, 100.0)},
    "merge": {"smoothness": (8.0, 500.0), "compactness": (0.001, 1.0), "texture": (1.0, 30.0)},
}
_STRIDES = (0.3, 0.2, 0.12, 0.06)
"""The lengths of the steps, as shares of the priors' ranges on a logarithmic scale."""
_PROBE = 0.08
"""The distance at which a slope is probed, in the same unit."""
_TRIALS = 1 + len(_STRIDES) * 8 + 2
_DENSITY_MARGIN = 0.997
_COUNT_SLACK = 1.02


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Tuning(ShortRepr):
    """The result of `tune`. Printed, it sets the tuned settings beside those at the start.

    Attributes:
        settings: The best settings that were found.
        start: The settings at the start, with the count that was held.
        goal: The score that was tuned for.
        max_density: The contour density that the tuning half had to keep to.
        before: The mean scores of `start` on the held-out half of the images.
        after: The mean scores of `settings` on that half.
        tuned_on: The names of the images that chose the settings.
        held_out: The names of the other images.
        failures: Why a file is left out, by its name.
    """

    settings: Superpixels
    start: Superpixels
    goal: str
    max_density: float
    before: Scores
    after: Scores
    tuned_on: list[str]
    held_out: list[str]
    failures: dict[str, str]

    @property
    def verdict(self) -> str:
        """What tuning found, in a sentence or two."""
        if not (moved := changes(self.start, self.settings)):
            return "Nothing that was tried beats these settings within the density."
        priors = ", ".join(f"{name} {value:g}" for name, value in moved.items())
        figures = (
            f"{TITLES[name].lower()} {self.before[name]:.4f} → {self.after[name]:.4f}"
            for name in (self.goal, "contour_density")
        )
        gains = GOALS[self.goal] * (self.after[self.goal] - self.before[self.goal]) > 0
        doubt = "" if gains else " That is no gain."
        held_out = plural(len(self.held_out), "held-out image")
        return (
            f"With {priors}, at {self.settings.count:,} superpixels, on {held_out}: "
            f"{', '.join(figures)}.{doubt}"
        )

    def __str__(self) -> str:
        return "\n".join([self.verdict, "", *aligned(self._table)])

    def _repr_html_(self) -> str:
        return html_table(self.verdict, self._table)

    @property
    def _table(self) -> list[list[str]]:
        return means_table([{"method": "start"} | self.before, {"method": "tuned"} | self.after])


def tune(
    images: Folder,
    truths: Folder | None,
    settings: Superpixels | None = None,
    goal: str = "boundary_recall",
    *,
    max_density: float | None = None,
    tolerance: float = TOLERANCE,
    ignore: int | None = None,
    executor: Executor | None = None,
    backend: str = "auto",
    guide: GuideArgument = None,
    **reading: Unpack[ReadingOptions],
) -> Tuning:
    """Search the method's priors for the best mean of one score, on every second image.

    The others give the figures. The count is held: the settings' own, or the mean that they give.

    Args:
        images, truths, tolerance, ignore, executor, backend, guide, **reading: As in `evaluate`.
        settings: The method, and where to start.
        goal: boundary_recall, boundary_f_measure, undersegmentation_error, asa,
            explained_variation or compactness.
        max_density: The limit on contour density, since ragged borders raise recall for nothing.
            By default it is that of the starting settings.

    Returns:
        The tuned `settings`, and the held-out images' scores `before` and `after`.

    Raises:
        InputError: Fewer than two images can be scored.
        SettingsError: The goal is unknown or needs ground truth, or `max_density` is out of reach.

    Example:
        >>> ns.tune("images", "truths", ns.Superpixels(method="merge", count=20)).held_out
        ['b.png']
    """
    guide = guide_of(guide)
    settings = checked(settings, backend, guide)
    matching = Matching(tolerance=tolerance, ignore=ignore)
    data_set = replace(open_data_set(images, truths, **reading), matching=matching).guided_by(guide)
    run = runner_for(executor, settings, backend)
    return run_with_progress(
        "Tuning", tuning_steps(data_set, settings, goal, max_density, backend, run)
    )


def check_goal(goal: str, max_density: float | None, has_truths: bool) -> None:
    """Raise a `SettingsError` if tuning could not start with these arguments."""
    if goal not in GOALS:
        raise SettingsError(f"goal: {goal!r} is not one of {', '.join(GOALS)}")
    if max_density is not None and finite_number(max_density) <= 0:
        raise SettingsError(f"max_density: must be above 0, not {max_density}")
    if goal in OF_TRUTH and not has_truths:
        raise SettingsError(f"goal: {goal} needs ground truth")


def tuning_steps(
    data_set: DataSet,
    settings: Superpixels,
    goal: str,
    max_density: float | None,
    backend: str,
    run: Runner,
) -> Iterator[float | Tuning]:
    """Yield how far it is after each image, and at last the result."""
    check_goal(goal, max_density, all(each.truth or each.by_hand for each in data_set.examples))
    trials = _Trials(backend, run)
    whole = yield from trials.evaluation(data_set, settings)
    examples = [each for each in data_set.examples if each.name not in whole.failures]
    if len(examples) < 2:
        raise InputError("tuning needs at least two images that can be scored, one to hold out")
    start = replace(settings, count=settings.count or round(whole.means["K"]))
    tuning, held_out = (DataSet(examples[first::2], {}, data_set.matching) for first in (0, 1))
    for half in tuning, held_out:
        if math.isnan((yield from trials.means(half, start))[goal]):
            raise InputError(
                f"no ground truth in one half of the images can decide the {TITLES[goal].lower()}, "
                "since none has a border where two regions touch"
            )
    limit = max_density or (yield from trials.means(tuning, start))["contour_density"]
    best = yield from _Search(trials, tuning, start, goal, limit).best()
    yield Tuning(
        settings=best,
        start=start,
        goal=goal,
        max_density=limit,
        before=(yield from trials.means(held_out, start)),
        after=(yield from trials.means(held_out, best)),
        tuned_on=[each.name for each in tuning.examples],
        held_out=[each.name for each in held_out.examples],
        failures=whole.failures,
    )


class _Trials:
    """Scores settings on some images, once."""

    def __init__(self, backend: str, run: Runner) -> None:
        self._backend = backend
        self._run = run
        self._known: dict[object, Evaluation] = {}

    def evaluation(
        self, images: DataSet, settings: Superpixels
    ) -> Generator[float, None, Evaluation]:
        if (key := (*images.examples, settings)) not in self._known:
            for step in evaluation_steps(images, [settings], self._backend, self._run):
                if isinstance(step, Evaluation):
                    self._known[key] = step
                else:
                    yield min((len(self._known) + step) / (_TRIALS + 1), 1.0)
        return self._known[key]

    def means(self, images: DataSet, settings: Superpixels) -> Generator[float, None, Scores]:
        found = yield from self.evaluation(images, settings)
        for why in found.failures.values():  # Means over other images would not compare.
            raise InputError(f"tuning stopped: {why}")
        return found.means


class _Search:
    """Climbs the goal's gradient, and follows the limit on density once it gets there."""

    def __init__(
        self, trials: _Trials, images: DataSet, start: Superpixels, goal: str, limit: float
    ) -> None:
        self._trials = trials
        self._images = images
        self._start = start
        self._goal = goal
        self._limit = limit
        self._ranges = _RANGES[start.method]
        self._tried: dict[Superpixels, Scores] = {}

    def best(self) -> Generator[float, None, Superpixels]:
        self._tried[self._start] = yield from self._trials.means(self._images, self._start)
        place = self._place_of(self._start)
        here = self._figures(self._tried[self._start])
        for stride in _STRIDES:
            of_goal, of_density = yield from self._slopes(place)
            room = _DENSITY_MARGIN * self._limit - here[1]
            place = (place + _step(of_goal, of_density, room, stride)).clip(0, 1)
            here = yield from self._try(place)
            if (excess := here[1] - _DENSITY_MARGIN * self._limit) > 0:
                place = (place - _along(of_density, excess, stride)).clip(0, 1)
                here = yield from self._try(place)
        return self._best_allowed()

    def _best_allowed(self) -> Superpixels:
        """Return the best settings tried within the limits on density and count.

        BASS only comes near a count, and more superpixels would win unfairly.
        """
        most = _COUNT_SLACK * max(self._tried[self._start]["K"], self._start.count or 0)
        allowed = {
            settings: self._figures(means)[0]
            for settings, means in self._tried.items()
            if means["contour_density"] <= self._limit and means["K"] <= most
        }
        if not allowed:
            least = min(means["contour_density"] for means in self._tried.values())
            raise SettingsError(
                f"max_density: the least that was reached at this count is {least:.4f}"
            )
        return max(allowed, key=allowed.__getitem__)

    def _slopes(self, place: Array) -> Generator[float, None, Array]:
        slopes = []
        for nudge in _PROBE * np.eye(len(place)):
            up = (place + nudge).clip(0, 1)
            down = (place - nudge).clip(0, 1)
            rise = (yield from self._try(up)) - (yield from self._try(down))
            slopes.append(rise / (up - down).sum())
        return np.transpose(slopes)

    def _try(self, place: Array) -> Generator[float, None, Array]:
        ranges = zip(self._ranges.items(), place, strict=True)
        priors: Any = {
            n: float(f"{low * (high / low) ** at:.3g}") for (n, (low, high)), at in ranges
        }
        settings = replace(self._start, **priors)
        self._tried[settings] = yield from self._trials.means(self._images, settings)
        return self._figures(self._tried[settings])

    def _figures(self, means: Scores) -> Array:
        return np.array([GOALS[self._goal] * means[self._goal], means["contour_density"]])

    def _place_of(self, settings: Superpixels) -> Array:
        low, high = np.transpose(list(self._ranges.values()))
        priors = np.clip([getattr(settings, name) for name in self._ranges], low, high)
        return np.log(priors / low) / np.log(high / low)


def _step(of_goal: Array, of_density: Array, room: float, stride: float) -> Array:
    """Return a step uphill by a stride, which adds at most `room` in density."""
    step = stride * of_goal / (np.linalg.norm(of_goal) or 1)
    if step @ of_density <= room:
        return step
    level = of_goal - _along(of_density, float(of_goal @ of_density))
    return stride * level / (np.linalg.norm(level) or 1) + _along(of_density, room, stride)


def _along(slope: Array, change: float, longest: float = np.inf) -> Array:
    """Return the shortest step that brings about a change, as far as it may go."""
    length = np.linalg.norm(slope) or 1
    return slope / length * np.clip(change / length, -longest, longest)
