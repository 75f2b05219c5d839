"""One run of a PyTorch model, from the same state each time and without a trace in the process."""

import contextlib
import random
import re
import threading
import traceback
from collections.abc import Callable, Collection, Iterator
from typing import Any

import numpy as np
import torch

from normscope.errors import InputError
from normscope.models.facts.outputs import Output, flattened
from normscope.models.failures import failing_as
from normscope.models.inputs.batches import Batch, shapes_of
from normscope.models.network import Stop, stopped
from normscope.models.pytorch import hooks
from normscope.models.pytorch.copies import changed_batch
from normscope.models.pytorch.watching import OperationMode

_ONE_AT_A_TIME = threading.RLock()
"""Held for each run, since all threads share the random seeds and the memory of the weights."""


def run_once(
    model: torch.nn.Module, name: str, batch: Batch, mode: OperationMode, layers: Collection[str]
) -> Any:
    """Return what a model, which must be a fresh copy, gives for a copy of a batch."""
    positional, named = changed_batch(batch, torch.clone)
    try:
        with (
            failing_as(f"{name} fails on {shapes_of(batch)}"),
            evaluating(model),
            mode.following(model, (positional, named), layers),
            mode,
        ):
            return model(*positional, **named)
    except InputError as error:
        cause = error.__cause__ or error
        raise stopped(error, _stop(model, cause, mode)) from cause


@contextlib.contextmanager
def evaluating(model: torch.nn.Module) -> Iterator[None]:
    """Within the block a copy of a model runs eagerly, without gradients, and from fixed seeds."""
    with (
        _ONE_AT_A_TIME,
        _seeded(model),
        torch.no_grad(),
        torch.compiler.set_stance("force_eager"),
        hooks.without_fast_path(),
    ):
        model.eval()
        yield


def output_of(given: Any, change: Callable[[torch.Tensor], torch.Tensor] | None = None) -> Output:
    """Return the leaves of what a model has given, with each tensor changed if asked."""

    def as_array(value: Any) -> Any:
        if not torch.is_tensor(value):
            return np.asarray(value)
        x = _dense(value.detach())
        x = change(x) if change else x
        is_narrow = x.is_floating_point() and x.element_size() < 4
        return (x.float() if is_narrow else x).numpy(force=True)

    def as_given(x: torch.Tensor) -> torch.Tensor:
        x = change(x) if change and x.layout == torch.strided and not x.is_nested else x
        return x.float() if x.is_floating_point() and x.element_size() < 4 else x.clone()

    def whole() -> Any:
        return changed_batch(Batch((given,), {}), as_given).positional[0]

    return flattened(given, as_array)._replace(whole=whole)


def _dense(x: torch.Tensor) -> torch.Tensor:
    if x.is_nested:
        return torch.nested.to_padded_tensor(x, 0.0)
    return x.dequantize() if x.is_quantized else x.to_dense()


@contextlib.contextmanager
def _seeded(model: torch.nn.Module) -> Iterator[None]:
    gpus = list({each.device for each in model.parameters() if each.is_cuda})
    of_python = random.getstate()
    of_numpy = np.random.get_state()
    try:
        with torch.random.fork_rng(gpus):
            random.seed(0)
            np.random.seed(0)
            torch.default_generator.manual_seed(0)
            for gpu in gpus:
                torch.cuda.default_generators[gpu.index].manual_seed(0)
            yield
    finally:
        random.setstate(of_python)
        np.random.set_state(of_numpy)


def _stop(model: torch.nn.Module, error: BaseException, mode: OperationMode) -> Stop:
    """Return where a model has raised an error, and the modules that would have to be wide."""
    names = {id(module): name for name, module in model.named_modules()}
    owners = (frame.f_locals.get("self") for frame, _ in traceback.walk_tb(error.__traceback__))
    *_, place = "", *(names[id(each)] for each in owners if id(each) in names)
    operation, source = mode.failure(error)
    # Keeping the maker of an fp32 tensor wide narrows its output, and so cures all its readers.
    to_widen = source or place
    pattern = re.sub(r"\d+", "", to_widen), type(model.get_submodule(to_widen))
    region = [
        name
        for name, module in model.named_modules()
        if (re.sub(r"\d+", "", name), type(module)) == pattern
    ]
    is_numbered_only = not pattern[0].strip(".")  # The parts of a Sequential need not be alike.
    return Stop(place, [to_widen] if is_numbered_only else region, operation, source)
