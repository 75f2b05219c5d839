"""ONNX graphs, fused and as chains, against onnx's own checker and evaluator."""

import numpy as np
import pytest

import normscope as ns
from networks import CHAIN, FUSED, LOUD, WIDTH, graph, saved

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")

_CENTRED = "m = ReduceMean(x, last) d = Sub(x, m) "
CHAINS = {
    "layer": ("standardize", CHAIN),
    "mul for pow": (
        "standardize",
        _CENTRED + "s = Mul(d, d) v = ReduceMean(s, last) e = Add(eps, v) r = Sqrt(e) "
        "i = Reciprocal(r) n = Mul(i, d) y = Mul(w, n)",
    ),
    "constants as nodes": (
        "rms",
        "k = Constant<value = float {1e-6}>() s = Pow(x, two) v = ReduceMean(s, last) "
        "e = Add(v, k) r = Sqrt(e) n = Div(x, r) y = Mul(n, w)",
    ),
    "one pass": (
        "standardize",
        "m = ReduceMean(x, last) s = Mul(x, x) q = ReduceMean(s, last) mm = Mul(m, m) "
        "v = Sub(q, mm) e = Add(v, eps) r = Sqrt(e) d = Sub(x, m) y = Div(d, r)",
    ),
    "one pass, clamped": (
        "standardize",
        "m = ReduceMean(x, last) s = Mul(x, x) q = ReduceMean(s, last) mm = Mul(m, m) "
        "u = Sub(q, mm) v = Relu(u) e = Add(v, eps) r = Sqrt(e) d = Sub(x, m) y = Div(d, r)",
    ),
    "tensorflow": (
        "standardize",
        _CENTRED + "s = Mul(d, d) v = ReduceMean(s, last) e = Add(v, eps) r = Sqrt(e) "
        "i = Reciprocal(r) f = Mul(i, w) p = Mul(x, f) q = Mul(m, f) t = Sub(b, q) y = Add(p, t)",
    ),
    "inverse root as a power": (
        "rms",
        "k = Constant<value = float {-0.5}>() s = Pow(x, two) v = ReduceMean(s, last) "
        "e = Add(v, eps) i = Pow(e, k) y = Mul(x, i)",
    ),
    "one over the root": (
        "rms",
        "k = Constant<value = float {1}>() s = Pow(x, two) v = ReduceMean(s, last) "
        "e = Add(v, eps) r = Sqrt(e) i = Div(k, r) n = Mul(x, i) y = Mul(n, w)",
    ),
    "epsilon outside": (
        "standardize",
        _CENTRED + "s = Pow(d, two) v = ReduceMean(s, last) r = Sqrt(v) e = Add(r, eps) "
        "y = Div(d, e)",
    ),
    "l2": (
        "l2",
        "s = Mul(x, x) q = ReduceSum(s, last) r = Sqrt(q) e = Max(r, eps) y = Div(x, e)",
    ),
}
_PER_CHANNEL = {"g": [1.0, 2.0, 3.0], "h": [0.5, 0.0, -1.0]}
OTHERS = {
    "casts": (
        "rms",
        "c = Cast<to=1>(x) s = Pow(c, two) v = ReduceMean(s, last) e = Add(v, eps) r = Sqrt(e) "
        "n = Div(c, r) k = Cast<to=1>(n) y = Mul(w, k)",
        18,
    ),
    "axes as an attribute": (
        "standardize",
        CHAIN.replace("n(x, last)", "n<axes=[-1]>(x)").replace("n(s, last)", "n<axes=[-1]>(s)"),
        13,
    ),
    "layer node": ("standardize", FUSED, 18),
    "rms node": ("rms", "y = RMSNormalization(x, w)", 23),
    "instance node": ("standardize", "y = InstanceNormalization(x, g, h)", 18),
    "group node": ("standardize", "y = GroupNormalization<num_groups=3>(x, g, h)", 21),
    "mvn node": ("standardize", "y = MeanVarianceNormalization<axes=[0,2]>(x)", 13),
    "lp node": ("l2", "y = LpNormalization(x)", 18),
    "skip node": ("standardize", "y = com.microsoft.SkipLayerNormalization(x, x, w, b)", 18),
    "skip node with its sum": (
        "rms",
        "n, , , s = com.microsoft.SkipSimplifiedLayerNormalization(x, x, w) y = Add(n, s)",
        18,
    ),
}


def run(path, x=LOUD):
    return onnxruntime.InferenceSession(path).run(None, {"x": x})[0]


