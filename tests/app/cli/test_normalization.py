import json
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

import normscope as ns
from drawing import photograph
from normscope_app.state import documents
from normscope_app.state.state import Settings

rng = np.random.default_rng(0)
X = rng.normal(1, 2, (2, 6, 5, 8)).astype(np.float32)
WEIGHT, BIAS, VAR = rng.uniform(0.5, 2, (3, 6)).astype(np.float32)


@pytest.fixture(autouse=True)
def _files(normscope):
    np.save("x.npy", X)
    np.savez("two.npz", first=X, second=WEIGHT)


@pytest.mark.parametrize(
    ("flags", "settings"),
    [
        ("", ns.Normalization()),
        (
            "--axes -2,-1 --eps 1e-3 --eps-at outside",
            ns.Normalization(axes=(-2, -1), eps=1e-3, eps_at="outside"),
        ),
        ("--axes 1 2 3 --groups 3 --ddof 1", ns.Normalization(axes=(1, 2, 3), groups=3, ddof=1)),
        (
            "--precision bf16,sum=fp32 --lanes 2",
            ns.Normalization(precision=replace(ns.Precision.of("bf16"), sum="fp32"), lanes=2),
        ),
        (
            "--activation lu_brelu --lower -5e-1",
            ns.Normalization(activation="lu_brelu", lower=-0.5),
        ),
        ("--preset keras-batch-norm", ns.preset("keras-batch-norm")),
        (
            "--preset flax-layer-norm --no-clamp-variance --eps 1",
            ns.Normalization(variance="one_pass", eps=1),
        ),
    ],
)
def test_each_setting_has_a_flag(normscope, flags, settings):
    assert normscope(f"normalize x.npy -o y.npy {flags}").status == 0
    np.testing.assert_array_equal(np.load("y.npy"), ns.normalize(X, settings).output)


def test_a_preset_is_mapped_onto_a_photograph(normscope):
    normscope("normalize sample:chelsea --preset caffe-mvn -o y.tif")
    np.testing.assert_allclose(ns.load("y.tif").std((0, 1), dtype=float), 1, atol=1e-3)


def test_a_settings_file_is_the_start_and_flags_go_on_top(normscope):
    settings = Settings(normalization=ns.Normalization(axes=(0,), eps=5))
    Path("s.json").write_text(documents.settings_text(settings))
    normscope("normalize x.npy --settings s.json --precision fp16 -o y.npy")
    expected = ns.normalize(X, ns.Normalization(axes=(0,), eps=5, precision="fp16"))
    np.testing.assert_array_equal(np.load("y.npy"), expected.output)


def batch_norm(eps):
    w, b, v = (each.reshape(6, 1, 1) for each in (WEIGHT, BIAS, VAR))
    return (X - b) / np.sqrt(v + eps) * w


def test_parameters_beside_the_input_are_used_and_that_is_said(normscope):
    tensors = {
        "bn.input": X,
        "bn.gamma": WEIGHT,
        "bn.running_mean": BIAS,
        "bn.running_var": VAR,
        "fc.bias": BIAS,
    }
    save_file(tensors, "layer.safetensors", {"eps": "0.25"})
    done = normscope("normalize layer.safetensors --tensor bn.input -o y.npy")
    assert "running with the file's weight, mean, var" in done.out
    np.testing.assert_allclose(np.load("y.npy"), batch_norm(0.25), atol=1e-5)
    normscope("normalize layer.safetensors --tensor bn.input --no-layer -o y.npy")
    np.testing.assert_array_equal(np.load("y.npy"), ns.normalize(X).output)


def test_parameters_come_from_other_files(normscope):
    np.save("mean.npy", BIAS)
    np.savetxt("var.txt", VAR.reshape(1, 6))
    np.savez("p.npz", var=VAR, other=X)
    normscope(
        "normalize x.npy --operator running --weight two.npz:second "
        "--mean mean.npy --var p.npz -o y.npy"
    )
    np.testing.assert_allclose(np.load("y.npy"), batch_norm(1e-5), atol=1e-5)


def test_labels_and_connection_groups(normscope):
    labels = np.arange(30).reshape(6, 5) % 4
    np.savez("in.npz", input=X[0], other=X[1, ..., :3])
    np.savetxt("labels.csv", labels, "%d", ",")
    normscope("normalize in.npz --labels labels.csv -o y.npy")
    np.testing.assert_array_equal(np.load("y.npy"), ns.normalize(X[0], labels=labels).output)
    normscope("normalize in.npz --together other --preset petavision-contrast -o y.npy")
    assert np.load("y.npy").shape == (6, 5, 11)
    np.testing.assert_allclose(np.load("y.npy").std((0, 2)), 1, atol=1e-5)


def test_the_nodes_of_a_model(normscope, shared):
    model, run = (
        shared / "activations" / name for name in ("two_norms.onnx", "two_norms_run.safetensors")
    )
    normscope(f"normalize {run} --node {model}:bn -o bn.npy")
    normscope(f"normalize bn.npy --node {model}:ln -o y.npy")
    np.testing.assert_allclose(np.load("y.npy"), ns.load(run, "output"), atol=2e-6)


def test_diagnose_exits_1_on_a_failure_and_says_what_to_do(normscope):
    assert normscope("diagnose sample:distilgpt2").status == 0
    done = normscope("diagnose sample:distilgpt2 --precision fp16")
    assert done.status == 1
    assert done.out.startswith("Square overflows fp16 in 1 of")
    assert "square and variance in fp32" in done.out


