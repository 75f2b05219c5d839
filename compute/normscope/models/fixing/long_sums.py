"""Means and sums of rows of any length, by steps that all stay within fp16's range and digits.

Like the guard, these functions are copied into every `fix.py`, and also build ONNX graphs.
"""

from normscope.models.fixing.guard import Tensor, mean_in_blocks, root_of_count


def mean_of_rows(rows: Tensor, count: int, is_sum: bool) -> Tensor:
    """Return the mean, or the sum, of each row of `count` values, with the last axis kept."""
    unit = (rows.abs().amax([-1], True) / 32).clamp(min=2.0**-13)
    mean = mean_in_blocks(rows / unit, count)
    if is_sum:  # The count itself may not fit.
        root = root_of_count(count)
        return mean * root * unit * root
    return mean * unit


def summed_axes_of(equation: str) -> list[int]:
    """Return an axis that an einsum adds up, in each of its two operands; none if there is none."""
    operands, arrow, result = equation.replace(" ", "").partition("->")
    terms = operands.split(",")
    for letter in terms[0] if arrow and len(terms) == 2 else "":
        if letter not in f"{result}." and all(term.count(letter) == 1 for term in terms):
            return [axis_of(letter, term) for term in terms]
    return []


def axis_of(letter: str, term: str) -> int:
    place = term.index(letter)
    return place - len(term) if "..." in term[:place] else place
