"""The pictures of the normalization lab, and its histograms."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from normscope import Normalization
from normscope.arrays import describe_shape
from normscope.diagnosis.accuracy import ExactTerms, Reference, exact_settings
from normscope.diagnosis.worked_example import WorkedExample, is_small, worked_example
from normscope.formats import Array
from normscope.formats.numerals import number
from normscope.formats.prose import spoken
from normscope.kernels import Fallback, standing_in
from normscope.loading.tensors import Tensor
from normscope.normalization.gradients import gradients_of
from normscope.normalization.kinds import set_noun
from normscope.normalization.pipeline import activation_bounds
from normscope.normalization.run import solve_on
from normscope.pictures.picture import Picture
from normscope.pictures.planes import Plane
from normscope.pictures.scales import Histogram, levels_of, sample_positions
from normscope.pictures.viewport import Viewport
from normscope.running.memo import Memo
from normscope.warmup.stand_in import STAND_IN
from normscope_app.jobs.context import JobContext, Pixels, Progress
from normscope_app.jobs.job import Channel, Pause, errors_of_the_pin, job, with_fallback
from normscope_app.jobs.normalization.blank import why_blank
from normscope_app.jobs.normalization.outcomes import NormalizationOutcome, Outcomes
from normscope_app.jobs.normalization.painter import (
    Painter,
    errors_of_sample,
    output_title,
    repainted,
)
from normscope_app.jobs.normalization.previews import (
    NormalizationPreview,
    ScreenSample,
    can_preview,
)
from normscope_app.state.state import Levels, State

_LEAST_ERROR = 1e-5
"""Errors below this share of the output's colour scale get no picture unless one is asked for."""
_PAUSE = 0.003
_PAUSE_A_VALUE = 1.2e-9
"""The seconds between a preview and the exact frame: about half of what that holds a drag up."""


@dataclass(frozen=True, eq=False)
class NormalizationFrame:
    """All that the lab shows for one state.

    Attributes:
        pictures: The input; the output or the exact result; and the error. None is not on show.
        noun: What a set is, such as "row".
        why_blank: Why the output is all one colour, if it is.
        example: The arithmetic step by step, if the input is small enough for that.
    """

    state: State
    outcome: NormalizationOutcome
    plane: Plane
    pictures: tuple[Picture, Picture | None, Picture | None]
    levels: tuple[Levels, Levels]
    histograms: tuple[Histogram, Histogram]
    broken: int
    device: Tensor | None
    pinned: NormalizationOutcome | None
    gradient: Array | None
    noun: str
    why_blank: str
    example: WorkedExample | None

    @property
    def lacks_derivative(self) -> bool:
        """Whether a constant set has left NaN in the gradient."""
        problem = self.outcome.trials.problem
        variance = self.outcome.trials.reference.moments.variance
        is_outside = problem.settings.eps_at == "outside" and problem.operator.has_own_squares
        return (
            self.gradient is not None and is_outside and variance is not None and not variance.all()
        )

    def terms_at(self, index: tuple[int, ...]) -> tuple[ExactTerms, float]:
        """Return the exact numbers that make the value at an index, and the output there."""
        position = int(np.ravel_multi_index(index, self.plane.tensor_shape))
        output = float(self.outcome.result.output.take(position))
        return self.outcome.trials.reference.terms_at(position), output

    def probe(self, index: tuple[int, ...]) -> tuple[tuple[int, ...], str]:
        """Return the index, narrowed to a colour's worst channel, and its values in words."""
        outcome = self.outcome
        color = self.plane.color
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
        values |= {"pinned": self.pinned.result.output.take(positions)} if self.pinned else {}
        values |= {} if self.gradient is None else {"gradient": self.gradient.take(positions)}
        digits = 7 if color is None else 4
        where = ", ".join(":" if axis == color else str(i) for axis, i in enumerate(index))
        texts = (
            f"{name} {' '.join(number(v, digits) for v in each)}" for name, each in values.items()
        )
        worst = int(np.argmax(np.abs(error)))
        heading = f" {outcome.tensor.headings[index[-1]]}" if outcome.tensor.headings else ""
        return indices[worst], "    ".join(
            [f"[{where}]{heading}", *texts, f"error {number(error[worst], 2)}"]
        )


@job(Channel.FRAME)
def make_frames(
    context: JobContext, state: State, pixels: Pixels, misfits: tuple[int, ...] = ()
) -> Iterator[Progress | Fallback | Pause | NormalizationPreview | NormalizationFrame]:
    """Yield the frames of a state.

    `misfits` are the sets to mark on the residual against a device.
    """
    return with_fallback(
        state, partial(context.cache(_FrameMaker).make, pixels=pixels, misfits=misfits)
    )


class _LastFrame(NamedTuple):
    frame: NormalizationFrame
    pixels: Pixels


