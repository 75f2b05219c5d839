"""PyTorch's products, means and pools with short running sums. Each computes what it replaces.

The first two arguments are the most terms in one part, where 0 means all, and the power of two by
which the terms are divided until they have been added up.
"""

from typing import Any

import torch
from torch import Tensor

from normscope.models.fixing.long_sums import mean_of_rows, summed_axes_of
from normscope.models.fixing.template.norms import product

# TorchScript takes a tuple as the default of a list.
ZERO: Any = (0,)
ONE: Any = (1,)


def scaled(x: Tensor, exponent: int) -> Tensor:
    if exponent > 0:  # OpenVINO would fold a plain factor back into the weights before it.
        x = x + x
        exponent = exponent - 1
    return x if exponent == 0 else x * 2.0**exponent


def matmul_in_parts(block: int, exponent: int, input: Tensor, other: Tensor) -> Tensor:
    if not input.is_floating_point() or input.numel() == 0:
        return input @ other
    length = block if block > 0 else input.shape[-1]
    lefts = scaled(input, -exponent).split(length, -1)
    rights = other.split(length, -2 if other.ndim > 1 else 0)
    total = lefts[0] @ rights[0]
    for part in range(1, len(lefts)):
        total = total + lefts[part] @ rights[part]
    return scaled(total, exponent)


def linear_in_parts(
    block: int, exponent: int, input: Tensor, weight: Tensor, bias: Tensor | None = None
) -> Tensor:
    y = matmul_in_parts(block, exponent, input, weight.t())
    return y if bias is None else y + bias.to(y.dtype)


def addmm_in_parts(block: int, exponent: int, input: Tensor, mat1: Tensor, mat2: Tensor) -> Tensor:
    y = matmul_in_parts(block, exponent, mat1, mat2)
    return y + input.to(y.dtype)


def einsum_in_parts(block: int, exponent: int, equation: str, left: Any, right: Any = None) -> Any:
    if right is None:  # The operands have come as a list.
        listed = left if isinstance(left, (list, tuple)) else [left]
        if len(listed) != 2:
            return torch.einsum(equation, *listed)
        left, right = listed
    axes = summed_axes_of(equation) if isinstance(equation, str) else []
    if not (axes and left.is_floating_point() and left.shape[axes[0]] == right.shape[axes[1]] > 0):
        return torch.einsum(equation, left, right)
    length = block if block > 0 else left.shape[axes[0]]
    lefts = scaled(left, -exponent).split(length, axes[0])
    rights = right.split(length, axes[1])
    total = torch.einsum(equation, lefts[0], rights[0])
    for part in range(1, len(lefts)):
        total = total + torch.einsum(equation, lefts[part], rights[part])
    return scaled(total, exponent)


