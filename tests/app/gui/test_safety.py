"""The window overwrites nothing, loses no work, and shows no result that belongs to other data."""

import json
import os
import threading
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from PySide6.QtWidgets import QFileDialog

from data_sets import mosaic, write_mosaics
from networks import FUSED, LOUD, graph
from normscope_app.gui.worker import Worker
from normscope_app.jobs.context import Progress


def test_an_export_does_not_replace_the_input(start):
    np.save("x.npy", LOUD)
    user = start("x.npy")
    user.menu("Export output…")
    user.window.findChildren(QFileDialog)[-1].setOption(QFileDialog.Option.DontConfirmOverwrite)
    user.answer("x.npy")
    assert "is an input" in user.notice
    np.testing.assert_array_equal(np.load("x.npy"), LOUD)


def test_reloading_sees_new_external_weights(start):
    onnx = pytest.importorskip("onnx")
    model = graph("z = Mul(x, k) " + FUSED.replace("(x", "(z"), k=[1.0] * 16)
    options = {"location": "weights.data", "size_threshold": 60}
    onnx.save(model, "a.onnx", save_as_external_data=True, **options)
    user = start("a.onnx")
    before = float(user.column("layers", "Largest input")[0])
    (np.fromfile("weights.data", np.float32) * 1000).tofile("weights.data")
    user.press("F5")
    assert float(user.column("layers", "Largest input")[0]) == pytest.approx(1000 * before, 0.01)


def test_a_value_range_does_not_outlive_its_image(start):
    for seed, name in enumerate("ab"):
        Image.fromarray(mosaic(seed)[0]).save(f"{name}.png")
    user = start("a.png", "--lab", "superpixels")
    user.window.session.set(user.state.tuned("superpixels", value_range=(0, 4000)))
    user.open(Path("b.png").absolute())
    assert user.state.settings.superpixels.value_range is None


def test_a_tuning_verdict_does_not_outlive_its_data_set(start):
    write_mosaics()
    write_mosaics("ef", "others", "other_truths")
    user = start("images", "--lab", "superpixels")
    user.choose("pages", "Data set")
    user.click("tune")
    assert user.reads("tuned")
    user.menu("Open a folder of images…")
    user.answer(Path("others").absolute())
    user.choose("pages", "Data set")
    assert user.reads("tuned") == ""


def test_clicked_layers_leave_no_files_but_a_saved_session_keeps_its_own(start):
    user = start("--lab", "model")
    user.click_row("layers", "transformer.ln_f")
    clicked = user.state.source.file
    expected = user.output
    user.press("Ctrl+S")
    user.answer("s.json")
    user.window.close()
    assert not clicked.exists()
    assert not list(Path(os.environ["XDG_DATA_HOME"]).rglob("*.npz"))
    np.testing.assert_array_equal(start("s.json").output, expected)


def test_a_session_names_its_files_from_its_own_folder(start):
    np.save("x.npy", LOUD)
    Path("sessions").mkdir()
    user = start("x.npy")
    user.press("Ctrl+S")
    user.answer("sessions/s.json")
    assert json.loads(Path("sessions/s.json").read_text())["source"]["path"] == "../x.npy"


def test_escape_stops_an_export_of_scores(start, monkeypatch):
    write_mosaics()
    user = start("images", "--lab", "superpixels")
    stopped = threading.Event()
    finish_step = Worker._finish_step

    def finish_and_wait(worker, job, result):
        finish_step(worker, job, result)
        if isinstance(result, Progress):
            stopped.wait(60)

    monkeypatch.setattr(Worker, "_finish_step", finish_and_wait)
    user.window.runner.progressed.connect(
        lambda progress: progress and (user.window.presenter.stop(), stopped.set())
    )
    user.menu("Export scores of the data set…")
    user.answer("scores.csv")
    assert ("wrote nothing" in user.notice, Path("scores.csv").exists()) == (True, False)


def test_the_model_lab_draws_fp64(start):
    user = start("--lab", "model")
    user.choose("precision", "fp64")
    assert (len(user.column("layers", "Layer")), user.notice) == (13, "")
