"""Arrays as Python prints them: lists, and those of NumPy, PyTorch, JAX and TensorFlow."""

import re

import numpy as np

from normscope.errors import InputError
from normscope.files.tables.cells import value_of
from normscope.formats import Array
from normscope.running.cancelling import cancellable

_OPENING = re.compile(r"(?:\A|(?<=[\s(=:]))\[(?=\s*(?:[-+\[\d.]|nan|inf|np\.|True|False|tensor\())")
_DATA_LINE = re.compile(r"^\s*[-+\d]", re.M)
_TOKEN = re.compile(r"[\[\]]|(?:np\.\w+|tensor)\(([^()\[\],]*)\)|[^\s,\[\]]+")
_ATTRIBUTES = re.compile(r"\s*(?:,\s*\w+=[^\[\]]*)?[)>]*\s*")
_LONGEST_LEAD = 1000
_TRUTHS = {"True": "1", "False": "0"}


def printed_array(text: str) -> Array | None:
    """Return the values as they were printed, in float64; None if the text is no such thing.

    Several arrays of one shape, printed one after the other, become a stack.
    """
    opening = _OPENING.search(text, 0, _LONGEST_LEAD)
    end = text.rfind("]") + 1
    if not opening or _DATA_LINE.search(text, 0, opening.start()):
        return None
    if text.count("[") > text.count("]"):
        raise InputError("it is cut short: a bracket is never closed")
    if not _ATTRIBUTES.fullmatch(text, end):
        return None
    values, lengths = _parsed(text, opening.start(), end)
    shape = lengths[1:] if lengths[0] == 1 else lengths
    if len(values) != np.prod(shape):
        raise InputError("its rows differ in length")
    return np.array(values, np.float64).reshape(shape)


def _parsed(text: str, start: int, end: int) -> tuple[list[float], list[int]]:
    """Return the numbers in order, and how many items the lists at each depth have."""
    values: list[float] = []
    lengths: dict[int, int] = {}
    counts = [0]
    line = 1
    seen = 0
    for token in cancellable(_TOKEN.finditer(text, start, end)):
        line = line + text.count("\n", seen, token.start())
        seen = token.start()
        if token[0] == "]":
            count = counts.pop()
            if not counts or lengths.setdefault(len(counts), count) != count:
                raise InputError(f"line {line}: its rows differ in length")
            continue
        counts[-1] += 1
        if token[0] == "[":
            counts.append(0)
        elif token[0] in ("...", "…"):
            raise InputError(
                f"line {line}: printing left out values (...); save the array with np.save instead"
            )
        else:
            word = token[1] or token[0]
            values.append(value_of(_TRUTHS.get(word, word), ".", line))
    return values, [counts[0], *(lengths[depth] for depth in sorted(lengths))]
