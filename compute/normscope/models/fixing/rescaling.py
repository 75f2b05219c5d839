"""The smallest powers of two on the weights that bring every tensor into range.

Each tensor gets a whole exponent. The operations tie those together, so that the model computes
the same, and an integer program finds the cheapest exponents that leave each tensor a margin.
"""

import math
from collections.abc import Collection, Hashable, Iterator
from typing import NamedTuple

import numpy as np

from normscope.models.facts.fix import Limits
from normscope.models.facts.operations import OperationTrace, Relation, equal, pinned

_REACH = 24
_SECONDS = 60
_ABOVE_UNDERFLOW = 32
"""No tensor is scaled so far that its typical value is less than this many smallest normals."""
_PRICE_OF_OVERFLOW, _PRICE_OF_UNDERFLOW = 1e4, 1e3
"""The cost of each power of two beyond a bound, where that of moving one weight is 1."""


class Exponents(NamedTuple):
    """The exponents that are not 0: of weights, and of the inputs of layers, both by name."""

    weights: dict[str, int]
    layers: dict[str, int]


def rescaling(
    trace: OperationTrace, limits: Limits, guarded: Collection[str], in_parts: Collection[str]
) -> Exponents:
    """Return the exponents. Only a `guarded` layer can make up for a change in its input.

    A mean in one of the places `in_parts` never holds its whole total.
    """
    bounds = dict(_bounds(trace, limits, in_parts))
    if all(high >= 0 for _, high in bounds.values()):
        return Exponents({}, {})
    weights = {each.weight: index for index, each in enumerate(trace.values) if each.weight}
    relations = [*_relations(trace, guarded)]
    for index, value in enumerate(trace.values):
        relations += equal([index, weights[value.weight]]) if value.weight else []
    found = _solved(len(trace.values), relations, bounds, list(weights.values()))
    inputs = {call.name: call.inputs[0] for call in trace.layer_calls}
    return Exponents(
        weights={name: found[index] for name, index in weights.items() if found[index]},
        layers={name: found[index] for name, index in inputs.items() if found[index]},
    )


def _bounds(
    trace: OperationTrace, limits: Limits, in_parts: Collection[str]
) -> Iterator[tuple[int, tuple[int, int]]]:
    """Yield the lowest and the highest exponent that suit each value outside the layers."""
    outputs = {call.output for call in trace.layer_calls}
    for index, value in enumerate(trace.values):
        maker = None if value.maker is None else trace.operations[value.maker]
        is_inside = maker is not None and (maker.layer is not None or maker.is_guard)
        is_mask = value.peak > limits.largest * 2.0 ** (_REACH / 2)
        if value.rms and not is_mask and (index in outputs or not is_inside):
            total = 0 if maker is None or is_inside or maker.place in in_parts else maker.total
            low = math.ceil(math.log2(_ABOVE_UNDERFLOW * limits.smallest / value.rms))
            high = math.floor(math.log2(limits.constant / max(value.peak, total)))
            yield index, (min(low, 0), high)


def _relations(trace: OperationTrace, guarded: Collection[str]) -> Iterator[Relation]:
    yield from pinned(trace.fixed)
    for operation in (each for each in trace.operations if each.layer is None):
        yield from operation.relations
    first_input: dict[Hashable, int] = {}
    for name, inputs, output, parameters in trace.layer_calls:
        yield from equal([first_input.setdefault(name, inputs[0]), *inputs])
        yield from pinned(() if name in guarded else inputs)
        scaling = ("weight", "bias") if "weight" in parameters else ()
        yield from equal([output, *(parameters[role] for role in scaling if role in parameters)])
        yield from pinned(value for role, value in parameters.items() if role not in scaling)
        yield from pinned(() if scaling else [output])


def _solved(
    count: int, relations: list[Relation], bounds: dict[int, tuple[int, int]], weights: list[int]
) -> list[int]:
    """Solve for `count` exponents. Each has three more unknowns: its size, and its two excesses."""
    from scipy import sparse
    from scipy.optimize import Bounds, LinearConstraint, milp

    entries = [(row, value, k) for row, each in enumerate(relations) for value, k in each.items()]
    rows, columns, factors = zip(*entries, strict=True)
    tied = sparse.coo_array((factors, (rows, columns)), shape=(len(relations), 4 * count))
    one = sparse.eye_array(count)
    none = sparse.coo_array((count, count))
    low, high = np.array([bounds.get(i, (-_REACH, _REACH)) for i in range(count)]).T
    constraints = [
        LinearConstraint(tied, 0, 0),
        LinearConstraint(sparse.hstack([one, one, none, none]), lb=0),
        LinearConstraint(sparse.hstack([-one, one, none, none]), lb=0),
        LinearConstraint(sparse.hstack([one, none, -one, none]), ub=high),
        LinearConstraint(sparse.hstack([one, none, none, one]), lb=low),
    ]
    prices = np.repeat([0, 1e-3, _PRICE_OF_OVERFLOW, _PRICE_OF_UNDERFLOW], count)
    prices[count + np.array(weights, int)] = 1
    result = milp(
        prices,
        constraints=constraints,
        integrality=np.repeat([1, 0, 0, 0], count),
        bounds=Bounds(*np.repeat([[-_REACH, 0, 0, 0], [_REACH, *[np.inf] * 3]], count, axis=1)),
        options={"time_limit": _SECONDS, "mip_rel_gap": 0},
    )
    return [0] * count if result.x is None else np.rint(result.x[:count]).astype(int).tolist()
