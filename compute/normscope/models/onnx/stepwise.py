"""Arrays on which a plain NumPy formula can be watched, or rounded, after each of its steps."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from normscope.formats import Array
from normscope.models.onnx.runtime import is_narrow
from normscope.models.sums import products
from normscope.models.sums.products import RunningSums


class StepHooks(NamedTuple):
    """What happens at each step of an operator.

    Attributes:
        after: Sees the result of a step, and returns the values to go on with.
        at_sums: Sees a step's running sums and its result so far, and may return another result.
    """

    after: Callable[[Array], Array]
    at_sums: Callable[[RunningSums, Array], Array | None] | None = None

    def finished(self, result: Array, sums: Callable[[], RunningSums | None]) -> Array:
        """Return the values to go on with after a step. `sums` is called only if it is needed."""
        result = self.after(result)
        found = self.at_sums and sums()
        other = self.at_sums(found, result) if self.at_sums and found else None
        return result if other is None else self.after(np.asarray(other, result.dtype))


class _Stepwise(np.ndarray):
    """An array whose every arithmetic result passes through its `hooks`, as do plain numbers."""

    hooks: Any

    def __array_finalize__(self, source: Any) -> None:
        self.hooks = getattr(source, "hooks", None)

    def __array_ufunc__(self, ufunc: Any, method: Any, *inputs: Any, **options: Any) -> Any:
        plain = [
            self.hooks.after(np.array(each, self.dtype))
            if type(each) is float
            else np.asarray(each)
            for each in inputs
        ]
        result = np.asarray(getattr(ufunc, method)(*plain, **options), self.dtype)
        if result.size:
            result = self.hooks.finished(result, lambda: _sums_of(ufunc, method, plain, options))
        return stepwise(result, self.hooks)


def _sums_of(ufunc: Any, method: str, operands: list[Array], options: Any) -> RunningSums | None:
    x = operands[0]
    if ufunc is np.matmul and x.size:
        return products.of_product(x, operands[1])
    if ufunc is np.add and method == "reduce" and options["axis"] is not None and x.size:
        axes = tuple(np.atleast_1d(options["axis"]) % x.ndim)
        return None if x.ndim - 1 in axes else products.of_reduction(x, axes, is_mean=False)
    return None


def stepwise(x: Any, hooks: StepHooks) -> Any:
    """Return real numbers as an array that calls the hooks at each step."""
    if not (isinstance(x, np.ndarray) and (is_narrow(x) or x.dtype.kind == "f")):
        return x
    view = x.astype(np.result_type(np.float32, x.dtype), copy=False).view(_Stepwise)
    view.hooks = hooks
    return view
