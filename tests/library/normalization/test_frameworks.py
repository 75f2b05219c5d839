"""Each measured preset against its framework, and ONNX's own test cases."""

import importlib
import pkgutil
import warnings
from dataclasses import replace

import numpy as np
import pytest

import normscope as ns
from normscope.models.opening import onnx_layers
from normscope.normalization.layouts import along
from normscope.normalization.problem import PARAMETERS
from normscope.preset_table import PRESETS

onnx = pytest.importorskip("onnx")
SHAPE = 3, 6, 5, 8
GROUPS = 3
ONES = np.ones(6, np.float32)
ZEROS = np.zeros(6, np.float32)


def torch_layer(call):
    def run(x):
        torch = pytest.importorskip("torch")
        return call(torch, torch.nn.functional, torch.from_numpy(x)).numpy()

    return run


def model_layer(family, name):
    """A layer of transformers, with its weight as it starts or as given."""

    def call(torch, _, x, weight=None):
        module = pytest.importorskip(f"transformers.models.{family}.modeling_{family}")
        layer = getattr(module, name)(x.shape[-1]).to(x.dtype).requires_grad_(False)
        if weight is not None:
            layer.weight.copy_(weight)
        return layer(x)

    return call


MODELS = {
    "t5-rms-norm": model_layer("t5", "T5LayerNorm"),
    "llama-rms-norm": model_layer("llama", "LlamaRMSNorm"),
    "gemma-rms-norm": model_layer("gemma", "GemmaRMSNorm"),
}


def model_of(op, x, constants, opset, attributes):
    helper = onnx.helper
    names = [f"c{i}" for i in range(len(constants))]
    ends = [
        [helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)]
        for name in "xy"
    ]
    node = helper.make_node(op, ["x", *names], ["y"], **attributes)
    graph = helper.make_graph(
        [node], op, *ends, list(map(onnx.numpy_helper.from_array, constants, names))
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)


def in_runtime(model, x):
    session = pytest.importorskip("onnxruntime").InferenceSession(model.SerializeToString())
    return session.run(None, {"x": x})[0]


def in_reference(model, x):
    return (
        importlib.import_module("onnx.reference").ReferenceEvaluator(model).run(None, {"x": x})[0]
    )


def in_opencv(model, x):
    net = pytest.importorskip("cv2").dnn.readNetFromONNX(
        np.frombuffer(model.SerializeToString(), np.uint8)
    )
    net.setInput(x)
    return net.forward()


def onnx_layer(op, constants, opset=21, engine=in_runtime, **attributes):
    return lambda x: engine(
        model_of(op, x, [c.astype(x.dtype) for c in constants], opset, attributes), x
    )


ROW = np.ones(8, np.float32)
RUNNING = {
    "mean": np.float32([0, 1e-3, -1e-3, 0, 0, 0]),
    "var": np.float32([1, 1e-6, 1e-5, 2, 0, 0.5]),
}
FRAMEWORKS = {
    "torch-layer-norm": torch_layer(lambda _, f, x: f.layer_norm(x, [8])),
    "torch-group-norm": torch_layer(lambda _, f, x: f.group_norm(x, GROUPS)),
    "torch-group-norm-channels-last": torch_layer(
        lambda t, f, x: f.group_norm(x.to(memory_format=t.channels_last), GROUPS)
    ),
    "torch-instance-norm": torch_layer(lambda _, f, x: f.instance_norm(x)),
    "torch-batch-norm": torch_layer(lambda _, f, x: f.batch_norm(x, None, None, training=True)),
    "torch-rms-norm": torch_layer(lambda _, f, x: f.rms_norm(x, [8])),
    "torch-normalize": torch_layer(lambda _, f, x: f.normalize(x)),
    **{name: torch_layer(call) for name, call in MODELS.items()},
    "onnx-layer-norm": onnx_layer("LayerNormalization", [ROW]),
    "onnx-instance-norm": onnx_layer("InstanceNormalization", [ONES, ZEROS]),
    "onnx-group-norm": onnx_layer("GroupNormalization", [ONES, ZEROS], num_groups=GROUPS),
    "onnx-batch-norm": onnx_layer("BatchNormalization", [ONES, ZEROS, *RUNNING.values()]),
    "onnx-rms-norm": onnx_layer("RMSNormalization", [ROW], opset=23),
    "onnx-mvn": onnx_layer("MeanVarianceNormalization", [], engine=in_reference),
    "onnxruntime-mvn": onnx_layer("MeanVarianceNormalization", []),
    "opencv-layer-norm": onnx_layer("LayerNormalization", [ROW], opset=17, engine=in_opencv),
}

