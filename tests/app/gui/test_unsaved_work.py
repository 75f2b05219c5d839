"""Work that was never saved comes back, whatever took it off the screen."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QMenu

from data_sets import mosaic
from normscope_app.gui import autosaver
from normscope_app.jobs.unsaved_work import kept_in
from systems import home_at

TESTS = Path(__file__).parents[2]
TABLE = [[1, 2, 3], [5, 8, 13]]
SESSION = '{"format": "normscope-session", "version": 1}'


@pytest.fixture(autouse=True)
def _pictures(start, monkeypatch):
    monkeypatch.setattr(autosaver, "DELAY_MS", 10)
    for seed, name in enumerate(["cells.png", "other.png"]):
        Image.fromarray(mosaic(seed)[0]).save(name)


def paint(user, x=20):
    if user.state.view.brush is None:
        user.choose("tool", "Paint")
    user.click_on("borders_view", x, 20)
    assert user.state.strokes
    return user.state.strokes


@pytest.fixture
def painter(start):
    user = start("cells.png", "--lab", "superpixels")
    paint(user)
    return user


def paste(user, text="1,2,3\n5,8,13\n"):
    QGuiApplication.clipboard().setText(text)
    user.press("Ctrl+V")


def listed(user):
    (file_menu,) = (
        menu for menu in user.window.findChildren(QMenu) if menu.title().endswith("File")
    )
    file_menu.aboutToShow.emit()
    return [str(work) for work in user.window.unsaved.available]


_AS_A_PROCESS = """
import sys, time
from PySide6.QtCore import QTimer
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication
from normscope_app.cli import main
from normscope_app.gui.window import Window
from systems import home_at
from user import User

class Bot:
    wait = staticmethod(QTest.qWait)

    def waitUntil(self, holds, timeout):
        while not holds():
            application.processEvents()
            time.sleep(0.005)

def act():
    (window,) = (each for each in application.topLevelWidgets() if isinstance(each, Window))
    user = User(Bot(), window)
    user.wait()
    if sys.argv[1:]:
        user.choose("tool", "Paint")
        user.click_on("borders_view", 20, 20)
    print(user.state.source, *(each.pixels for each in user.state.strokes), flush=True)

