"""Arrays of other libraries."""

import numpy as np
import pytest

import normscope as ns

X = np.random.default_rng(0).normal(size=(3, 16)).astype(np.float32)
NATIVE = ns.Normalization(precision={"input": "native", "output": "native"})


def test_masked_values_are_refused_wherever_they_come_in():
    masked = np.ma.masked_greater(X, 1)
    for call in (
        lambda: ns.normalize(masked),
        lambda: ns.normalize(list(masked)),
        lambda: ns.diagnose(X, weight=masked),
        lambda: ns.explain(X, masked),
    ):
        with pytest.raises(ns.InputError, match="has masked values"):
            call()


def test_a_masked_array_with_nothing_masked_is_an_array():
    output = ns.normalize(np.ma.masked_greater(X, 99)).output
    np.testing.assert_array_equal(output, ns.normalize(X).output, strict=True)


@pytest.mark.parametrize("name", ["bfloat16", "float16", "float8_e4m3fn", "float8_e5m2"])
def test_native_is_the_type_of_a_pytorch_tensor(name):
    torch = pytest.importorskip("torch")
    x = torch.from_numpy(X).to(getattr(torch, name)).requires_grad_()
    weight = torch.nn.Parameter(torch.full([16], 2.0, dtype=torch.bfloat16))
    expected = 2 * torch.nn.functional.layer_norm(x.detach().float(), [16])
    output = ns.normalize(x, NATIVE, weight=weight).output
    np.testing.assert_array_equal(output, expected.to(x.dtype).float())
