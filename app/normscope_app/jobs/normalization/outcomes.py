"""Normalizing for the window, redoing only what a change has touched."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from normscope import Normalization
from normscope.diagnosis.accuracy import Accuracy, Reference, exact_settings
from normscope.diagnosis.trials import Trials
from normscope.formats import Array
from normscope.kernels import choose
from normscope.kernels.protocol import Backend
from normscope.loading.inputs import Inputs
from normscope.loading.tensors import Tensor
from normscope.normalization.activations import ACTIVATIONS
from normscope.normalization.pipeline import Moments, Pipeline, what_moments_depend_on
from normscope.normalization.problem import Normalized, Problem
from normscope.normalization.run import downloaded, suits_gpu
from normscope.normalization.sets import LabelSets
from normscope.running.memo import Memo
from normscope.warmup import stand_in
from normscope_app.jobs.context import JobContext, Progress, describe
from normscope_app.jobs.superpixels.segmentations import Segmentations
from normscope_app.state.state import State


@dataclass(frozen=True, eq=False)
class NormalizationOutcome:
    """A result, held against its reference. `data` changes whenever an array that went in does."""

    tensor: Tensor
    parameters: dict[str, Tensor]
    data: object
    trials: Trials
    result: Normalized
    accuracy: Accuracy
    ran: str


class Outcomes:
    """Keeps the current and the pinned outcome. A state must be prepared before it is asked for."""

    def __init__(self, context: JobContext) -> None:
        self._context = context
        self._current = _IncrementalNormalizer(context.inputs)
        self._pinned = _IncrementalNormalizer(context.inputs)

    def prepare(self, state: State) -> Iterator[Progress]:
        """Wait for the kernels and the superpixels that a state needs."""
        yield from self._context.kernels(*kernels_for(state.settings.normalization))
        if state.settings.preprocessing.per_superpixel:
            yield from self._context.cache(Segmentations).work_on(state)

    def can_do_without_kernels(self, state: State) -> bool:
        """Return whether the kernels are still far off, and NumPy would be done sooner."""
        return (
            self._context.warmup.is_far_off(kernels_for(state.settings.normalization))
            and not state.settings.preprocessing.per_superpixel
            and stand_in.is_quick(self._context.inputs.problems.problem(state.spec, None))
        )

    def current(self, state: State) -> NormalizationOutcome:
        return self._current.of(state, self.labels(state))

    def kept_moments(self, state: State) -> tuple[Problem, Moments, Moments] | None:
        """Return a new state's problem, with its moments and its exact ones if both are at hand."""
        return None if state.settings.preprocessing.per_superpixel else self._current.kept(state)

    def pinned(self, state: State) -> NormalizationOutcome:
        return self._pinned.of(state, self.labels(state))

    def labels(self, state: State) -> LabelSets | None:
        if not state.settings.preprocessing.per_superpixel:
            return None
        segments = self._context.cache(Segmentations).of(state).segments
        return self._context.inputs.images.label_sets(state.spec, segments)


def kernels_for(settings: Normalization) -> list[str]:
    """Return the groups of kernels that a frame needs."""
    welford = ["welford"] if settings.variance == "welford" else []
    curves = ["curves"] if ACTIVATIONS[settings.activation].curve else []
    return ["sums", "pictures", "values", *welford, *curves]


def _outcome_key(state: State, data: object) -> object:
    return data, state.settings.normalization, *state.spec.uniform_parameters.items(), state.backend


def _moment_keys(
    data: object, problem: Problem, exact: Problem, backend: Backend
) -> tuple[object, object]:
    """Return the keys under which a problem's moments, and its exact ones, are kept."""
    return (data, what_moments_depend_on(problem), backend), (data, what_moments_depend_on(exact))


class _IncrementalNormalizer:
    """Keeps the latest outcome, and the moments that the next one may be able to use."""

    def __init__(self, inputs: Inputs) -> None:
        self._inputs = inputs
        self._latest: Memo[NormalizationOutcome] = Memo()
        self._resident: Memo[Array] = Memo()
        self._moments: Memo[Moments] = Memo()
        self._exact_moments: Memo[Moments] = Memo()

    def of(self, state: State, labels: LabelSets | None) -> NormalizationOutcome:
        tensor, given, data = self._arrays(state, labels)
        compute = partial(self._compute, state, tensor, given, labels, data)
        return self._latest(_outcome_key(state, data), compute)

    def kept(self, state: State) -> tuple[Problem, Moments, Moments] | None:
        *_, data = self._arrays(state, None)
        if _outcome_key(state, data) in self._latest:
            return None
        problem = self._inputs.problems.problem(state.spec, None)
        exact = problem.with_settings(exact_settings(problem.settings))
        backend = choose(state.backend, suits_gpu(problem))
        key, exact_key = _moment_keys(data, problem, exact, backend)
        if key not in self._moments or exact_key not in self._exact_moments:
            return None
        return problem, self._moments(key, Moments), self._exact_moments(exact_key, Moments)

    def _arrays(
        self, state: State, labels: LabelSets | None
    ) -> tuple[Tensor, dict[str, Tensor], object]:
        """Return the input, the parameters, and a key that changes whenever any array does."""
        tensor = self._inputs.problems.preprocessed(state.spec)
        parameters = state.parameters
        given = {
            role: self._inputs.files.other(source) for role, source in parameters.given.items()
        }
        return tensor, given, (tensor, labels, parameters.axis, *given.items())

    def _compute(
        self,
        state: State,
        tensor: Tensor,
        given: dict[str, Tensor],
        labels: LabelSets | None,
        data: object,
    ) -> NormalizationOutcome:
        problem = self._inputs.problems.problem(state.spec, labels)
        exact = problem.with_settings(exact_settings(problem.settings))
        backend = choose(state.backend, suits_gpu(problem))
        key, exact_key = _moment_keys(data, problem, exact, backend)
        started = time.perf_counter()
        resident = self._resident((tensor, backend), lambda: backend.upload(tensor.floats))
        pipeline = Pipeline(
            replace(problem, values=resident.reshape(problem.values.shape)), backend
        )
        result = downloaded(pipeline.finish(self._moments(key, pipeline.moments)), backend)
        ran = describe(backend, time.perf_counter() - started)
        exact_moments = self._exact_moments(exact_key, lambda: Reference(exact).moments)
        reference = Reference(exact, exact_moments)
        accuracy = reference.compare(result.output, problem.formats.output)
        return NormalizationOutcome(
            tensor, given, data, Trials(problem, reference), result, accuracy, ran
        )
