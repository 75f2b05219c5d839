"""Finding out what a module computes, from how a copy of it answers.

Nudging one value shows which others share its set. An ordinary input then shows the operator, the
role of each parameter and the activation; ever fainter ones show epsilon; and one in bf16 shows
whether it rounds before the weight.
"""

import contextlib
import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from normscope.arrays import broadcasts, real_array
from normscope.errors import SettingsError
from normscope.formats import Array
from normscope.models.facts.calls import Call
from normscope.models.facts.fix import Parameter
from normscope.models.pytorch.probes import ModuleArguments, Probe, probe_shapes, tensors_of
from normscope.normalization.activations import ACTIVATIONS
from normscope.normalization.operators import OPERATORS
from normscope.normalization.precision import Precision
from normscope.normalization.settings import Normalization
from normscope.running.cancelling import CancelledError, check_cancelled

_CLOSE = 3e-5
"""The share of the peak within which two outputs are the same but for fp32's rounding."""
_LOUD = 2.0**18
_SCALES = 1.0, 1e-2, 1e-4, 1e-6, 1e-9, 1e-12, 1e-15
_MOST_TENSORS = 5
_EXACT = Precision.of("fp64")
_STORED_IN_BF16 = Precision(input="bf16", output="bf16")


@dataclass(frozen=True)
class ModuleFormula:
    """What a module computes on inputs of one rank.

    Attributes:
        example_shape: The shape of the input with which that was found.
        eps_attribute: The attribute that holds epsilon, if one does.
        is_pure: Whether the module does nothing else: it keeps no state, and trains alike.
    """

    settings: Normalization
    parameters: Mapping[str, Parameter]
    example_shape: tuple[int, ...] = ()
    eps_attribute: str | None = None
    is_pure: bool = True

    def fits(self, shape: tuple[int, ...]) -> bool:
        divides = shape[self.settings.axes[0]] % self.settings.groups == 0
        return divides and all(broadcasts(each.shape, shape) for each in self.parameters.values())

    def call(self, module: torch.nn.Module, x: torch.Tensor) -> Call:
        """Return the call on `x`, with the module's parameters as they are now."""
        own = tensors_of(module)
        names = (each.name for each in self.parameters.values())
        tensors = {name: real_array(own[name], name) for name in names if name}
        return self.on(real_array(x, "the input"), tensors)

    def on(self, x: Array, tensors: Mapping[str, Array]) -> Call:
        def laid_out(parameter: Parameter) -> Array:
            name = parameter.name
            shape = parameter.shape
            values = tensors[name].reshape(shape) if name else np.ones(shape, np.float32)
            return values if parameter.gain == 1 else values * parameter.gain

        parameters = {role: laid_out(each) for role, each in self.parameters.items()}
        return Call(self.settings, x, parameters)

    def tuned(self, **fields: Any) -> "ModuleFormula":
        return replace(self, settings=replace(self.settings, **fields))


def recognise(module: torch.nn.Module, arguments: ModuleArguments) -> Iterator[ModuleFormula]:
    """Yield the formulas that a copy of the module follows.

    Each must still be held against the real call.
    """
    for shape in probe_shapes(module, tuple(arguments.x.shape)):
        try:
            formula = _formula(Probe(module, arguments, shape))
        except CancelledError:
            raise
        except Exception:  # The user's code may refuse the probe in any way.
            continue
        if formula:
            yield formula


@np.errstate(all="ignore")
def _formula(probe: Probe) -> ModuleFormula | None:
    constants = probe.constants()
    for form in _forms(probe, constants):
        for formula in _with_epsilons(probe, form, constants):
            return replace(
                _with_rounding(probe, formula),
                example_shape=probe.x.shape,
                eps_attribute=_eps_attribute(probe, formula.settings.eps),
                is_pure=probe.is_pure(),
            )
    return None