FOLLOWING = [name for name in FRAMEWORKS if name not in ("onnx-mvn", "opencv-layer-norm", *MODELS)]
GROUP_NORM_18 = onnx_layer("GroupNormalization", [ONES[:3], ZEROS[:3]], 18, num_groups=GROUPS)
NOT_IN_FLOAT64 = {"onnx-instance-norm", "onnxruntime-mvn"}  # ONNX Runtime refuses to run these.


def ours(name, x, **fields):
    settings = replace(ns.preset(name), groups=GROUPS if "group" in name else 1, **fields)
    given = {role: values.reshape(6, 1, 1) for role, values in RUNNING.items()}
    return ns.normalize(x, settings, **given).output


def noise(scale=1.0, offset=0.0):
    return np.random.default_rng(0).normal(offset, scale, SHAPE).astype(np.float32)


def test_every_measured_preset_has_a_framework_here():
    assert FRAMEWORKS.keys() == {name for name, row in PRESETS.items() if row.basis == "measured"}


@pytest.mark.parametrize("name", FRAMEWORKS)
def test_preset_matches_on_ordinary_data(name):
    x = noise(2, 0.5)
    np.testing.assert_allclose(ours(name, x), FRAMEWORKS[name](x), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("name", FOLLOWING)
def test_preset_computes_float64_as_its_framework_does(name):
    x = np.random.default_rng(0).normal(1e6, 1, SHAPE)
    output = ours(name, x)
    assert (output.dtype, ns.preset(name).precision.sum) == (np.float64, "fp32")
    if name not in NOT_IN_FLOAT64:
        theirs = (GROUP_NORM_18 if name == "onnx-group-norm" else FRAMEWORKS[name])(x)
        np.testing.assert_allclose(output, theirs, rtol=1e-7, atol=2e-3)


@pytest.mark.parametrize(("stash_type", "survives"), [(1, False), (11, True)])
def test_a_group_norm_node_follows_float64_as_its_stash_type_says(tmp_path, stash_type, survives):
    x = np.random.default_rng(0).normal(1e6, 1, SHAPE)
    attributes = {"num_groups": GROUPS, "stash_type": stash_type}
    model = model_of("GroupNormalization", x, [np.ones(6), np.zeros(6)], 21, attributes)
    onnx.save(model, tmp_path / "m.onnx")
    (layer,) = onnx_layers(tmp_path / "m.onnx")
    outputs = ns.normalize(x, layer.settings(4)).output, in_runtime(model, x)
    assert [abs(y.std() - 1) < 0.01 for y in outputs] == [survives] * 2


@pytest.mark.parametrize("offset", [0, 100])
@pytest.mark.parametrize("kind", ["layer", "group", "instance", "batch"])
def test_a_pytorch_preset_gives_its_bits_in_fp16(kind, offset):
    x = noise(1, offset).astype(np.float16)
    name = f"torch-{kind}-norm"
    assert np.mean(ours(name, x) == FRAMEWORKS[name](x)) > 0.95


def test_pytorchs_layer_norm_leaves_noise_in_a_constant_row_only_in_16_bits():
    for dtype, is_blank in (np.float32, True), (np.float16, False):
        x = np.full(SHAPE, 1234.567, dtype)
        assert ours("torch-layer-norm", x).any() != is_blank


@pytest.mark.parametrize("name", MODELS)
def test_a_models_preset_gives_its_bits_in_bf16(name):
    torch = pytest.importorskip("torch")
    rng = np.random.default_rng(0)
    x, weight = (torch.tensor(rng.normal(0.3, 2, size)).bfloat16() for size in ((64, 2048), 2048))
    theirs = MODELS[name](torch, None, x, weight).float().numpy()
    assert np.mean(ns.normalize(x, ns.preset(name), weight=weight).output == theirs) >= 0.999


def test_a_row_of_zeros_in_fp16_gives_nan_as_in_pytorch():
    x = np.float16([[3, 4], [0, 0]])
    np.testing.assert_allclose(ours("torch-normalize", x), FRAMEWORKS["torch-normalize"](x), 1e-3)
    assert np.isnan(ours("torch-normalize", x)[1]).all()


def test_tensorflow_gives_fp32_for_any_image():
    output = ns.normalize(noise().astype("f2"), ns.preset("tf-per-image")).output
    assert np.mean(output != output.astype("f2")) > 0.9


@pytest.mark.parametrize("name", FRAMEWORKS)
def test_preset_matches_where_epsilon_matters(name):
    settings = ns.preset(name)
    eps = settings.eps or 1e-9
    x = noise(np.sqrt(eps) if settings.eps_at == "inside" else eps)
    theirs = FRAMEWORKS[name](x)
    np.testing.assert_allclose(ours(name, x), theirs, rtol=1e-5, atol=1e-5)
    assert np.abs(ours(name, x, eps=2 * eps) - theirs).max() > 0.1


@pytest.mark.parametrize(
    "name", [name for name in FRAMEWORKS if ns.preset(name).operator == "standardize"]
)
def test_preset_cancels_on_an_offset_exactly_if_its_framework_does(name):
    if name == "onnx-layer-norm":
        pytest.importorskip("onnxruntime", minversion="1.27")  # Earlier versions cancel.
    x = noise(1, 10_000)
    right = ours(name, x, precision="fp64", variance="two_pass")
    with np.errstate(invalid="ignore"):
        survives = [np.allclose(y, right, atol=0.05) for y in (ours(name, x), FRAMEWORKS[name](x))]
    assert survives == [ns.preset(name).variance != "one_pass"] * 2


ONNX_OPERATORS = {
    f"{kind}Normalization"
    for kind in ("Layer", "RMS", "Instance", "Group", "Batch", "MeanVariance")
}


def onnx_cases():
    """Importing the module of an operator registers its cases."""
    package = importlib.import_module("onnx.backend.test.case.node")
    with warnings.catch_warnings(action="ignore"):
        for module in pkgutil.iter_modules(package.__path__):
            if "norm" in module.name:
                importlib.import_module(f"{package.__name__}.{module.name}")
    return [
        pytest.param(case, id=case.name)
        for case in package._NodeTestCases
        if [node.op_type in ONNX_OPERATORS for node in case.model.graph.node] == [True]
        if "training" not in case.name
    ]


def test_onnx_has_cases_for_every_operator():
    assert {case.values[0].model.graph.node[0].op_type for case in onnx_cases()} == set(
        ONNX_OPERATORS
    )


@pytest.mark.parametrize("case", onnx_cases())
def test_onnx_node_case(case, tmp_path):
    onnx.save(case.model, tmp_path / "node.onnx")
    (layer,) = onnx_layers(tmp_path / "node.onnx")
    (x, *parameters), (expected, *moments) = case.data_sets[0]
    settings = layer.settings(x.ndim)
    given = {
        role: along(array, layer.parameter_axis, x.shape)
        for role, array in zip(PARAMETERS, parameters, strict=False)
    }
    result = ns.normalize(x, settings, **given)
    ours = result.output, result.mean, 1 / np.sqrt(result.variance + np.float32(settings.eps))
    for actual, wanted in zip(ours, (expected, *moments), strict=False):
        np.testing.assert_allclose(actual, wanted, rtol=case.rtol, atol=case.atol)
