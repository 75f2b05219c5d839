"""`gradients` against PyTorch's autograd on the written-out formulas."""

import numpy as np
import pytest

import normscope as ns
from normscope.normalization.activations import ACTIVATIONS
from normscope.normalization.operators import OPERATORS

torch = pytest.importorskip("torch")
F = torch.nn.functional
rng = np.random.default_rng(0)
X, UPSTREAM = rng.normal(1, 2, (2, 3, 4, 6))
GIVEN = {"weight": rng.normal(size=6), "bias": rng.normal(size=(4, 1))}
MOMENTS = {"mean": rng.normal(size=(4, 1)), "var": rng.uniform(0.5, 2, (4, 1))}


def formula(x, s, weight, bias):
    axes = s.axes
    mean, var = map(torch.tensor, MOMENTS.values())
    d = x - x.mean(axes, True)
    v = x.var(axes, keepdim=True, correction=s.ddof)
    low = x.amin(axes, True)
    squares = (x * x).sum(axes, True)
    span = x.amax(axes, True) - low

    def guarded(v):
        roots = {"inside": (v + s.eps).sqrt(), "outside": v.sqrt() + s.eps}
        return roots.get(s.eps_at, v.clamp(min=s.eps**2).sqrt())

    z = {
        "standardize": d / guarded(v),
        "center": d,
        "rms": x / guarded((x * x).mean(axes, True)),
        "running": (x - mean) / guarded(var),
        "scale": x * s.strength,
        "contrast": torch.where(x.sum(axes, True).abs() <= s.min_sum, x, d * s.strength / v.sqrt()),
        "l2": x / guarded(squares),
        "min_max": (x - low) / (span.clamp(min=s.eps) if s.eps_at == "floor" else span + s.eps),
    }[s.operator]
    y = z * (weight + s.weight_offset) + bias
    return {
        "none": y,
        "relu": y.relu(),
        "brelu": F.hardtanh(y, 0, s.upper),
        "lu_brelu": F.hardtanh(y, s.lower, s.upper),
        "gelu": F.gelu(y),
        "gelu_tanh": F.gelu(y, approximate="tanh"),
        "silu": F.silu(y),
    }[s.activation]


def assert_as_autograd(x, settings, forward=formula, **more):
    leaves = [torch.tensor(each, requires_grad=True) for each in (x, *GIVEN.values())]
    forward(leaves[0], settings, *leaves[1:]).backward(torch.tensor(UPSTREAM))
    ours = ns.gradients(x, settings, UPSTREAM, **GIVEN, **MOMENTS, **more)
    for found, leaf in zip(vars(ours).values(), leaves, strict=True):
        np.testing.assert_allclose(found, leaf.grad.numpy(), rtol=1e-9, atol=1e-11, strict=True)


@pytest.mark.parametrize("operator", OPERATORS)
@pytest.mark.parametrize("eps_at", ["inside", "outside", "floor"])
def test_every_operator_with_every_activation(operator, eps_at):
    for number, activation in enumerate(ACTIVATIONS):
        settings = ns.Normalization(
            operator=operator,
            eps_at=eps_at,
            activation=activation,
            axes=[(2,), (0, 2)][number % 2],
            eps=[1e-3, 2.0, 5.0][number % 3],
            ddof=number // 2 % 2,
            weight_offset=number % 2,
            strength=0.7,
            min_sum=4.0,
            lower=-0.5,
            upper=1.0,
            precision="fp16",
        )
        assert_as_autograd(X, settings)


@pytest.mark.parametrize("eps_at", ["inside", "outside", "floor"])
@pytest.mark.parametrize("operator", ["standardize", "min_max"])
def test_ties_share_and_a_constant_set_has_nan_only_with_epsilon_outside_the_root(operator, eps_at):
    x = X.round()
    x[0, 0] = 0.1
    settings = ns.Normalization(operator=operator, eps_at=eps_at, eps=0.01)
    has_nan = np.isnan(ns.gradients(x, settings, UPSTREAM).input).any()
    assert has_nan == ((operator, eps_at) == ("standardize", "outside"))
    x[0, 0] = 0.5
    assert_as_autograd(x, settings)


def test_groups_labels_and_the_cutoff():
    def in_groups(x, _, weight, bias):
        return F.group_norm(x, 2) * weight + bias

    def by_label(x, _, weight, bias):
        parts = [
            (part - part.mean((0, 1))) / (part.var((0, 1), False) + 1e-5).sqrt()
            for part in x.split(2)
        ]
        return torch.cat(parts) * weight + bias

    def cut(x, *others):
        return formula(x * (x.abs() >= 0.2 * x.abs().max()), *others)

    assert_as_autograd(X, ns.Normalization(axes=(1, 2), groups=2), in_groups)
    assert_as_autograd(X, ns.Normalization(), by_label, labels=np.array([[-1] * 4] * 2 + [[7] * 4]))
    assert_as_autograd(X, ns.Normalization(cutoff=0.2), cut)


def test_what_is_not_given_has_no_gradient_and_a_wrong_upstream_is_refused():
    found = ns.gradients(X.astype(np.float32), ns.Normalization(), 1)
    assert (found.weight, found.bias, found.input.dtype) == (None, None, np.float64)
    with pytest.raises(ns.InputError, match="upstream has shape"):
        ns.gradients(X, ns.Normalization(), UPSTREAM.T)
