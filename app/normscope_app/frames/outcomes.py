"""Normalizing for the window, redoing only what a change has touched."""

import time
from dataclasses import dataclass, replace

from normscope.backends import choose
from normscope.diagnosis.accuracy import Accuracy, Reference, exact_settings
from normscope.diagnosis.trials import Trials
from normscope.formats import Array
from normscope.normalization.pipeline import Moments, Pipeline, what_moments_depend_on
from normscope.normalization.problem import Normalized
from normscope.normalization.run import downloaded, suits_gpu
from normscope.normalization.sets import LabelSets
from normscope_app.frames.workshop import describe
from normscope_app.inputs import Inputs, Tensor
from normscope_app.memo import Memo
from normscope_app.state import State


@dataclass(frozen=True, eq=False)
class Outcome:
    """A result, held against its reference. `data` changes whenever an array that went in does."""

    tensor: Tensor
    data: object
    trials: Trials
    result: Normalized
    accuracy: Accuracy
    ran: str


class Outcomes:
    """Keeps the latest outcome, and the moments that the next one may be able to use."""

    def __init__(self, inputs: Inputs) -> None:
        self._inputs = inputs
        self._latest: Memo[Outcome] = Memo()
        self._resident: Memo[Array] = Memo()
        self._moments: Memo[Moments] = Memo()
        self._exact_moments: Memo[Moments] = Memo()

    def of(self, state: State, labels: LabelSets | None) -> Outcome:
        tensor, parameters = self._inputs.fed(state), state.parameters
        given = {role: self._inputs.other(source) for role, source in parameters.given.items()}
        data = tensor, labels, parameters.axis, *given.items()
        key = data, state.settings.normalization, state.backend
        return self._latest(key, lambda: self._compute(state, tensor, labels, data))

    def _compute(
        self, state: State, tensor: Tensor, labels: LabelSets | None, data: object
    ) -> Outcome:
        problem = self._inputs.problem(state, labels)
        backend, started = choose(state.backend, suits_gpu(problem)), time.perf_counter()
        resident = self._resident((tensor, backend), lambda: backend.upload(tensor.floats))
        pipeline = Pipeline(
            replace(problem, values=resident.reshape(problem.values.shape)), backend
        )
        key: object = data, what_moments_depend_on(problem), backend
        result = downloaded(pipeline.finish(self._moments(key, pipeline.moments)), backend)
        ran = describe(backend, time.perf_counter() - started)
        exact = problem.with_settings(exact_settings(problem.settings))
        key = data, what_moments_depend_on(exact)
        reference = Reference(exact, self._exact_moments(key, lambda: Reference(exact).moments))
        accuracy = reference.compare(result.output, problem.formats.output)
        return Outcome(tensor, data, Trials(problem, reference), result, accuracy, ran)
