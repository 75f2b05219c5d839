from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from PySide6.QtCore import QMimeData, QPoint, QPointF, Qt, QUrl
from PySide6.QtGui import QDragEnterEvent, QDropEvent, QGuiApplication, QImage
from PySide6.QtWidgets import QApplication, QLabel
from safetensors.numpy import save_file

import normscope as ns
from drawing import photograph
from normscope.loading.sources import Source
from normscope_resources import SAMPLES
from sample_files import as_shards
from systems import IS_WINDOWS

X = np.random.default_rng(0).normal(size=(5, 16)).astype(np.float32)


def shown_input(user):
    return user.frame.outcome.tensor.stored


def test_open_drop_and_paste(start):
    user = start()
    np.save("x.npy", X)
    user.press("Ctrl+O")
    user.answer(Path("x.npy").absolute())
    np.testing.assert_array_equal(shown_input(user), X)
    assert user.state.settings.normalization.axes == (-1,)

    data = QMimeData()
    data.setUrls([QUrl.fromLocalFile(SAMPLES["camera"].path)])
    how = Qt.DropAction.CopyAction, data, Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier
    QApplication.sendEvent(user.window, QDragEnterEvent(QPoint(500, 300), *how))
    QApplication.sendEvent(user.window, QDropEvent(QPointF(500, 300), *how))
    user.wait()
    np.testing.assert_array_equal(shown_input(user), photograph("camera"))

    QGuiApplication.clipboard().setImage(QImage(SAMPLES["chelsea"].path))
    user.press("Ctrl+V")
    np.testing.assert_array_equal(shown_input(user), photograph("chelsea"))
    assert [Path(path).name for path in user.window.opener.recent[:2]] == ["camera.png", "x.npy"]


def test_every_sample_opens_from_its_menu(start):
    user = start()
    (menu := user.find("input_name").menu()).aboutToShow.emit()
    for item, sample in zip(menu.actions()[1:], SAMPLES.values(), strict=True):
        item.trigger()
        user.wait()
        if sample is SAMPLES["distilgpt2-scan"]:
            assert (user.state.lab, user.state.model.source.file) == ("model", sample.path)
        elif sample is SAMPLES["texture-guide"]:
            assert (user.state.lab, user.state.spec.guide_in_use.file) == (
                "superpixels",
                sample.path,
            )
            user.click("normalization_lab")
        elif user.state.lab == "superpixels":
            assert (user.frame.state.source.file, user.frame.photo.is_volume) == (sample.path, True)
            user.click("normalization_lab")
        else:
            assert (user.frame.state.source.file, user.frame.broken) == (sample.path, 0)


def test_a_bad_file_gives_a_message_and_leaves_the_result(start):
    user = start()
    before = user.state, user.output
    path = Path("&lt;half.png" if IS_WINDOWS else "<b>half.png").absolute()
    path.write_bytes(SAMPLES["coffee"].path.read_bytes()[:5000])
    user.open(path)
    assert f"{path.name}: it is damaged or cut short" in user.notice
    assert (user.state, user.output is before[1]) == (before[0], True)
    labels = user.window.findChildren(QLabel)
    rich = {each.objectName() for each in labels if each.textFormat() != Qt.TextFormat.PlainText}
    assert rich == {"formula", "legend"}


def test_a_bad_file_at_the_start_is_reported_over_the_sample(start):
    user = start("gone.npy")
    assert "gone.npy: no such file" in user.notice
    assert user.output.shape == (400, 600, 3)


def test_a_container_is_a_searchable_list(start):
    tensors = {f"blocks.{i}.out": X + i for i in range(40)} | {
        "gain": X[0],
        "half": X.astype(ml_dtypes.bfloat16),
    }
    save_file(tensors, "many.safetensors")
    user = start("many.safetensors")
    user.type("search", "S.17")
    assert user.find("arrays").model().rowCount() == 1
    assert user.find("arrays").model().index(0, 0).data() == "blocks.17.out  5 x 16  float32"
    np.testing.assert_array_equal(shown_input(user), X + 17)
    user.type("search", "half")
    assert user.state.settings.normalization.precision == ns.Precision(input="bf16", output="bf16")
    user.choose("purpose", "as weight")
    user.type("search", "gain")
    assert user.state.parameters.weight.name == "gain"


def test_a_parameter_that_does_not_fit_is_refused(start):
    np.save("x.npy", X)
    np.save("w.npy", np.ones(7))
    user = start("x.npy")
    user.click("parameters")
    user.click("weight_browse")
    user.answer(Path("w.npy").absolute())
    assert "does not broadcast" in user.notice
    assert user.state.parameters.weight is None


