"""The layers of the small networks. Each keeps what its backward pass needs of the last batch."""

from dataclasses import replace
from typing import Literal, Protocol

import numpy as np

from normscope.formats import Array, Format
from normscope.kernels import round_values
from normscope.normalization.gradients import gradients_of
from normscope.normalization.operators import OPERATORS
from normscope.normalization.problem import Normalized, Problem
from normscope.normalization.run import normalize
from normscope.normalization.settings import Normalization
from normscope.normalization.slopes import activated, through_activation
from normscope.training.settings import WIDTH

Mode = Literal["learning", "evaluation", "training"]
"""How a layer runs. Only "learning" keeps anything; "training" is a test without `eval()`."""

BATCH_AXIS = -2
UNIT_AXIS = -1
_FORGETTING = 0.1
"""The share that a batch has in the running statistics, as in PyTorch."""


class Layer(Protocol):
    """A step of a network. `gradients` has an entry for each of its `parameters`."""

    parameters: dict[str, Array]
    gradients: dict[str, Array]

    def forward(self, x: Array, mode: Mode) -> Array:
        """Return the output for points that are rows."""

    def backward(self, g: Array) -> Array:
        """Note the parameters' gradients and return the input's, given that of the output."""


class Dense:
    """A matrix and an offset.

    Attributes:
        output: What the layer made of the last batch.
        of_output: The gradient of that output, as it was stored.
        lost: The share of that gradient's nonzero values which became zero when they were stored.
    """

    def __init__(self, matrix: Array, offset: Array, stored_in: Format | None) -> None:
        self.parameters = {"matrix": matrix.copy(), "offset": offset.copy()}
        self.gradients: dict[str, Array] = {}
        self._stored_in = stored_in
        self._input = self.output = self.of_output = np.zeros(1)
        self.lost = 0.0

    def forward(self, x: Array, mode: Mode) -> Array:
        y = x @ self.parameters["matrix"] + self.parameters["offset"]
        if mode == "learning":
            self._input = x
            self.output = y
        return y

    def backward(self, g: Array) -> Array:
        if self._stored_in:
            before = np.count_nonzero(g)
            g = round_values(g, self._stored_in)
            self.lost = float(1 - np.count_nonzero(g) / before) if before else 1.0
        self.of_output = g
        self.gradients = {"matrix": self._input.T @ g, "offset": g.sum(axis=0)}
        return g @ self.parameters["matrix"].T


class ActivationLayer:
    """ReLU, GELU or SiLU."""

    def __init__(self, settings: Normalization) -> None:
        self.parameters: dict[str, Array] = {}
        self.gradients: dict[str, Array] = {}
        self._settings = settings
        self._input = np.zeros(1)

    def forward(self, x: Array, mode: Mode) -> Array:
        if mode == "learning":
            self._input = x
        return activated(x, self._settings)

    def backward(self, g: Array) -> Array:
        return through_activation(g, self._input, self._settings)


class Norm:
    """normscope's own normalization, with a learned weight and bias.

    Attributes:
        running: The running mean and variance of a batch norm; empty for other norms.
        input: The last batch, as it came in.
        result: What the layer made of that batch.
    """

    result: Normalized

    def __init__(self, settings: Normalization) -> None:
        self.settings = settings
        self._as_evaluated = replace(settings, operator="running")
        self.parameters = {"weight": np.ones(WIDTH)}
        if OPERATORS[settings.operator].has_mean:
            self.parameters["bias"] = np.zeros(WIDTH)
        self.gradients: dict[str, Array] = {}
        is_batch_norm = settings.axes == (BATCH_AXIS,)
        self.running = {"mean": np.zeros(WIDTH), "var": np.ones(WIDTH)} if is_batch_norm else {}
        self.input = np.zeros(1)
        self._problem: Problem | None = None

    def forward(self, x: Array, mode: Mode) -> Array:
        given = self.running if mode == "evaluation" else {}
        settings = self._as_evaluated if given else self.settings
        # The input stage would round to fp32 anyway, and the fastest kernels take only that type.
        is_tested_in_fp32 = mode != "learning" and settings.precision.uniform == "fp32"
        rounded = x.astype(np.float32) if is_tested_in_fp32 else x
        result = normalize(rounded, settings, **self.parameters, **given, backend="cpu")
        if mode == "learning":
            self.input = x
            self.result = result
        return result.output.astype(np.float64, copy=False)

    def backward(self, g: Array) -> Array:
        # The problem is checked once. Its parameters are the layer's own arrays.
        problem = self._problem = self._problem or Problem.of(
            self.input, self.settings, **self.parameters, dtype_name=None
        )
        found = gradients_of(replace(problem, values=self.input.reshape(problem.values.shape)), g)
        self.gradients = {role: getattr(found, role) for role in self.parameters}
        return found.input

    def remember_batch(self) -> None:
        """Take the last batch into the running statistics, if the layer keeps any."""
        if self.running:
            mean = self.result.mean
            variance = self.result.variance
            size = len(self.input)
            assert mean is not None
            assert variance is not None
            self.running["mean"] += _FORGETTING * (mean[0] - self.running["mean"])
            unbiased = variance[0] * (size / (size - 1))
            self.running["var"] += _FORGETTING * (unbiased - self.running["var"])


class Block:
    """Layers that the charts show as one: a `branch`, perhaps a skip around it, and more `after`.

    Attributes:
        dense: The first matrix of the branch.
        norm: The block's normalization, if it has one.
        output: What the block handed on of the last batch.
    """

    def __init__(
        self, branch: list[Layer], *, is_residual: bool = False, after: Layer | None = None
    ) -> None:
        self._branch = branch
        self._is_residual = is_residual
        self._after = after
        self.layers = [*branch, after] if after else branch
        self.dense = next(each for each in self.layers if isinstance(each, Dense))
        self.norm = next((each for each in self.layers if isinstance(each, Norm)), None)
        self.output = np.zeros(1)

    def forward(self, x: Array, mode: Mode) -> Array:
        y = x
        for layer in self._branch:
            y = layer.forward(y, mode)
        y = x + y if self._is_residual else y
        y = self._after.forward(y, mode) if self._after else y
        if mode == "learning":
            self.output = y
        return y

    def backward(self, g: Array) -> Array:
        skipped = g = self._after.backward(g) if self._after else g
        for layer in reversed(self._branch):
            g = layer.backward(g)
        return skipped + g if self._is_residual else g
