"""Number formats as data. Values are carried in float64 and rounded to a format after each step."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from normscope.errors import SettingsError
from normscope.formats.fixed import MOST_FIXED_BITS, Fixed
from normscope.formats.floating import (
    FLOATING,
    FP16,
    FP32,
    FP64,
    HALVES,
    Array,
    Floating,
    with_bits,
)
from normscope.formats.scaled import SCALED, Scaled

__all__ = [
    "DTYPE_OF_FORMAT", "FLOATING", "FP16", "FP32", "FP64", "HALVES", "NATIVE", "SCALED", "Array",
    "Fixed", "Floating", "Format", "Scaled", "StageFormats", "format_name", "hint_about",
    "native_name", "parse_format",
]  # fmt: skip

Format = Floating | Fixed

NATIVE = "native"
"""Stands for the format of the array's own dtype."""

DTYPE_OF_FORMAT = {row.name: row.stored_as for row in FLOATING.values() if row.stored_as}
_FORMAT_OF_DTYPE = {dtype: name for name, dtype in DTYPE_OF_FORMAT.items()}
_ALIASES = _FORMAT_OF_DTYPE | {"half": "fp16", "single": "fp32", "double": "fp64"}


def native_name(dtype_name: str) -> str:
    """Return the format that `native` means for a dtype."""
    return _FORMAT_OF_DTYPE.get(dtype_name, "fp32")


def format_name(given: Any) -> str:
    """Return our name for a format, or for a floating dtype of NumPy or PyTorch."""
    spelt = np.dtype(given).name if isinstance(given, type | np.dtype) else str(given)
    spelt = spelt.lower().strip()
    library, _, dtype = spelt.rpartition(".")
    if isinstance(given, str) and library not in ("torch", "numpy", "np"):
        name = _ALIASES.get(spelt, "_".join(spelt.split()))  # The window shows "fp8 e4m3".
        return NATIVE if name == NATIVE else parse_format(name).name
    if (library, dtype) == ("torch", "float"):
        return FP32.name
    if dtype not in _ALIASES:
        raise SettingsError(f"{given!r} is not a number format, nor a floating dtype")
    return _ALIASES[dtype]


def parse_format(name: str) -> Format:
    """Look up a format, or build the one called eXmY or qM.N."""
    if found := FLOATING.get(name) or SCALED.get(name):
        return found
    if match := re.fullmatch(r"e([0-9]{1,3})m([0-9]{1,3})", name):
        exponent_bits, fraction_bits = map(int, match.groups())
        if not (2 <= exponent_bits <= 8 and 1 <= fraction_bits <= 23):
            raise SettingsError(f"{name} needs 2 to 8 exponent bits and 1 to 23 fraction bits")
        return with_bits(exponent_bits, fraction_bits)
    if match := re.fullmatch(r"q([0-9]{1,3})\.([0-9]{1,3})", name):
        integer_bits, fraction_bits = map(int, match.groups())
        if 1 + integer_bits + fraction_bits > MOST_FIXED_BITS:
            raise SettingsError(f"{name} needs more than {MOST_FIXED_BITS} bits with its sign")
        return Fixed(integer_bits, fraction_bits)
    raise SettingsError(
        f"{name!r} is not a number format; use {', '.join(FLOATING)}, {NATIVE}, one such as e6m9, "
        f"fixed point such as q7.8, or for input and output {', '.join(SCALED)}"
    )


def hint_about(name: str) -> str:
    """Return a warning if an eXmY format has a namesake in hardware with another range."""
    for other in (row for row in FLOATING.values() if row.name.endswith(f"_{name}")):
        largest = parse_format(name).largest
        return f"{name} ends at {largest:g}, but {other.name} at {other.largest:g}"
    return ""


@dataclass(frozen=True, eq=False)
class StageFormats:
    """The format that each stage of a normalization rounds to. Caches know it by identity.

    The last four are None unless a kernel stores a moment, or takes single steps, in another
    format than that of its stage.
    """

    input: Format
    sum: Format
    square: Format
    variance: Format
    eps: Format
    scale: Format
    output: Format
    stored_mean: Format | None = None
    stored_variance: Format | None = None
    stored_factor: Format | None = None
    scalar: Format | None = None

    @property
    def in_use(self) -> dict[str, Format]:
        """The formats that are set, by the names of their fields."""
        return {each.name: found for each in fields(self) if (found := getattr(self, each.name))}

    @property
    def of_mean(self) -> Format:
        """The format that holds each set's mean in the end."""
        return self.stored_mean or self.scalar or self.sum

    @property
    def of_variance(self) -> Format:
        """The format that holds each set's variance in the end."""
        return self.stored_variance or self.scalar or self.variance

    def mapped(
        self, change: Callable[[Format], Format], only: Collection[str] | None = None
    ) -> "StageFormats":
        """Return these formats with each, or those that are named, passed through `change`."""
        chosen = (name for name in self.in_use if only is None or name in only)
        return replace(self, **{name: change(getattr(self, name)) for name in chosen})

    @cached_property
    def plain_fp32(self) -> bool:
        """Whether the hardware's own float32 arithmetic gives the right bits throughout."""
        return all(each is FP32 for each in self.in_use.values())
