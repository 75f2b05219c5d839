"""The frame of the window: pictures first, the gallery, and what is remembered."""

import json
from pathlib import Path

import numpy as np
import pytest
from PySide6.QtCore import QPointF
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QFileDialog

from normscope_app.gui.manual import Manual
from normscope_app.state.gallery import CARDS
from normscope_app.state.labs import LABS
from normscope_resources import GALLERY, MANUAL


def share_of_window(user, name, width, height):
    view = user.find(name).view
    size = view.mapViewToScene(QPointF(width, height)) - view.mapViewToScene(QPointF(0, 0))
    assert (user.window.width(), user.window.height()) == (1280, 720)
    return size.x() * size.y() / (1280 * 720)


def test_the_pictures_get_most_of_the_room(start):
    user = start("sample:astronaut")
    assert share_of_window(user, "input_view", 512, 512) >= 0.21
    user.choose("precision", "fp16")
    assert share_of_window(user, "input_view", 512, 512) >= 0.21
    user = start("sample:coffee", "--lab", "superpixels")
    assert share_of_window(user, "borders_view", 600, 400) >= 0.48


def test_no_notice_or_pin_moves_the_pictures(start):
    user = start()
    pictures = user.find("pictures")
    before = pictures.mapTo(user.window, pictures.rect().topLeft()), pictures.size()
    user.click("pin")
    user.type("eps_value", "many")
    assert ("many" in user.notice, user.sees("pin_differences")) == (True, True)
    assert (pictures.mapTo(user.window, pictures.rect().topLeft()), pictures.size()) == before


def test_the_first_move_breaks_only_some_rows_and_says_why(start):
    user = start(resumes=True)
    assert user.reads("verdict").startswith("The output is right")
    assert not user.find("undo").isEnabled()
    user.click("welcome_action")
    assert user.reads("verdict").startswith("28 of 48 rows are wrong")
    is_nan = np.isnan(user.output).all(1)
    is_zero = (user.output == 0).all(1)
    words = {area.words for area in user.frame.pictures[1].areas}
    assert words == {f"{is_nan.sum()} rows are NaN", f"{is_zero.sum()} rows became 0"}
    assert user.find("brief_stages").trace.failure == ("variance", "overflow")
    user.click("superpixels_lab")
    assert str(user.state.source) == "coffee"


@pytest.mark.parametrize("name", [name for name in CARDS if name != "training"])
def test_each_card_opens_its_lab(start, name):
    user = start()
    user.click("gallery_tab")
    user.click(f"card_{name}")
    assert (user.sees("gallery"), user.notice, user.state.lab) == (False, "", CARDS[name].lab)
    assert user.frame.state == user.state
    assert (GALLERY / f"{name}.jpg").is_file()


def test_the_networks_play_at_once_and_the_one_without_a_norm_falls_behind(start, qtbot):
    user = start()
    user.click("gallery_tab")
    user.find("card_training").click()
    qtbot.waitUntil(lambda: user.state.view.steps > 4, timeout=60_000)
    user.click("gallery_tab")
    user.click("training_lab")
    user.window.session.look(steps=150)
    user.wait()
    assert "With no norm it is 5" in user.reads("standing")


def test_a_card_sets_unsaved_work_aside(start):
    user = start("sample:chelsea", "--lab", "superpixels")
    user.choose("tool", "Paint")
    user.click_on("borders_view", 20, 20)
    strokes = user.state.strokes
    user.click("gallery_tab")
    user.click("card_overflow")
    user.click("unsaved_work_action")
    assert user.state.strokes == strokes != ()


def test_a_fold_says_how_many_of_its_settings_are_changed(start):
    user = start("sample:fading-rows")
    folds = "recipe", "of_formula", "stages", "more", "parameters", "feed", "shown_axes"
    user.choose("kind", "RMS norm")
    user.choose("precision", "fp16")
    assert [name for name in folds if user.reads(f"{name}_changes")] == []
    user.choose("variance_format", "fp32")
    user.type("gain_value", "3")
    user.type("offset_value", "1")
    changes = {name: text for name in folds if (text := user.reads(f"{name}_changes"))}
    assert changes == {"stages": "1 changed", "feed": "2 changed"}


