"""Verdicts and fixes against two runtimes that really compute in fp16. `make test-arm` runs these.

Each fix is made from one input, and tried on another.
"""

import copy
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import normscope as ns
from efficientnet import efficientnet_b0
from networks import any_graph, downloaded, run_graph
from normscope_resources import SAMPLES
from torch_models import imported_fix, loss, torch

transformers = pytest.importorskip("transformers")
onnx = pytest.importorskip("onnx")
pytestmark = [pytest.mark.arm, pytest.mark.filterwarnings("ignore")]

RUN_GRAPH = Path(__file__).parents[3] / "tools/arm/run_graph.py"
RUNTIMES = "OpenVINO", "ONNX Runtime"
TOLERANCE = 0.01


@pytest.fixture(scope="module")
def arm_python():
    if not (path := os.environ.get("ARM_PYTHON")):
        pytest.skip("ARM_PYTHON is not set; `make test-arm` installs the runtimes and sets it")
    return path


def distilgpt2():
    downloaded(name := "distilbert/distilgpt2", "model.safetensors")
    model = transformers.AutoModelForCausalLM.from_pretrained(name, use_cache=False).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    texts = "The quick brown fox jumps over the lazy dog.", "By noon the fog had finally lifted."
    return model, *({"input_ids": tokenizer(text, return_tensors="pt").input_ids} for text in texts)


def efficientnet():
    def pixels(sample):
        picture = Image.open(SAMPLES[sample].path).convert("RGB").resize((224, 224))
        values = (np.asarray(picture) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
        return {"pixels": torch.tensor(values).float().permute(2, 0, 1)[None].contiguous()}

    return efficientnet_b0(), pixels("chelsea"), pixels("coffee")


def exported(model, inputs, path):
    shapes = {"input_ids": {1: "tokens"}} if "input_ids" in inputs else None
    options = {"output_names": ["logits"], "dynamic_shapes": shapes, "verbose": False}
    torch.onnx.export(model, (), path, kwargs=inputs, **options)
    return path


def plainly_converted(path):
    from onnxruntime.transformers.onnx_model import OnnxModel

    model = OnnxModel(onnx.load(path))
    model.convert_float_to_float16(False, op_block_list=[], keep_io_types=False)
    model.topological_sort()
    onnx.save(model.model, converted := path.with_name("plain.onnx"))
    return converted


def outputs_on_arm(arm_python, graphs, inputs):
    """Return the output on each runtime, given a graph for each."""
    np.savez(stored := graphs[0].with_suffix(".npz"), **inputs)

    def output_on(runtime, graph):
        output = graph.with_suffix(".npy")
        subprocess.run([arm_python, RUN_GRAPH, runtime, graph, stored, output], check=True)
        return torch.tensor(np.load(output)).double()

    with ThreadPoolExecutor() as pool:
        return list(pool.map(output_on, RUNTIMES, graphs))


def losses_on_arm(arm_python, graphs, model, inputs):
    """Return the mean KL divergence on each runtime."""
    with torch.no_grad():
        right = model(**inputs)["logits"].double().log_softmax(-1)
    found = (each.log_softmax(-1) for each in outputs_on_arm(arm_python, graphs, inputs))
    divergences = ((right.exp() * (right - each)).sum(-1).mean() for each in found)
    return [float(each.nan_to_num(np.inf)) for each in divergences]


def print_row(name, scanned, real):
    cells = (f"{runtime} {lost:.2g}" for runtime, lost in zip(RUNTIMES, real, strict=True))
    print(f"\n{name}: strict {scanned:.2g},", ", ".join(cells), end="")


@pytest.mark.parametrize("make", [distilgpt2, efficientnet])
def test_a_graph_fares_no_worse_than_the_scan_says_and_its_fix_holds(arm_python, make, tmp_path):
    model, scanned, unseen = make()
    original = exported(model, scanned, tmp_path / "original.onnx")
    verdict = ns.scan(original, unseen).verdicts["strict"]
    real = losses_on_arm(arm_python, [original, plainly_converted(original)], model, unseen)
    print_row(make.__name__, verdict.effect, real)
    assert verdict.fails
    assert max(real) < 2 * verdict.effect

    scan = ns.scan(original, scanned)
    graphs = [tmp_path / "fixed.onnx", tmp_path / "narrow.onnx"]
    assert scan.write_fixed(graphs[0]) == scan.write_fixed(graphs[1], convert=True) == []
    real = losses_on_arm(arm_python, graphs, model, unseen)
    print_row(f"{make.__name__}, fixed as a graph", scan.verdicts["strict"].effect_when_fixed, real)
    assert max(real) < TOLERANCE


@pytest.mark.parametrize("make", [distilgpt2, efficientnet])
def test_a_module_that_is_fixed_and_then_exported_holds(arm_python, make, tmp_path):
    model, scanned, unseen = make()
    scan = ns.scan(model, scanned)
    assert scan.verdicts["strict"].is_cured
    fix = imported_fix(scan, tmp_path)
    halves = {name: x.half() if x.is_floating_point() else x for name, x in scanned.items()}
    graphs = [
        exported(fix.apply(copy.deepcopy(model)), scanned, tmp_path / "fixed.onnx"),
        exported(fix.convert(copy.deepcopy(model)), halves, tmp_path / "narrow.onnx"),
    ]
    real = losses_on_arm(arm_python, graphs, model, unseen)
    print_row(f"{make.__name__}, fixed in PyTorch", scan.verdicts["strict"].effect_when_fixed, real)
    assert max(real) < TOLERANCE


NORM = "y = LayerNormalization(x, w)"
SCORES = "t = Transpose<perm=[0,1,3,2]>(x) p = MatMul(x, t) s = Mul(p, f) y = Softmax(s)"
# Each graph has the shape, the mean and the spread of its input, and the runtimes that it harms.
CAUSES = {
    "squares": (NORM, (1, 8, 768), 0, 300, []),
    "one pass": (NORM, (1, 8, 768), 24, 1, ["OpenVINO"]),
    "pool": ("y = GlobalAveragePool(x)", (1, 8, 112, 112), 1, 0.2, ["ONNX Runtime"]),
    "mean of tokens": ("y = ReduceMean<axes=[1]>(x)", (1, 16384, 16), 1, 1, ["OpenVINO"]),
    "mean of pixels": ("y = ReduceMean<axes=[2,3]>(x)", (1, 8, 112, 112), 20, 5, []),
    "product": ("t = Transpose(x) y = MatMul(t, x)", (8192, 8), 1, 0.2, RUNTIMES),
    "scores": (SCORES, (1, 2, 8, 64), 0, 40, ["ONNX Runtime"]),
}


@pytest.mark.parametrize("name", CAUSES)
def test_the_runtimes_that_are_said_to_avoid_a_cause_do(arm_python, name, tmp_path):
    lines, shape, mean, spread, harmed = CAUSES[name]
    x = np.float32(np.random.default_rng(0).normal(mean, spread, shape))
    constants = {"w": np.ones(768)} if lines == NORM else {"f": 1e-4} if lines == SCORES else {}
    path = any_graph(tmp_path / "a.onnx", f"float{list(shape)} x", lines, opset=17, **constants)
    (cause,) = ns.scan(path, x).verdicts["strict"].causes
    assert cause.avoided_by == tuple(each for each in RUNTIMES if each not in harmed)
    found = outputs_on_arm(arm_python, [path, plainly_converted(path)], {"x": x})
    fails = [loss(run_graph(path, x)[0], each) > 0.05 for each in found]
    assert fails == [each in harmed for each in RUNTIMES]
