"""`normalize` against PyTorch, ONNX Runtime and NumPy, and `diagnose` against `normalize`."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import onnxruntime
import torch
from onnx import TensorProto, helper, numpy_helper
from torch.nn import functional

import normscope as ns
from benchmarks.measuring import race, table

Rivals = dict[str, Callable[[], object]]


class Layer(NamedTuple):
    """A layer with weight, bias and ReLU, and the ONNX operator that computes it."""

    name: str
    shape: tuple[int, ...]
    settings: dict[str, object]
    onnx: str | None


LAYERS = (
    Layer("Layer norm", (4096, 768), {}, "LayerNormalization"),
    Layer("Instance norm", (1, 3, 1080, 1920), {"axes": (2, 3)}, "InstanceNormalization"),
    Layer("Batch norm", (8, 64, 56, 56), {"axes": (0, 2, 3)}, None),
    Layer(
        "Batch norm, given moments", (8, 64, 56, 56), {"operator": "running"}, "BatchNormalization"
    ),
)


def _torch_ways(layer: Layer, x: np.ndarray, given: dict[str, np.ndarray]) -> Rivals:
    t = torch.from_numpy(x)
    w, b, *moments = map(torch.from_numpy, given.values())
    if layer.name == "Layer norm":
        ways = [partial(functional.layer_norm, t, w.shape, w, b)]
    elif layer.name == "Instance norm":
        ways = [
            partial(functional.instance_norm, t, weight=w, bias=b),
            partial(functional.group_norm, t, len(w), w, b),
        ]
    else:
        ways = [partial(functional.batch_norm, t, *moments or (None, None), w, b, not moments)]
    return {f"torch {i}": lambda way=way: way().relu_().numpy() for i, way in enumerate(ways)}


def _onnx_way(layer: Layer, x: np.ndarray, given: dict[str, np.ndarray], threads: int) -> Rivals:
    if layer.onnx is None:
        return {}
    graph = helper.make_graph(
        [helper.make_node(layer.onnx, ["x", *given], ["z"]), helper.make_node("Relu", "z", "y")],
        layer.name,
        *([helper.make_tensor_value_info(name, TensorProto.FLOAT, x.shape)] for name in "xy"),
        [numpy_helper.from_array(array, name) for name, array in given.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return {"onnx": lambda: session.run(None, {"x": x})[0]}


def _against_frameworks(layer: Layer, threads: int) -> tuple[object, ...]:
    rng = np.random.default_rng(0)
    x = rng.standard_normal(layer.shape, np.float32) + 1
    names = ("weight", "bias", "mean", "var")[: 4 if "operator" in layer.settings else 2]
    given = {name: rng.uniform(0.5, 1.5, x.shape[1]).astype(np.float32) for name in names}
    shaped = {name: array.reshape(-1, *[1] * (x.ndim - 2)) for name, array in given.items()}
    settings = ns.Normalization(activation="relu", **layer.settings)
    ns.set_threads(threads)
    torch.set_num_threads(threads)
    peers = _torch_ways(layer, x, given) | _onnx_way(layer, x, given, threads)

    def ours() -> np.ndarray:
        return ns.normalize(x, settings, **shaped, backend="cpu").output

    for peer in peers.values():
        np.testing.assert_allclose(peer(), ours(), rtol=2e-3, atol=2e-3)
    ms = race({"ours": ours, "copy": x.copy, **peers})
    own = ms["ours"]
    by_torch = min(time for name, time in ms.items() if "torch" in name)
    lead = min(ms[name] for name in peers) / own
    work = f"{layer.name}, {' x '.join(map(str, x.shape))}"
    return work, threads, own, by_torch, ms.get("onnx", "none"), ms["copy"], lead, own / ms["copy"]


def _fp16_total(terms: np.ndarray) -> np.ndarray:
    lanes = np.zeros((len(terms), 32), np.float16)
    for start in range(0, terms.shape[1], 32):
        lanes += terms[:, start : start + 32]
    while lanes.shape[1] > 1:
        lanes = lanes[:, ::2] + lanes[:, 1::2]
    return lanes.astype(np.float64)


def _fp16_in_numpy(x: np.ndarray) -> np.ndarray:
    """Return a layer norm with every step in NumPy's half type, its fastest way to round so."""
    half = np.float16
    n = x.shape[1]
    x = x.astype(half)
    mean = (_fp16_total(x) / n).astype(half)
    deviations = x - mean
    variance = (_fp16_total(deviations * deviations) / n).astype(half)
    scale = (1 / np.sqrt(variance + half(1e-5), dtype=np.float64)).astype(half)
    return (deviations * scale).astype(np.float32)


def _emulated() -> Iterator[tuple[object, ...]]:
    healthy = np.random.default_rng(0).standard_normal((4096, 768), np.float32)
    failing = healthy.copy()
    failing[::50, 7] = 1700
    fp16 = ns.Normalization(precision="fp16")
    ours = partial(ns.normalize, healthy, fp16, backend="cpu")
    np.testing.assert_array_equal(ours().output, _fp16_in_numpy(healthy))
    for threads in 1, 2:
        ns.set_threads(threads)
        diagnoses = {
            name: partial(ns.diagnose, x, fp16, backend="cpu")
            for name, x in (("healthy", healthy), ("failing", failing))
        }
        ms = race({"ours": ours, "numpy": partial(_fp16_in_numpy, healthy), **diagnoses}, 5, 3)
        ratios = (ms[name] / ms["ours"] for name in ("numpy", *diagnoses))
        yield threads, ms["ours"], ms["numpy"], *ratios


def main() -> None:
    table(
        "fp32 with weight, bias and ReLU",
        "Work | Threads | ms | PyTorch | ONNX Runtime | Copy | Best peer / ours | Ours / copy",
        (_against_frameworks(layer, threads) for layer in LAYERS for threads in (1, 2)),
    )
    table(
        "Layer norm of 4096 x 768, every stage in fp16",
        "Threads | ms | NumPy | NumPy / ours | Healthy diagnose / ours | Failing diagnose / ours",
        _emulated(),
    )