def _follows(probe: Probe, formula: ModuleFormula, x: Array, y: Array) -> bool:
    check_cancelled()
    with contextlib.suppress(SettingsError):  # The sets may be too small for it.
        ours = formula.on(x, probe.tensors).emulated(replace(formula.settings, precision=_EXACT))
        return bool(np.abs(ours - y).max() <= _CLOSE * np.abs(y).max())
    return False


def _forms(probe: Probe, constants: list[float]) -> Iterator[ModuleFormula]:
    """Yield the formulas that fit a loud input, which drowns epsilon."""
    if len(probe.tensors) > _MOST_TENSORS or probe(probe.x).shape != probe.x.shape:
        return
    if sets := _sets(probe):
        x = probe.x * _LOUD
        formulas = _with_own_moments(probe, sets, constants)
    else:
        x = probe.x * 4
        formulas = _with_given_moments(probe, constants)
    y = probe(x)
    listed = list(formulas)
    for activation in ACTIVATIONS.values():
        if not activation.has_lower:
            tried = (each.tuned(activation=activation.name) for each in listed)
            yield from (each for each in tried if _follows(probe, each, x, y))


def _sets(probe: Probe) -> Normalization | None:
    """Return the axes and groups of the module's sets; None if it works value by value."""
    shape = probe.x.shape
    nudged = probe.x.copy()
    nudged.flat[0] += 64
    reach = np.argwhere(np.abs(probe(nudged) - probe(probe.x)) > 1e-6).max(axis=0, initial=0) + 1
    if not (axes := [axis for axis, length in enumerate(reach) if length > 1]):
        return None
    # An activation may hide the last few values of the set.
    cut = min(axes, key=lambda axis: 2 * reach[axis] > shape[axis])
    groups = next(g for g in range(shape[cut] // reach[cut], 0, -1) if shape[cut] % g == 0)
    if len(shape) > 2 and 1 not in axes and getattr(probe.module, "num_groups", 0) == shape[1]:
        axes = [1, *axes]
        cut = 1
        groups = shape[1]
    axes.sort(key=lambda axis: axis != cut)
    is_last = axes == list(range(len(shape) - len(axes), len(shape)))
    if is_last and (len(axes) == 1 or hasattr(probe.module, "normalized_shape")):
        axes = [axis - len(shape) for axis in axes]
    return Normalization(axes=tuple(axes), groups=groups, eps=0.0)


def _with_own_moments(
    probe: Probe, sets: Normalization, constants: list[float]
) -> Iterator[ModuleFormula]:
    rows = [row for row in OPERATORS.values() if row.has_own_moments and not row.is_for_weights]
    for gain in 1.0, *(each for each in constants if each >= 0.1 and each != 1):
        for parameters, offset in _affines(probe, set(probe.tensors), gain):
            form = ModuleFormula(replace(sets, weight_offset=offset * gain), parameters)
            for row in rows:
                ddofs = (0, 1) if row.has_algorithm else (0,)
                yield from (form.tuned(operator=row.name, ddof=ddof) for ddof in ddofs)


def _with_given_moments(probe: Probe, constants: list[float]) -> Iterator[ModuleFormula]:
    rank = probe.x.ndim
    for mean, var in itertools.permutations(probe.tensors, 2):
        if "mean" in mean.lower() and "var" in var.lower():
            for shape in _layouts(probe.tensors[mean].shape, probe.x.shape):
                moments = {"mean": Parameter(mean, shape), "var": Parameter(var, shape)}
                padded = (1,) * (rank - len(shape)) + shape
                axes = tuple(axis for axis, length in enumerate(padded) if length == 1) or (0,)
                for parameters, offset in _affines(probe, set(probe.tensors) - {mean, var}, 1.0):
                    settings = Normalization(operator="running", axes=axes, weight_offset=offset)
                    form = ModuleFormula(settings, parameters | moments)
                    yield from (form.tuned(eps=eps) for eps in _epsilons(probe, constants))


def _affines(
    probe: Probe, names: set[str], gain: float
) -> Iterator[tuple[dict[str, Parameter], float]]:
    """Yield each way to use two of these tensors as weight and bias, with the weight's offset."""
    choices = [*(name for name in probe.tensors if name in names), None]
    for weight, bias in itertools.product(choices, choices):
        if weight and weight == bias:
            continue
        weights, biases = (
            _layouts(probe.tensors[name].shape, probe.x.shape) if name else [()]
            for name in (weight, bias)
        )
        for weight_shape, bias_shape in itertools.product(weights, biases):
            has_weight = weight or gain != 1
            parameters = {"weight": Parameter(weight, weight_shape, gain)} if has_weight else {}
            parameters |= {"bias": Parameter(bias, bias_shape)} if bias else {}
            yield from ((parameters, offset) for offset in ((0.0, 1.0) if weight else (0.0,)))


def _layouts(own: tuple[int, ...], against: tuple[int, ...]) -> list[tuple[int, ...]]:
    """Return the shapes in which a tensor may be laid against the input."""
    while own[:1] == (1,):
        own = own[1:]
    padded = (own + (1,) * more for more in range(len(against) if own else 1))
    return [shape for shape in padded if broadcasts(shape, against)]


def _epsilons(probe: Probe, constants: list[float]) -> list[float]:
    """Return the epsilons to try. Without one, `torch.nn.RMSNorm` uses the step of the format."""
    held = (each for name, each in tensors_of(probe.module).items() if name not in probe.tensors)
    stored = [float(str(np.float32(each.item()))) for each in held if each.numel() == 1]
    numbers = *constants, *stored, 0.0, float(np.finfo(np.float32).eps)
    return [each for each in dict.fromkeys(numbers) if 0 <= each < math.inf]


def _with_epsilons(
    probe: Probe, form: ModuleFormula, constants: list[float]
) -> Iterator[ModuleFormula]:
    if not OPERATORS[form.settings.operator].has_eps:
        yield form
        return
    epsilons = _epsilons(probe, constants)
    places = "inside", "outside", "floor"
    options = [form.tuned(eps=eps, eps_at=place) for place in places for eps in epsilons]
    # A floor under the variance is one at its root under the deviation.
    options += [form.tuned(eps=math.sqrt(eps), eps_at="floor") for eps in epsilons]
    for scale in _SCALES:
        x = probe.x * np.float32(scale)
        if var := form.parameters.get("var"):
            probe.set_tensor(str(var.name), np.full_like(probe.tensors[str(var.name)], scale**2))
            x = probe.x
        y = probe(x)
        options = [each for each in options if _follows(probe, each, x, y)]
    yield from options


def _eps_attribute(probe: Probe, eps: float) -> str | None:
    """Return the attribute that holds epsilon: changing it changes the constants to match."""
    for name, value in list(vars(probe.module).items()):
        if (type(value) is float and value == eps) or (value is None and "eps" in name):
            setattr(probe.module, name, 0.123)
            is_used = 0.123 in probe.constants()
            setattr(probe.module, name, value)
            if is_used:
                return name
    return None


def _with_rounding(probe: Probe, formula: ModuleFormula) -> ModuleFormula:
    """Return a formula with the module's rounding before the weight, if it has any.

    Llama's layer rounds to its input's type before the weight, and PyTorch's does not.
    """
    if "weight" not in formula.parameters or "mean" in formula.parameters:
        return formula
    try:
        y = probe(probe.x, torch.bfloat16)
    except RuntimeError:
        return formula
    call = formula.on(probe.x, probe.tensors)
    stored = replace(formula.settings, precision=_STORED_IN_BF16)
    early, late = (
        np.mean(y == call.emulated(replace(stored, round_before_weight=choice)))
        for choice in (True, False)
    )
    return formula.tuned(round_before_weight=bool(early > max(late, 0.98)))