def test_diagnose_as_json_gives_a_fix_that_can_be_loaded(normscope):
    report = json.loads(normscope("diagnose x.npy --precision fp16 --gain 1000 --json").out)
    assert (report["first_failure"]["stage"], report["first_failure"]["cause"]) == (
        "square",
        "overflow",
    )
    assert ns.diagnose(X * 1000.0, ns.Normalization(**report["fix"])).first_failure is None


def test_explain_reads_a_raw_device_output(normscope):
    ns.normalize(X, ns.Normalization(axes=(2, 3), eps=0.5)).output.astype("f2").tofile("y.bin")
    best = json.loads(normscope("explain x.npy y.bin --output-dtype fp16 --json").out)[0][
        "settings"
    ]
    assert (best["axes"], best["eps"], best["precision"]["output"]) == ([2, 3], 0.5, "fp16")
    np.save("noise.npy", X[::-1])
    done = normscope("explain x.npy noise.npy")
    assert (done.status, done.out[:12]) == (1, "Nothing fits")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("normalize x.npy", "-o/--output"),
        ("normalize gone.npy -o y.npy", "no such file"),
        ("normalize two.npz -o y.npy", "choose one with --tensor, for example first"),
        ("normalize two.npz --tensor third -o y.npy", "no array 'third'"),
        ("normalize x.npy -o y.npy --eps -1", "eps: must be at least 0"),
        ("normalize x.npy -o y.npy --eps tiny", "--eps"),
        ("normalize x.npy -o y.npy --axes 7", "out of range"),
        ("normalize x.npy -o y.npy --precision fp12", "not a number format"),
        ("normalize x.npy -o y.npy --operator running", "--mean and --var"),
        ("normalize x.npy -o y.npy --preset superpixels-smooth", "not for normalization"),
        ("normalize x.npy -o y.npy --max-values 9", "over the limit"),
        ("normalize x.npy -o y.npy --threads 0", "threads"),
        ("normalize x.npy -o y.docx", "end the name in"),
        ("normalize x.npy -o nowhere/y.npy", "cannot write"),
        ("explain x.npy sample:coffee", "output has shape"),
        ("superpixels x.npy -o out", "need an image"),
        ("superpixels gone -o out", "no such file"),
        ("superpixels sample:coffee --side 1", "side"),
        ("--lab geometry", "invalid choice"),
        ("--preset nothing", "none called"),
        ("--lesson nothing", "none called"),
        ("--frobnicate", "unrecognized"),
    ],
)
def test_a_mistake_exits_2_with_one_line(normscope, line, cause):
    done = normscope(line)
    assert (done.status, done.err.count("\n")) == (2, 1)
    assert cause in done.err
    assert not Path("y.npy").exists()


def test_listings_put_the_name_first(normscope):
    def names(command):
        return [line.split()[0] for line in normscope(command).out.splitlines()]

    assert names("presets") == ns.presets()
    assert names("backends") == ["cpu", "cuda"]
    assert {"epsilon", "fp16-overflow"} < set(names("lessons"))


def test_commands_without_a_window_never_import_qt():
    np.save("photo.npy", photograph()[:40, :40])
    script = """
import sys
from normscope_app.cli import main
for line in "normalize x.npy -o y.npy", "superpixels photo.npy", "presets", "lessons":
    assert main(line.split()) == 0
sys.exit("PySide6" in sys.modules)
"""
    assert (
        subprocess.run([sys.executable, "-c", script], check=False, capture_output=True).returncode
        == 0
    )


def test_a_name_may_start_like_a_negative_number(normscope):
    np.savez("-1.npz", **{"-2e": X, "other": WEIGHT})
    assert normscope("normalize -1.npz --tensor -2e -o -3.npy --axes 1 -2,-1").status == 0
    expected = ns.normalize(X, ns.Normalization(axes=(1, 2, 3))).output
    np.testing.assert_array_equal(np.load("-3.npy"), expected)


def test_what_is_left_out_of_a_table_is_said_beside_the_json(normscope):
    Path("trees.csv").write_text("girth,height,kind\n1,2,elm\n3,5,ash\n")
    done = normscope("diagnose trees.csv --json")
    assert json.loads(done.out)["sets"] == 2
    assert done.err == "Left out of trees.csv: line 1 (the headings); column 3 (kind).\n"


def test_a_full_disk_exits_2_and_keeps_the_old_output(normscope, file_size_limit):
    np.save("y.npy", [1])
    with file_size_limit(200):
        status = normscope("normalize x.npy -o y.npy").status
    assert (status, np.load("y.npy").tolist()) == (2, [1])


def test_no_widen_gives_a_prescale_and_the_lines_for_the_model(normscope):
    done = normscope("diagnose sample:distilgpt2 --precision float16 --no-widen")
    assert "fp32" not in done.out
    assert re.search(r"prescale (\d+)\n  in code   x = x \* 2.0\*\*-\1; eps = 5.96", done.out)


def test_explain_says_what_it_estimated_and_what_does_not_fit(normscope):
    rows = X.reshape(-1, 8).astype(float)
    y = (rows - rows.mean(1, keepdims=True)) / rows.std(1, keepdims=True) * np.arange(1, 9)
    y[5] = np.nan
    np.savez("dump.npz", input=rows, output=y)
    said = normscope("explain dump.npz").out
    assert "1 set does not fit: 5\n   weight estimated" in said
    best = json.loads(normscope("explain dump.npz --json").out)[0]
    assert best["weight"] == pytest.approx(list(range(1, 9)))
