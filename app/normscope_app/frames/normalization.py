"""The three pictures of the normalization lab, and its histograms."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from normscope import InputError, Normalization
from normscope.arrays import describe_shape, label_array
from normscope.diagnosis.accuracy import Reference
from normscope.diagnosis.sweep import measure
from normscope.normalization.sets import LabelSets
from normscope.pictures.picture import Picture
from normscope.pictures.planes import Plane
from normscope.pictures.scales import Histogram, levels_of, sample_positions
from normscope.pictures.viewport import Viewport
from normscope.superpixels.color import as_image
from normscope_app.frames.outcomes import Outcome, Outcomes
from normscope_app.frames.painter import Painter
from normscope_app.frames.segmentations import Segmentations
from normscope_app.frames.workshop import Pixels, Progress, Workshop
from normscope_app.inputs import Tensor
from normscope_app.memo import Memo
from normscope_app.state import Levels, State
from normscope_app.wording import number


@dataclass(frozen=True, eq=False)
class NormalizationFrame:
    """All that the lab shows for one state."""

    state: State
    outcome: Outcome
    plane: Plane
    pictures: tuple[Picture, Picture, Picture]
    levels: tuple[Levels, Levels]
    histograms: tuple[Histogram, Histogram]
    broken: int

    def probe(self, index: tuple[int, ...]) -> tuple[tuple[int, ...], str]:
        """The index, narrowed to the worst channel of a colour, and the values there in words."""
        outcome, color = self.outcome, self.plane.color
        indices = (
            [index]
            if color is None
            else [(*index[:color], c, *index[color + 1 :]) for c in range(3)]
        )
        positions = np.ravel_multi_index(tuple(np.transpose(indices)), self.plane.tensor_shape)
        error = outcome.accuracy.error.take(positions)
        values = {
            "in": outcome.tensor.floats.take(positions),
            "out": outcome.result.output.take(positions),
            "right": outcome.trials.reference.at(positions),
        }
        digits = 7 if color is None else 4
        where = ", ".join(":" if axis == color else str(i) for axis, i in enumerate(index))
        texts = (
            f"{name} {' '.join(number(v, digits) for v in each)}" for name, each in values.items()
        )
        worst = int(np.argmax(np.abs(error)))
        return indices[worst], "    ".join(
            [f"[{where}]", *texts, f"error {number(error[worst], 2)}"]
        )


class NormalizationFrames:
    """Makes frames on the worker thread."""

    def __init__(self, workshop: Workshop, segmentations: Segmentations) -> None:
        self._workshop, self._segmentations = workshop, segmentations
        self._outcomes, self._pinned = Outcomes(workshop.inputs), Outcomes(workshop.inputs)
        self._label_sets: Memo[LabelSets] = Memo(2)
        self._input: Memo[tuple[Levels, Histogram]] = Memo()
        self._input_picture: Memo[Picture] = Memo()
        self._output_levels: Memo[Levels] = Memo()

    def make(self, state: State, pixels: Pixels) -> Iterator[Progress | NormalizationFrame]:
        pinned = state.as_pinned
        for each in filter(None, (pinned, state)):
            yield from self.prepare(each)
        behind = self._pinned.of(pinned, self._labels(pinned)) if pinned else None
        yield self._frame(state, self.outcome(state), behind, pixels)

    def prepare(self, state: State) -> Iterator[Progress]:
        """Wait for the kernels and the superpixels that a state needs."""
        welford = ["welford"] * (state.settings.normalization.variance == "welford")
        yield from self._workshop.kernels("sums", "pictures", "values", *welford)
        if state.settings.feed.per_superpixel:
            yield from self._segmentations.work_on(state)

    def outcome(self, state: State) -> Outcome:
        """The result of a state that has been prepared."""
        return self._outcomes.of(state, self._labels(state))

    def measure(self, state: State) -> tuple[float, float]:
        """The error and the share of broken sets of a prepared state, for a cell of the sweep."""
        return measure(self._workshop.inputs.problem(state, self._labels(state)), state.backend)

    def _labels(self, state: State) -> LabelSets | None:
        if not state.settings.feed.per_superpixel:
            return None
        segments, stored = (
            self._segmentations.of(state).segments,
            self._workshop.inputs.fed(state).stored,
        )
        if as_image(stored).shape != stored.shape:
            raise InputError("per superpixel: the input must be H x W or H x W x C")
        shape = stored.shape
        return self._label_sets(
            segments, lambda: LabelSets(shape, label_array(segments.labels, shape))
        )

    def _frame(
        self, state: State, outcome: Outcome, pinned: Outcome | None, pixels: Pixels
    ) -> NormalizationFrame:
        view, tensor, output = state.view, outcome.tensor, outcome.result.output
        plane = Plane.through(
            tensor.layout, view.axes, view.index, color=view.color, patches=view.patches
        )
        square = plane.patches or (tensor.layout.is_picture and view.axes is None)
        viewport = Viewport.showing(plane.shape, view.zoom, pixels, square)
        input_levels, input_histogram = self._input(tensor, lambda: _input_summary(tensor))
        levels = view.levels or (input_levels, self._steady_levels(outcome))
        painter = Painter(self._workshop, plane, viewport, has_axes=not square)
        first = self._input_picture(
            (tensor, plane, viewport, levels[0]),
            lambda: painter.values(
                f"Input · {describe_shape(output.shape)} · {tensor.dtype}", tensor.floats, levels[0]
            ),
        )
        second = painter.values(
            f"Output · {outcome.trials.problem.formats.output.name}", output, levels[1]
        )
        if pinned:
            second = painter.compared(second, output, pinned.result.output, view.compare)
        if state.device_output:
            device = self._workshop.inputs.device_output(state)
            third = painter.residual(output, device, levels[1])
        else:
            third = painter.errors(outcome, view.error, levels[1])
        histogram = Histogram.of(output.take(sample_positions(output.size)), *_wider(levels[1]))
        broken = int(np.count_nonzero(outcome.accuracy.broken))
        pictures, histograms = (first, second, third), (input_histogram, histogram)
        return NormalizationFrame(state, outcome, plane, pictures, levels, histograms, broken)

    def _steady_levels(self, outcome: Outcome) -> Levels:
        """Levels that ignore epsilon, formats and activation, whose effects they would hide."""
        reference = outcome.trials.reference
        settings = reference.problem.settings
        eps = Normalization().eps if settings.operator == "running" else 0.0
        plain = Normalization(
            operator=settings.operator, axes=settings.axes, groups=settings.groups, eps=eps
        )

        def compute() -> Levels:
            unhindered = Reference(reference.problem.with_settings(plain), reference.moments)
            values = unhindered.at(sample_positions(reference.problem.values.size))
            low, high = levels_of(values)
            return min(low, 0.0), max(high, 0.0)

        return self._output_levels((outcome.data, plain), compute)


def _input_summary(tensor: Tensor) -> tuple[Levels, Histogram]:
    values = tensor.floats.take(sample_positions(tensor.floats.size))
    if tensor.layout.is_picture and tensor.stored.dtype == np.uint8:
        return (0.0, 255.0), Histogram.of(values, 0, 256, bins=64)
    levels = levels_of(values)
    return levels, Histogram.of(values, *levels)


def _wider(levels: Levels) -> Levels:
    margin = (levels[1] - levels[0]) / 10
    return levels[0] - margin, levels[1] + margin
