"""From the broken sets of a tensor to the failures that are worth naming."""

import numpy as np

from normscope.diagnosis.accuracy import Accuracy
from normscope.diagnosis.causes import fails_at_epsilon, stage_and_cause
from normscope.diagnosis.report import Failure, Report
from normscope.diagnosis.trials import Trials, narrowest_format
from normscope.formats import Array
from normscope.normalization.precision import STAGES
from normscope.normalization.sets import AxisSets


class Failures:
    """The broken sets of an output. Each trial on them is run once, when it is first needed."""

    def __init__(self, whole: Trials, accuracy: Accuracy) -> None:
        self._whole = whole
        self._accuracy = accuracy
        self._suspects = np.flatnonzero(accuracy.broken & ~accuracy.non_finite)
        self._subject: tuple[Trials, Array] | None = None
        self._broken: dict[int, Array] = {}

    def of_set(self, number: int, alone: Trials) -> Failure:
        """Return the failure of one set. `alone` is that set as a problem of its own."""
        stage, cause = stage_and_cause(alone)
        at_epsilon = fails_at_epsilon(alone, stage)
        is_wrong = _misses(self._whole, self._accuracy, number) > self._accuracy.limit.flat[number]
        formats = self._whole.problem.formats
        return Failure(
            stage,
            cause,
            (formats.eps if at_epsilon else narrowest_format(formats, stage)).name,
            _index(self._whole, number, int(np.argmax(is_wrong))),
            self._count_alike(stage, cause),
            at_epsilon,
        )

    def gravest(self, first: Failure) -> Failure:
        """Return a failure at the earliest stage at which any set fails, which may be `first`."""
        if first.count == self._accuracy.broken.sum():
            return first
        for kept, stage in enumerate(STAGES[: STAGES.index(first.stage)], 1):
            if (numbers := self._failing_at(kept, stage)).size:
                return self.of_set(int(numbers[0]), self._whole.only(int(numbers[0])))
        return first

    def _failing_at(self, kept: int, stage: str) -> Array:
        """Return the numbers of the sets that fail at a stage, given that none fails before it."""
        broken = self._broken_keeping(kept)
        if stage != "scale" and broken.any():  # One that even fp64 breaks has a zero divisor.
            broken = broken & ~self._broken_keeping(0)
        given = np.flatnonzero(self._accuracy.non_finite & (stage == "input"))
        return np.union1d(self._suspects[broken], given)

    def _count_alike(self, stage: str, cause: str) -> int:
        if cause == "non_finite":
            return int(self._accuracy.non_finite.sum())
        if self._suspects.size <= 1:
            return 1
        kept = 0 if cause == "zero_variance" else STAGES.index(stage) + 1
        alike = self._broken_keeping(kept)
        return max(1, int(np.sum(alike & ~self._broken_keeping(kept - 1) if kept > 1 else alike)))

    def _broken_keeping(self, kept: int) -> Array:
        """Return which suspects are broken if all but the first stages are in fp64."""
        if not self._suspects.size:
            return np.zeros(0, bool)
        if kept not in self._broken:
            trials, places = self._subject = self._subject or self._smallest_subject()
            self._broken[kept] = trials.judge(*trials.keeping(kept)).broken.flat[places]
        return self._broken[kept]

    def _smallest_subject(self) -> tuple[Trials, Array]:
        whole = self._whole
        suspects = self._suspects
        are_few = 2 * suspects.size < self._accuracy.broken.size
        if are_few and isinstance(whole.problem.sets, AxisSets):
            return whole.only(suspects), np.arange(suspects.size)
        return whole, suspects


def worst_index(whole: Trials, accuracy: Accuracy) -> tuple[int, ...]:
    """Return the output that is furthest beyond its limit, or nearest to it."""
    number = int(np.argmax(np.nan_to_num(accuracy.worst / accuracy.limit, nan=np.inf)))
    return _index(whole, number, int(np.argmax(_misses(whole, accuracy, number))))


def culprit_index(whole: Trials, report: Report) -> tuple[int, ...]:
    """Return where to look: the worst output or, after an overflow, its set's largest input."""
    failure = report.first_failure
    sets = whole.problem.sets
    if not failure or failure.cause != "overflow" or failure.stage == "output":
        return report.worst_index
    number = sets.number_at(int(np.ravel_multi_index(failure.index, sets.tensor_shape)))
    return _index(whole, number, int(np.argmax(np.abs(sets.gather(whole.problem.values, number)))))


def _misses(whole: Trials, accuracy: Accuracy, number: int) -> Array:
    """Return the size of each error in one set; infinite where it is not finite."""
    sets = whole.problem.sets
    errors = accuracy.error.reshape(sets.split_shape)[sets.members(number)]
    return np.where(np.isnan(errors), np.inf, np.abs(errors)).ravel()


def _index(whole: Trials, number: int, term: int) -> tuple[int, ...]:
    sets = whole.problem.sets
    return tuple(map(int, np.unravel_index(sets.position(number, term), sets.tensor_shape)))
