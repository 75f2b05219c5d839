"""A tensor, its parameters and its settings, checked against each other."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import Any

from numpy.typing import ArrayLike

from normscope.arrays import (
    as_floats,
    broadcasts,
    is_torch,
    label_array,
    real_array,
    torch_dtype_name,
)
from normscope.arrays.on_gpu import is_on_gpu, to_host
from normscope.errors import InputError, SettingsError
from normscope.formats import Array, StageFormats
from normscope.formats.display import ShortRepr
from normscope.normalization.operators import OPERATORS, Operator
from normscope.normalization.resolved_formats import stage_formats
from normscope.normalization.sets import AxisSets, LabelSets, Sets
from normscope.normalization.settings import Normalization

PARAMETERS = "weight", "bias", "mean", "var"
_ARRAYS = "values", *PARAMETERS
# After a pass over a large tensor, no Python is left in the CPU's cache and every step of it shows.
axis_sets = functools.lru_cache(64)(AxisSets)
_name_of = functools.lru_cache(64)(attrgetter("name"))


@dataclass(frozen=True, eq=False)
class Problem:
    """Everything that decides a result. `values` is in the split shape of `sets`.

    A part of a larger problem has that one's scales, for a scaled format, as `kept_scales`.
    """

    values: Array
    dtype_name: str
    settings: Normalization
    formats: StageFormats
    sets: Sets
    weight: Array | None
    bias: Array | None
    mean: Array | None
    var: Array | None
    kept_scales: Mapping[str, Array] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        x: ArrayLike,
        settings: Normalization | None,
        *,
        weight: ArrayLike | None = None,
        bias: ArrayLike | None = None,
        mean: ArrayLike | None = None,
        var: ArrayLike | None = None,
        labels: ArrayLike | LabelSets | None = None,
        dtype_name: str | None = None,
    ) -> "Problem":
        """Check the arguments of `normalize`. `dtype_name` is how a widened `x` was stored."""
        settings = Normalization() if settings is None else settings
        if not isinstance(settings, Normalization):
            raise SettingsError(f"settings must be a Normalization, not {type(settings).__name__}")
        tensor = real_array(x, "the tensor", may_stay_on_gpu=True)
        dtype_name = dtype_name or (torch_dtype_name(x) if is_torch(x) else _name_of(tensor.dtype))
        sets = _sets(tensor.shape, settings, labels)
        if not OPERATORS[settings.operator].takes_moments:
            mean = var = None
        elif mean is None or var is None:
            raise SettingsError(f"operator: {settings.operator} needs both mean and var")
        return cls(
            values=as_floats(tensor).reshape(sets.split_shape),
            dtype_name=dtype_name,
            settings=settings,
            formats=stage_formats(settings, dtype_name),
            sets=sets,
            weight=_parameter(weight, "weight", tensor.shape),
            bias=_parameter(bias, "bias", tensor.shape),
            mean=_parameter(mean, "mean", tensor.shape),
            var=_parameter(var, "var", tensor.shape),
        )

    @property
    def operator(self) -> Operator:
        """The traits of the problem's operator."""
        return OPERATORS[self.settings.operator]

    @property
    def prescale(self) -> int:
        """The setting `prescale`, or 0 if the operator ignores it."""
        return self.settings.prescale if self.operator.has_prescale else 0

    @property
    def parameters(self) -> dict[str, Any]:
        """The weight, bias, mean and variance by name, as far as they are given."""
        return {name: array for name in PARAMETERS if (array := getattr(self, name)) is not None}

    def scales(self, stage: str, values: Array) -> Array:
        """Return the scales of the format of "input" or "output", in the split shape."""
        if stage in self.kept_scales:
            return self.kept_scales[stage]
        scaled = getattr(self.formats, stage).scaled
        return self.sets.split(scaled.scales(values.reshape(self.sets.tensor_shape)))

    def on_host(self) -> "Problem":
        """Return this problem with every array in host memory."""
        on_gpu = {name: to_host(a) for name in _ARRAYS if is_on_gpu(a := getattr(self, name))}
        return replace(self, **on_gpu) if on_gpu else self

    def with_settings(self, settings: Normalization) -> "Problem":
        """Return a problem with this data and these sets, under other settings."""
        return replace(self, settings=settings, formats=stage_formats(settings, self.dtype_name))


@dataclass(frozen=True, eq=False, repr=False)
class Normalized(ShortRepr):
    """The result of `normalize`.

    Attributes:
        output: The normalized tensor.
        mean: The mean of each set, or None where the operator has none.
        variance: The variance of each set (for rms the mean square), or None likewise.
        skipped: Which sets the contrast operator left as they were.
    """

    output: Array
    mean: Array | None
    variance: Array | None
    skipped: Array


def _sets(
    shape: tuple[int, ...], settings: Normalization, labels: ArrayLike | LabelSets | None
) -> Sets:
    if isinstance(labels, LabelSets):
        return labels
    if labels is not None:
        return LabelSets(shape, label_array(labels, shape))
    sets = axis_sets(shape, settings.axes, settings.groups)
    if sets.n <= settings.ddof and OPERATORS[settings.operator].has_algorithm:
        raise SettingsError("ddof: 1 needs at least two values in a set, and these have one")
    return sets


def _parameter(values: ArrayLike | None, name: str, shape: tuple[int, ...]) -> Array | None:
    if values is None:
        return None
    array = real_array(values, name, may_stay_on_gpu=True)
    if not broadcasts(array.shape, shape):
        raise InputError(
            f"{name} has shape {array.shape}, which does not broadcast against the tensor's {shape}"
        )
    return as_floats(array)
