"""PyTorch's fused operators as single steps, so that `strict` does not depend on their spelling.

Most forms are PyTorch's own decompositions. Those here stand in where PyTorch has none, or where
its own avoids a step that the plain formula takes.
"""

import functools
import re
from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from normscope.models.pytorch.operators import (
    OperatorArguments,
    by_name,
    is_random,
    is_real,
    name_of,
    out_of_place,
)
from normscope.models.pytorch.watching import only_moves

OperatorStep = Callable[[Any, OperatorArguments], Any]
"""Computes a single step, from its operator and its arguments."""

_SINGLE_STEPS = re.compile(
    # Products, sums and pools.
    r".*mm(_.*)?|(add)?mv|v?dot|addr|_trilinear|.*conv.*|mkldnn_linear|(nan)?sum|cumprod|trace"
    r"|.*pool.*|_?upsample.*|.*grid_sampler.*|_embedding_bag.*|embedding_renorm|segment_reduce"
    # Activations that are bounded, and whose written-out forms overflow only without harm.
    r"|silu|celu|hardsigmoid|_prelu_kernel|threshold|(hard|soft)shrink"
    # Operators that make, pick, move or count values.
    r"|.*(full|ones|zeros?|fill)(_like)?|eye|.*range|(lin|log)space|.*_window|.*_copy|_?stack"
    r"|.*(index|masked|scatter|split|shuffle|pad|unique|sort|median|assert|sparse|dense).*"
    r"|_?a?(min|max)(max)?|cum(min|max)|clamp_(min|max)|kthvalue|mode|all|any|allclose|equal|isin"
    r"|tri[lu]|roll|rot90|take|put|im2col|diag_embed|block_diag|repeat_interleave|bucketize"
    r"|hist.*|bincount|count_nonzero|rsub|exp2|nan_to_num|complex|polar|lift|.*quantize.*|_to_copy"
)
_CORE_BUT_FUSED = re.compile(r".*(norm|softmax|dist|fft).*")


def in_steps(op: Any, arguments: OperatorArguments, step: OperatorStep) -> Any:
    """Return an operator's result, with each of its steps computed by `step`."""
    plain = out_of_place(op)
    form = _form_of(plain) if plain is not None else None
    if form is None:
        return step(op, arguments)
    with _Stepping(step):
        stepped = form(*arguments[0], **arguments[1])
    # The fused result has the memory layout and the further outputs that later code expects.
    result = op(*arguments[0], **arguments[1])
    for fused, own in zip(tree_leaves(result), tree_leaves(stepped), strict=False):
        if is_real(fused) and is_real(own) and fused.numel() == own.numel():
            fused.copy_(own.reshape(fused.shape))
    return result


def is_fused(op: Any) -> bool:
    """Return whether an operator has several steps, and they are known."""
    return _form_of(op) is not None


@functools.cache
def is_hidden(op: Any) -> bool:
    """Return whether an operator may hold values on the way that nothing here can see."""
    op = out_of_place(op) or op
    is_simple = torch.Tag.pointwise in op.tags or op.namespace == "prims" or is_random(op)
    return not (is_simple or _is_single_step(op) or is_fused(op))


class _Stepping(TorchDispatchMode):
    def __init__(self, step: OperatorStep) -> None:
        super().__init__()
        self._step = step

    def __torch_dispatch__(self, op: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        arguments = args, kwargs or {}
        if only_moves(op, arguments):
            return op(*args, **arguments[1])
        with self:
            if (result := op.decompose(*args, **arguments[1])) is not NotImplemented:
                return result
        return in_steps(op, arguments, self._step)


def _is_single_step(op: Any) -> bool:
    if op.namespace != "aten":
        return False
    name = name_of(op).removesuffix("_")
    is_core = torch.Tag.core in op.tags and not _CORE_BUT_FUSED.fullmatch(name)
    return is_core or bool(_SINGLE_STEPS.fullmatch(name) and "softmax" not in name)


@functools.cache
def _form_of(op: Any) -> Callable[..., Any] | None:
    if op.namespace != "aten" or op._schema.is_mutable or is_random(op):
        return None
    name = name_of(op)
    if name.startswith("_scaled_dot_product"):
        return lambda *args, **kwargs: _attention(**by_name(op, (args, kwargs)))
    if name == "baddbmm":  # Attention uses it to scale its scores after the product.
        return decomposition_table.get(op)
    if name in _FORMS:
        return _FORMS[name]
    return None if _is_single_step(op) else decomposition_table.get(op)


def _var_mean(x: Any, dim: Any = None, *, correction: Any = None, keepdim: bool = False) -> Any:
    axes = dim or list(range(x.ndim))
    mean = x.mean(axes, keepdim=True)
    centred = x - mean
    variance = (centred * centred).mean(axes, keepdim=keepdim)
    count = x.numel() // max(mean.numel(), 1)
    degrees = count - (1 if correction is None else correction)
    if degrees != count:
        variance = variance / (max(degrees, 0) / max(count, 1))
    return variance, mean.reshape(variance.shape)


def _std_mean(*args: Any, **kwargs: Any) -> Any:
    variance, mean = _var_mean(*args, **kwargs)
    return variance.sqrt(), mean


def _softplus(x: Any, beta: float = 1, _threshold: float = 20) -> Any:
    return (1 + (x * beta).exp()).log() / beta


def _distances(x: Any, y: Any, p: float, _mode: Any = None) -> Any:
    return torch.linalg.vector_norm(x.unsqueeze(-2) - y.unsqueeze(-3), p, dim=-1)


def _attention(query: Any, key: Any, value: Any, **options: Any) -> Any:
    """Attend as the textbook does, with the scale after the product, which overflows sooner."""
    if (repeats := query.shape[-3] // key.shape[-3]) > 1:
        key = key.repeat_interleave(repeats, -3)
        value = value.repeat_interleave(repeats, -3)
    scale = options.get("scale")
    scores = query @ key.mT * (query.shape[-1] ** -0.5 if scale is None else scale)
    if options.get("is_causal"):
        is_future = torch.ones_like(scores, dtype=torch.bool).triu(1)
        scores = scores.masked_fill(is_future, -torch.inf)
    for mask in options.get("attn_mask"), options.get("attn_bias"):
        scores = scores if mask is None else scores + mask
    return torch.ops.aten._safe_softmax(scores, -1) @ value


def _lstm_layer(*args: Any) -> Any:
    """Compute one direction of one layer of an LSTM, whose input has the time first."""
    x, from_x, from_h, bias_x, bias_h, h, c, is_reversed = args[:8]
    has_biases = args[12]
    states = []
    for row in x.flip(0) if is_reversed else x:
        gates = row @ from_x.T + h @ from_h.T
        gates = gates + bias_x + bias_h if has_biases else gates
        enter, forget, new, leave = gates.chunk(4, -1)
        c = forget.sigmoid() * c + enter.sigmoid() * new.tanh()
        h = leave.sigmoid() * c.tanh()
        states.append(h)
    return torch.stack(states[::-1] if is_reversed else states), h, c


_FORMS: dict[str, Callable[..., Any]] = {
    "var": lambda *args, **kwargs: _var_mean(*args, **kwargs)[0],
    "std": lambda *args, **kwargs: _std_mean(*args, **kwargs)[0],
    "var_mean": _var_mean,
    "std_mean": _std_mean,
    "hypot": lambda x, y: (x * x + y * y).sqrt(),
    "softplus": _softplus,
    "_cdist_forward": _distances,
    "mkldnn_rnn_layer": _lstm_layer,
}
