"""Makes one PyTorch model work in a narrow format. This file needs nothing but PyTorch.

apply(model) changes the model in place, so that it computes the same within a smaller range.
convert(model) does that and makes it narrow, except for the modules in WIDE.
"""

import math
from collections.abc import Callable
from functools import partial, update_wrapper
from typing import Any

import torch
from torch.nn import functional
from torch.utils._pytree import tree_map

FINGERPRINT = ""
DTYPE = torch.float16
SMALLEST, ROOMY, LENGTH = 2.0**-14, 2.0**14, 2.0**7

# The tensors, and the modules' code, in which a number such as a mask's is limited to ROOMY.
CLAMPED: list[str] = []
CLAMPED_IN_CODE: list[str] = []
# For each weight: the power of two that multiplies it, and what its layer adds to it.
RESCALED: dict[str, tuple[int, float]] = {}
# For each normalization: its sets as (axes, groups, is centred), the guard's smallest divisor or
# None to write the layer out, the attribute that holds epsilon, and epsilon before and after.
GUARDS: dict[str, tuple[Any, float | None, str | None, float, float]] = {}
# The modules that convert() keeps in fp32.
WIDE: list[str] = []


def apply(model: Any) -> Any:
    """Clamp constants, rescale weights and guard the norms. A second call changes nothing."""
    if FINGERPRINT in (applied := getattr(model, "range_fixes", ())):
        return model
    for name in CLAMPED:
        tensor = tensor_named(model, name)
        tensor.data = torch.where(tensor.isinf(), tensor.data, tensor.data.clamp(-ROOMY, ROOMY))
    for name in CLAMPED_IN_CODE:
        translate(model.get_submodule(name), clamped)
    for name, (exponent, offset) in RESCALED.items():
        tensor = tensor_named(model, name)
        tensor.data = (tensor.data + offset) * 2.0**exponent - offset
    for name, (sets, floor, attribute, old_eps, eps) in GUARDS.items():
        layer = model.get_submodule(name)
        if attribute:
            setattr(layer, attribute, eps)
        elif old_eps and eps != old_eps:
            translate(layer, partial(replaced, old_eps, eps))
        if floor is None:
            translate(layer, written_out)
            layer.is_written_out = True
        else:
            layer.register_forward_pre_hook(partial(guard_inputs, sets, floor), with_kwargs=True)
    model.range_fixes = (*applied, FINGERPRINT)
    return model


def convert(model: Any) -> Any:
    """Apply the fix, and make the model narrow. Its inputs and outputs are then narrow too."""
    apply(model)
    wide = [model.get_submodule(name) for name in WIDE]
    inside = {part for module in wide for part in module.modules()}
    for module in (module for module in model.modules() if module not in inside):
        module._apply(partial(cast, DTYPE), recurse=False)
    for module in wide:
        module.float()
        module.register_forward_pre_hook(widen_inputs, with_kwargs=True, prepend=True)
        module.register_forward_hook(narrow_output)
    return model


def guard(sets: Any, floor: float, x: Any) -> Any:
    """Divide each set by `floor`, or by as much more as keeps the sum of its squares in range."""
    if not (torch.is_tensor(x) and x.is_floating_point() and x.numel()):
        return x
    shape, (axes, groups, is_centred) = x.shape, sets
    axes = [axis % x.ndim for axis in axes]
    if groups > 1:
        x, axes = x.unflatten(axes[0], (groups, -1)), [axis + (axis >= axes[0]) for axis in axes]
    if is_centred:  # The layer ignores a shift, and this one makes no value larger.
        x = x - x.amin(axes, True).relu() + (-x.amax(axes, True)).relu()
    count = math.prod(int(x.shape[axis]) for axis in axes)
    peak, share = peak_of(x, axes), min(1.0, 2 * ROOMY / count)
    squares = (x / peak).square()
    total = (squares if share == 1 else squares * share).sum(axes, True) + count * SMALLEST
    length = min(LENGTH, 2 * ROOMY / count**0.5) * share**0.5
    return (x / (peak * (total.sqrt() / length)).clamp(min=floor)).reshape(shape)


def guard_inputs(sets: Any, floor: float, _layer: Any, args: Any, kwargs: Any) -> Any:
    return tree_map(partial(guard, sets, floor), (args, kwargs))


def standardized(x: Any, axes: list[int], eps: float) -> Any:
    """Standardize sets of any size. Means are taken axis by axis, so that no sum grows large."""

    def mean(terms: Any) -> Any:
        for axis in axes:
            terms = terms.mean(axis, True)
        return terms

    peak = peak_of(x, axes)
    centred = x - mean(x / peak) * peak
    peak = peak_of(centred, axes).clamp(min=eps**0.5)
    limit = (2 * ROOMY / max(int(x.shape[axis]) for axis in axes)) ** 0.5
    scaled = centred / peak * limit
    variance = mean(scaled * scaled) + (eps**0.5 * limit / peak).square()
    return scaled * variance.clamp(min=SMALLEST).rsqrt()


def group_norm(
    x: Any, num_groups: int, weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> Any:
    grouped = x.unflatten(1, (num_groups, -1))
    y = standardized(grouped, list(range(2, grouped.ndim)), eps).flatten(1, 2)
    per_channel = (-1, *[1] * (x.ndim - 2))
    y = y if weight is None else y * weight.reshape(per_channel)
    return y if bias is None else y + bias.reshape(per_channel)


def written_out(function: Any, args: Any, kwargs: Any) -> Any:
    if function is functional.instance_norm:
        given = {name: kwargs[name] for name in ("weight", "bias", "eps")}
        return group_norm(args[0], int(args[0].shape[1]), **given)
    return (group_norm if function is functional.group_norm else function)(*args, **kwargs)


def clamped(function: Any, args: Any, kwargs: Any) -> Any:
    def limited(value: Any) -> Any:
        is_large = isinstance(value, float) and 4 * ROOMY <= abs(value) < math.inf
        return math.copysign(ROOMY, value) if is_large else value

    return function(*map(limited, args), **{key: limited(value) for key, value in kwargs.items()})


def replaced(old: float, new: float, function: Any, args: Any, kwargs: Any) -> Any:
    def swap(value: Any) -> Any:
        return new if isinstance(value, float) and value == old else value

    return function(*map(swap, args), **{key: swap(value) for key, value in kwargs.items()})


class Translating(torch.overrides.TorchFunctionMode):
    """Passes each call that a module's code makes to PyTorch through `call`."""

    def __init__(self, call: Callable[..., Any]) -> None:
        super().__init__()
        self.call = call

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self.call(function, args, kwargs or {})


def translate(module: Any, call: Callable[..., Any]) -> None:
    module.forward = update_wrapper(partial(translated, call, module.forward), module.forward)


def translated(call: Callable[..., Any], forward: Any, /, *args: Any, **kwargs: Any) -> Any:
    with Translating(call):
        return forward(*args, **kwargs)


def peak_of(x: Any, axes: list[int]) -> Any:
    return x.abs().amax(axes, True).clamp(min=SMALLEST)


def tensor_named(model: Any, name: str) -> Any:
    owner, _, attribute = name.rpartition(".")
    return getattr(model.get_submodule(owner), attribute)


def cast(dtype: Any, value: Any) -> Any:
    return value.to(dtype) if torch.is_tensor(value) and value.is_floating_point() else value


def widen_inputs(_module: Any, args: Any, kwargs: Any) -> Any:
    return tree_map(partial(cast, torch.float32), (args, kwargs))


def narrow_output(_module: Any, _args: Any, output: Any) -> Any:
    return tree_map(partial(cast, DTYPE), output)
