"""Seeing each operation that a PyTorch model runs, and knowing it again in another run."""

import contextlib
from collections import Counter
from collections.abc import Collection, Hashable, Iterator
from functools import partial
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from normscope.models.facts.operations import Constant, Operation
from normscope.models.pytorch import hooks
from normscope.running.cancelling import check_cancelled

Arguments = tuple[tuple[Any, ...], dict[str, Any]]
_WITHOUT_NUMBERS = ("empty", "new_empty", "_unsafe_view", "sym_", "_record_function")


def is_real(value: Any) -> bool:
    """Return whether a value is a plain tensor of real numbers, with at least one."""
    return (
        isinstance(value, torch.Tensor)
        and value.is_floating_point()
        and value.layout == torch.strided
        and value.numel() > 0
    )


def reals_in(tree: Any) -> list[torch.Tensor]:
    return list(filter(is_real, tree_leaves(tree)))


def name_of(op: Any) -> str:
    return op.overloadpacket.__name__


def is_random(op: Any) -> bool:
    return torch.Tag.nondeterministic_seeded in op.tags and "attention" not in name_of(op)


def large_numbers(arguments: Arguments, place: str, largest: float) -> list[Constant]:
    """Return the finite Python numbers among some arguments that are beyond `largest`."""
    sizes = (abs(each) for each in tree_leaves(arguments) if isinstance(each, float))
    return [Constant(place, size, False) for size in sizes if largest < size < float("inf")]


class OperationMode(TorchDispatchMode):
    """Hands each operation that computes something to `compute`. Views and casts go to `move`.

    An operation's key is its module, its name, and how often that pair has come before. A run in
    fp16 has more casts than one in fp32, but the same keys.
    """

    def __init__(self) -> None:
        super().__init__()
        self.layer: str | None = None
        self.running = [""]
        self._counts: Counter[Hashable] = Counter()

    @contextlib.contextmanager
    def following(self, model: torch.nn.Module, layers: Collection[str]) -> Iterator[None]:
        """Within the block, keep `running` and `layer` up to date for one run of the model."""
        self._counts.clear()
        with contextlib.ExitStack() as stack:
            self.running = stack.enter_context(hooks.running_modules(model))
            for name in layers:
                enter, leave = partial(self.enter_layer, name), partial(self.leave_layer, name)
                stack.enter_context(hooks.just_around(model.get_submodule(name), enter, leave))
            yield

    def enter_layer(self, name: str, given: Any) -> None:
        self.layer = name

    def leave_layer(self, name: str, output: Any) -> None:
        self.layer = None

    def compute(self, operation: Operation, op: Any, arguments: Arguments) -> Any:
        raise NotImplementedError

    def move(self, op: Any, arguments: Arguments) -> Any:
        return op(*arguments[0], **arguments[1])

    def __torch_dispatch__(self, op: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = name_of(op), kwargs or {}
        if torch.is_inference_mode_enabled():  # Operations such as `linear` then arrive whole.
            with self:
                if (result := op.decompose(*args, **kwargs)) is not NotImplemented:
                    return result
        is_cast = name == "_to_copy" and (kwargs.get("dtype") or args[0].dtype).is_floating_point
        if op.is_view or is_cast or name.startswith(_WITHOUT_NUMBERS):
            return self.move(op, (args, kwargs))
        check_cancelled()
        kind = self.running[-1], self.layer is None, name
        self._counts[kind] += 1
        operation = Operation((*kind, self._counts[kind]), self.running[-1], name, self.layer, [])
        return self.compute(operation, op, (args, kwargs))
