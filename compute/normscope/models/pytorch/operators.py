"""What kind of thing one of PyTorch's operators is, and what its arguments hold."""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from normscope.models.facts.operations import Constant

OperatorArguments = tuple[tuple[Any, ...], dict[str, Any]]
DTYPES = {"fp16": torch.float16, "bf16": torch.bfloat16}

_TAKE_NUMBERS = {
    *("add", "sub", "rsub", "mul", "div", "maximum", "minimum", "clamp", "clamp_min", "clamp_max"),
    *("fill", "masked_fill", "index_fill", "full", "full_like", "new_full", "scalar_tensor"),
    *("constant_pad_nd", "scatter", "eq", "ne", "lt", "le", "gt", "ge"),
}
"""The operators whose plain numbers are values like those in their tensors."""
_TO_WHOLE_NUMBERS = "floor", "ceil", "round", "trunc", "sign", "floor_divide"


def is_real(value: Any) -> bool:
    """Return whether a value is a plain tensor of real numbers, with at least one."""
    return (
        isinstance(value, torch.Tensor)
        and value.is_floating_point()
        and value.layout == torch.strided
        and value.numel() > 0
    )


def reals_in(tree: Any) -> list[torch.Tensor]:
    return [each for each in tree_leaves(tree) if is_real(each)]


def fills_storage(x: torch.Tensor) -> bool:
    """Return whether a tensor is all of its memory, and not a view of a part."""
    return x.numel() * x.element_size() == x.untyped_storage().nbytes()


def name_of(op: Any) -> str:
    return op.overloadpacket.__name__


def is_random(op: Any) -> bool:
    return torch.Tag.nondeterministic_seeded in op.tags and "attention" not in name_of(op)


def is_decision(op: Any, arguments: OperatorArguments, result: Any) -> bool:
    """Return whether an operation has turned real numbers into a choice or a whole number."""
    name = name_of(op).removesuffix("_")
    if not reals_in(arguments) or "attention" in name or "pool" in name or "rnn" in name:
        return False
    if name in _TO_WHOLE_NUMBERS:
        return True
    return any(
        isinstance(each, int | float) or (torch.is_tensor(each) and _is_whole(each))
        for each in tree_leaves(result)
    )


def _is_whole(x: torch.Tensor) -> bool:
    return not (x.is_floating_point() or x.is_complex())


def by_name(op: Any, arguments: OperatorArguments) -> dict[str, Any]:
    """Return the arguments that were given, by the names in the operator's schema."""
    names = (each.name for each in op._schema.arguments)
    return dict(zip(names, arguments[0], strict=False)) | arguments[1]


def written_to(op: Any, arguments: OperatorArguments) -> list[torch.Tensor]:
    """Return the tensors that an operator changes in place."""
    if not op._schema.is_mutable:
        return []
    given = by_name(op, arguments)
    written = (each for each in op._schema.arguments if each.is_write)
    return reals_in([given.get(each.name) for each in written])


@functools.cache
def out_of_place(op: Any) -> Any:
    """Return an operator itself, or `add` for `add_`; None for any other that writes in place."""
    if not op._schema.is_mutable:
        return op
    name = name_of(op)
    is_plain = op.namespace == "aten" and name.endswith("_") and not is_random(op)
    packet = getattr(torch.ops.aten, name[:-1], None) if is_plain else None
    return getattr(packet, op._overloadname, None)


def with_numbers(
    op: Any, arguments: OperatorArguments, change: Callable[[float], float]
) -> OperatorArguments:
    """Return the arguments with each plain number changed that stands for a real value."""
    if name_of(op).removesuffix("_") not in _TAKE_NUMBERS or not _is_on_reals(arguments):
        return arguments
    kinds = {each.name: str(each.type) for each in op._schema.arguments}

    def changed(name: str, value: Any) -> Any:
        is_value = "number" in kinds[name] or "Tensor" in kinds[name]
        return change(value) if is_value and type(value) in (int, float) else value

    args = tuple(map(changed, kinds, arguments[0]))
    return args, {name: changed(name, value) for name, value in arguments[1].items()}


def _is_on_reals(arguments: OperatorArguments) -> bool:
    dtype = arguments[1].get("dtype")
    if dtype is not None:
        return dtype.is_floating_point
    leaves = tree_leaves(arguments)
    if any(map(torch.is_tensor, leaves)):
        return any(map(is_real, leaves))
    return any(type(each) is float for each in leaves)


def large_numbers(
    op: Any, arguments: OperatorArguments, place: str, largest: float
) -> list[Constant]:
    """Return the finite plain numbers among an operation's values that are beyond `largest`."""
    found = []

    def note(number: float) -> float:
        if largest < abs(number) < math.inf:
            found.append(Constant(place, float(abs(number)), is_stored=False))
        return number

    with_numbers(op, arguments, note)
    return found
