"""The tables of one fix, and the two functions that its user calls."""

import copy
import functools
from typing import Any

import torch

from normscope.models.fixing.template.patches import Patched, cast, change_code, patch

FINGERPRINT = ""
DTYPE = torch.float16
# A number that does not fit, such as a mask's, becomes this large.
LIMIT = 16384.0
# The tensors whose numbers are limited.
CLAMPED: list[str] = []
# For each module: the magnitudes of the numbers in its code that are limited.
CLAMPED_IN_CODE: dict[str, tuple[float, ...]] = {}
# For each weight: the power of two that multiplies it, and what its layer adds to it.
RESCALED: dict[str, tuple[int, float]] = {}
# For each norm: the class with its guarded forward, the shape of an input to check it on, the
# attribute that holds epsilon if there is one, and epsilon.
GUARDS: dict[str, tuple[Any, tuple[int, ...], str | None, float]] = {}
# The modules whose calls of GUARDED_FUNCTIONS, such as functional.layer_norm, are replaced.
GUARDED_CALLS: list[str] = []
# For each module whose running sums are kept short: their kind in IN_PARTS, the most terms in one
# part, and the power of two by which the terms are divided meanwhile.
SUMS: list[tuple[str, str, int, int]] = []
# The modules that convert() keeps in fp32.
WIDE: list[str] = []


def apply(model: Any) -> Any:
    """Clamp constants, rescale weights, guard norms and split sums. A second call does nothing.

    Raises:
        ValueError: The fix was made for another model. Nothing has been changed then.
    """
    root = part_named(model, "")
    applied = vars(root).get("range_fixes", ())
    if FINGERPRINT in applied:
        return model
    check(model)
    for name in CLAMPED:
        tensor = part_named(model, name)
        tensor.data = torch.where(tensor.isinf(), tensor.data, tensor.data.clamp(-LIMIT, LIMIT))
    for name, (exponent, offset) in RESCALED.items():
        tensor = part_named(model, name)
        tensor.data = (tensor.data + offset) * 2.0**exponent - offset
    for name, (guard, _, attribute, eps) in GUARDS.items():
        layer = part_named(model, name)
        patch(layer, guard)
        if attribute:
            setattr(layer, attribute, eps)
    for name, numbers in CLAMPED_IN_CODE.items():
        change_code(part_named(model, name), numbers=numbers, limit=LIMIT)
    for name in GUARDED_CALLS:
        change_code(part_named(model, name), guards_calls=True)
    for name in dict.fromkeys(row[0] for row in SUMS):
        sums = tuple(row[1:] for row in SUMS if row[0] == name)
        change_code(part_named(model, name), sums=sums)
    for module in root.modules():
        keep_from_fusing(module)
    root.range_fixes = (*applied, FINGERPRINT)
    return model


def convert(model: Any) -> Any:
    """Apply the fix, and make the model narrow. Its inputs and outputs are then narrow too."""
    apply(model)
    wide = [part_named(model, name) for name in WIDE]
    inside = {part for module in wide for part in module.modules()}
    for module in part_named(model, "").modules():
        if module not in inside:
            module._apply(functools.partial(cast, dtype=DTYPE), recurse=False)
    for module in wide:
        module.float()
        change_code(module, narrow=DTYPE)
    return model


def check(model: Any) -> None:
    """Raise a ValueError unless every step of the fix can be taken on this model."""
    for name in *CLAMPED, *RESCALED:
        tensor = part_named(model, name)
        if not (torch.is_tensor(tensor) and tensor.is_floating_point()):
            raise does_not_fit(f"{name} is not a tensor of real numbers")
    for name in *GUARDS, *CLAMPED_IN_CODE, *GUARDED_CALLS, *(row[0] for row in SUMS), *WIDE:
        module = part_named(model, name)
        if not isinstance(module, torch.nn.Module) or isinstance(module, torch.jit.ScriptModule):
            raise does_not_fit(f"{name} is not a module with Python code")
        if "forward" in vars(module):
            raise does_not_fit(f"something else has replaced the forward of {name}")
    for name, (guard, shape, _, eps) in GUARDS.items():
        try:
            check_guard(part_named(model, name), guard, shape, eps)
        except Exception as error:
            raise does_not_fit(f"{name} does not compute what its guard does") from error


def check_guard(layer: Any, guard: Any, shape: tuple[int, ...], eps: float) -> None:
    """Hold a copy of a layer against its guard, on values that are loud enough to drown epsilon."""
    if any(each.is_meta for each in layer.parameters()):
        return
    original = copy.copy(layer)
    original._forward_hooks = {}
    original._forward_pre_hooks = {}
    original = copy.deepcopy(original).to("cpu", torch.float32)
    guarded = copy.copy(original)
    patch(guarded, guard)
    noise = torch.randn(shape, generator=torch.Generator().manual_seed(0), dtype=torch.float32)
    x = (noise + 0.5) * 1e6 * max(1.0, eps)
    with torch.no_grad():
        right = original.forward(x.clone())
        torch.testing.assert_close(guarded.forward(x), right, rtol=0, atol=1e-3 * right.abs().max())


def keep_from_fusing(module: Any) -> None:
    """Keep PyTorch's own transformer off the fused path on which it never calls its parts."""
    if any(isinstance(part, Patched) for part in module.modules()):
        if isinstance(module, torch.nn.TransformerEncoder):
            module.use_nested_tensor = False
        if isinstance(module, torch.nn.TransformerEncoderLayer):
            module.activation_relu_or_gelu = 0


def part_named(model: Any, name: str) -> Any:
    """Return a module or a tensor by its path, looking inside what torch.compile has wrapped."""
    part = getattr(model, "_orig_mod", model)
    for step in name.split(".") if name else ():
        if not hasattr(part, step):
            raise does_not_fit(f"it has no {name}")
        part = getattr(part, step)
        part = getattr(part, "_orig_mod", part)
    return part


def does_not_fit(reason: str) -> ValueError:
    return ValueError(f"this fix does not fit the model: {reason}; scan the model again")
