"""The engineer, the teacher and the researcher, from opening a file to taking something away."""

import shlex
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from PIL import Image
from PySide6.QtCore import Qt
from PySide6.QtGui import QGuiApplication
from PySide6.QtSvg import QSvgRenderer
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QFileDialog
from safetensors.numpy import save_file

import normscope as ns
from drawing import photograph
from normscope_app.cli import main
from systems import words_of


def here(name):
    return Path(name).absolute()


def run_clipboard():
    variables = {}
    exec(QGuiApplication.clipboard().text(), variables)
    return variables


def test_the_engineer_finds_what_the_device_did_and_fixes_it(start, capsys):
    rng = np.random.default_rng(0)
    x = (rng.normal(size=(24, 64)) * np.geomspace(0.01, 8, 24)[:, None]).astype(np.float32)
    x[5, 9] = 900
    np.save("dump.npy", x)
    ns.normalize(x, ns.Normalization(precision="fp16", eps=1e-3)).output.astype("f2").tofile(
        "device.bin"
    )

    user = start()
    user.open(here("dump.npy"))
    user.menu("Compare with output…")
    user.answer(here("device.bin"))
    user.choose("raw_type", "fp16")
    user.type("raw_shape", "24 64")
    assert user.reads("eps_value") == "0.001"
    assert user.frame.pictures[2].title == "Difference from the device"
    assert not user.frame.pictures[2].cells.any()
    assert user.reads("verdict") == "1 of 24 rows is wrong: a square is too large for fp16."

    user.menu("Copy a reproducer")
    run_clipboard()
    assert "square overflows fp16" in capsys.readouterr().out
    user.click("fix")
    user.press("Ctrl+E")
    user.answer(here("fixed"))
    right = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-3)
    np.testing.assert_allclose(np.load("fixed.npy"), right, atol=0.02)


def test_the_teacher_runs_a_lesson_and_exports_its_figure(start):
    user = start()
    user.menu("Why one-pass variance fails")
    user.press("PgDown")
    user.click("choice_3")
    assert f"Now {user.frame.broken} rows are wrong" in user.reads("lesson_text")
    user.choose("precision", "fp64")
    assert "Now 0 are" in user.reads("lesson_task")
    for name in "figure.png", "figure.svg":
        user.menu("Export figure…")
        user.answer(here(name))
    darkest_orange = 0x7F, 0x4A, 0x08
    assert (ns.load("figure.png")[..., :3] == darkest_orange).all(-1).any(), "the colour bar's end"
    assert QSvgRenderer("figure.svg").isValid()
    assert all(part in Path("figure.svg").read_text() for part in ("<image", "Output", "Input"))


def test_the_researcher_tunes_priors_and_runs_them_on_a_folder(start):
    image = photograph()[:120, :160]
    Path("photos").mkdir()
    Image.fromarray(image).save("photos/cat.png")
    Image.fromarray((np.indices((120, 160))[1] // 80).astype(np.uint8)).save("truth.png")

    user = start(here("photos/cat.png"))
    user.click("superpixels_lab")
    user.click("truth_browse")
    user.answer(here("truth.png"))
    user.choose("preset", "superpixels-smooth")
    user.type("count_value", "90")
    assert 0.9 < float(user.reads("score_asa")) < 1
    user.menu("Export labels…")
    user.answer(here("labels.png"))
    user.menu("Save settings…")
    user.answer(here("priors.json"))

    assert main(shlex.split("superpixels photos --settings priors.json -o out")) == 0
    np.testing.assert_array_equal(np.load("out/cat.npy"), ns.load("labels.png"))
    user.menu("Copy as Python")
    np.testing.assert_array_equal(run_clipboard()["segments"].labels, ns.load("labels.png"))


def a_bf16_layer(start):
    x = np.random.default_rng(0).normal(size=(2, 6, 4, 5)).astype(ml_dtypes.bfloat16)
    save_file(
        {"input": x, "weight": np.linspace(1, 2, 6), "bias": np.arange(6.0)},
        "it's a layer.safetensors",
    )
    user = start("it's a layer.safetensors", "--preset", "torch-group-norm")
    user.click("more")
    user.type("groups", "3")
    return user


def feeding_a_photograph(start, preset):
    np.save("photo.npy", photograph()[:50, :70])
    user = start("photo.npy", "--preset", preset)
    user.click("feed")
    return user


def running_on_a_photograph(start):
    user = feeding_a_photograph(start, "acl-batchnorm-f16")
    user.type("gain_value", "0.1")
    user.type("offset_value", "-3")
    return user


def each_superpixel(start):
    user = feeding_a_photograph(start, "acl-msdn-f16")
    user.click("per_superpixel")
    user.type("beta_value", "7")
    return user


def a_group_of_connections(start):
    rng = np.random.default_rng(0)
    np.savez("weights.npz", input=rng.random((2, 4, 9)), other=rng.random((2, 4, 16)))
    user = start("weights.npz", "--preset", "petavision-contrast")
    user.choose("purpose", "as together with")
    user.pick("other")
    assert user.output.shape == (2, 4, 25)
    return user


@pytest.mark.parametrize(
    "scene", [a_bf16_layer, running_on_a_photograph, each_superpixel, a_group_of_connections]
)
def test_copies_reproduce_the_result_bit_for_bit(start, scene):
    user = scene(start)
    user.menu("Copy as Python")
    np.testing.assert_array_equal(run_clipboard()["result"].output, user.output, strict=True)
    user.menu("Copy as command")
    assert main(words_of(QGuiApplication.clipboard().text())) == 0
    np.testing.assert_array_equal(np.load("output.npy"), user.output, strict=True)


def test_a_session_comes_back_with_the_same_result_and_view(start):
    first = a_bf16_layer(start)
    first.choose("rows_axis", "channels (6)")
    QTest.keyClick(first.find("index_0"), Qt.Key.Key_End)
    first.choose("output", "Error")
    first.choose("error", "Relative error")
    first.wheel("input_view", 2, 2, notches=3)
    first.press("Ctrl+S")
    first.answer(here("work.json"))
    first.click("close_notice")
    second = start("work.json")
    assert second.state == first.state
    np.testing.assert_array_equal(second.output, first.output)
    for view in "input_view", "error_view":
        np.testing.assert_array_equal(second.looks_at(view), first.looks_at(view))


def test_a_session_whose_input_has_moved_asks_for_it_and_keeps_its_settings(start):
    first = a_bf16_layer(start)
    first.press("Ctrl+S")
    first.answer(here("work.json"))
    first.window.close()
    Path("it's a layer.safetensors").rename("moved.safetensors")
    second = start("work.json")
    assert "is no longer there" in second.notice
    second.click("notice_action")
    second.answer(here("moved.safetensors"))
    assert (second.notice, second.state.settings) == ("", first.state.settings)
    np.testing.assert_array_equal(second.output, first.output)


@pytest.mark.parametrize(
    ("item", "name"),
    [("Export figure…", "a.svg"), ("Export figure…", "a.png"), ("Save session as…", "a.json")],
)
def test_a_full_disk_leaves_the_file_that_was_there(start, file_size_limit, item, name):
    user = start("sample:fading-rows")
    user.menu(item)
    (dialog,) = user.window.findChildren(QFileDialog)
    Path(name).write_text("good")
    with file_size_limit(300):
        dialog.fileSelected.emit(str(here(name)))
        user.wait()
    assert ("cannot write" in user.notice, Path(name).read_text()) == (True, "good")
