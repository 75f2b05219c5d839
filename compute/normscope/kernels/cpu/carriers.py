"""The choice of the type that a kernel computes in, which never changes a bit of the result.

Float64 carries any format. Float32 is twice as fast, and exact if each operation ends in fp32, or
begins and ends in one format of at most 11 bits: rounding twice is then the same as rounding once
(S. Figueroa, "When is double rounding innocuous?", 1995).
"""

from normscope.formats import FP16, FP32, FP64, Array, Floating, Format


def carrier(values: Array, loaded: Format, *stages: Format, stored: Format = FP32) -> Floating:
    """Return the carrier for values that are loaded, computed with in some stages, and stored."""
    chain = loaded, *stages
    narrow = sum(each is not FP32 for each in chain)
    alike = values.itemsize == 4 and _is_small(loaded) and chain[:narrow] == (loaded,) * narrow
    return FP32 if (alike or not narrow) and (stored is FP32 or _is_small(stored)) else FP64


def _is_small(number_format: Format) -> bool:
    """Return whether a format lies within fp16.

    The range of bf16 leaves float32 no room to round in.
    """
    return (
        number_format.has_exponent
        and number_format.fraction_bits <= FP16.fraction_bits
        and number_format.smallest_normal >= FP16.smallest_normal
    )
