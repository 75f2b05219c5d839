"""A model's output as a flat table of named arrays, each with the way in which it is compared."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np

from normscope.formats import Array
from normscope.models.facts.nesting import Part, parts_of

Metric = Literal["kl", "rms", "share", "cache", "own"]
"""The KL divergence of logits, the relative RMS change of other real numbers, the share of
decisions that change, nothing but whether a cache stays finite, or the user's own function."""
WHOLE = "output"
"""The name of an output that is a single array, and the start of names such as `output[1]`."""


class Leaf(NamedTuple):
    """One array of an output."""

    values: Array
    metric: Metric


class Output(NamedTuple):
    """All arrays that a model gives for one batch.

    Attributes:
        unopened: The names of what could not be opened.
        whole: Returns a copy of the output as the model gives it, with its numbers in fp32.
    """

    leaves: dict[str, Leaf]
    unopened: list[str]
    whole: Callable[[], Any] | None = None


def flattened(output: Any, as_array: Callable[[Any], Array] = np.asarray) -> Output:
    """Return the leaves of an output. `as_array` turns a framework's tensor into NumPy's."""
    found = Output({}, [])
    for part in parts_of(output):
        name = part.path if part.path[:1] not in ("", "[") else f"{WHOLE}{part.path}"
        if not part.is_unopened:
            found.leaves[name] = _leaf(part, as_array(part.value))
        elif not part.is_cached:
            found.unopened.append(name)
    return found


def _leaf(part: Part, values: Array) -> Leaf:
    if values.dtype.kind == "c":
        values = np.stack([values.real, values.imag], axis=-1)
    if values.dtype.kind == "O":
        values = values.astype(str)
    if part.is_cached:
        return Leaf(values, "cache")
    if values.dtype.kind in "biuSU":
        return Leaf(values, "share")
    return Leaf(values, "kl" if "logits" in part.path.rpartition(".")[2].lower() else "rms")
