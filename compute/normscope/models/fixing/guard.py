"""The guard: a normalization whose steps all stay within fp16's range, at any size of set.

The guard computes what the original layer does. Each set is only shifted and divided on the way,
and epsilon is divided with it. The source of these functions is copied into every `fix.py`, where
they work on PyTorch's tensors. For ONNX they are given values that add nodes to a graph. They
therefore keep to a few tensor methods, and to the Python that TorchScript accepts.
"""

from typing import Any, TypeAlias

Tensor: TypeAlias = Any


def folded(rows: Tensor, zeros: int, lengths: list[int]) -> Tensor:
    """Append zeros to a graph's rows, and fold them. `fix.py` has its own function of this name."""
    return rows.padded(zeros).reshape([0] * (rows.rank - 1) + lengths)


def normalized_rows(
    rows: Tensor, count: int, is_small: bool, operator: str, eps: float, eps_at: str, ddof: int
) -> Tensor:
    """Normalize each row of `count` values. `is_small` promises that those are at most 2,048."""
    centres = operator == "standardize"
    least = eps**0.5 if eps_at == "inside" else eps
    rows, peak, row_eps = prepared(rows, centres, least)
    if is_small:
        rows, variance, row_eps = small_moments(rows, peak, row_eps, count, centres)
    else:
        rows, variance, row_eps = large_moments(rows, peak, row_eps, count, centres)
    if ddof == 1:
        variance = variance / abs(1 - (1 / root_of_count(count)) ** 2)
    if operator == "l2":  # The length is the RMS times the root of the count.
        root = root_of_count(count)
        return rows / divisor(variance, row_eps / root, eps_at) / root
    return rows / divisor(variance, row_eps, eps_at)


def prepared(rows: Tensor, centres: bool, eps: float) -> tuple[Tensor, Tensor, Tensor]:
    """Enlarge faint rows, and move rows toward zero if they are to be centred.

    Returns the rows, the largest magnitude in each, and each row's epsilon in the same units.
    """
    low = rows.amin([-1], True)
    high = rows.amax([-1], True)
    peak = high.maximum(-low)
    # A row that stays below 16 grows by a power of two, which is exact and outlasts flushing.
    gain = 1024.0 if eps < 1 else 1.0
    unit = (peak / 16).floor().clamp(1 / gain, 1.0)
    row_eps = (1 / gain) / unit * (eps * gain)
    if not centres:
        return rows / unit, peak / unit, row_eps
    # This shift makes no value larger, and turns a constant row into exact zeros.
    low = low / unit
    high = high / unit
    shift = low.clamp(min=0.0) + high.clamp(max=0.0)
    return rows / unit - shift, (high - shift).maximum(shift - low), row_eps


def small_moments(
    rows: Tensor, peak: Tensor, eps: Tensor, count: int, centres: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """Return rows, their variance and epsilon, scaled so that all squares of a row fit one sum."""
    largest_term = (28000 / count) ** 0.5
    unit = (peak.maximum(eps) / largest_term).clamp(min=2.0**-14)
    rows = rows / unit
    if centres:  # The second mean takes away the rounding error of the first.
        rows = rows - rows.mean([-1], True)
        rows = rows - rows.mean([-1], True)
    return rows, (rows * rows).mean([-1], True), eps / unit


def large_moments(
    rows: Tensor, peak: Tensor, eps: Tensor, count: int, centres: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """Return rows, their variance and epsilon, scaled alike. Every sum is taken in blocks."""
    # In a large set the spread can be far below the peak, so this division must be exact.
    unit = power_of_two_above((peak.maximum(eps) / 32).clamp(min=2.0**-13))
    rows = rows / unit
    eps = eps / unit
    if centres:
        rows = rows - mean_in_blocks(rows, count)
        rows = rows - mean_in_blocks(rows, count)
    rms = rms_in_blocks(rows, count)
    unit = one_for_zero(rms.maximum(eps))
    return rows / unit, (rms / unit) * (rms / unit), eps / unit


def divisor(variance: Tensor, eps: Tensor, eps_at: str) -> Tensor:
    """Return the deviation with epsilon in its place. `eps` is in the units of the values."""
    if eps_at == "inside":
        return one_for_zero(variance + eps * eps).sqrt()
    if eps_at == "outside":
        return one_for_zero(safe_root(variance) + eps)
    return one_for_zero(safe_root(variance).maximum(eps))


def mean_in_blocks(rows: Tensor, count: int) -> Tensor:
    """Return the mean of each row, whose values must lie between -64 and 64."""
    blocks, root_of_share = in_blocks(rows, count)
    return blocks.mean([-1]).mean([-1]).mean([-1], True) / (root_of_share * root_of_share)


def rms_in_blocks(rows: Tensor, count: int) -> Tensor:
    """Return the root mean square of each row, as that of its blocks' root mean squares."""
    blocks, root_of_share = in_blocks(rows, count)
    return rms_of_block(rms_of_block(rms_of_block(blocks))).unsqueeze(-1) / root_of_share


def rms_of_block(blocks: Tensor) -> Tensor:
    """Return the root mean square along the last axis, which is at most 1,024 long."""
    unit = (blocks.abs().amax([-1]) / 7).clamp(min=2.0**-14)
    scaled = blocks / unit.unsqueeze(-1)
    return safe_root((scaled * scaled).mean([-1])) * unit


def in_blocks(rows: Tensor, count: int) -> tuple[Tensor, float]:
    """Fold each row into three axes, which stay under 1,024 long up to a billion values.

    Zeros fill the last blocks. Also returns the root of the share that is not such filling.
    """
    side = count // (4096 + count // 1000) + 2
    length = count // (side * side) + 2
    padded_count = side * side * length
    blocks = folded(rows, padded_count - count, [side, side, length])
    return blocks, root_of_count(count) / root_of_count(padded_count)


def root_of_count(count: int) -> float:
    """Return the square root of a count, by steps that fit fp16 even if the count does not."""
    return (count // 16384 + count % 16384 / 16384) ** 0.5 * 128


def power_of_two_above(x: Tensor) -> Tensor:
    return 2.0 ** (x.log() * 1.4426950408889634).ceil()


def safe_root(x: Tensor) -> Tensor:
    """Return the square root, with a gradient that is finite at zero."""
    return one_for_zero(x).sqrt() * is_positive(x)


def one_for_zero(x: Tensor) -> Tensor:
    """Replace zeros by ones. A floor would change the faintest sets in fp32."""
    return x + (1 - is_positive(x))


def is_positive(x: Tensor) -> Tensor:
    """Return 0 for zero and 1 for more, by operators that every ONNX opset has."""
    return x.clamp(max=1.0).ceil()