class _FrameMaker:
    """Keeps the parts of the latest frame that the next one may share."""

    def __init__(self, context: JobContext) -> None:
        self._context = context
        self._input: Memo[tuple[Levels, Histogram]] = Memo()
        self._input_picture: Memo[Picture] = Memo()
        self._gradients: Memo[Array] = Memo()
        self._exact: Memo[Array] = Memo()
        self._output_levels: Memo[Levels] = Memo()
        self._samples: Memo[ScreenSample] = Memo()
        self._last: _LastFrame | None = None

    def make(
        self, state: State, pixels: Pixels, misfits: tuple[int, ...]
    ) -> Iterator[Progress | Pause | NormalizationPreview | NormalizationFrame]:
        outcomes = self._context.cache(Outcomes)
        pinned = state.as_pinned
        if not pinned and outcomes.can_do_without_kernels(state):
            with standing_in(STAND_IN):
                frame = self._frame(state, outcomes.current(state), None, pixels, misfits)
            yield frame
            return
        yield from outcomes.prepare(state)
        if preview := self._preview(state, pixels):
            yield preview
            size = self._context.inputs.problems.preprocessed(state.spec).stored.size
            yield Pause(_PAUSE + _PAUSE_A_VALUE * size)
        self._last = None
        current = outcomes.current(state)
        behind = None
        if pinned:
            with errors_of_the_pin():
                yield from outcomes.prepare(pinned)
                behind = outcomes.pinned(pinned)
        frame = self._frame(state, current, behind, pixels, misfits)
        self._last = _LastFrame(frame, pixels)
        yield frame

    def _preview(self, state: State, pixels: Pixels) -> NormalizationPreview | None:
        """Return a preview, if only settings have changed that leave the moments as they are."""
        if self._last is None or state.pinned or state.device_output:
            return None
        last = self._last.frame
        is_same_view = last.state.view == state.view and self._last.pixels == pixels
        if not is_same_view or last.gradient is not None or state.view.output == "exact":
            return None
        if not (kept := self._context.cache(Outcomes).kept_moments(state)):
            return None
        problem, moments, exact_moments = kept
        if not can_preview(problem, last.plane):
            return None
        first, second, third = last.pictures
        key = last.outcome.tensor, problem.sets, last.plane, first.viewport
        sample = self._samples(key, lambda: ScreenSample(problem, last.plane, first.viewport))
        output = sample.output(problem, moments)
        second = second and repainted(second, f"Preview · {output_title(problem)}", output)
        if third:
            right = sample.output(
                problem.with_settings(exact_settings(problem.settings)), exact_moments
            )
            errors = errors_of_sample(output, right, state.view.error, problem.formats.output)
            third = repainted(third, f"Preview · {third.title}", errors)
        histogram = Histogram.of(output[::3, ::5], *_wider(last.levels[1]))
        bounds = activation_bounds(problem.settings, problem.formats.output)
        return NormalizationPreview(
            state, (first, second, third), (last.histograms[0], histogram), bounds
        )

    def _frame(
        self,
        state: State,
        outcome: NormalizationOutcome,
        pinned: NormalizationOutcome | None,
        pixels: Pixels,
        misfits: tuple[int, ...],
    ) -> NormalizationFrame:
        view = state.view
        tensor = outcome.tensor
        output = outcome.result.output
        plane = Plane.through(
            tensor.layout, view.axes, view.index, color=view.color, patches=view.patches
        )
        square = plane.patches or (tensor.layout.is_picture and view.axes is None)
        viewport = Viewport.showing(plane.shape, view.zoom, pixels, square)
        input_levels, input_histogram = self._input(tensor, lambda: _input_summary(tensor))
        levels = view.levels or (input_levels, self._steady_levels(outcome))
        painter = Painter(self._context.color_maps, plane, viewport, not square, tensor.headings)
        first = self._input_picture(
            (tensor, plane, viewport, levels[0]),
            lambda: painter.values(_input_title(state, tensor), tensor.floats, levels[0]),
        )
        noun = noun_of(state, tensor)
        second = None
        third = None
        if view.output == "exact":
            exact = self._exact(outcome, lambda: _exact_output(outcome))
            second = painter.values("Exact output", exact, levels[1])
        elif view.output != "error":
            second = painter.output(outcome, levels[1], noun)
            second = painter.compared(second, output, pinned, view.compare) if pinned else second
        gradient = None
        if _shows_third(state, outcome, levels[1]):
            if view.error == "gradient" and not state.device_output:
                gradient = self._gradients(outcome, lambda: _input_gradient(outcome))
                third = painter.gradient(gradient)
            else:
                third = self._errors(painter, state, (outcome, pinned), levels[1], misfits)
        sample = output.take(sample_positions(output.size))
        broken = int(np.count_nonzero(outcome.accuracy.broken))
        return NormalizationFrame(
            state=state,
            outcome=outcome,
            plane=plane,
            pictures=(first, second, third),
            levels=levels,
            histograms=(input_histogram, Histogram.of(sample, *_wider(levels[1]))),
            broken=broken,
            device=self._context.inputs.files.other(state.device_output)
            if state.device_output
            else None,
            pinned=pinned,
            gradient=gradient,
            noun=noun,
            why_blank="" if broken else why_blank(outcome, sample, levels[1], noun),
            example=self._example(state, outcome),
        )

    def _example(self, state: State, outcome: NormalizationOutcome) -> WorkedExample | None:
        """Work out a small input, unless there is more to show than its own arithmetic."""
        is_compared = state.pinned or state.device_output
        is_plain = not (state.parameters.joined or state.settings.preprocessing.per_superpixel)
        if is_compared or not is_plain or not is_small(outcome.tensor.layout.shape):
            return None
        typed = self._context.inputs.problems.edited(state.spec).floats
        return worked_example(outcome.trials, typed, outcome.result.output)

    def _errors(
        self,
        painter: Painter,
        state: State,
        outcomes: tuple[NormalizationOutcome, NormalizationOutcome | None],
        levels: Levels,
        misfits: tuple[int, ...],
    ) -> Picture:
        """Return the error of the current outcome, over that of the pinned one if there is one."""
        outcome, pinned = outcomes
        view = state.view
        if state.device_output:
            device = self._context.inputs.problems.device_output(state.device_output, state.spec)
            return painter.residual(outcome, device, levels, misfits)
        picture = painter.errors(outcome, view.error, levels)
        if pinned and view.compare != "difference":
            return replace(picture, behind=painter.errors(pinned, view.error, levels).rgba)
        return picture

    def _steady_levels(self, outcome: NormalizationOutcome) -> Levels:
        """Return colour levels that ignore epsilon, formats, activation, weight and bias."""
        reference = outcome.trials.reference
        settings = reference.problem.settings
        eps = 0.0 if reference.problem.operator.is_scale_invariant else Normalization().eps
        plain = Normalization(
            operator=settings.operator, axes=settings.axes, groups=settings.groups, eps=eps
        )

        def compute() -> Levels:
            uniform: dict[str, Any] = {
                r: None for r in ("weight", "bias") if r not in outcome.parameters
            }
            problem = replace(reference.problem.with_settings(plain), **uniform)
            unhindered = Reference(problem, reference.moments)
            values = unhindered.at(sample_positions(reference.problem.values.size))
            low, high = levels_of(values)
            return min(low, 0.0), max(high, 0.0)

        return self._output_levels((outcome.data, plain), compute)