def in_fp16(path):
    """The whole graph converted, as for an accelerator, and run by the reference evaluator."""
    from onnx.reference import ReferenceEvaluator

    model = onnx.load(path)
    held = (each.t for node in model.graph.node for each in node.attribute if each.HasField("t"))
    for tensor in *model.graph.initializer, *held:
        if tensor.data_type == onnx.TensorProto.FLOAT:
            half = onnx.numpy_helper.to_array(tensor).astype(np.float16)
            tensor.CopyFrom(onnx.numpy_helper.from_array(half, tensor.name))
    with np.errstate(all="ignore"):
        return ReferenceEvaluator(model).run(None, {"x": LOUD.astype(np.float16)})[0]


@pytest.mark.parametrize("name", CHAINS)
def test_a_mended_chain_is_right_in_fp16_where_the_original_is_wrong(tmp_path, name):
    operator, lines = CHAINS[name]
    original = saved(tmp_path / "a.onnx", lines)
    fixed = tmp_path / "b.onnx"
    scan = ns.scan(original, LOUD)
    right = run(original)
    (layer,) = scan.layers
    assert (layer.name, layer.settings.operator, layer.report.broken) == ("/norm", operator, 6)
    assert scan.write_fixed(fixed) == []
    onnx.checker.check_model(fixed, full_check=True)
    np.testing.assert_allclose(run(fixed), right, atol=1e-5)
    np.testing.assert_allclose(in_fp16(fixed), right, atol=0.02)
    assert not np.allclose(in_fp16(original), right, atol=0.3)


@pytest.mark.parametrize("name", OTHERS)
def test_each_form_is_found_and_mended(tmp_path, name):
    operator, lines, opset = OTHERS[name]
    original = saved(tmp_path / "a.onnx", lines, opset=opset, **_PER_CHANNEL)
    fixed = tmp_path / "b.onnx"
    scan = ns.scan(original, LOUD)
    assert ([each.settings.operator for each in scan.layers], scan.unrecognised) == ([operator], {})
    assert scan.layers[0].report.broken
    assert scan.write_fixed(fixed) == []
    onnx.checker.check_model(fixed)
    np.testing.assert_allclose(run(fixed), run(original), atol=1e-4, rtol=1e-6)
    assert ns.scan(fixed, LOUD).keep_wide == []


def test_batch_norm_takes_its_stored_moments(tmp_path):
    path = saved(tmp_path / "a.onnx", "y = BatchNormalization(x, g, h, h, g)", **_PER_CHANNEL)
    (layer,) = ns.scan(path, LOUD).layers
    assert (layer.settings.operator, layer.settings.axes) == ("running", (0, 2))


def test_the_effect_is_the_change_in_the_output(tmp_path):
    """With an infinite variance only the bias is left."""
    path = saved(tmp_path / "a.onnx")
    scan = ns.scan(path, LOUD)
    right = run(path)
    lost = np.linalg.norm(right - np.linspace(-1, 1, WIDTH)) / np.linalg.norm(right)
    assert (scan.effect, scan.layers[0].effect) == pytest.approx((lost, lost), rel=1e-3)
    assert scan.effect_when_fixed < 2e-3
    assert scan.keep_wide == [f"/norm/{name}" for name in "mdsvernty"]


def test_a_shared_epsilon_is_copied_and_external_weights_go_along(tmp_path):
    second = (
        "s2 = Mul(z, z) v2 = ReduceMean(s2, last) e2 = Add(v2, eps) r2 = Sqrt(e2) y = Div(z, r2)"
    )
    model = graph(CHAIN.replace("y = ", "z = ") + " " + second, eps=0.5)
    (tmp_path / "own").mkdir()
    original = tmp_path / "own/a.onnx"
    fixed = tmp_path / "b.onnx"
    onnx.save(model, original, save_as_external_data=True, size_threshold=60)
    scan = ns.scan(original, LOUD)
    assert [bool(layer.report.broken) for layer in scan.layers] == [True, False]
    scan.write_fixed(fixed)
    np.testing.assert_allclose(run(fixed), run(original), atol=1e-5)
    with pytest.raises(ns.InputError, match="is an input"):
        scan.write_fixed(original)


def test_what_cannot_be_checked_is_named(tmp_path):
    branch = "{0} () => (float[N,3,16] {0}y) {{ {0}y = LayerNormalization(x, k) }}"
    lines = f"""k = Identity(w) c = Constant<value = bool {{1}}>()
        z = If(c) <then_branch = {branch.format("a")}, else_branch = {branch.format("b")}>
        y = LpNormalization<p=1>(z)"""
    scan = ns.scan(saved(tmp_path / "a.onnx", lines), LOUD)
    assert (scan.layers, len(scan.unrecognised), list(scan.unguarded)) == ([], 2, ["/norm/y"])
    assert (scan.is_complete, str(scan).count("Not checked")) == (False, 3)


