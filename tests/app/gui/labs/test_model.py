"""The model lab, as its user drives it."""

import csv
import json
import sys
from pathlib import Path

import numpy as np
import pytest

import normscope as ns
from networks import LOUD, any_graph, saved
from normscope_resources import SAMPLES


def test_it_opens_on_the_recording_with_the_worst_layer_first(start):
    user = start("--lab", "model")
    words = [user.reads(f"word_{name}") for name in ("mixed", "strict", "fix")]
    assert words == ["Works", "Fails", "Fixed"]
    assert user.reads("why_strict").startswith("It changes the top choice in 10 of 10 positions")
    assert not user.sees("layers")
    places = ["transformer.h.5.ln_1", "transformer.ln_f", "lm_head"]
    assert user.column("causes", "Where") == places
    assert user.column("layers", "Layer")[:2] == ["transformer.ln_f", "transformer.h.5.ln_2"]
    user.sort("layers", "Largest input")
    largest = list(map(float, user.column("layers", "Largest input")))
    assert largest in (sorted(largest), sorted(largest, reverse=True))
    user.choose("precision", "fp32")
    assert user.reads("scan_verdict") == "No layer of 13 is broken in fp32."


def test_a_click_opens_the_layer_with_its_input_and_parameters(start):
    user = start("--lab", "model")
    user.click_row("layers", "transformer.ln_f")
    arrays = np.load(SAMPLES["distilgpt2-scan"].path)
    x, weight, bias = (arrays[f"transformer.ln_f/{role}"] for role in ("input", "weight", "bias"))
    assert (user.state.lab, user.frame.broken) == ("normalization", 10)
    user.choose("precision", "fp32")
    right = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
    np.testing.assert_allclose(user.output, right * weight + bias, atol=1e-4)


def test_from_a_graph_to_its_fix(start, monkeypatch):
    np.save("x.npy", LOUD)
    user = start()
    user.open(saved(Path("a.onnx")).absolute())
    assert (user.sees("made_up"), user.sees("output_view")) == (True, False)
    user.click("model_inputs_browse")
    user.answer("x.npy")
    assert (user.sees("made_up"), user.column("layers", "Effect") != [""]) == (False, True)
    user.click("export_graph")
    user.answer("b")
    assert ns.scan("b.onnx", LOUD).keep_wide == []
    user.click("export_table")
    user.answer("t")
    assert next(csv.DictReader(Path("t.csv").read_text().splitlines()))["Broken sets"] == "6"
    user.menu("Copy as Python")
    exec(user.clipboard, namespace := {})
    assert namespace["scan"].layers[0].report.broken == 6
    with monkeypatch.context() as patch:
        patch.delattr("onnxruntime.InferenceSession")
        user.choose("precision", "fp8_e5m2")
    assert (user.notice, user.column("layers", "Effect")) == ("", [""])
    user.click("weigh")
    assert user.column("layers", "Effect") != [""]


def test_a_click_on_a_cause_shows_its_tensor_and_wrong_inputs_leave_the_scan(start):
    np.save("x.npy", LOUD)
    np.save("wrong.npy", LOUD[..., :5])
    user = start(saved(Path("a.onnx"), "s = Mul(x, x) y = Sqrt(s)"))
    for name in "x.npy", "wrong.npy":
        user.click("model_inputs_browse")
        user.answer(name)
    assert ("must be N x 3 x 16" in user.notice, user.sees("model_text")) == (True, False)
    assert user.reads("word_mixed") == "Fails"
    user.click_row("causes", "/norm/s")
    np.testing.assert_array_equal(user.frame.outcome.tensor.stored, LOUD * LOUD)
    assert np.isinf(user.output).any()


def test_a_click_on_a_running_sum_shows_it_stalling(start):
    np.save("x.npy", np.ones((1, 2, 64, 64), np.float32))
    user = start(any_graph(Path("a.onnx"), "float[1,2,64,64] x", "y = GlobalAveragePool(x)"))
    user.click("model_inputs_browse")
    user.answer("x.npy")
    user.click_row("causes", "/y")
    # Ones add up to 2,048 in fp16 and no further, so the mean of 4,096 is a half.
    assert (user.state.lab, user.output.shape) == ("normalization", (2, 4096))
    np.testing.assert_array_equal(user.output, 0.5)
    assert "the first gives 2048, where 4096 is right" in user.notice


def test_a_scan_can_be_cancelled_and_taken_up_again(start):
    user = start()
    user.window.session.look(tables=True)
    lab = user.window.labs["model"]

    def cancel_midway(frame):
        if frame.scan and len(frame.scan.layers) == 3:
            lab.verdict.cancelled.emit()

    user.window.presenter.shown.connect(cancel_midway)
    user.click("model_lab")
    assert user.reads("scan_verdict") == "Stopped after 3 of 13 layers."
    assert len(user.column("layers", "Layer")) == 3
    user.window.presenter.shown.disconnect(cancel_midway)
    user.click("scan_action")
    assert len(user.column("layers", "Layer")) == 13


def test_a_session_imports_nothing_until_it_is_allowed_to(start):
    pytest.importorskip("torch")
    Path("of_a_stranger.py").write_text("from networks import two_norms")
    fields = {"lab": "model", "model": {"name": "of_a_stranger:two_norms"}}
    Path("s.json").write_text(json.dumps({"format": "normscope-session", "version": 1, **fields}))
    user = start("s.json")
    user.menu("Copy the block list")
    assert user.reads("scan_verdict").startswith("Allow normscope to import and run")
    assert "of_a_stranger" not in sys.modules
    user.click("scan_action")
    assert user.column("layers", "Layer") == ["0", "2"]


def test_a_model_that_cannot_load_gets_one_line_and_no_verdict(start):
    user = start("--lab", "model")
    user.type("model_name", "no_such_module:build")
    assert user.notice.startswith("cannot load no_such_module:build: ModuleNotFoundError")
    assert user.reads("scan_verdict") == "The model has not been scanned."
    assert user.column("layers", "Layer") == []