def _input_title(state: State, tensor: Tensor) -> str:
    """Return the input's shape and type. A gain or an offset stands in the place of the type."""
    gain = state.settings.preprocessing.gain
    offset = state.settings.preprocessing.offset
    changes = [f"times {number(gain)}"] if gain != 1 else []
    changes += [f"plus {number(offset)}"] if offset else []
    kind = ", ".join(changes) or spoken(tensor.dtype)
    return f"Input · {describe_shape(tensor.layout.shape)} · {kind}"


def _shows_third(state: State, outcome: NormalizationOutcome, levels: Levels) -> bool:
    if state.view.output != "both":
        return state.view.output == "error"
    is_asked_for = state.device_output or state.pinned or state.view.error != "absolute"
    is_slight = outcome.accuracy.worst.max() < _LEAST_ERROR * max(map(abs, levels))
    return bool(is_asked_for or outcome.accuracy.broken.any() or not is_slight)


def _exact_output(outcome: NormalizationOutcome) -> Array:
    return solve_on("cpu", outcome.trials.reference.problem).output


def noun_of(state: State, tensor: Tensor) -> str:
    """Return what the values that share a mean are called in this state."""
    if state.settings.preprocessing.per_superpixel:
        return "set"
    return set_noun(tensor.layout, state.settings.normalization)


def _input_gradient(outcome: NormalizationOutcome) -> Array:
    """Return the input's gradient for a fixed random one at the output.

    An even one would give zeros.
    """
    upstream = np.random.default_rng(0).standard_normal(outcome.result.output.shape, np.float32)
    return gradients_of(outcome.trials.problem, upstream).input


def _input_summary(tensor: Tensor) -> tuple[Levels, Histogram]:
    values = tensor.floats.take(sample_positions(tensor.floats.size))
    if tensor.layout.is_picture and tensor.stored.dtype == np.uint8:
        return (0.0, 255.0), Histogram.of(values, 0, 256, bins=64)
    levels = levels_of(values)
    return levels, Histogram.of(values, *levels)


def _wider(levels: Levels) -> Levels:
    margin = (levels[1] - levels[0]) / 10
    return levels[0] - margin, levels[1] + margin
