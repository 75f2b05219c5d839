"""Small models whose layers overflow fp16 in known places, and the hub's own where it answers."""

import numpy as np
import pytest

WIDTH = 16
LOUD = 1000 * np.random.default_rng(0).standard_normal((2, 3, WIDTH), np.float32)
"""Its squares are beyond fp16, and its values are not."""


def downloaded(repository, file):
    """The path of a file of a public model."""
    hub = pytest.importorskip("huggingface_hub")
    try:
        return hub.hf_hub_download(repository, file, etag_timeout=5)
    except Exception as error:
        pytest.skip(f"{repository} cannot be downloaded: {type(error).__name__}")


def two_norms():
    """On its own input, the first layer breaks and the second does not."""
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    layers = torch.nn.LayerNorm(WIDTH), torch.nn.Linear(WIDTH, WIDTH), torch.nn.RMSNorm(WIDTH, 1e-6)
    return torch.nn.Sequential(*layers), LOUD


def graph(lines, opset=18, **constants):
    """A model from x to y in ONNX's own text, with a weight w, a bias b and some constants."""
    onnx = pytest.importorskip("onnx")
    head = f'<ir_version: 10, opset_import: ["" : {opset}, "com.microsoft" : 1]>'
    body = f"g (float[N,3,{WIDTH}] x) => (float[N,3,{WIDTH}] y) {{ {lines} }}"
    model = onnx.parser.parse_model(f"{head} {body}")
    usual = {
        "w": np.linspace(0.5, 2, WIDTH),
        "b": np.linspace(-1, 1, WIDTH),
        "eps": 1e-5,
        "two": 2.0,
    }
    used = {name for node in model.graph.node for name in node.input}
    for name, value in (usual | {"last": [-1]} | constants).items():
        array = np.array(value, np.float32 if np.array(value).dtype.kind == "f" else np.int64)
        if name in used:
            model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    for node in model.graph.node:
        node.name = f"/norm/{next(filter(None, node.output))}"
    return model


FUSED = "y = LayerNormalization(x, w, b)"
CHAIN = """m = ReduceMean(x, last) d = Sub(x, m) s = Pow(d, two) v = ReduceMean(s, last)
    e = Add(v, eps) r = Sqrt(e) n = Div(d, r) t = Mul(n, w) y = Add(t, b)"""


def saved(path, lines=CHAIN, **more):
    path.write_bytes(graph(lines, **more).SerializeToString())
    return path


def any_graph(path, inputs, lines, outputs="float y", opset=18, **constants):
    """Save a model in ONNX's own text. Its outputs have types, but no shapes."""
    onnx = pytest.importorskip("onnx")
    head = f'<ir_version: 10, opset_import: ["" : {opset}, "com.microsoft" : 1]>'
    model = onnx.parser.parse_model(f"{head} g ({inputs}) => ({outputs}) {{ {lines} }}")
    for output in model.graph.output:
        output.type.tensor_type.ClearField("shape")
    for name, value in constants.items():
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    for node in model.graph.node:
        node.name = f"/{next(filter(None, node.output))}"
    path.write_bytes(model.SerializeToString())
    return path


def run_graph(path, x):
    """The outputs of ONNX Runtime."""
    onnxruntime = pytest.importorskip("onnxruntime")
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(path, options).run(None, {"x": x})


@np.errstate(all="ignore")
def run_with_only_fp16(path, x):
    """The outputs of onnx's own evaluator, with every value and each mean's sum in flushed fp16."""
    onnx = pytest.importorskip("onnx")
    from onnx.reference import ReferenceEvaluator

    def narrow(value):
        if (value := np.asarray(value)).dtype != np.float32:
            return value
        value = value.astype(np.float16).astype(np.float32)
        return np.where(np.abs(value) < 2**-14, np.float32(0), value)

    model = onnx.load(path)
    opsets = {each.domain: each.version for each in model.opset_import}
    values = {each.name: onnx.numpy_helper.to_array(each) for each in model.graph.initializer}
    values["x"] = x
    for node in model.graph.node:
        operands = {name: narrow(values[name]) for name in node.input if name}
        inputs = list(map(onnx.helper.make_empty_tensor_value_info, operands))
        outputs = list(map(onnx.helper.make_empty_tensor_value_info, node.output))
        alone = onnx.helper.make_graph([node], "node", inputs, outputs)
        results = ReferenceEvaluator(alone, opsets).run(None, operands)
        if node.op_type == "ReduceMean":
            count = np.float32(operands[node.input[0]].size // results[0].size)
            results = [narrow(results[0] * count) / count]
        values |= dict(zip(node.output, results, strict=True))
    return [narrow(values[each.name]) for each in model.graph.output]