application = QApplication([])
QTimer.singleShot(0, act)
main(sys.argv[1:])
"""


def test_a_stroke_outlives_a_window_that_is_killed(tmp_path):
    folders = home_at(tmp_path / "home")
    environment = os.environ | folders | {"PYTHONPATH": str(TESTS)}

    def seen_before_the_kill(*words):
        command = [sys.executable, "-c", _AS_A_PROCESS, *words]
        with subprocess.Popen(
            command, env=environment, stdout=subprocess.PIPE, text=True
        ) as window:
            try:
                seen = window.stdout.readline().split()
                deadline = time.monotonic() + 60
                while (
                    not kept_in(tmp_path / "home/normscope/unsaved") and time.monotonic() < deadline
                ):
                    time.sleep(0.05)
                return seen
            finally:
                window.kill()

    name, stroke = seen_before_the_kill("cells.png", "--lab", "superpixels")
    assert seen_before_the_kill() == [name, stroke] == ["cells.png", stroke]


@pytest.mark.parametrize("words", [(), ("cells.png",), ("--lab", "superpixels")])
def test_closing_asks_nothing_and_the_next_start_goes_on(painter, start, words):
    painter.type("side_value", "9")
    assert painter.window.close()
    user = start(*words)
    assert user.state == painter.state
    assert user.reads("unsaved_work").startswith("Your unsaved work is back: 1 stroke on cells.png")


def begin_a_lesson(user):
    user.click("gallery_tab")
    user.click("lesson_normalization")
    user.click("lesson_next")


def leave_a_lesson(user):
    begin_a_lesson(user)
    user.window.session.set(user.state.tuned("normalization", eps=0.5))
    user.click("lesson_close")


def open_a_session(user):
    Path("s.json").write_text(SESSION)
    user.open("s.json")


@pytest.mark.parametrize("distract", [begin_a_lesson, leave_a_lesson, open_a_session])
def test_a_lesson_or_a_session_discards_no_stroke(painter, start, distract):
    strokes = painter.state.strokes
    distract(painter)
    assert painter.state.strokes == ()
    assert painter.window.close()
    assert start().state.strokes == strokes


@pytest.mark.parametrize("distract", [leave_a_lesson, open_a_session])
def test_work_that_was_set_aside_is_one_click_away(painter, distract):
    before = painter.state
    distract(painter)
    assert "keeps 1 stroke on cells.png" in painter.reads("unsaved_work")
    painter.click("unsaved_work_action")
    assert (painter.state, listed(painter)) == (before, [])


def test_a_stroke_within_a_lesson_outlasts_the_step(start):
    Path("own.toml").write_text(
        'title = "t"\n[[step]]\ninput = "cells.png"\nlab = "superpixels"\n[[step]]\ntext = "b"\n'
    )
    user = start("own.toml")
    paint(user)
    user.click("lesson_next")
    assert listed(user) == ["1 stroke on cells.png"]


@pytest.mark.parametrize("opens_another_file", [False, True])
def test_a_pasted_table_outlives_its_window(start, opens_another_file):
    user = start()
    paste(user)
    if opens_another_file:
        user.open("other.png")
    user.window.close()
    assert start().frame.outcome.tensor.stored.tolist() == TABLE


def test_a_start_with_another_file_leaves_the_work_and_offers_it(painter, start):
    painter.window.close()
    user = start("other.png", "--lab", "superpixels")
    assert (user.state.strokes, "keeps 1 stroke" in user.reads("unsaved_work")) == ((), True)
    user.type("side_value", "9")
    assert not user.sees("unsaved_work")
    user.open("cells.png")
    user.click("unsaved_work_action")
    assert (user.state.strokes, listed(user)) == (painter.state.strokes, ["settings for cells.png"])


def test_a_second_window_neither_takes_nor_clears_the_work_of_the_first(painter, start, store):
    painter.window.unsaved.flush()
    for lock in store.glob("*.lock"):
        os.utime(lock, (0, 0))  # Qt takes an old lock for a stale one, unless it is still held.
    second = start("cells.png", "--lab", "superpixels")
    assert second.state.strokes == ()
    paint(second, x=50)
    listed(second)
    second.menu("Clear unsaved work…")
    second.click("unsaved_work_action")
    for user in painter, second:
        user.window.close()
    assert start().state.strokes == painter.state.strokes


def test_saving_or_undoing_all_empties_the_store(painter, store):
    painter.qtbot.waitUntil(lambda: bool(kept_in(store)))
    painter.press("Ctrl+Z")
    assert list(store.iterdir()) == []
    paint(painter)
    painter.press("Ctrl+S")
    painter.answer("s.json")
    painter.window.close()
    assert list(store.iterdir()) == []


def test_an_undo_that_leads_back_to_work_makes_no_second_copy(painter, store):
    open_a_session(painter)
    painter.press("Ctrl+Z")
    painter.window.close()
    assert [work.strokes for work in kept_in(store)] == [1]


def test_starting_afresh_keeps_the_work_until_it_is_cleared(painter, start, store):
    painter.window.close()
    user = start()
    user.click("unsaved_work_action")
    assert (str(user.state.source), listed(user)) == ("coffee", ["1 stroke on cells.png"])
    user.menu("Clear unsaved work…")
    assert "with 1 stroke of labels" in user.reads("unsaved_work")
    assert kept_in(store)
    user.click("unsaved_work_action")
    user.window.close()
    assert list(store.iterdir()) == []


def test_the_store_drops_old_settings_but_never_strokes(painter, store):
    for eps in range(1, 10):
        open_a_session(painter)
        painter.type("eps_value", str(eps))
    painter.window.close()
    assert [work.strokes for work in kept_in(store)] == [0] * 6 + [1]


def test_work_that_cannot_be_kept_is_said_so_and_closing_asks(start, store):
    store.write_text("a file where the folder should be")
    user = start()
    user.choose("precision", "bf16")
    user.qtbot.waitUntil(lambda: user.sees("unsaved_work"))
    assert "cannot be kept" in user.reads("unsaved_work")
    assert (user.window.close(), "could not be kept" in user.notice) == (False, True)
    assert user.window.close()


def test_damaged_work_is_named_and_left_as_it_is(painter, start, store):
    painter.window.close()
    (session,) = store.glob("*/session.json")
    session.write_text("{")
    user = start()
    assert (str(user.state.source), "does not open" in user.reads("unsaved_work")) == (
        "coffee",
        True,
    )
    user.window.close()
    assert session.read_text() == "{"


def test_stored_work_of_version_1_opens(start, store):
    shutil.copytree(TESTS / "app/state/stored/unsaved-1", store / "a")
    user = start()
    np.testing.assert_array_equal(user.frame.outcome.tensor.stored, TABLE)
    assert user.state.settings.normalization.eps == 0.25


def test_a_screenshot_neither_reads_nor_writes_the_users_folders(painter, store, tmp_path):
    painter.window.close()
    home = tmp_path / "home"
    shutil.copytree(store, home / "normscope/unsaved")
    before = {path: path.stat().st_mtime_ns for path in home.rglob("*")}
    folders = home_at(home)
    command = [sys.executable, "-m", "normscope_app", "cells.png", "--screenshot", "s.png"]
    subprocess.run(command, env=os.environ | folders, check=True)
    assert {path: path.stat().st_mtime_ns for path in home.rglob("*")} == before
