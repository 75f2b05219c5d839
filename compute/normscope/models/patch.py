"""A Python file that mends a PyTorch model in place, and needs nothing of normscope."""

from pathlib import Path

from normscope.errors import InputError
from normscope.files.writers import write_text
from normscope.models.network import Repair
from normscope.normalization.settings import prescaled_eps

_PATCH = '''\
"""Keeps a model's normalization layers within a narrow format. Call apply(model) before export.

Each layer's input is multiplied by a power of two, and its epsilon changed to match. In exact
arithmetic that changes nothing.
"""

from functools import partial

import torch

# For each layer: the gain on its input, the attribute that holds epsilon, and epsilon before
# and after.
FIXES = {{
{rows}}}


def apply(model):
    for name, fix in FIXES.items():
        gain, attribute, old, new = fix
        layer = model.get_submodule(name)
        if getattr(layer, "range_fix", None) == fix:
            continue
        layer.range_fix = fix
        layer.register_forward_pre_hook(partial(scale_input, gain), with_kwargs=True)
        if attribute:
            setattr(layer, attribute, new)
{otherwise}    return model


def scale_input(gain, layer, args, kwargs):
    def scaled(value):
        return value * gain if torch.is_tensor(value) else value

    return tuple(map(scaled, args)), {{key: scaled(value) for key, value in kwargs.items()}}
'''
_OTHERWISE = """\
        elif old != new:
            layer.__class__ = with_constant_replaced(type(layer), old, new)
"""
_REPLACING = '''

def with_constant_replaced(cls, old, new):
    """For a layer whose epsilon is written into its code."""

    def replaced(value):
        return new if isinstance(value, float) and value == old else value

    class Replacing(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            kwargs = {key: replaced(value) for key, value in (kwargs or {}).items()}
            return function(*map(replaced, args), **kwargs)

    def forward(self, *args, **kwargs):
        with Replacing():
            return cls.forward(self, *args, **kwargs)

    return type(cls.__name__, (cls,), {"forward": forward})
'''


def write_patch(path: Path, repairs: list[Repair]) -> None:
    if path.suffix not in ("", ".py"):
        raise InputError(f"the fix for a PyTorch model is Python; end {path.name} in .py")
    rows = {
        layer.name: (
            2.0**-fix.prescale,
            layer.access.eps_attribute,
            layer.settings.eps,
            prescaled_eps(fix),
        )
        for layer, fix in repairs
    }
    replaces = any(not attribute and old != new for _, attribute, old, new in rows.values())
    listed = "".join(f"    {name!r}: {row!r},\n" for name, row in rows.items())
    source = _PATCH.format(rows=listed, otherwise=_OTHERWISE * replaces)
    write_text(path, source + _REPLACING * replaces)
