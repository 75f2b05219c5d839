import json

import numpy as np
import pytest

import normscope as ns
from drawing import pick

LAYOUTS = [
    ((48, 32), (1,)),
    ((40, 24), (0,)),
    ((4, 8, 5, 6), (2, 3)),
    ((4, 12, 5, 6), (1, 2, 3)),
    ((3, 16, 4, 5), (0, 2, 3)),
    ((4, 5, 6, 12), (3, 1, 2)),
]


def uneven(rng, shape, axes):
    """Sets of very different spreads, so that epsilon shows in some of them."""
    per_set = [1 if axis in axes else length for axis, length in enumerate(shape)]
    spreads = rng.permutation(np.geomspace(0.005, 3, np.prod(per_set))).reshape(per_set)
    return ((rng.normal(size=shape) + rng.normal(size=per_set)) * spreads).astype(np.float32)


@pytest.mark.parametrize("seed", range(24))
def test_a_random_recipe_is_found(seed):
    rng = np.random.default_rng(seed)
    shape, axes = pick(rng, LAYOUTS)
    eps_at = pick(rng, ["inside", "outside", "floor"])
    operator = pick(rng, ["standardize", "standardize", "rms"])
    name = pick(rng, ["fp64", "fp32", "fp16", "bf16"])
    made = ns.Normalization(
        operator=operator,
        axes=axes,
        groups=pick(rng, [1, 3, 4]) if shape[axes[0]] == 12 else 1,
        eps=10 ** (rng.uniform(-4, -2) if eps_at == "inside" else rng.uniform(-1.5, -0.7)),
        eps_at=eps_at,
        ddof=int(operator == "standardize" and rng.random() < 0.5),
        precision=pick(rng, [name, {"input": name, "output": name}]) if name != "fp64" else name,
        activation=pick(rng, ["none", "relu", "brelu", "lu_brelu"]),
        upper=1.25,
        lower=-0.75,
    )
    x = uneven(rng, shape, axes)
    found = ns.explain(x, ns.normalize(x, made).output)[0].settings
    for field in "operator", "groups", "eps_at", "ddof", "activation":
        assert getattr(found, field) == getattr(made, field), field
    assert (set(found.axes), found.precision.output) == (set(axes), name)
    assert found.eps == pytest.approx(made.eps, rel=0.2)


def test_an_unusual_epsilon_is_estimated_through_weight_and_bias():
    rng = np.random.default_rng(0)
    x = uneven(rng, (40, 64), (1,))
    weight = rng.normal(1, 0.3, 64)
    bias = rng.normal(size=64)
    y = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + np.float32(3.7e-4))
    best = ns.explain(x, (y * weight + bias).astype(np.float32), weight=weight, bias=bias)[0]
    assert best.settings.eps == pytest.approx(3.7e-4, rel=1e-3)
    assert best.error < 1e-5


def test_given_moments_leave_only_epsilon_to_find():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(4, 6, 30))
    mean = rng.normal(size=(6, 1))
    var = np.geomspace(1e-3, 1, 6)[:, None]
    best = ns.explain(x, (x - mean) / np.sqrt(var + 2e-3), mean=mean, var=var)[0].settings
    assert (best.operator, best.eps, best.eps_at) == ("running", 2e-3, "inside")


def test_one_pass_is_known_by_its_signature_in_any_order_of_additions():
    rng = np.random.default_rng(0)
    x = (uneven(rng, (64, 24), (1,)) + np.geomspace(0.01, 300, 64)[:, None]).astype(np.float32)
    mean = x.mean(1, keepdims=True)
    variance = np.maximum((x * x)[:, ::-1].cumsum(1)[:, -1:] / 24 - mean * mean, 0)
    best = ns.explain(x, (x - mean) / np.sqrt(variance + np.float32(1e-3)))[0]
    assert best.settings.variance == "one_pass"
    assert "variance" not in best.undetermined


def test_what_the_data_cannot_tell_is_said():
    x = np.random.default_rng(0).normal(0, 50, (16, 64)).astype(np.float16)
    best = ns.explain(x, ns.normalize(x, ns.preset("torch-layer-norm")).output)[0]
    assert {"eps", "eps_at"} <= set(best.undetermined)
    assert "axes" not in best.undetermined


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize(
    "unrelated",
    [lambda x: x[::-1], np.tanh, np.zeros_like, lambda x: x * np.nan, lambda x: 3 * x + 5],
)
def test_nothing_fits_an_unrelated_output(unrelated, dtype):
    x = np.random.default_rng(0).normal(size=(6, 12, 10))
    assert ns.explain(x, unrelated(x).astype(dtype)) == []


def test_shapes_must_agree():
    with pytest.raises(ns.InputError, match="output has shape"):
        ns.explain(np.ones((2, 3)), np.ones((3, 2)))


def test_dumps_of_real_libraries(shared):
    for file, answer in json.loads((shared / "dumps/answers.json").read_text()).items():
        path = shared / "dumps" / file
        found = ns.explain(ns.load(path, "input"), ns.load(path, "output"))[0].settings
        assert (set(found.axes), found.precision.output) == (
            set(answer.pop("axes")),
            answer.pop("format"),
        )
        assert all(
            getattr(found, name) != value for name, value in answer.pop("ruled_out", {}).items()
        )
        del answer["made_by"]
        for name, value in answer.items():
            wanted = value if isinstance(value, str) else pytest.approx(value, rel=0.01)
            assert getattr(found, name) == wanted, (file, name)
