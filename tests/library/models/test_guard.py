"""The guard keeps a norm's function at any size, and a model stays what PyTorch can capture."""

import copy
import io
import math

import numpy as np
import pytest

import normscope as ns
from networks import any_graph, run_graph, run_with_only_fp16
from torch_models import (
    WIDTH,
    OnlyFp16,
    Step,
    fixed,
    imported_fix,
    linear,
    loss,
    nn,
    noise,
    torch,
)

functional = nn.functional
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


def sets(count):
    """Rows that are hard in fp16, each of which that format holds exactly."""
    rng = np.random.default_rng(count)
    usual = rng.standard_normal(count)

    def with_first(value, others):
        return np.concatenate([[value], others[1:]])

    rows = {
        "usual": usual,
        "blank": 0 * usual,
        "constant": 0 * usual + 1234,
        "faint": 2e-3 * usual,
        "faint and offset": 0.01 + 1e-4 * usual,
        "loud": 1e4 * usual.clip(-6, 6),
        "both ends of fp16": 65504 * np.sign(usual),
        "offset": 2000 + 4 * usual,
        "one bright value": with_first(60000, usual),
        "one dark value": with_first(0, 250 + usual),
        "one value of half the energy": with_first(math.sqrt(count), usual),
        "one value alone": with_first(1, 0 * usual),
    }
    exact = np.array(list(rows.values())).astype(np.float16).astype(np.float32)
    return list(rows), np.where(np.abs(exact) < 2**-14, np.float32(0), exact)


def standardized(x, eps=1e-5):
    x = np.float64(x)
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + eps)


def assert_rows_hold(names, right, found, most):
    errors = {name: loss(*pair) for name, *pair in zip(names, right, found, strict=True)}
    assert {name: error for name, error in errors.items() if not error <= most} == {}


@pytest.mark.parametrize("count", [2, 7, 768, 2048, 2049, 70_001, 1 << 20])
def test_a_pytorch_guard_holds_on_hard_sets_of_any_size(count, tmp_path):
    names, x = sets(count)
    is_small = count <= 2048
    model = nn.LayerNorm(count, 1e-12) if is_small else nn.InstanceNorm1d(len(x), 1e-12)
    scanned = noise(shape=(len(x), count if is_small else 8))
    guarded = fixed(ns.scan(model, scanned, effect=False), model, tmp_path)
    with torch.no_grad():
        assert_rows_hold(names, standardized(x, 1e-12), guarded(torch.tensor(x)), 1e-5)
        with OnlyFp16():
            narrow = guarded(torch.tensor(x))
    assert_rows_hold(names, standardized(x, 1e-12), narrow, 0.015)


@pytest.mark.parametrize("opset", [7, 11, 13, 18])
def test_an_onnx_guard_holds_on_hard_sets_of_sizes_that_the_scan_never_saw(opset, tmp_path):
    names, x = sets(8)
    lines = "y = InstanceNormalization(x, w, b)"
    parameters = {"w": np.ones(len(x)), "b": np.zeros(len(x))}
    path = any_graph(tmp_path / "a.onnx", "float[1,12,N] x", lines, opset=opset, **parameters)
    guarded = tmp_path / "b.onnx"
    assert ns.scan(path, x[None]).write_fixed(guarded) == []
    for count in (3, 300_000) if opset == 18 else (5000,):
        names, x = sets(count)
        assert_rows_hold(names, standardized(x), run_graph(guarded, x[None])[0][0], 1e-5)
        assert_rows_hold(names, standardized(x), run_with_only_fp16(guarded, x[None])[0][0], 0.015)


class Custom(nn.Module):
    """A norm that is not called one, with parameters under names of its own."""

    def __init__(self, formula, shape=(WIDTH,)):
        super().__init__()
        self.formula = formula
        self.gamma = nn.Parameter(noise(1, shape) / 4 + 1)
        self.beta = nn.Parameter(noise(2, shape))

    def forward(self, hidden, gate=None):
        y = self.formula(hidden, self.gamma, self.beta)
        return y if gate is None else y * gate


def rms(x):
    return x * (x.square().mean(-1, True) + 1e-6).rsqrt()


