"""The guard on PyTorch's tensors, and guarded forms of PyTorch's own functions."""

import torch
from torch import Tensor

from normscope.models.fixing.guard import normalized_rows


def normalized(
    x: Tensor,
    axes: list[int],
    eps: float,
    operator: str = "standardize",
    eps_at: str = "inside",
    ddof: int = 0,
    groups: int = 1,
    is_small: bool = False,
) -> Tensor:
    """Normalize the sets along some axes, in at least fp32 where the device has that."""
    wide = x if x.dtype == torch.float64 else x.float()
    if x.numel() == 0:
        return wide
    sources = [axis % x.ndim for axis in axes]
    ends = list(range(x.ndim - len(axes), x.ndim))
    moved = wide.movedim(sources, ends)
    count = product([x.shape[axis] for axis in sources]) // groups
    outer = list(moved.shape[: ends[0]])
    if groups > 1:
        outer.append(groups)
    rows = moved.reshape(outer + [count])  # noqa: RUF005 (TorchScript has no stars)
    rows = normalized_rows(rows, count, is_small, operator, eps, eps_at, ddof)
    return rows.reshape(moved.shape).movedim(ends, sources)


def product(lengths: list[int]) -> int:
    count = 1
    for length in lengths:
        count = count * length
    return count


def folded(rows: Tensor, zeros: int, lengths: list[int]) -> Tensor:
    """Append some zeros to each row, and fold it into axes of these lengths."""
    padded = torch.nn.functional.pad(rows, [0, zeros])
    return padded.reshape(list(rows.shape[:-1]) + lengths)


def in_type_of(y: Tensor, x: Tensor, weight: Tensor | None = None) -> Tensor:
    """Return a layer's output in the type of its input, or of its weight if that is narrower."""
    if weight is not None:  # noqa: SIM102 (TorchScript narrows the type only so)
        if is_narrow(weight) and not is_narrow(x):
            return y.to(weight.dtype)
    return y.to(x.dtype)


def is_narrow(x: Tensor) -> bool:
    return x.dtype == torch.float16 or x.dtype == torch.bfloat16


def with_affine(
    y: Tensor, x: Tensor, weight: Tensor | None, bias: Tensor | None, shape: list[int]
) -> Tensor:
    """Finish one of PyTorch's functions on `x`, with its parameters laid out in this shape."""
    if weight is not None:
        y = y * weight.reshape(shape)
    if bias is not None:
        y = y + bias.reshape(shape)
    return y.to(x.dtype).contiguous()


def last_axes(shape: list[int]) -> tuple[list[int], bool]:
    """Return the axes of sets with this shape, and whether those sets are small."""
    return list(range(-len(shape), 0)), bool(product(shape) <= 2048)


def per_channel(x: Tensor) -> list[int]:
    return [-1] + [1] * (x.ndim - 2)


def layer_norm(
    input: Tensor,
    normalized_shape: list[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    cudnn_enable: bool = True,
) -> Tensor:
    axes, is_small = last_axes(normalized_shape)
    y = normalized(input, axes, eps, is_small=is_small)
    return with_affine(y, input, weight, bias, normalized_shape)


def rms_norm(
    input: Tensor,
    normalized_shape: list[int],
    weight: Tensor | None = None,
    eps: float | None = None,
) -> Tensor:
    axes, is_small = last_axes(normalized_shape)
    y = normalized(input, axes, 2.0**-23 if eps is None else eps, "rms", is_small=is_small)
    return with_affine(y, input, weight, None, normalized_shape)


def group_norm(
    input: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    cudnn_enabled: bool = True,
) -> Tensor:
    y = normalized(input, list(range(1, input.ndim)), eps, groups=num_groups)
    return with_affine(y, input, weight, bias, per_channel(input))


def instance_norm(
    input: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    if running_mean is not None:
        return torch.instance_norm(
            input, weight, bias, running_mean, running_var, use_input_stats, momentum, eps, False
        )
    y = normalized(input, list(range(2, input.ndim)), eps)
    return with_affine(y, input, weight, bias, per_channel(input))


def normalize(
    input: Tensor, p: float = 2.0, dim: int = 1, eps: float = 1e-12, out: Tensor | None = None
) -> Tensor:
    if p != 2 or out is not None:
        return torch.nn.functional.normalize(input, p, dim, eps, out)
    axes = [dim] if isinstance(dim, int) else list(dim)
    return normalized(input, axes, eps, "l2", "floor").to(input.dtype)


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """Attend with queries that are scaled already, so that no score is larger than it must be."""
    factor = query.shape[-1] ** -0.5 if scale is None else scale
    return torch.nn.functional.scaled_dot_product_attention(
        query * factor,
        key,
        value,
        attn_mask,
        dropout_p,
        is_causal,
        scale=1.0,
        enable_gqa=enable_gqa,
    )


GUARDED_FUNCTIONS = {
    torch.nn.functional.scaled_dot_product_attention: scaled_dot_product_attention,
    torch.nn.functional.layer_norm: layer_norm,
    torch.nn.functional.rms_norm: rms_norm,
    torch.nn.functional.group_norm: group_norm,
    torch.nn.functional.instance_norm: instance_norm,
    torch.nn.functional.normalize: normalize,
    torch.layer_norm: layer_norm,
    torch.rms_norm: rms_norm,
    torch.group_norm: group_norm,
}
