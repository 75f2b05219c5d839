"""Running a data set narrow, one input at a time, so that memory holds only one.

A survey gives the verdicts on all inputs, and picks the few on which causes are then sought.
"""

import contextlib
import itertools
from collections.abc import Generator, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from normscope.errors import InputError
from normscope.models.assessing import measured, with_fix
from normscope.models.facts.assessment import Assessment, Conditions, TargetAssessment
from normscope.models.facts.fix import Fix
from normscope.models.facts.losses import Loss, decisive, excess_of
from normscope.models.facts.operations import NEVER_REACHED, TARGETS, Target
from normscope.models.fixing.checking import CheckedFix, all_causes, fix_for_all
from normscope.models.judging.judge import Judge
from normscope.models.judging.own_metric import OwnMetric
from normscope.models.judging.recorded_run import RecordedRun
from normscope.models.network import Network, Outputs

_WORST = 2
"""So many of the worst inputs on each target are searched for causes."""


class Work(NamedTuple):
    """Words for what is being done, and the share of it that is finished."""

    words: str
    share: float | None = None


class _Tally:
    """What the inputs so far lose on one target."""

    def __init__(self, tolerance: float | None) -> None:
        self._tolerance = tolerance
        self._worst: list[tuple[float, int]] = []
        self.losses: list[Loss] = []
        self.failed: list[int] = []

    @property
    def worst(self) -> list[int]:
        return [batch for _, batch in self._worst]

    def add(self, batch: int, losses: list[Loss]) -> None:
        excess = excess_of(losses, self._tolerance)
        self._worst = sorted([*self._worst, (-excess, batch)])[:_WORST]
        self.losses = decisive([*self.losses, *(replace(each, batch=batch) for each in losses)])
        if excess > 1:
            self.failed.append(batch)


