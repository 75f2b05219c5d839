"""Nothing that was chosen or found for one input clings to the next, or gets in its way."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from data_sets import mosaic, write_mosaics
from networks import LOUD, saved
from scans import ct, write_nifti


@pytest.mark.parametrize("shape", [(4, 64), (3, 32)])
def test_a_fixs_prescale_and_its_epsilon_go_with_their_input(start, shape):
    rng = np.random.default_rng(0)
    np.save("loud.npy", 9000 * rng.normal(size=(4, 64)))
    np.save("quiet.npy", 0.01 * rng.normal(size=shape))
    user = start("loud.npy")
    user.choose("precision", "fp16")
    before = user.state.settings.normalization
    user.click("fix_in_place")
    fixed = user.state.settings.normalization
    assert (fixed.prescale > 0, fixed.eps > before.eps) == (True, True)
    user.open("quiet.npy")
    assert (user.state.settings.normalization, user.frame.broken) == (before, 0)
    assert "prescale was chosen for the last input" in user.notice


def test_pinned_bass_gives_way_to_a_volume(start):
    write_nifti("scan.nii", ct().T)
    user = start("--lab", "superpixels")
    user.press("Ctrl+P")
    user.open("scan.nii")
    assert user.frame.shown.segments.labels.shape == (40, 36, 12)
    assert (user.state.pinned, user.notice.startswith("The pinned result is gone")) == (None, True)
    user.press("Ctrl+Z")
    assert (str(user.state.source), bool(user.state.pinned)) == ("coffee", True)


def test_pinned_axes_give_way_to_a_tensor_without_them(start):
    np.save("x.npy", np.arange(8.0))
    user = start()
    user.press("Ctrl+P")
    user.open("x.npy")
    assert (user.output.shape, user.state.pinned) == ((8,), None)


def test_a_pinned_value_range_goes_with_its_image(start):
    Image.fromarray(mosaic(0)[0]).save("a.png")
    user = start("--lab", "superpixels")
    user.window.session.set(user.state.tuned("superpixels", value_range=(0, 4000)))
    user.press("Ctrl+P")
    user.open("a.png")
    assert user.state.pinned.superpixels == user.state.settings.superpixels


@pytest.fixture
def in_a_folder(start):
    write_mosaics()
    user = start("images", "--lab", "superpixels")
    user.window.session.set(user.state.tuned("superpixels", method="merge", value_range=(60, 200)))
    user.click("next_image")
    user.choose("pages", "Data set")
    return user


def test_a_folder_keeps_its_reading_and_its_place_while_a_scan_is_open(in_a_folder):
    user = in_a_folder
    means = in_a_folder.reads("set_means")
    before = in_a_folder.state
    write_nifti("scan.nii", ct().T)
    user.open("scan.nii")
    assert user.reads("set_means") == means
    user.press("Ctrl+S")
    user.answer("s.json")
    assert str(Path.cwd()) not in Path("s.json").read_text()
    user.open("s.json")
    user.click("next_image")
    assert (user.state.spec, user.state.data_set) == (before.spec, before.data_set)


def test_a_folder_is_as_it_was_after_a_model_and_one_of_its_layers(in_a_folder):
    user = in_a_folder
    means = in_a_folder.reads("set_means")
    labels = in_a_folder.frame.shown
    user.open(saved(Path("a.onnx")))
    user.click_row("layers", user.column("layers", "Layer")[0])
    user.click("superpixels_lab")
    assert (str(user.state.source), user.reads("set_means"), user.notice) == ("b.png", means, "")
    np.testing.assert_array_equal(user.frame.shown.segments.labels, labels.segments.labels)


def test_adopt_says_that_it_sets_a_count(start):
    write_mosaics()
    user = start("images", "--lab", "superpixels")
    user.choose("pages", "Data set")
    user.click("tune")
    assert user.state.settings.superpixels.count is None
    user.click("adopt")
    count = user.state.settings.superpixels.count
    assert f"at {count} superpixels" in user.reads("tuned")
    assert user.notice.startswith(f"The count is now {count}")


def test_a_model_whose_output_hides_a_broken_layer_is_neither_red_nor_said_to_work(start):
    lines = "far = Add(x, k) n = LayerNormalization(far, w) t = Mul(n, tiny) y = Add(x, t)"
    np.save("x.npy", LOUD / 1000)
    user = start(saved(Path("a.onnx"), lines, k=100.0, tiny=1e-3))
    user.click("model_inputs_browse")
    user.answer("x.npy")
    user.choose("precision", "bf16")
    why = user.reads("why_strict")
    assert why.endswith("But 1 of 1 layer gives wrong values, so other inputs may fail.")
    word = user.find("word_strict")
    assert (word.text(), word.property("ink")) == ("At risk", "doubt")


def test_a_recording_has_no_tensors_unless_asked_and_says_what_it_cannot_do(start):
    user = start("--lab", "model")
    verdict = user.reads("why_strict")
    for item, name in ("recording", "plain.npz"), ("recording with tensors", "whole.npz"):
        user.menu(f"Export {item}…")
        user.answer(name)
    assert "reveal the input" in user.notice
    assert (np.load("plain.npz").files, len(np.load("whole.npz").files)) == (["recording.json"], 41)
    user.choose("precision", "fp32")
    user.open("plain.npz")
    assert (user.reads("why_strict"), "results only for fp16" in user.notice) == (verdict, True)
    assert "cannot open a layer or try another precision" in user.reads("ran_on")
    user.click_row("layers", "transformer.ln_f")
    assert (user.state.lab, "holds no tensors" in user.notice) == ("model", True)
