"""Arrays on which a plain NumPy formula can be watched, or rounded, after each of its steps."""

from collections.abc import Callable
from typing import Any

import numpy as np

from normscope.formats import Array
from normscope.models.onnx.runtime import is_narrow


class _Stepwise(np.ndarray):
    """An array whose every arithmetic result passes through `after`, as do plain numbers."""

    after: Any

    def __array_finalize__(self, source: Any) -> None:
        self.after = getattr(source, "after", None)

    def __array_ufunc__(self, ufunc: Any, method: Any, *inputs: Any, **options: Any) -> Any:
        plain = [
            self.after(np.array(each, self.dtype)) if type(each) is float else np.asarray(each)
            for each in inputs
        ]
        result = np.asarray(getattr(ufunc, method)(*plain, **options), self.dtype)
        return stepwise(self.after(result) if result.size else result, self.after)


def stepwise(x: Any, after: Callable[[Array], Array]) -> Any:
    """Return real numbers as an array that calls `after` on the result of each step."""
    if not (isinstance(x, np.ndarray) and (is_narrow(x) or x.dtype.kind == "f")):
        return x
    view = x.astype(np.result_type(np.float32, x.dtype), copy=False).view(_Stepwise)
    view.after = after
    return view
