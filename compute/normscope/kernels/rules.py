"""Number formats as kernels take them: a few numbers, so that a new format compiles nothing."""

import functools
import math
from typing import NamedTuple, assert_never

from normscope.formats import FP32, FP64, Fixed, Floating, Format, StageFormats

UNCHANGED, SINGLE, FLOATING, FIXED = range(4)


class Rule(NamedTuple):
    """How to round to one format.

    `scale` is 2^(bits that the carrier has to spare), or in fixed point 2^(fraction bits).
    `low` is the smallest normal number, or in fixed point the most negative one.
    """

    kind: int
    scale: float = 0.0
    low: float = 0.0
    largest: float = math.inf
    overflow: float = math.inf
    flush_below: float = 0.0


class Rules(NamedTuple):
    """The rules of the stages that touch every value."""

    input: Rule
    sum: Rule
    square: Rule
    variance: Rule
    scale: Rule
    output: Rule
    scalar: Rule


@functools.cache
def rule_for(number_format: Format, carrier: Floating = FP64) -> Rule:
    """Return the rule of one format, for values that are carried in another."""
    match number_format:
        case Floating():
            return _floating_rule(number_format, carrier)
        case Fixed():
            scale = 2.0**number_format.fraction_bits
            return Rule(FIXED, scale, number_format.lowest, number_format.largest)
        case _:
            assert_never(number_format)


def _floating_rule(number_format: Floating, carrier: Floating) -> Rule:
    if number_format in (carrier, FP32):
        return Rule(UNCHANGED if number_format == carrier else SINGLE)
    spare_bits = carrier.fraction_bits - number_format.fraction_bits
    return Rule(
        FLOATING,
        2.0**spare_bits if spare_bits else 0.0,
        number_format.smallest_normal,
        number_format.largest,
        number_format.overflow,
        number_format.smallest_normal if number_format.flush_to_zero else 0.0,
    )


@functools.lru_cache(256)
def rules_for(formats: StageFormats, carrier: Floating = FP64) -> Rules:
    """Return the rules of all stages."""
    return Rules(*(rule_for(getattr(formats, each) or carrier, carrier) for each in Rules._fields))
