"""How each of PyTorch's operations passes on a power of two. An unknown one passes on none."""

from collections.abc import Callable
from typing import Any

from normscope.models.facts.operations import Relation, equal, pinned, product
from normscope.models.pytorch.operators import OperatorArguments, is_real, reals_in

_LINEAR = {
    *("neg", "abs", "relu", "leaky_relu", "clone", "copy", "cat", "stack", "repeat", "flip"),
    *("embedding", "index", "index_select", "gather", "index_put", "index_add", "index_copy"),
    *("sum", "mean", "cumsum", "amax", "amin", "max", "min", "maximum", "minimum", "tril", "triu"),
    *("avg_pool2d", "avg_pool3d", "_adaptive_avg_pool2d", "adaptive_max_pool2d", "pixel_shuffle"),
    *("max_pool2d_with_indices", "max_pool3d_with_indices", "reflection_pad1d", "reflection_pad2d"),
    *("upsample_nearest1d", "upsample_nearest2d", "upsample_bilinear2d", "upsample_bicubic2d"),
    *("replication_pad1d", "replication_pad2d", "im2col", "roll"),
}
_LINEAR_WITH_ZERO = {"add": 1, "sub": 1, "rsub": 1, "masked_fill": 2, "constant_pad_nd": 2}
"""Operations that are linear unless they get a number other than 0 at this position."""
_OF_ANY_SCALE = "zeros", "zeros_like", "new_zeros", "zero"


def relations_of(
    name: str, arguments: OperatorArguments, outputs: list[int], index: Callable[[Any], int]
) -> list[Relation]:
    """Return what rescaling must keep to. `index` gives the value that a tensor stands for."""
    name = name.removesuffix("_")
    args = arguments[0]
    inputs = list(map(index, reals_in(arguments)))

    def multiplied(*factors: tuple[Any, int]) -> list[Relation]:
        return product(outputs[0], [(index(x), power) for x, power in factors if is_real(x)])

    def with_bias(bias: Any) -> list[Relation]:
        return equal([outputs[0], index(bias)]) if is_real(bias) else []

    if name in _OF_ANY_SCALE:
        return []
    if name.endswith("_like") or name.startswith("new_") or not inputs:
        return pinned(outputs)
    if not outputs:
        return pinned(inputs)
    if name in _LINEAR or _adds_nothing(name, args):
        return equal([*outputs, *inputs])
    if name in ("mul", "mm", "bmm"):
        return multiplied((args[0], 1), (args[1], 1))
    if name == "div" and not arguments[1].get("rounding_mode"):
        return multiplied((args[0], 1), (args[1], -1))
    if (
        name == "pow"
        and is_real(args[0])
        and isinstance(args[1], int | float)
        and args[1] in (2, 3)
    ):
        return multiplied((args[0], int(args[1])))
    if name in ("addmm", "baddbmm"):
        return multiplied((args[1], 1), (args[2], 1)) + with_bias(args[0])
    if name == "convolution":
        return multiplied((args[0], 1), (args[1], 1)) + with_bias(args[2])
    if name.startswith("_scaled_dot_product"):
        query, key, value, *masks = inputs
        scores = {query: 1, key: 1 + (key == query)}
        return [scores, *equal([outputs[0], value]), *pinned(masks)]
    return pinned([*inputs, *outputs])


def _adds_nothing(name: str, args: tuple[Any, ...]) -> bool:
    if name != "where" and name not in _LINEAR_WITH_ZERO:
        return False
    terms = args[1:] if name == "where" else (args[0], *args[_LINEAR_WITH_ZERO[name] :][:1])
    return all(is_real(term) or (isinstance(term, int | float) and term == 0) for term in terms)
