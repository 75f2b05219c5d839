"""The operations that may explain a failure, and the regions that would cure them."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import NamedTuple

from normscope.diagnosis.report import Report
from normscope.models.facts.assessment import CauseKind
from normscope.models.facts.operations import Keys, NarrowDevice, Operation, OperationTrace

LEAST_ERROR = 0.01
"""An operation is a suspect only if by itself it errs by this share."""
_STEPS = 4
"""A suspect must also err by so many steps of the format."""
_STEPS_OF_SLIGHT_ERROR = 2
_NEAR_UNDERFLOW = 16
_STEPS_TO_SOFTMAX = 4
_MATRIX = "mm|bmm|addmm|baddbmm|matmul|gemm|einsum"
_IN_WORDS = {
    _MATRIX: "the results of a matrix product",
    "conv.*": "the results of a convolution",
    "add|sub": "the sums",
    "mul": "the products",
    "div|reciprocal": "the quotients",
    "pow|square": "the powers",
    "exp|exp2|expm1|softplus|reducelogsumexp": "the exponentials",
    ".*attention.*": "the attention scores",
    "(var|std)(_mean)?|.*norm(alization)?|reduce(l2|sumsquare)|.*dist.*|hypot": "the squares",
    "lstm|gru|rnn|mkldnn_rnn_layer": "the gates",
    "sin|cos": "the angles",
    "(reduce)?(sum|mean)|cumsum|.*av(erage|g_)pool.*": "the totals",
}


class Suspect(NamedTuple):
    """An operation that goes wrong by itself, by its position in the trace."""

    position: int
    kind: CauseKind
    peak: float
    is_layer: bool = False
    is_decision: bool = False


class Suspects:
    """The suspects of one trace on one device, given the reports on its layers."""

    def __init__(
        self,
        trace: OperationTrace,
        device: NarrowDevice,
        own_wide: Keys,
        reports: Mapping[str, Report],
    ) -> None:
        self.trace = trace
        self._device = device
        self._own_wide = own_wide
        self._reports = reports
        self._readers: dict[int, list[int]] = defaultdict(list)
        self._in_layer: dict[str | None, list[int]] = defaultdict(list)
        for index, operation in enumerate(trace.operations):
            self._in_layer[operation.layer].append(index)
            for value in operation.inputs:
                self._readers[value].append(index)

    def groups(self, with_slight_errors: bool = False) -> list[list[Suspect]]:
        """Return the suspects, together with their likes in the model's other blocks."""
        step = 2.0**-self._device.format.fraction_bits
        usual = max(LEAST_ERROR, _STEPS * step)
        return self._grouped(
            self._all(_STEPS_OF_SLIGHT_ERROR * step if with_slight_errors else usual)
        )

    def decisions(self) -> list[list[Suspect]]:
        """Return the decisions likewise. Any rounding before one of them may tip it over."""
        return self._grouped(
            Suspect(index, "rounding", self.trace.peak_of(each.inputs), is_decision=True)
            for index, each in enumerate(self.trace.operations)
            if each.is_decision and each.layer is None and not each.is_guard
        )

    def operation(self, suspect: Suspect) -> Operation:
        return self.trace.operations[suspect.position]

    def _grouped(self, suspects: Iterable[Suspect]) -> list[list[Suspect]]:
        found: dict[Hashable, dict[Hashable, Suspect]] = defaultdict(dict)
        for suspect in suspects:
            operation = self.operation(suspect)
            place = operation.layer if suspect.is_layer else operation.place
            name = "" if suspect.is_layer else operation.name
            group = found[re.sub(r"_?\d+", "", place or ""), name, suspect.kind]
            key = place if suspect.is_layer else operation.key
            group.setdefault((key, len(group)) if key in group else key, suspect)
        return [list(group.values()) for group in found.values()]

    def region(self, suspect: Suspect, depth: int) -> list[Operation]:
        """Return a suspect with all that must be wide for it, and its sources to this depth."""
        indices = {suspect.position}
        for _ in range(depth if suspect.kind in ("rounding", "underflow") else 0):
            if not suspect.is_layer:
                indices |= self._neighbours(indices, both_ways=suspect.kind == "underflow")
        waiting = list(indices)
        while waiting:
            operation = self.trace.operations[waiting.pop()]
            more = {i for value in self._too_large(operation.outputs) for i in self._readers[value]}
            more.update(() if operation.layer is None else self._in_layer[operation.layer])
            waiting += more - indices
            indices |= more
        return [self.trace.operations[index] for index in sorted(indices)]

    def what(self, suspect: Suspect) -> str:
        """Return words for what a suspect computes."""
        operation = self.operation(suspect)
        name = operation.name.lower().strip("_")
        if suspect.is_layer:
            return "the values of a normalization"
        words = (words for names, words in _IN_WORDS.items() if re.fullmatch(names, name))
        said = next(words, f"the results of {operation.name}")
        is_score = "matrix" in said and self._feeds_softmax(operation, _STEPS_TO_SOFTMAX)
        return "the attention scores" if is_score else said

    def _feeds_softmax(self, operation: Operation, steps: int) -> bool:
        readers = [self.trace.operations[i] for v in operation.outputs for i in self._readers[v]]
        onward = (each for each in readers if not re.fullmatch(_MATRIX, each.name.lower()))
        is_read = any("softmax" in each.name.lower() for each in readers)
        return is_read or any(steps and self._feeds_softmax(each, steps - 1) for each in onward)

    def _all(self, least_error: float) -> Iterator[Suspect]:
        is_strict = self._device.target == "strict"
        starts = self._layer_starts()
        for index, operation in enumerate(self.trace.operations):
            if is_strict and operation.layer is not None:
                suspect = self._of_layer(index, operation) if index in starts else None
            else:
                suspect = self._of(index, operation, least_error)
            if suspect:
                yield suspect

    def _layer_starts(self) -> set[int]:
        """Return the first operation of each layer."""
        return {indices[0] for layer, indices in self._in_layer.items() if layer is not None}

    def _of_layer(self, index: int, operation: Operation) -> Suspect | None:
        assert operation.layer is not None
        report = self._reports.get(operation.layer)
        if not (report and report.gravest) or self._inherits_overflow(operation):
            return None
        cause = report.gravest.cause
        kind: CauseKind = "overflow" if cause == "overflow" else "rounding"
        peak = self._device.format.largest / (min(report.headroom.values()) or 1e-300)
        return Suspect(index, "underflow" if cause == "underflow" else kind, peak, is_layer=True)

    def _of(self, index: int, operation: Operation, least_error: float) -> Suspect | None:
        narrow = self._device.format
        read = self.trace.peak_of(operation.inputs)
        made = self.trace.peak_of(operation.outputs)
        errs = operation.error > least_error
        # An operation in the model's own fp32 can still read an input or a weight that is narrow.
        is_narrow = operation.key not in self._own_wide
        is_felt = is_narrow and (errs or made > narrow.largest)
        if constants := [each.peak for each in operation.constants if each.is_stored or is_felt]:
            return Suspect(index, "constant", max(constants))
        is_strict = self._device.target == "strict"
        if is_strict and operation.inner_peak > narrow.largest:
            return Suspect(index, "overflow", operation.inner_peak)
        peak = max(read, made, operation.total if is_strict else 0)
        if peak > narrow.largest:
            is_own = is_narrow and not self._inherits_overflow(operation)
            return Suspect(index, "overflow", peak) if is_own else None
        if operation.is_guard:
            return None
        if (
            is_strict
            and (sums := operation.sums)
            and sums.error > max(least_error, operation.error)
        ):
            return Suspect(index, "accumulation", max(sums.peak, made))
        if not errs:
            return None
        sizes = (self.trace.values[each].rms for each in (*operation.inputs, *operation.outputs))
        is_faint = any(0 < size < _NEAR_UNDERFLOW * narrow.smallest_normal for size in sizes)
        is_underflow = is_faint or operation.error == float("inf")
        kind: CauseKind = "underflow" if is_underflow else "rounding"
        return Suspect(index, kind, read)

    def _inherits_overflow(self, operation: Operation) -> bool:
        makers = (self.trace.values[value].maker for value in self._too_large(operation.inputs))
        sources = (self.trace.operations[maker] for maker in makers if maker is not None)
        return any(source.key not in self._own_wide for source in sources)

    def _too_large(self, values: list[int]) -> list[int]:
        largest = self._device.format.largest
        return [value for value in values if self.trace.values[value].peak > largest]

    def _neighbours(self, indices: set[int], both_ways: bool) -> set[int]:
        operations = [self.trace.operations[index] for index in indices]
        makers = {self.trace.values[value].maker for each in operations for value in each.inputs}
        made = (value for each in operations if both_ways for value in each.outputs)
        readers = {index for value in made for index in self._readers[value]}
        return readers | {maker for maker in makers if maker is not None}