def test_a_raw_dump_is_asked_for_its_shape_and_type(start):
    X.astype("f2").tofile("dump.bin")
    user = start("dump.bin")
    user.choose("raw_type", "fp16")
    user.type("raw_shape", "7, 16")
    assert "160 bytes" in user.notice
    user.type("raw_shape", "-1, 16")
    np.testing.assert_array_equal(shown_input(user), X.astype("f2"))
    assert not user.sees("raw_shape")


def test_a_file_that_changes_is_reloaded_and_one_that_breaks_is_not(start, qtbot):
    np.save("x.npy", X)
    user = start("x.npy")
    user.type("eps_value", "0.5")
    for step in 1, 2:
        np.save("new.npy", X + step)
        Path("new.npy").replace("x.npy")
        qtbot.waitUntil(
            lambda step=step: np.array_equal(shown_input(user), X + step), timeout=20_000
        )
    assert user.state.settings.normalization.eps == 0.5
    Path("x.npy").write_bytes(b"")
    qtbot.waitUntil(lambda: "empty" in user.notice, timeout=20_000)
    user.type("eps_value", "2")
    np.testing.assert_array_equal(user.output, ns.normalize(X + 2, ns.Normalization(eps=2)).output)


@pytest.mark.parametrize(
    "name", ["distilgpt2_layer_norm", "t5_small_rms_norm", "resnet50_batch_norm_relu"]
)
def test_real_layers_pick_up_their_own_parameters(start, shared, name):
    path = shared / f"activations/{name}.safetensors"
    user = start()
    user.open(path)
    np.testing.assert_allclose(user.output, ns.load(path, "output"), atol=5e-6)


def test_a_model_offers_its_nodes_with_their_epsilons(start, shared):
    run = shared / "activations/two_norms_run.safetensors"
    user = start(shared / "activations/two_norms.onnx")
    user.click("normalization_lab")
    user.pick("ln  LayerNormalization")
    assert (user.reads("eps_value"), user.output.shape[1:]) == ("0.01", (3, 4, 8))
    user.pick("bn  BatchNormalization")
    assert user.reads("eps_value") == "0.001"
    user.open(run)
    np.testing.assert_allclose(user.output, ns.load(run, "bn_output"), atol=2e-6)


def test_pasting_nothing_gives_a_message_and_a_printed_array_opens(start):
    user = start()
    QGuiApplication.clipboard().clear()
    user.press("Ctrl+V")
    assert user.notice == "There is no file, image or table of numbers to paste."
    QGuiApplication.clipboard().setText("tensor([[1., 2.],\n        [3., 5.]])")
    user.press("Ctrl+V")
    assert shown_input(user).tolist() == [[1, 2], [3, 5]]


@pytest.mark.parametrize("with_folder", [False, True])
def test_a_file_that_is_deleted_and_written_again_is_reloaded(start, qtbot, with_folder):
    Path("run").mkdir()
    np.save("run/x.npy", X)
    user = start("run/x.npy")
    Path("run/x.npy").unlink()
    if with_folder:
        Path("run").rmdir()
    qtbot.waitUntil(lambda: "no such file" in user.notice, timeout=20_000)
    Path("run").mkdir(exist_ok=True)
    np.save("run/x.npy", X + 1)
    qtbot.waitUntil(lambda: np.array_equal(shown_input(user), X + 1), timeout=20_000)
    assert user.notice == ""


def test_a_table_says_what_was_left_out_and_names_its_columns(start):
    Path("trees.csv").write_text("girth,<b>height,kind\n1,2,elm\n3,5,ash\n")
    user = start("trees.csv")
    assert user.notice == (
        "Left out of trees.csv: line 1 (the headings); column 3 (kind). "
        "The table has headings, so each column is normalized on its own."
    )
    np.testing.assert_allclose(user.output, [[-1, -1], [1, 1]], atol=1e-4)
    user.prefer_pictures()
    user.hover("input_view", 1, 1)
    assert user.reads("probe").startswith("[1, 1] <b>height    in 5 ")


def test_a_numpy_file_of_bf16_is_asked_only_for_its_type(start):
    np.save("x.npy", X.astype(ml_dtypes.bfloat16))
    user = start("x.npy")
    user.click("raw_open")
    np.testing.assert_array_equal(shown_input(user), X.astype(ml_dtypes.bfloat16).astype("f"))
    assert user.state.settings.normalization.precision.input == "bf16"


def test_the_index_of_a_sharded_model_is_not_taken_for_a_session(start):
    as_shards(Path("model.safetensors.index.json"), X)
    np.testing.assert_array_equal(shown_input(start("model.safetensors.index.json")), X)


def test_escape_stops_the_reading_of_a_table(start):
    Path("long.csv").write_text("1,5;2,5\n" * 2_000_000)
    user = start()
    user.window.opener.open(Source.at("long.csv"))
    user.press("Esc")
    assert (user.notice[:7], str(user.state.source)) == ("Stopped", "coffee")