LAYERS = {
    "sample deviation": Custom(
        lambda x, w, b: (x - x.mean(-1, True)) / (x.std(-1, keepdim=True) + 1e-3) * w + b
    ),
    "offset weight": Custom(lambda x, w, _: rms(x) * (1 + w)),
    "activation": Custom(lambda x, w, b: functional.silu(rms(x) * w + b)),
    "length": Custom(lambda x, w, _: functional.normalize(x, dim=1) * 3.5 * w, (12, 1)),
    "group": nn.GroupNorm(3, 12),
    "batch": nn.BatchNorm1d(12, track_running_stats=False),
    "two axes": nn.LayerNorm((12, WIDTH)),
    "bare layer": Step(lambda s, x: s.a(functional.layer_norm(x, (WIDTH,), None)), a=linear(1)),
    "bare rms": Step(lambda s, x: s.a(functional.rms_norm(x, (WIDTH,), eps=1e-6)), a=linear(1)),
    "bare group": Step(lambda s, x: s.a(functional.group_norm(x, 3)), a=linear(1)),
    "bare instance": Step(lambda s, x: s.a(functional.instance_norm(x)), a=linear(1)),
    "bare normalize": Step(lambda s, x: s.a(functional.normalize(x, dim=-1)), a=linear(1)),
}


@pytest.mark.parametrize("name", LAYERS)
def test_each_kind_of_norm_is_guarded_and_keeps_its_function(name, tmp_path):
    model = LAYERS[name]
    scan = ns.scan(model, 500 * noise())
    assert (scan.verdicts["strict"].fails, scan.verdicts["strict"].is_cured) == (True, True)
    assert scan.is_complete
    guarded = fixed(scan, model, tmp_path)
    for gain in 1e-15, 1e-3, 1, 1e4, 1e15:
        x = gain * (noise(3) + 1)
        assert loss(model(x), guarded(x)) < 1e-5
    with torch.no_grad(), OnlyFp16():
        narrow = guarded(1e4 * noise(3))
    assert loss(model(1e4 * noise(3)), narrow) < 0.005


def test_a_guarded_layer_still_takes_its_other_arguments_and_ranks(tmp_path):
    model = LAYERS["offset weight"]
    guarded = fixed(ns.scan(model, noise()), model, tmp_path)
    x = noise(1)
    assert loss(model(x), guarded(hidden=x)) < 1e-6
    assert loss(model(x, x), guarded(x, gate=x)) < 1e-6
    model = nn.GroupNorm(3, 12)
    guarded = fixed(ns.scan(model, noise()), model, tmp_path)
    assert loss(model(x.view(2, 12, 4, 8)), guarded(x.view(2, 12, 4, 8))) < 1e-6
    assert guarded(x[:0]).shape == (0, 12, WIDTH)


def test_a_guarded_layer_trains_as_before_also_on_a_blank_set(tmp_path):
    model = nn.Sequential(nn.LayerNorm(WIDTH), nn.GroupNorm(3, 12))
    x = noise()
    guarded = fixed(ns.scan(model, x), model, tmp_path)
    x[0] = 0
    gradients = []
    for each in model, guarded:
        given = x.clone().requires_grad_()
        (each(given) * noise(1)).sum().backward()
        gradients.append(given.grad)
    assert loss(gradients[0][0], gradients[1][0]) < 1e-4
    assert loss(gradients[0][1], gradients[1][1]) < 1e-4
    assert guarded.state_dict().keys() == model.state_dict().keys()


def test_a_layer_that_does_more_than_normalize_is_not_replaced(tmp_path):
    class DroppingNorm(nn.LayerNorm):
        def forward(self, x):
            return functional.dropout(super().forward(x), 0.5, self.training)

    assert ns.scan(nn.Sequential(DroppingNorm(WIDTH)), noise()).fix.guards == {}


class Block(nn.Module):
    """Has a bare call, a mask that fp16 cannot hold, and scores that need fp32."""

    def __init__(self):
        super().__init__()
        self.last = linear(1)

    def forward(self, x):
        x = functional.layer_norm(300 * x, [32])
        scores = (x @ x.mT / 32).masked_fill(torch.ones(12, 12).triu(1) > 0, -1e9)
        return self.last(scores.softmax(-1) @ x)


class Exponentials(nn.Module):
    def forward(self, x):
        powers = (20 * x).exp()
        return powers / powers.sum(-1, True)


class Attention(nn.Module):
    def forward(self, x):
        return functional.scaled_dot_product_attention(x, x.flip(2), x, is_causal=True, scale=1e-4)


def test_a_fused_attention_scales_its_queries_first_if_its_scores_overflow(tmp_path):
    model = nn.Sequential(Attention())
    x = 100 * noise(shape=(1, 2, 12, WIDTH))
    assert ns.scan(model, x / 100).fix.scaled_first == []
    scan = ns.scan(model, x)
    assert (scan.verdicts["strict"].fails, scan.verdicts["strict"].is_cured) == (True, True)
    cured = fixed(scan, model, tmp_path)
    assert loss(model(x), cured(x)) < 1e-6
    script = torch.jit.script(cured)
    assert loss(model(x), script(x)) < 1e-6
    assert "aten::mul" in str(script.inlined_graph)


