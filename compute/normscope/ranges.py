"""Which values of an image are black and white."""

from typing import Any, NamedTuple

import numpy as np

from normscope.errors import SettingsError
from normscope.formats import Array
from normscope.settings import finite_numbers

_TAILS = 0.1, 99.9
_SAMPLE = 1 << 16
_OFF_LEVEL = 0.01
"""How far, in levels of 8 bits, rounding may have moved a float."""
_MARGIN = 0.25
"""The share of the range that is kept free for a far value, so that it differs from all others."""


class ValueRange(NamedTuple):
    """The values that stand for black and white."""

    low: float
    high: float

    @classmethod
    def of(cls, given: Any) -> "ValueRange":
        """Return the range that two numbers stand for, or a text such as 0,4095."""
        if len(ends := finite_numbers(given)) != 2:
            raise SettingsError(f"must be two numbers, such as 0,4095, not {given!r}")
        low, high = ends
        if low >= high:
            raise SettingsError(f"must rise, and {low:g} to {high:g} does not")
        return cls(low, high)


class FoundRange(NamedTuple):
    """A range, and the negative value far below it that may mean no data, if there is one."""

    span: ValueRange
    far_below: float | None = None


def range_of(values: Array) -> FoundRange:
    """Return the range of an image's values. The range of floats grows in step with the values."""
    if values.dtype == np.uint8:
        return FoundRange(ValueRange(0, 255))
    if values.dtype.kind == "u" and values.itemsize == 2:
        return FoundRange(_without_tails(values, ValueRange(0, 65535)))
    if values.dtype.kind in "iu" and values.min() >= 0 and 1 < values.max() <= 255:
        return FoundRange(ValueRange(0, 255))
    dtype = np.result_type(values.dtype, np.float32)
    values = values[np.isfinite(values)].astype(dtype, copy=False)
    white = _white_of_eight_bits(values)
    return FoundRange(ValueRange(0, white)) if white else own_range(values)


def own_range(values: Array) -> FoundRange:
    """Return the range of finite values, without strays or one far value such as -9999."""
    if not values.size:
        return FoundRange(ValueRange(0, 1))
    low, high = float(values.min()), float(values.max())
    others = values[(values > low) & (values < high)]
    least, most = (float(others.min()), float(others.max())) if others.size else (low, high)
    # Halving first keeps the widest range of floats from overflowing.
    spread = most / 2 - least / 2
    del others
    is_far_below = least / 2 - low / 2 > spread
    is_far_above = high / 2 - most / 2 > spread
    if not (spread and (is_far_below or is_far_above)):
        return FoundRange(_without_tails(values, ValueRange(low, high)))
    kept = values[((values > low) | (not is_far_below)) & ((values < high) | (not is_far_above))]
    start, end = _without_tails(kept, ValueRange(float(kept.min()), float(kept.max())))
    are_strays = 1 - kept.size / values.size <= _TAILS[0] / 100
    margin = 0 if are_strays else _MARGIN * (end - start)
    span = ValueRange(start - margin * is_far_below, end + margin * is_far_above)
    return FoundRange(span, low if is_far_below and low < 0 else None)


@np.errstate(all="ignore")
def _white_of_eight_bits(values: Array) -> float | None:
    """Return what 255 has become, if the values are a bright 8-bit picture times some number."""
    levels = np.unique(values[:: values.size // _SAMPLE + 1]).astype(np.float64)
    if not 1 < len(levels) <= 256 or values.min() < 0:
        return None
    peak = float(values.max())
    brightest = np.rint(peak / np.diff(levels).min())
    if not 128 <= brightest <= 255:
        return None
    in_levels = values / peak * float(brightest)
    is_whole = np.abs(in_levels - np.rint(in_levels)).max() <= _OFF_LEVEL
    return float(peak / brightest * 255) if is_whole else None


def _without_tails(values: Array, whole: ValueRange) -> ValueRange:
    """Return the range of all but a few strays, if that is less than half of the whole."""
    low, high = (float(each) for each in np.percentile(values, _TAILS, method="nearest"))
    is_narrow = 0 < high / 2 - low / 2 < whole.high / 4 - whole.low / 4
    return ValueRange(low, high) if is_narrow else whole


@np.errstate(all="ignore")
def shares_of(values: Array, span: ValueRange) -> Array:
    """Return values from 0 to 1 within a range, and clipped. NaN becomes 0."""
    low, high = span
    floats = values.astype(np.result_type(values.dtype, np.float32), copy=False)
    shares = (floats / 2 - low / 2) / ((high / 2 - low / 2) or 1)
    return np.nan_to_num(shares.clip(0, 1), copy=False)


def in_16_bits(values: Array, span: ValueRange) -> Array:
    """Return values as uint16 within a range. A few rows at a time keep the floats in the cache."""
    levels = np.empty(values.shape, np.uint16)
    rows = max(_SAMPLE // values[0].size, 1)
    for start in range(0, len(values), rows):
        some = slice(start, start + rows)
        levels[some] = np.rint(shares_of(values[some], span) * 65535)
    return levels
