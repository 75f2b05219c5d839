"""Small PyTorch models for the tests of a scan, and a strict device that owes nothing to it."""

import copy
import importlib.util
import math
import sys

import pytest

torch = pytest.importorskip("torch")
nn = torch.nn
WIDTH = 32


class Step(nn.Module):
    """A module that computes a formula of its inputs and its parts."""

    def __init__(self, formula, **parts):
        super().__init__()
        self.formula = formula
        for name, part in parts.items():
            (self.register_buffer if torch.is_tensor(part) else self.add_module)(name, part)
        self.eval()

    def forward(self, *inputs):
        return self.formula(self, *inputs)


def linear(gain):
    layer = nn.Linear(WIDTH, WIDTH)
    nn.init.normal_(layer.weight, std=gain / WIDTH**0.5)
    return layer


def around(part):
    return nn.Sequential(linear(1), part, linear(1)).eval()


def noise(seed=0, shape=(2, 12, WIDTH)):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def loss(right, found):
    right, found = (torch.as_tensor(each).detach().double() for each in (right, found))
    error = float((found - right).norm() / right.norm().clamp(min=1e-300))
    return error if math.isfinite(error) else math.inf


def imported_fix(scan, folder):
    """The written fix, imported as its user would."""
    scan.write_fixed(path := folder / "fix.py")
    spec = importlib.util.spec_from_file_location(f"fix_{folder.name}", path)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    exec(compile(path.read_text(), path, "exec"), vars(module))
    return module


def fixed(scan, model, folder, step="apply"):
    return getattr(imported_fix(scan, folder), step)(copy.deepcopy(model))


class OnlyFp16(torch.utils._python_dispatch.TorchDispatchMode):
    """Rounds every operand and result to fp16, and a mean's sum too. Subnormals become 0."""

    def __torch_dispatch__(self, op, _types, args=(), kwargs=None):
        tree_map = torch.utils._pytree.tree_map
        if op.is_view:
            return op(*args, **kwargs or {})
        args, kwargs = tree_map(flushed_fp16, (args, kwargs or {}))
        result = op(*args, **kwargs)
        if op is torch.ops.aten.mean.dim:
            count = args[0].numel() // result.numel()
            result = flushed_fp16(result * count) / count
        return tree_map(flushed_fp16, result)


def flushed_fp16(x):
    if isinstance(x, float):
        return float(flushed_fp16(torch.tensor(x)))
    if not (torch.is_tensor(x) and x.is_floating_point()):
        return x
    x = x.half().to(x.dtype)
    return torch.where(x.abs() < 2**-14, 0, x)
