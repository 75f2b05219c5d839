"""A copy of a module on which experiments are safe."""

import copy
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from normscope.formats import Array


class UnrecognisedError(Exception):
    """Says why a candidate is not taken for a layer."""


@dataclass(frozen=True, eq=False)
class ModuleArguments:
    """The arguments of one call of a module. `x` is a copy of the only tensor among them."""

    x: torch.Tensor
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    @classmethod
    def of(cls, args: tuple[Any, ...], kwargs: dict[str, Any]) -> "ModuleArguments":
        tensors = [each for each in (*args, *kwargs.values()) if isinstance(each, torch.Tensor)]
        if len(tensors) > 1 and all(isinstance(each, torch.nn.Parameter) for each in tensors[:2]):
            raise UnrecognisedError("it normalizes a weight, which is done before a model is run")
        if len(tensors) != 1:
            raise UnrecognisedError(
                f"it takes {len(tensors)} tensors, as a gated or fused layer does"
            )
        (x,) = tensors
        if not (x.is_floating_point() and x.ndim) or x.is_nested or x.layout != torch.strided:
            raise UnrecognisedError("its input is not a plain array of real numbers")
        return cls(x.detach().clone(), args, kwargs)

    def given_to(self, module: torch.nn.Module) -> Any:
        """Return the output for `x`. The module's hooks do not run."""

        def put(value: Any) -> Any:
            return self.x.clone() if isinstance(value, torch.Tensor) else value

        kwargs = {name: put(value) for name, value in self.kwargs.items()}
        return module.forward(*map(put, self.args), **kwargs)


def tensors_of(module: torch.nn.Module) -> dict[str, torch.Tensor]:
    """Return a module's real-valued parameters, buffers and tensor attributes."""
    named = itertools.chain(module.named_parameters(), module.named_buffers(), vars(module).items())
    return {n: t for n, t in named if isinstance(t, torch.Tensor) and t.is_floating_point()}


class Probe:
    """A module's copy in fp32 on the CPU, with random parameters that reveal their roles.

    Attributes:
        tensors: The random parameters, by name.
        x: An input of the given shape, far enough from zero to show whether it is centred.
    """

    def __init__(
        self, module: torch.nn.Module, arguments: ModuleArguments, shape: tuple[int, ...]
    ) -> None:
        self.module = copy.deepcopy(module).to("cpu", torch.float32).eval()
        self.tensors: dict[str, Array] = {}
        self._arguments = arguments
        rng = np.random.default_rng(0)
        for name, tensor in tensors_of(self.module).items():
            if "eps" not in name.lower():
                # Sixteenths are exact in every format, and a variance must be positive.
                self.tensors[name] = (rng.integers(9, 40, tuple(tensor.shape)) / 16).astype("f4")
                tensor.data = torch.tensor(self.tensors[name])
        self.x = rng.normal(0.5, 1, shape).astype(np.float32)

    def __call__(self, x: Array, dtype: torch.dtype = torch.float32) -> Array:
        """Return the module's output with the input and the parameters in this type."""
        arguments = replace(self._arguments, x=torch.from_numpy(x).to(dtype))
        with torch.no_grad():
            return arguments.given_to(self.module.to(dtype)).float().numpy()

    def is_pure(self) -> bool:
        """Return whether the module gives the same in training, and changes none of its tensors."""
        y = self(self.x)
        before = {name: each.clone() for name, each in self.module.state_dict().items()}
        self.module.train()
        is_same = np.array_equal(self(self.x), y, equal_nan=True)
        self.module.eval()
        after = self.module.state_dict()
        return is_same and all(torch.equal(each, after[name]) for name, each in before.items())

    def set_tensor(self, name: str, values: Array) -> None:
        self.tensors[name] = values
        tensors_of(self.module)[name].data = torch.tensor(values)

    def constants(self) -> list[float]:
        """Return the numbers that the module's code hands to PyTorch, such as an epsilon."""
        with _Constants() as seen:
            self(self.x)
        return list(dict.fromkeys(seen.numbers))


class _Constants(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.numbers: list[float] = []

    def __torch_function__(
        self, function: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        self.numbers += (each for each in (*args, *(kwargs or {}).values()) if type(each) is float)
        return function(*args, **kwargs or {})


def probe_shapes(module: torch.nn.Module, shape: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
    """Yield a small shape in which no axis has length 1 by chance, and then the real one."""
    own = {length for tensor in tensors_of(module).values() for length in tensor.shape}
    for value in vars(module).values():
        numbers = value if isinstance(value, tuple) else [value]
        own |= {each for each in numbers if type(each) is int}
    small = [length if length in own - {1} else 3 + axis for axis, length in enumerate(shape)]
    if getattr(module, "num_features", None) == 1 and shape[1:2] == (1,):
        small[1] = 1
    yield tuple(small)
    yield shape
