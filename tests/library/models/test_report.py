"""The printed report is short, plain, and ends with what to do next."""

import re
from pathlib import Path

import numpy as np
import pytest

import normscope as ns
from networks import LOUD, any_graph, saved
from normscope_resources import SAMPLES
from torch_models import WIDTH, Step, linear, nn, noise

onnx = pytest.importorskip("onnx")


def deep():
    """Thirty norms, of which the first alone meets a loud input."""
    return nn.Sequential(*(nn.LayerNorm(WIDTH) for _ in range(30)))


def test_healthy_layers_are_counted_unless_asked_for():
    scan = ns.scan(deep(), 500 * noise())
    assert len(str(scan).splitlines()) <= 15
    assert "in 1 of 30 layers: 0. 29 layers are healthy" in str(scan)
    assert len(re.findall(r"^\d+ +standardize", scan.report(full=True), re.M)) == 30
    without_verdicts = str(ns.scan(deep(), 500 * noise(), effect=False))
    assert re.findall(r"^(\d+) +standardize", without_verdicts, re.M) == ["0"]


def test_the_report_of_a_real_model_fits():
    lines = str(ns.scan(SAMPLES["distilgpt2-scan"].path)).splitlines()
    assert len(lines) <= 15
    assert all(line.startswith("For inference ") for line in lines[:2])
    assert lines[-1].startswith("Next, write the fix")
    assert any("the worst of the known devices" in line for line in lines)
    assert any(line.endswith("OpenVINO and ONNX Runtime avoid this.") for line in lines)


def test_many_unchecked_parts_are_counted():
    parts = {f"spare{number}": linear(1) for number in range(20)}
    scan = ns.scan(Step(lambda _, x: x + 1, **parts), noise())
    assert (str(scan).count("Not checked"), "18 more unchecked parts" in str(scan)) == (2, True)
    assert scan.report(full=True).count("Not checked") == 20
    assert "needs no fix" not in str(scan)


def test_a_healthy_model_is_told_that_it_needs_no_fix():
    report = str(ns.scan(deep(), noise()))
    assert "This model needs no fix" in report
    assert "guard" not in report


def test_the_cost_of_a_fix_is_that_of_the_written_graph(tmp_path):
    scan = ns.scan(saved(tmp_path / "a.onnx"), LOUD)
    scan.write_fixed(tmp_path / "b.onnx")
    before, after = (len(onnx.load(tmp_path / name).graph.node) for name in ("a.onnx", "b.onnx"))
    assert f"The graph then has {after} nodes in place of {before}." in str(scan)


def test_a_quantized_graph_is_named_as_such(tmp_path):
    lines = "q = QuantizeLinear(x, s) y = DequantizeLinear(q, s)"
    scan = ns.scan(any_graph(tmp_path / "a.onnx", "float[2] x", lines, s=0.5), np.float32([1, 2]))
    scan.save(tmp_path / "a.npz")
    assert "This graph is quantized already" in str(ns.scan(tmp_path / "a.npz"))
    assert "quantized" not in str(ns.scan(saved(tmp_path / "b.onnx"), LOUD))


def test_hundreds_are_written_out():
    model = Step(lambda _, x: {"logits": 900 * x.sin()})
    report = str(ns.scan(model, 9000 * noise()))
    assert re.search(r"loses \d\d+ nats", report)
    assert not re.search(r"\de[1-6]\b", report)


def test_an_older_recording_says_that_its_sums_were_wide():
    stored = sorted(Path(__file__).with_name("stored").glob("recording-2*.npz"))[0]
    assert "before running sums were checked" in str(ns.scan(stored))
    assert "worst of the known devices" not in str(ns.scan(stored))
