"""Which values of an image are black and white."""

import numpy as np

from normscope.formats import Array
from normscope.superpixels.settings import ValueRange

_TAILS = 0.1, 99.9
_OVERSHOOT = 0.25
"""How far resampling may carry values beyond 0 and 1."""


def range_of(values: Array) -> ValueRange:
    """For the values that count. A type's own range holds unless they use less than half of it."""
    if values.dtype == np.uint8:
        return ValueRange(0, 255)
    if values.dtype.kind == "u" and values.itemsize == 2:
        return without_tails(values, ValueRange(0, 65535))
    values = values[np.isfinite(values)]
    low, high = (float(values.min()), float(values.max())) if values.size else (0.0, 1.0)
    if low >= -_OVERSHOOT and high <= 1 + _OVERSHOOT:
        return ValueRange(0, 1)
    if low >= 0 and high <= 255 and np.all(values == np.rint(values)):
        return ValueRange(0, 255)
    return without_tails(values, ValueRange(low, high))


def without_tails(values: Array, whole: ValueRange) -> ValueRange:
    """The range of all but a few strays, if that is less than half of the whole."""
    low, high = (float(each) for each in np.percentile(values, _TAILS, method="nearest"))
    # Halving first keeps the widest range of floats from overflowing.
    is_narrow = 0 < high / 2 - low / 2 < whole.high / 4 - whole.low / 4
    return ValueRange(low, high) if is_narrow else whole


@np.errstate(all="ignore")
def shares_of(values: Array, span: ValueRange) -> Array:
    """From 0 to 1 within a range, and clipped. NaN is 0."""
    low, high = span
    floats = values.astype(np.result_type(values.dtype, np.float32), copy=False)
    shares = (floats / 2 - low / 2) / ((high / 2 - low / 2) or 1)
    return np.nan_to_num(shares.clip(0, 1), copy=False)


def looks_like_no_data(values: Array, span: ValueRange) -> bool:
    """Whether the low end is one negative value that lies far from all others."""
    others = values[(values > span.low) & (values <= span.high)] if span.low < 0 else values[:0]
    return bool(others.size) and 0 < span.high - float(others.min()) < span.high / 2 - span.low / 2
