"""The bits of a value in a format, and the values beside it."""

import math
from typing import NamedTuple

from normscope.formats.fixed import Fixed
from normscope.formats.floating import Floating


class Stored(NamedTuple):
    """A value as a format holds it. `code` is None for NaN in a format that has none."""

    value: float
    code: int | None


def exponent_bits(number_format: Floating | Fixed) -> int:
    """Return the width of the exponent or, in fixed point, of the part between sign and point."""
    return number_format.bits - 1 - number_format.fraction_bits


def stored(value: float, number_format: Floating | Fixed) -> Stored:
    rounded = float(number_format.round(value))
    if isinstance(number_format, Fixed):
        return Stored(rounded, round(rounded / number_format.smallest) % (1 << number_format.bits))
    sign = 1 << number_format.bits - 1
    special = _code_of(number_format.largest, number_format) + 1
    if math.isnan(rounded):
        quiet = 1 << number_format.fraction_bits - 1 if math.isinf(number_format.overflow) else 0
        return Stored(rounded, special + quiet if _has_nan(number_format) else None)
    if rounded == 0 and _has_one_zero(number_format):
        return Stored(0.0, 0)
    magnitude = special if math.isinf(rounded) else _code_of(abs(rounded), number_format)
    return Stored(rounded, magnitude | sign if math.copysign(1, rounded) < 0 else magnitude)


def decoded(code: int, number_format: Floating | Fixed) -> float:
    sign = 1 << number_format.bits - 1
    if isinstance(number_format, Fixed):
        return (code - 2 * (code & sign)) * number_format.smallest
    magnitude = code & ~sign
    top = _code_of(number_format.largest, number_format)
    if code == sign and _has_one_zero(number_format):
        return math.nan
    if magnitude > top:
        is_infinite = magnitude == top + 1 and math.isinf(number_format.overflow)
        size = math.inf if is_infinite else math.nan
    else:
        exponent, fraction = divmod(magnitude, one := 1 << number_format.fraction_bits)
        steps = one + fraction if exponent else fraction
        size = math.ldexp(number_format.smallest * steps, max(exponent - 1, 0))
    return -size if code & sign else size


def neighbours(value: float, number_format: Floating | Fixed, reach: int) -> list[float]:
    """Return the format's nearest finite value, and up to `reach` on each side, in order."""
    lowest = number_format.lowest if isinstance(number_format, Fixed) else -number_format.largest
    found = [float(number_format.round(min(max(value, lowest), number_format.largest))) + 0.0]
    for _ in range(reach):
        below = _beside(found[0], -1, number_format)
        above = _beside(found[-1], 1, number_format)
        found = [each for each in (below, *found, above) if lowest <= each <= number_format.largest]
    return found


def _beside(value: float, direction: int, number_format: Floating | Fixed) -> float:
    """Return the format's next value in a direction.

    The step below a power of two is half that above.
    """
    step = number_format.step(math.nextafter(value, direction * math.inf))
    return value + direction * float(step)


def _code_of(size: float, number_format: Floating) -> int:
    step = float(number_format.step(size))
    exponent = math.frexp(step)[1] - math.frexp(number_format.smallest)[1]
    return (exponent << number_format.fraction_bits) + round(size / step)


def _uses_every_code(number_format: Floating) -> bool:
    return _code_of(number_format.largest, number_format) + 1 == 1 << number_format.bits - 1


def _has_nan(number_format: Floating) -> bool:
    return math.isnan(number_format.overflow) or not _uses_every_code(number_format)


def _has_one_zero(number_format: Floating) -> bool:
    """Return whether the code that other formats give to minus zero is the only NaN."""
    return _uses_every_code(number_format) and math.isnan(number_format.overflow)
