import json
import sys
from pathlib import Path

import numpy as np
import pytest

from networks import LOUD, saved


def test_a_broken_graph_fails_the_build_and_its_fix_passes(normscope):
    saved(Path("a.onnx"))
    np.savez("batch.npz", x=LOUD)
    broken = normscope("scan a.onnx --inputs batch.npz --fix b.onnx --record run.npz --no-widen")
    assert broken.status == 1
    verdict, cause, *_ = broken.out.splitlines()
    assert verdict.startswith("For inference once converted to fp16 for a GPU, this model fails")
    assert cause.startswith("  The powers in /norm/s reach")
    assert "The fix guards 1 norm against overflow." in broken.out
    assert broken.out.endswith("Wrote b.onnx.\n")
    assert normscope("scan b.onnx --inputs batch.npz").status == 0
    (layer,) = json.loads(normscope("scan run.npz --json").out)["layers"]
    assert (layer["name"], layer["report"]["broken"]) == ("/norm", 6)


def test_a_folder_is_judged_by_the_users_own_metric(normscope):
    saved(Path("a.onnx"))
    Path("inputs").mkdir()
    for name, x in {"calm": LOUD / 1000, "loud": LOUD}.items():
        np.save(f"inputs/{name}.npy", x)
    Path("own_metric.py").write_text("def gap(right, narrow): return abs(right - narrow).max()")
    done = normscope("scan a.onnx --inputs inputs --metric own_metric:gap --target strict --full")
    assert (done.status, "fails on 1 of 2 inputs" in done.out) == (1, True)
    assert "by your metric, where 0.05 is allowed.\n  The worst is loud.npy." in done.out
    assert "Largest input" in done.out


def test_a_function_gives_the_model_and_its_inputs(normscope):
    pytest.importorskip("torch")
    assert json.loads(normscope("scan networks:two_norms --json").out)["keep_wide"] == ["0"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("gone.onnx", "no such file"),
        ("networks:two_norms --texts gone.txt", "cannot read gone.txt"),
        ("networks:two_norms --metric networks:gone", "has no attribute 'gone'"),
        ("networks:two_norms --metric accuracy", "must be package.module:function"),
        ("networks:gone", "has no attribute 'gone'"),
        ("sample:distilgpt2-scan --text a", "takes no inputs"),
        ("sample:distilgpt2-scan --precision fp17", "fp17"),
        ("sample:distilgpt2", "neither an ONNX model nor a whole recording"),
    ],
)
def test_a_mistake_is_one_line(normscope, words, message):
    result = normscope(f"scan {words}")
    assert (result.status, result.err.count("\n"), message in result.err) == (2, 1, True)


def test_without_pytorch_the_message_says_what_to_install(normscope, monkeypatch):
    for name in [name for name in sys.modules if name.startswith("normscope.models.pytorch")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "torch", None)
    assert '".[models]"' in normscope("scan distilbert/distilgpt2").err


def test_a_scan_that_cannot_tell_exits_3(normscope):
    np.save("x.npy", LOUD / 1000)
    saved(Path("a.onnx"))
    saved(Path("b.onnx"), "n = LayerNormalization(x, w) p = GlobalLpPool(n) y = Add(n, p)")
    lines = "scan a.onnx --inputs x.npy", "scan a.onnx", "scan b.onnx --inputs x.npy"
    assert [normscope(line).status for line in lines] == [0, 3, 3]


def test_only_the_chosen_target_counts_and_a_narrow_format_needs_a_verdict(normscope):
    np.save("x.npy", LOUD)
    np.save("tame.npy", LOUD / 1000)
    saved(Path("a.onnx"), "y = LayerNormalization(x, w)")
    lines = "x.npy", "x.npy --target mixed", "tame.npy --no-effect", "x.npy --precision fp32"
    assert [normscope(f"scan a.onnx --inputs {line}").status for line in lines] == [1, 0, 3, 0]
    verdicts = json.loads(normscope("scan a.onnx --inputs x.npy --json").out)["verdicts"]
    assert (verdicts["mixed"]["fails"], verdicts["strict"]["causes"][0]["layer"]) == (
        False,
        "/norm/y",
    )


def test_without_a_verdict_a_broken_layer_counts_only_on_strict(normscope):
    np.save("x.npy", LOUD)
    saved(Path("a.onnx"))
    line = "scan a.onnx --inputs x.npy --no-effect --target"
    assert [normscope(f"{line} {target}").status for target in ("strict", "mixed")] == [1, 3]


def test_advice_names_no_flag_that_scan_lacks(normscope):
    saved(Path("a.onnx"))
    Path("x.bin").write_bytes(bytes(64))
    assert "shape" not in normscope("scan a.onnx --inputs x.bin").err
    assert "give its shape and type" in normscope("diagnose x.bin").err
