"""Seeing each operation that a PyTorch model runs, and knowing it again in another run."""

import contextlib
from collections import Counter
from collections.abc import Collection, Hashable, Iterator
from functools import partial
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.weak import WeakIdKeyDictionary

from normscope.models.facts.operations import Operation
from normscope.models.pytorch import hooks
from normscope.models.pytorch.operators import (
    DTYPES,
    OperatorArguments,
    is_real,
    name_of,
    reals_in,
    written_to,
)
from normscope.running.cancelling import check_cancelled

_UNWRITTEN = "empty", "new_empty"
_WITHOUT_NUMBERS = (*_UNWRITTEN, "_unsafe_view", "sym_", "_record_function")


def only_moves(op: Any, arguments: OperatorArguments) -> bool:
    """Return whether an operator is a view, a cast between real types, or the like."""
    args, kwargs = arguments
    name = name_of(op)
    is_cast = name == "_to_copy" and (kwargs.get("dtype") or args[0].dtype).is_floating_point
    is_view = op.is_view or torch.Tag.inplace_view in op.tags
    return is_view or is_cast or name.startswith(_WITHOUT_NUMBERS)


class OperationMode(TorchDispatchMode):
    """Hands each operation that computes something to `compute`. Views and casts go to `move`.

    An operation's key is its module, its name, and how often that pair has come before. A run in
    fp16 has more casts than one in fp32, but the same keys.

    Attributes:
        widens: Whether the model gets fp32 where it asks for a narrow type, as under autocast.
        meets_narrow: Whether any operation has made a narrow tensor.
        hidden: By module, an operator such as `torch.cond` whose inner operations do not come here.
    """

    supports_higher_order_operators = True

    def __init__(self, widens: bool) -> None:
        super().__init__()
        self.widens = widens
        self.meets_narrow = False
        self.hidden: dict[str, str] = {}
        self.layer: str | None = None
        self.running = [""]
        self._counts: Counter[Hashable] = Counter()
        self._weights = WeakIdKeyDictionary()
        self._failure: tuple[BaseException, Operation, str | None] | None = None

    @property
    def operations(self) -> int:
        """The number of operations in the latest run."""
        return self._counts.total()

    @contextlib.contextmanager
    def following(
        self, model: torch.nn.Module, inputs: Any, layers: Collection[str]
    ) -> Iterator[None]:
        """Within the block, keep `running` and `layer` up to date for one run of the model.

        Afterwards, undo whatever that run wrote into the weights, whose memory is the caller's.
        """
        self._counts.clear()
        weights = reals_in(list(model.parameters()))
        self._weights = WeakIdKeyDictionary({each.untyped_storage(): None for each in weights})
        self.begin(model, inputs)
        with contextlib.ExitStack() as stack:
            stack.callback(self._restore_weights)
            self.running = stack.enter_context(hooks.running_modules(model))
            for name in layers:
                enter = partial(self.enter_layer, name)
                leave = partial(self.leave_layer, name)
                stack.enter_context(hooks.just_around(model.get_submodule(name), enter, leave))
            yield

    def begin(self, model: torch.nn.Module, inputs: Any) -> None:
        """Prepare for a run of this copy of the model on these copies of its inputs."""

    def enter_layer(self, name: str, given: Any) -> None:
        self.layer = name

    def leave_layer(self, name: str, output: Any) -> None:
        self.layer = None

    def compute(self, operation: Operation, op: Any, arguments: OperatorArguments) -> Any:
        return self.move(op, arguments)

    def move(self, op: Any, arguments: OperatorArguments) -> Any:
        return op(*arguments[0], **arguments[1])

    def fp32_source(self, arguments: OperatorArguments) -> str | None:
        """Return the module that made an fp32 operand, if the run is narrow and follows those."""
        return None

    def failure(self, error: BaseException) -> tuple[Operation | None, str | None]:
        """Return the operation that raised an error, if one did, and its `fp32_source`."""
        if self._failure is None or str(self._failure[0]) != str(error):
            return None, None
        return self._failure[1:]

    def __torch_dispatch__(self, op: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if isinstance(op, torch._ops.HigherOrderOperator):
            self.hidden[self.running[-1]] = op.name()
            return op(*args, **kwargs)
        if torch.is_inference_mode_enabled():  # Operations such as `linear` then arrive whole.
            with self:
                if (result := op.decompose(*args, **kwargs)) is not NotImplemented:
                    return result
        if self.widens and kwargs.get("dtype") in DTYPES.values():
            kwargs = kwargs | {"dtype": torch.float32}
        arguments = args, kwargs
        result = self.move(op, arguments) if only_moves(op, arguments) else self._run(op, arguments)
        if name_of(op).startswith(_UNWRITTEN) and is_real(result):
            result.zero_()  # What the memory held before would differ from run to run.
        self.meets_narrow |= is_real(result) and result.dtype in DTYPES.values()
        return result

    def _run(self, op: Any, arguments: OperatorArguments) -> Any:
        check_cancelled()
        self._save_weights(written_to(op, arguments))
        place = self.running[-1]
        name = name_of(op)
        kind = place, self.layer is None, name
        self._counts[kind] += 1
        operation = Operation((*kind, self._counts[kind]), place, name, self.layer, [])
        try:
            return self.compute(operation, op, arguments)
        except Exception as error:
            self._failure = error, operation, self.fp32_source(arguments)
            raise

    def _save_weights(self, written: list[torch.Tensor]) -> None:
        for storage in (each.untyped_storage() for each in written):
            if storage in self._weights and self._weights[storage] is None:
                self._weights[storage] = storage.clone()

    def _restore_weights(self) -> None:
        for storage, saved in self._weights.items():
            if saved is not None:
                storage.copy_(saved)
