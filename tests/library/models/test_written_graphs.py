"""A graph is called cured only if the very file that is written loads, runs and is narrow."""

import numpy as np
import pytest

import normscope as ns
from networks import LOUD, WIDTH, any_graph, run_graph

onnx = pytest.importorskip("onnx")

_NORM = "n = LayerNormalization(x, w) "
_STEP = {"step": np.float32(1 / 32), "zero": np.uint8(128)}
GRAPHS = {
    "sequence": ("s = SplitToSequence<axis=1>(n) r = SequenceAt(s, i) y = Add(n, r)", {"i": 1}),
    "joined sequence": ("s = SequenceConstruct(n, n) y = ConcatFromSequence<axis=0>(s)", {}),
    "quantized": (
        """q = QuantizeLinear(n, step, zero)
        p = QLinearMatMul(q, step, zero, k, step, zero, step, zero)
        y = DequantizeLinear(p, step, zero)""",
        _STEP | {"k": np.uint8(128 + 32 * np.eye(WIDTH))},
    ),
    "window": ("h = HammingWindow(size) y = Mul(n, h)", {"size": WIDTH}),
    "range": ("r = Range(a, z, d) y = Add(n, r)", {"a": 0.0, "z": 16.0, "d": 1.0}),
    "filled": ("s = Shape(n) f = ConstantOfShape(s) y = Add(n, f)", {}),
    "resized": ('y = Resize(n, "", scales)', {"scales": [1.0, 1.0, 2.0]}),
    "random": ("r = RandomNormalLike<scale=1e-4>(n) y = Add(n, r)", {}),
    "chosen": ("v, i = TopK(n, k) c = Cast<to=1>(i) y = Add(v, c)", {"k": [2]}),
    "dropout": ("y, mask = Dropout(n, ratio)", {"ratio": 0.5}),
    "dynamic quantization": (
        "q, s, z = DynamicQuantizeLinear(n) y = DequantizeLinear(q, s, z)",
        {},
    ),
    "contributed": ("y = com.microsoft.Gelu(n)", {}),
}


def assert_converted_graph_works(path):
    scan = ns.scan(path, LOUD)
    assert [each.is_cured for each in scan.verdicts.values()] == [True, True]
    converted = path.with_name("b.onnx")
    assert scan.write_fixed(converted, convert=True) == []
    outputs = zip(run_graph(path, LOUD), run_graph(converted, np.float16(LOUD)), strict=True)
    for right, found in outputs:
        assert np.linalg.norm(found - right) < 0.01 * np.linalg.norm(right)


@pytest.mark.parametrize("name", GRAPHS)
def test_a_converted_graph_runs_in_onnx_runtime(name, tmp_path):
    lines, constants = GRAPHS[name]
    path = tmp_path / "a.onnx"
    assert_converted_graph_works(
        any_graph(path, "float[2,3,16] x", _NORM + lines, w=np.ones(WIDTH), **constants)
    )


def test_a_weight_and_an_input_may_be_outputs(tmp_path):
    constants = {"w": np.ones(WIDTH), "k": np.ones(WIDTH), "m": np.eye(WIDTH)}
    lines = _NORM + "a = Add(n, k) y = MatMul(a, m)"
    outputs = "float y, float k, float x"
    assert_converted_graph_works(
        any_graph(tmp_path / "a.onnx", "float[2,3,16] x", lines, outputs, **constants)
    )


def test_moments_that_a_norm_hands_on_are_judged_and_converted(tmp_path):
    lines = "y, mean, scale = LayerNormalization(x, w)"
    outputs = "float y, float mean, float scale"
    path = any_graph(tmp_path / "a.onnx", "float[2,3,16] x", lines, outputs, w=np.ones(WIDTH))
    scan = ns.scan(path, LOUD)
    assert [each.is_cured for each in scan.verdicts.values()] == [True, False]
    assert scan.verdicts["strict"].loss_when_fixed.output == "scale"
    scan.write_fixed(tmp_path / "b.onnx", convert=True)
    found = run_graph(tmp_path / "b.onnx", np.float16(LOUD))[2]
    np.testing.assert_allclose(found, 1 / LOUD.std(-1, keepdims=True), rtol=0.01)


def test_the_standard_domain_may_be_spelled_out(tmp_path):
    path = any_graph(
        tmp_path / "a.onnx", "float[2,3,16] x", _NORM + "y = Relu(n)", w=np.ones(WIDTH)
    )
    model = onnx.load(path)
    model.opset_import[0].domain = "ai.onnx"
    onnx.save(model, path)
    assert_converted_graph_works(path)


def test_a_graph_that_does_not_load_is_no_cure_and_is_not_written(tmp_path):
    """Each node runs by itself, but the output is declared with another type than it has."""
    lines = _NORM + "y = Relu(n)"
    path = any_graph(tmp_path / "a.onnx", "float[2,3,16] x", lines, "double y", w=np.ones(WIDTH))
    scan = ns.scan(path, LOUD)
    assert [each.is_cured for each in scan.verdicts.values()] == [False, False]
    with pytest.raises(ns.InputError, match="cannot load the fixed model"):
        scan.write_fixed(tmp_path / "b.onnx")
    assert not (tmp_path / "b.onnx").exists()


def test_bf16_which_onnx_runtime_cannot_run_whole_is_still_converted(tmp_path):
    path = any_graph(
        tmp_path / "a.onnx", "float[2,3,16] x", _NORM + "y = Tanh(n)", w=np.ones(WIDTH)
    )
    assert ns.scan(path, LOUD, "bf16").write_fixed(tmp_path / "b.onnx", convert=True) == []
    (output,) = onnx.load(tmp_path / "b.onnx").graph.output
    assert output.type.tensor_type.elem_type == onnx.TensorProto.BFLOAT16


@pytest.mark.parametrize(("columns", "is_cured"), [(4, False), (64, True)])
def test_a_cure_must_leave_most_weights_narrow(columns, is_cured, tmp_path):
    """The angles are too large for fp16's steps, so their product and its weight stay wide."""
    rng = np.random.default_rng(0)
    constants = {"k": rng.normal(0, 300, (WIDTH, WIDTH)), "m": rng.normal(size=(WIDTH, columns))}
    lines = "p = MatMul(x, k) s = Sin(p) y = MatMul(s, m)"
    path = any_graph(tmp_path / "a.onnx", "float[2,3,16] x", lines, **constants)
    scan = ns.scan(path, np.sign(LOUD), target="mixed")
    assert (scan.effect_when_fixed < 0.01, scan.verdicts["mixed"].is_cured) == (True, is_cured)
    assert ("80% of its weights in fp32" in str(scan)) is not is_cured