class Survey:
    """All inputs of a model under some conditions. Without `judges`, only the layers are tried."""

    def __init__(
        self, network: Network, conditions: Conditions, metric: OwnMetric | None, judges: bool
    ) -> None:
        self._network = network
        self._conditions = conditions
        self._metric = metric
        self._judges = judges
        self._done = 0
        self._tallies = {target: _Tally(conditions.tolerance) for target in TARGETS}
        self._found = Assessment()
        self._tightest: dict[Target, int] = {}
        self._first_with: dict[tuple[str, str], int] = {}

    @property
    def chosen(self) -> list[int]:
        """The worst and the tightest inputs, and the first to reach each part or break a layer."""
        worst = (batch for tally in self._tallies.values() for batch in tally.worst)
        return sorted({*worst, *self._tightest.values(), *self._first_with.values()} or {0})

    def steps(self) -> Iterator[Work]:
        """Run the inputs that are left, and yield before each."""
        count = self._network.batch_count
        while self._done < count:
            yield Work(f"Running input {self._done + 1:,} of {count:,}", self._done / count)
            if self._done < count:  # Another job may have gone on meanwhile.
                with self._naming(self._done):
                    self._take(self._done)
                self._done += 1

    def over(self, known: Assessment) -> Assessment:
        """Return an assessment of the chosen inputs, with the verdicts of all in its own place."""
        targets = {
            target: replace(self._verdict(target), causes=own.causes)
            for target, own in known.targets.items()
        }
        return replace(known, targets=targets, unseen=self._found.unseen, hidden=self._found.hidden)

    def fixed(self, known: Assessment, judge: Judge) -> Generator[Work, None, Assessment]:
        """Plan a fix on the chosen inputs, and try it on all.

        If the fix fails only on others, it is planned once more with the worst of those too.
        """
        yield Work("Planning a fix")
        checked = fix_for_all(judge, known.causes)
        tallies = yield from self._trying(checked.fix)
        if missed := self._missed(checked, tallies):
            yield Work("Planning the fix again, with the inputs on which it failed")
            wider = Judge(self._run_of(sorted({*self.chosen, *missed})), self._conditions)
            checked = fix_for_all(wider, all_causes(wider))
            tallies = yield from self._trying(checked.fix)
        losses = {target: tally.losses for target, tally in tallies.items()}
        return with_fix(known, checked._replace(losses=losses))

    @contextlib.contextmanager
    def _naming(self, batch: int) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            name = self._network.input_names[batch] or f"input {batch + 1:,}"
            raise InputError(f"{name}: {error}") from error

    def _run_of(self, batches: list[int]) -> RecordedRun:
        return RecordedRun.of(self._network.on_batches(batches), self._judges, self._metric)

    def _take(self, batch: int) -> None:
        judge = Judge(self._run_of([batch]), self._conditions)
        reports = judge.reports("strict")
        traits = [("calls", name) for name in reports]
        traits += [("breaks", name) for name, report in reports.items() if report.broken]
        if self._judges:
            self._note_verdicts(batch, judge)
            traits += [("reaches", each.place) for each in judge.trace.operations]
        for trait in traits:
            self._first_with.setdefault(trait, batch)

    def _note_verdicts(self, batch: int, judge: Judge) -> None:
        own = Assessment()
        for target in TARGETS:
            own = measured(own, target, judge)
        targets = {}
        for target, found in own.targets.items():
            self._tallies[target].add(batch, found.losses)
            before = self._found.targets.get(target)
            tightest = before if before and before.headroom <= found.headroom else found
            if tightest is found:
                self._tightest[target] = batch
            choices = found.choices.in_batch(batch)
            choices = before.choices + choices if before else choices
            targets[target] = replace(tightest, choices=choices)
        self._found = Assessment(
            targets=targets,
            unseen=_unseen_by_both(self._found.unseen, own.unseen) if batch else own.unseen,
            hidden={**self._found.hidden, **own.hidden},
        )

    def _verdict(self, target: Target) -> TargetAssessment:
        tally = self._tallies[target]
        return replace(
            self._found.targets[target],
            losses=tally.losses,
            is_failure=bool(tally.failed),
            failed_batches=tally.failed,
        )

    def _trying(self, fix: Fix) -> Generator[Work, None, dict[Target, _Tally]]:
        """Run the fixed model, and the file that is written of it, on every input."""
        fixed = self._network.with_fix(fix)
        count = self._network.batch_count
        flushing = self._conditions._replace(flush_to_zero=True)
        tallies = {target: _Tally(flushing.tolerance) for target in TARGETS}
        written = {target: fixed.run_written(convert=target == "mixed") for target in TARGETS}
        for batch in range(count):
            yield Work(f"Trying the fix on input {batch + 1:,} of {count:,}", batch / count)
            right = self._run_of([batch])
            judge = Judge(RecordedRun.of(fixed.on_batches([batch]), False), flushing, right)
            for target, tally in tallies.items():
                losses = judge.comparison(target).losses
                tally.add(batch, losses + _next_losses(right, written[target]))
        return tallies

    def _missed(self, checked: CheckedFix, tallies: dict[Target, _Tally]) -> list[int]:
        """Return the worst inputs on which a fix fails, on the targets where it seemed to hold."""
        tolerance = self._conditions.tolerance
        held = (t for t in TARGETS if excess_of(checked.losses[t], tolerance) <= 1)
        return [batch for t in held for batch in tallies[t].worst if batch in tallies[t].failed]


def _unseen_by_both(first: Mapping[str, str], second: Mapping[str, str]) -> dict[str, str]:
    """Return what two runs leave unchecked. A part is reached if either of them reaches it."""
    in_both = first.keys() & second.keys()
    merged = {**first, **second}
    return {name: why for name, why in merged.items() if why != NEVER_REACHED or name in in_both}


def _next_losses(right: RecordedRun, written: Outputs | None) -> list[Loss]:
    """Return what a written file loses on its next input; nothing once the file has stopped."""
    return right.compare(itertools.islice(written, 1)).losses if written else []