def convolution_in_parts(
    block: int,
    exponent: int,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: list[int] = ONE,
    padding: list[int] = ZERO,
    dilation: list[int] = ONE,
    groups: int = 1,
) -> Tensor:
    """Convolve a few of each group's input channels at a time."""
    rank = weight.ndim - 2
    channels = max(block // product(list(weight.shape[2:])), 1) if block > 0 else weight.shape[1]
    by_group = torch.unflatten(scaled(input, -exponent), -rank - 1, [groups, weight.shape[1]])
    xs = [part.flatten(-rank - 2, -rank - 1) for part in by_group.split(channels, -rank - 1)]
    weights = weight.split(channels, 1)
    total = convolved(xs[0], weights[0], stride, padding, dilation, groups)
    for part in range(1, len(xs)):
        total = total + convolved(xs[part], weights[part], stride, padding, dilation, groups)
    total = scaled(total, exponent)
    return total if bias is None else total + bias.to(total.dtype).reshape([-1] + [1] * rank)


def convolved(
    x: Tensor,
    weight: Tensor,
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    groups: int,
) -> Tensor:
    if weight.ndim == 3:
        return torch.conv1d(x, weight, None, stride, padding, dilation, groups)
    if weight.ndim == 4:
        return torch.conv2d(x, weight, None, stride, padding, dilation, groups)
    return torch.conv3d(x, weight, None, stride, padding, dilation, groups)


def attention_in_parts(
    block: int,
    exponent: int,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """Attend as the textbook does, but with the queries scaled first."""
    if enable_gqa:
        repeats = query.shape[-3] // key.shape[-3]
        key = key.repeat_interleave(repeats, -3)
        value = value.repeat_interleave(repeats, -3)
    factor = query.shape[-1] ** -0.5 if scale is None else scale
    scores = matmul_in_parts(block, exponent, query * factor, key.transpose(-1, -2))
    if is_causal:
        is_future = torch.ones_like(scores, dtype=torch.bool).triu(1)
        scores = scores.masked_fill(is_future, -float("inf"))
    if attn_mask is not None:
        if attn_mask.dtype == torch.bool:
            scores = scores.masked_fill(~attn_mask, -float("inf"))
        else:
            scores = scores + attn_mask.to(scores.dtype)
    is_empty = scores.isneginf().all(-1, True)  # A query that may see nothing gets zeros.
    shares = scores.masked_fill(is_empty, 0.0).softmax(-1).masked_fill(is_empty, 0.0)
    return matmul_in_parts(block, 0, torch.dropout(shares, dropout_p, dropout_p > 0), value)


def reduced(x: Tensor, dim: list[int] | None, keepdim: bool, is_sum: bool) -> Tensor:
    """Return a mean or a sum in blocks, in at least fp32 where the device has that."""
    axes = list(range(x.ndim))
    if dim is not None:
        listed = [dim] if isinstance(dim, int) else list(dim)
        if len(listed) > 0:
            axes = sorted([axis % max(x.ndim, 1) for axis in listed])
    if not x.is_floating_point() or x.numel() == 0 or x.ndim == 0:
        return x.sum(axes, keepdim) if is_sum else x.mean(axes, keepdim)
    kept = x.ndim - len(axes)
    moved = (x if x.dtype == torch.float64 else x.float()).movedim(axes, list(range(kept, x.ndim)))
    count = product(list(moved.shape[kept:]))
    rows = moved.reshape(list(moved.shape[:kept]) + [count])  # noqa: RUF005 (TorchScript has no stars)
    y = mean_of_rows(rows, count, is_sum).squeeze(-1).to(x.dtype)
    if keepdim:
        for axis in axes:
            y = y.unsqueeze(axis)
    return y.contiguous()


def mean_in_parts(
    block: int, exponent: int, input: Tensor, dim: list[int] | None = None, keepdim: bool = False
) -> Tensor:
    return reduced(input, dim, keepdim, False)


def sum_in_parts(
    block: int, exponent: int, input: Tensor, dim: list[int] | None = None, keepdim: bool = False
) -> Tensor:
    return reduced(input, dim, keepdim, True)


def adaptive_pool_in_parts(
    block: int, exponent: int, input: Tensor, output_size: list[int]
) -> Tensor:
    """Pool an image along its rows and then along its columns, or to one value in blocks."""
    sizes = [output_size, output_size] if isinstance(output_size, int) else list(output_size)
    if sizes[0] == 1 and sizes[1] == 1:
        return reduced(input, [-2, -1], True, False)
    pool = torch.nn.functional.adaptive_avg_pool2d
    across = pool(scaled(input, -exponent), [input.shape[-2], sizes[1]])
    return scaled(pool(across, sizes), exponent)


def line_pool_in_parts(block: int, exponent: int, input: Tensor, output_size: list[int]) -> Tensor:
    sizes = [output_size] if isinstance(output_size, int) else list(output_size)
    return adaptive_pool_in_parts(block, exponent, input.unsqueeze(-2), [1, sizes[0]]).squeeze(-2)


def pool_in_parts(
    block: int,
    exponent: int,
    input: Tensor,
    kernel_size: list[int],
    stride: list[int] | None = None,
    padding: list[int] = ZERO,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """Pool an image along its rows, and then along its columns."""
    kernel = pair(kernel_size)
    pads = pair(padding)
    steps = kernel
    if stride is not None:  # noqa: SIM102 (TorchScript narrows the type only so)
        if len(pair(stride)) > 0:
            steps = pair(stride)
    pool = torch.nn.functional.avg_pool2d
    x = scaled(input, -exponent)
    across = None if divisor_override is None else 1
    x = pool(x, [1, kernel[1]], [1, steps[1]], [0, pads[1]], ceil_mode, count_include_pad, across)
    x = pool(
        x,
        [kernel[0], 1],
        [steps[0], 1],
        [pads[0], 0],
        ceil_mode,
        count_include_pad,
        divisor_override,
    )
    return scaled(x, exponent)


def pair(numbers: list[int]) -> list[int]:
    listed = [numbers] if isinstance(numbers, int) else list(numbers)
    return listed + listed if len(listed) == 1 else listed


# By the kind of sum and the name of PyTorch's function: its form with short running sums.
IN_PARTS: dict[str, dict[str, Any]] = {
    "product": {
        "linear": linear_in_parts,
        "addmm": addmm_in_parts,
        "matmul": matmul_in_parts,
        "bmm": matmul_in_parts,
        "mm": matmul_in_parts,
        "mv": matmul_in_parts,
        "dot": matmul_in_parts,
        "einsum": einsum_in_parts,
        "conv1d": convolution_in_parts,
        "conv2d": convolution_in_parts,
        "conv3d": convolution_in_parts,
        "scaled_dot_product_attention": attention_in_parts,
    },
    "mean": {
        "mean": mean_in_parts,
        "sum": sum_in_parts,
        "adaptive_avg_pool1d": line_pool_in_parts,
        "adaptive_avg_pool2d": adaptive_pool_in_parts,
        "avg_pool2d": pool_in_parts,
    },
    "row": {"mean": mean_in_parts},
}
ARGUMENT_NAMES = {
    name: form.__code__.co_varnames[2 : form.__code__.co_argcount]
    for forms in IN_PARTS.values()
    for name, form in forms.items()
}
SUMMING_FUNCTIONS = {
    getattr(owner, spelling): name
    for name in ARGUMENT_NAMES
    for owner in (torch, Tensor, torch.nn.functional)
    for spelling in (name, f"__{name}__")
    if hasattr(owner, spelling)
}
