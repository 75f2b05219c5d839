"""The training lab, in the real window."""

import csv

import numpy as np
import pytest

from normscope.training.run import TrainingRun
from normscope.training.settings import TrainingSettings


@pytest.fixture
def user(start):
    user = start("--lab", "training")
    user.type("depth_value", "3")
    return user


def test_it_plays_pauses_steps_and_starts_again(user, qtbot):
    user.find("play_training").click()
    qtbot.waitUntil(lambda: user.frame.steps > 30, timeout=60_000)
    user.click("play_training")
    paused = user.frame.steps
    user.click("step_training")
    assert user.reads("steps") == f"Step {paused + 1:,}"
    user.click("restart_training")
    assert user.reads("steps") == "Step 0"


def test_a_session_comes_back_at_its_step_with_the_losses_of_an_unbroken_run(user, start, tmp_path):
    user.click("step_training")
    user.click("step_training")
    user.menu("Save session as…")
    user.answer(tmp_path / "s.json")
    again = start("s.json")
    again.menu("Export losses…")
    again.answer(tmp_path / "losses.csv")
    run = TrainingRun(TrainingSettings(depth=3))
    run.step()
    run.step()
    with (tmp_path / "losses.csv").open(encoding="utf-8-sig") as file:
        heading, *rows = csv.reader(file)
    assert heading == ["step", "none", "batch", "layer", "rms"]
    np.testing.assert_allclose(np.array(rows, float).T[1:], [e.losses for e in run.learners])


def test_fp16_breaks_a_layer_and_a_click_opens_its_input(user):
    user.type("weight_scale_value", "100")
    assert user.reads("trouble_layer") == ""
    user.choose("precision", "fp16")
    assert user.reads("trouble_layer").startswith("Rounding breaks layer 1")
    user.click("spreads_layer", user.find("spreads_layer").targets()[0].center().toPoint())
    assert user.state.lab == "normalization"
    assert user.output.shape == (64, 32)
    assert "too large for fp16" in user.reads("verdict")
