"""The source of the classes that guard a PyTorch model's layers, one for each kind of layer.

Each has a plain `forward`, so that a reader, torch.compile, torch.export and TorchScript all see
what the layer now computes.
"""

import keyword
from collections.abc import Iterator, Mapping

from normscope.models.facts.fix import Guard, ModuleLayout, Parameter

_ACTIVATIONS = {
    "relu": "y.relu()",
    "brelu": "y.clamp(0.0, 6.0)",
    "gelu": "torch.nn.functional.gelu(y)",
    "gelu_tanh": 'torch.nn.functional.gelu(y, approximate="tanh")',
    "silu": "torch.nn.functional.silu(y)",
}
_USUAL = {"operator": "standardize", "eps_at": "inside", "ddof": 0, "groups": 1, "is_small": False}


class GuardClasses:
    """The classes of some guards.

    Attributes:
        sources: The source of each class.
        rows: For each layer, the source of its row in the table `GUARDS`.
    """

    def __init__(self, guards: Mapping[str, Guard]) -> None:
        classes: dict[str, str] = {}
        self.rows: dict[str, str] = {}
        for name, guard in guards.items():
            layout = guard.module
            assert layout is not None
            body = "".join(f"        {line}\n" for line in _forward(guard, layout))
            cls = classes.setdefault(body, f"Guard{len(classes) + 1}")
            facts = f"{layout.example_shape!r}, {layout.eps_attribute!r}, {guard.eps!r}"
            self.rows[name] = f"({cls}, {facts})"
        self.sources = [
            f"class {cls}(GuardedNorm):\n    def forward(self, x: Tensor) -> Tensor:\n{body}"
            for body, cls in classes.items()
        ]


def _forward(guard: Guard, layout: ModuleLayout) -> Iterator[str]:
    if max(guard.axes) >= 0:  # Axes that count from the start mean something else at another rank.
        yield f"if x.ndim != {len(layout.example_shape)}:"
        yield "    return self.original_forward(x)"
    unusual = {name: getattr(guard, name) for name in _USUAL}
    options = "".join(f", {k}={value!r}" for k, value in unusual.items() if value != _USUAL[k])
    yield f"y = normalized(x, {list(guard.axes)!r}, {guard.eps!r}{options})"
    weight = layout.parameters.get("weight")
    bias = layout.parameters.get("bias")
    if weight and guard.weight_offset:
        yield f"y = y * ({_laid_out(weight)} + {guard.weight_offset!r})"
    elif weight:
        yield f"y = y * {_laid_out(weight)}"
    if bias:
        yield f"y = y + {_laid_out(bias)}"
    if guard.activation in _ACTIVATIONS:
        yield f"y = {_ACTIVATIONS[guard.activation]}"
    typed = f"y, x, {_attribute(weight.name)}" if weight and weight.name else "y, x"
    yield f"return in_type_of({typed}){'.contiguous()' if layout.is_contiguous else ''}"


def _laid_out(parameter: Parameter) -> str:
    if parameter.name is None:
        return repr(parameter.gain)
    tensor = f"{_attribute(parameter.name)}.to(y.dtype).reshape({list(parameter.shape)!r})"
    return tensor if parameter.gain == 1 else f"({tensor} * {parameter.gain!r})"


def _attribute(path: str) -> str:
    """Return an expression for a tensor of the layer. An odd name stays a quoted text."""
    expression = "self"
    for name in path.split("."):
        is_plain = name.isidentifier() and not (keyword.iskeyword(name) or name.startswith("__"))
        expression = f"{expression}.{name}" if is_plain else f"getattr({expression}, {name!r})"
    return expression