def saved_and_loaded(model, _):
    torch.save(model, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


def scripted(model, _):
    torch.jit.save(torch.jit.script(model), file := io.BytesIO())
    loaded = torch.jit.load(io.BytesIO(file.getvalue()))
    assert "aten::layer_norm" not in str(loaded.inlined_graph)
    return loaded


CAPTURES = {
    "pickle": saved_and_loaded,
    "script": scripted,
    "trace": lambda model, x: torch.jit.trace(model, x),
    "compile": lambda model, _: torch.compile(model, fullgraph=True, backend="eager"),
    "export": lambda model, x: torch.export.export(model, (x,), strict=True).module(),
}


@pytest.fixture(scope="module")
def with_every_change(tmp_path_factory):
    torch.manual_seed(0)
    layers = nn.LayerNorm(WIDTH), nn.GroupNorm(3, 12), Block(), Exponentials(), linear(1)
    model = nn.Sequential(*layers).eval()
    scan = ns.scan(model, 500 * noise())
    assert (list(scan.fix.guards), scan.fix.guarded_calls) == (["0", "1"], ["2"])
    assert (scan.fix.clamped_in_code, scan.fix.wide) == ({"2": (1e9,)}, ["3"])
    return model, imported_fix(scan, tmp_path_factory.mktemp("captured"))


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize("capture", CAPTURES)
def test_a_converted_model_is_still_captured_with_all_of_its_fix(with_every_change, capture):
    model, fix = with_every_change
    x = 500 * noise(1)
    try:
        with torch.no_grad():
            captured = CAPTURES[capture](fix.convert(copy.deepcopy(model)), x.half())
            assert loss(model(x), captured(x.half())) < 0.02
    finally:
        torch.compiler.reset()


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
def test_a_guarded_model_exports_to_onnx_for_any_length(tmp_path):
    model = nn.Sequential(nn.GroupNorm(3, 12)).eval()
    guarded = fixed(ns.scan(model, noise()), model, tmp_path)
    path = tmp_path / "a.onnx"
    options = {
        "input_names": ["x"],
        "dynamic_axes": {"x": {0: "batch", 2: "length"}},
        "opset_version": 17,
    }
    torch.onnx.export(guarded, (noise(),), path, dynamo=False, **options)
    x = noise(1, (3, 12, 5001))
    assert loss(model(x), run_graph(path, x.numpy())[0]) < 1e-5


def test_pytorchs_own_transformer_calls_its_guards_and_takes_padding(tmp_path):
    layer = nn.TransformerEncoderLayer(WIDTH, 2, WIDTH, batch_first=True)
    model = nn.TransformerEncoder(layer, 1).eval()
    guarded = fixed(ns.scan(model, noise()), model, tmp_path)
    padding = torch.arange(12) >= torch.tensor([[12], [7]])
    with torch.no_grad(), torch.profiler.profile() as profile:
        found = guarded(noise(1), src_key_padding_mask=padding)
    assert not any("encoder_layer" in each.key for each in profile.key_averages())
    assert loss(model(noise(1), src_key_padding_mask=padding)[~padding], found[~padding]) < 1e-5


@pytest.mark.parametrize("other", [None, nn.RMSNorm(WIDTH), nn.LayerNorm(7), nn.Identity()])
def test_the_fix_of_another_model_changes_nothing(other, tmp_path):
    model = nn.Sequential(linear(300), nn.ReLU(), linear(300), nn.LayerNorm(WIDTH))
    fix = imported_fix(ns.scan(model, noise()), tmp_path)
    assert fix.RESCALED
    model = nn.Sequential(*model[:3], *[other] * (other is not None))
    before = copy.deepcopy(model.state_dict())
    with pytest.raises(ValueError, match="does not fit the model"):
        fix.apply(model)
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)


def test_a_plan_that_moves_the_fp32_output_is_dropped_even_if_none_is_left():
    """The sine magnifies the last bit by which a guard differs from the layer."""
    model = Step(lambda s, x: (1e6 * s.norm(x)).sin(), norm=nn.LayerNorm(WIDTH))
    scan = ns.scan(model, noise())
    assert (scan.fix.guards, scan.fix.fp32_effect) == ({}, 0)
    assert "A fuller fix was dropped" in str(scan)