@pytest.mark.parametrize(
    ("ending", "reason"),
    [
        ("e = Max(v, eps) r = Sqrt(e) y = Div(d, r)", "floor under the variance"),
        ("r = Sqrt(v) y = Add(x, r)", "does not divide the same values"),
    ],
)
def test_a_chain_that_only_looks_like_a_norm_is_named_with_the_reason(tmp_path, ending, reason):
    lines = f"{_CENTRED} s = Mul(d, d) v = ReduceMean(s, last) {ending}"
    scan = ns.scan(saved(tmp_path / "a.onnx", lines), LOUD)
    assert scan.layers == []
    assert [reason in each for each in scan.unguarded.values()] == [True]


def decoder(path):
    """A graph with the inputs of an exported language model. Token t is embedded as t + 1."""
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["" : 18]>
        g (int64[batch, seq] input_ids, int64[batch, seq] position_ids,
           int64[batch, seq] attention_mask, float[batch, past, 16] past_keys) => (float y) {
            places = Mul(position_ids, attention_mask) sum = Add(input_ids, places)
            x = Gather(table, sum) all = Concat<axis=1>(past_keys, x)
            y = LayerNormalization(all, w) }""")
    model.graph.output[0].type.tensor_type.ClearField("shape")
    table = np.outer(np.arange(1, 65), np.linspace(-1, 1, WIDTH))
    for name, array in ("table", table), ("w", np.ones(WIDTH)):
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(array), name))
    onnx.save(model, path)
    return path


def test_a_text_goes_through_the_tokenizer_above_the_graph_with_an_empty_cache(tmp_path):
    pytest.importorskip("transformers")
    tokenizers = pytest.importorskip("tokenizers")
    words = {"?": 0, "a": 1, "red": 2, "fox": 3, "runs": 4}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(words, "?"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    (tmp_path / "tokenizer_config.json").write_text(
        '{"tokenizer_class": "PreTrainedTokenizerFast"}'
    )
    (tmp_path / "onnx").mkdir()
    (layer,) = ns.scan(decoder(tmp_path / "onnx/a.onnx"), "a fox runs").layers
    assert (layer.report.sets, layer.largest_input) == (3, words["runs"] + 2 + 1)


def test_made_up_tokens_are_one_sequence_with_an_empty_cache(tmp_path):
    assert ns.scan(decoder(tmp_path / "a.onnx")).layers[0].report.sets == 16


def test_made_up_inputs_are_owned_up_to(tmp_path):
    assert str(ns.scan(saved(tmp_path / "a.onnx"))).startswith("THE INPUTS ARE MADE UP")


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"z": LOUD}, "no input 'z'"),
        (LOUD[..., :5], "x .*16"),
        (LOUD.astype(str), "must hold float32"),
        ("a text", "text"),
    ],
)
def test_wrong_inputs_get_one_line(tmp_path, inputs, message):
    with pytest.raises(ns.InputError, match=message) as raised:
        ns.scan(saved(tmp_path / "a.onnx"), inputs)
    assert "\n" not in str(raised.value)


def test_a_model_that_is_cut_short_is_refused(tmp_path):
    path = saved(tmp_path / "a.onnx")
    path.write_bytes(path.read_bytes()[:150])
    with pytest.raises(ns.InputError, match=r"a\.onnx"):
        ns.scan(path)


def test_the_scales_of_an_int4_product_are_not_lost(tmp_path):
    """ONNX Runtime gives zeros if they are fed as an input, and zeros overflow nowhere."""
    columns = 1 << 16
    product = f"com.microsoft.MatMulNBits<K={WIDTH}, N={columns}, bits=4, block_size=16>"
    model = graph(f"p = {product}(x, q, s) y = LayerNormalization(p, k)")
    packed = np.random.default_rng(0).integers(256, size=(columns, 1, 8), dtype=np.uint8)
    for name, array in ("q", packed), *((name, np.ones(columns, np.float32)) for name in "sk"):
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    model.graph.output[0].type.tensor_type.ClearField("shape")
    onnx.save(model, tmp_path / "a.onnx")
    assert ns.scan(tmp_path / "a.onnx", LOUD / 10, effect=False).layers[0].report.broken == 6


def test_nodes_whose_first_output_has_no_name_survive_a_fix(tmp_path):
    cells = '"", h = RNN<hidden_size=16>(x, k, k) "", i = RNN<hidden_size=16>(x, k, k)'
    model = graph(f"{cells} s = Sum(x, h, i) y = LayerNormalization(s, w)", k=[np.eye(WIDTH)])
    onnx.save(model, original := tmp_path / "a.onnx")
    ns.scan(original, LOUD).write_fixed(fixed := tmp_path / "b.onnx")
    np.testing.assert_allclose(run(fixed), run(original), atol=1e-5)