def test_the_next_start_is_where_the_user_left_off(start):
    Path("data").mkdir()
    np.save("data/x.npy", np.eye(5))
    user = start()
    user.open("data/x.npy")
    user.prefer_pictures()
    user.click("feed")
    user.click("details")
    user.menu("Dark")
    user.window.resize(900, 500)
    user.wait()
    state = user.state
    user.window.close()

    user = start(resumes=True)
    user.window.last_session.restore_window()
    user.wait()
    assert (user.state, user.window.theme.choice, user.sees("gain")) == (state, "dark", True)
    assert user.window.height() == 500
    user.click("open")
    assert Path(user.window.findChild(QFileDialog).directory().path()).name == "data"
    user.window.close()

    assert start("sample:camera").sees("panes")
    Path("data/x.npy").unlink()
    assert str(start(resumes=True).state.source) == "coffee"


def saved_eps():
    return json.loads(Path("work.json").read_text())["settings"]["normalization"]["eps"]


def test_a_session_with_a_name_is_saved_without_a_question(start):
    user = start()
    user.press("Ctrl+S")
    user.answer("work.json")
    user.type("eps_value", "0.5")
    user.press("Ctrl+S")
    assert saved_eps() == 0.5
    user.window.close()
    for words, eps in (("work.json",), 0.25), ((), 0.125):
        user = start(*words, resumes=not words)
        user.type("eps_value", str(eps))
        user.press("Ctrl+S")
        assert saved_eps() == eps
        user.window.close()


def start_a_lesson(user):
    user.click("gallery_tab")
    user.click("lesson_normalization")


def open_a_card(user):
    user.click("gallery_tab")
    user.click("card_tint")


@pytest.mark.parametrize("leave", [start_a_lesson, open_a_card, lambda user: user.click("undo")])
def test_other_work_is_never_saved_over_a_session(start, leave):
    user = start()
    user.type("eps_value", "0.5")
    user.press("Ctrl+S")
    user.answer("work.json")
    user = start("sample:camera")
    user.open("work.json")
    leave(user)
    user.press("Ctrl+S")
    assert (user.window.findChild(QFileDialog).isVisible(), saved_eps()) == (True, 0.5)


def test_settings_are_never_saved_over_by_a_session(start):
    user = start()
    user.menu("Save settings…")
    user.answer("settings.json")
    assert start("settings.json").window.session.file is None


def test_a_session_of_an_earlier_release_shows_the_error_and_the_panes(start):
    fields = {"settings": {"normalization": {"precision": "fp16", "axes": [0, 1]}}}
    Path("old.json").write_text(json.dumps({"format": "normscope-session", "version": 1} | fields))
    user = start("old.json")
    assert all(map(user.sees, ["input_view", "output_view", "error_view", "panes"]))
    user.click("no_details")
    user.click("superpixels_lab")
    assert all(map(user.sees, ["borders_view", "fill_view", "score_count", "round"]))


@pytest.mark.parametrize("lab", LABS, ids=lambda lab: lab.name)
def test_help_opens_the_manual_at_the_lab_on_show(start, lab):
    user = start("--lab", lab.name)
    user.press(QKeySequence.StandardKey.HelpContents)
    file, _, anchor = lab.help.partition("#")
    page = user.find("manual")
    title = (MANUAL / file).read_text("utf-8").partition("\n")[0].removeprefix("# ")
    assert page.toPlainText().startswith(title)
    assert not anchor or f'name="{anchor}"' in page.toHtml()
    assert (page.verticalScrollBar().value() > 0) == bool(anchor)
    user.window.findChild(Manual).turn_to("files.md#recordings")
    assert page.toPlainText().startswith("Files and limits")


@pytest.mark.parametrize("key", [QKeySequence.StandardKey.Close, "Esc"])
def test_a_key_closes_the_manual_and_nothing_else(start, qtbot, key):
    user = start()
    user.press(QKeySequence.StandardKey.HelpContents)
    manual = user.window.findChild(Manual)
    manual.activateWindow()
    qtbot.waitUntil(manual.isActiveWindow)
    QTest.keySequence(manual, QKeySequence(key))
    qtbot.waitUntil(lambda: user.window.findChild(Manual) is None)
    assert user.window.isVisible()


def test_no_two_commands_share_a_key(start):
    actions = start().window.findChildren(QAction)
    keys = [key.toString() for each in actions for key in each.shortcuts()]
    assert len(keys) == len(set(keys))
