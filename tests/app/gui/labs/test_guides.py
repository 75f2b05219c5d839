"""Learning a guide in the window, and working with one."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PySide6.QtTest import QTest

import normscope as ns
from data_sets import write_mosaics
from normscope.superpixels.guides import pixel_net, trial
from normscope.superpixels.learning.learn import Learning
from normscope_app.cli import main
from normscope_app.jobs.superpixels import learning
from normscope_resources import SAMPLES
from systems import words_of
from user import LEFT


@pytest.fixture
def user(start, monkeypatch):
    monkeypatch.setattr(learning, "LEARNING", Learning(steps=4))
    monkeypatch.setattr(trial, "_LEAST_GAIN", -1)
    write_mosaics("abc")
    user = start("images")
    user.type("count_value", "20")
    return user


def labels(user):
    return user.frame.shown.segments.labels


def with_truths(user):
    user.choose("pages", "Data set")
    user.click("truth_folder")
    user.answer("truths")


def test_the_window_learns_the_librarys_guide_and_a_session_keeps_it(user, start):
    with_truths(user)
    user.click("learn")
    guide = ns.learn("images", "truths", count=20, steps=4)
    assert user.notice == f"{guide} It is in use now."
    right = ns.segment(ns.load("images/a.png"), guide=guide).labels
    np.testing.assert_array_equal(labels(user), right)
    assert f"{user.frame.scores['asa']:.4f}" in user.column("images", "ASA")
    user.press("Ctrl+S")
    user.answer("s.json")
    user.window.close()
    np.testing.assert_array_equal(labels(start("s.json")), right)


def test_hand_labels_teach_too_and_a_guide_that_does_not_help_is_only_offered(user, monkeypatch):
    monkeypatch.setattr(trial, "_LEAST_GAIN", 2)
    user.press("P")
    user.click("load_masks")
    user.answer("truths")
    user.click("learn_by_hand")
    assert (user.notice.startswith("The guide does not help."), user.state.guide) == (True, None)
    user.click("notice_action")
    user.menu("Export guide…")
    user.answer("g.npz")
    right = ns.segment(ns.load("images/a.png"), guide="g.npz").labels
    np.testing.assert_array_equal(labels(user), right)


def test_the_controls_stay_live_while_it_learns_and_it_can_be_cancelled(user, monkeypatch):
    monkeypatch.setattr(learning, "LEARNING", Learning(steps=10**6))
    with_truths(user)
    QTest.mouseClick(user.find("learn"), LEFT)
    user.window.session.set(user.state.tuned("superpixels", method="merge", count=7))
    user.qtbot.waitUntil(lambda: labels(user).max() == 6, timeout=60_000)
    assert user.reads("learn") == "Cancel"
    user.click("learn")
    assert (user.reads("learn"), user.state.guide) == ("Learn", None)


def test_the_pixel_net_runs_once_and_the_script_and_the_command_repeat_it(start, monkeypatch):
    np.save("x.npy", ns.load(SAMPLES["textures"].path, "input"))
    shutil.copy(SAMPLES["texture-guide"].path, "g.npz")
    user = start("x.npy")
    user.open("g.npz")
    with monkeypatch.context() as patch:
        patch.delattr(pixel_net, "maps_of")
        user.type("smoothness_value", "120")
        user.choose("pages", "Edges")
    assert user.reads("reading").startswith("How likely the guide finds a border")
    user.menu("Copy as Python")
    exec(user.clipboard, names := {})
    np.testing.assert_array_equal(names["segments"].labels, labels(user))
    assert main(words_of(user.window.lab.command(user.state))) == 0
    np.testing.assert_array_equal(np.load("superpixels/x.npy"), labels(user))


def test_a_guide_is_refused_for_other_channels_and_rests_on_such_an_image(start):
    user = start("sample:camera", "--lab", "superpixels")
    user.open(Path(SAMPLES["texture-guide"].path))
    assert ("fitted on RGB, and this image has grey" in user.notice, user.state.guide) == (
        True,
        None,
    )
    user.open(SAMPLES["chelsea"].path)
    user.open(SAMPLES["texture-guide"].path)
    user.open(SAMPLES["camera"].path)
    assert user.notice.startswith("No guide is used, because the guide was fitted on RGB")
    assert (user.state.guide is not None, user.sees("pages_edges")) == (True, False)
