"""Taking the course: predictions, slides, and progress that is kept and handed in."""

import json
import re
from pathlib import Path

import pytest
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QMenu

from normscope_app.cli import main
from normscope_app.state.course import course
from normscope_app.state.lessons import built_in_lessons


def step_of(user):
    return user.state.lesson.step + 1


def pages_in(path):
    data = Path(path).read_bytes()
    assert data.startswith(b"%PDF")
    return len(re.findall(rb"/Type /Page\b", data))


def menu_says(user, title):
    (menu,) = (
        each for each in user.window.menuBar().findChildren(QMenu) if each.title() == "&Lessons"
    )
    menu.aboutToShow.emit()
    return next(each for each in menu.findChildren(QAction) if each.text() == title).statusTip()


def test_every_lesson_is_in_one_part():
    assert [each for part in course().values() for each in part] == [*built_in_lessons().values()]
    assert len(course()) == 4


def test_a_result_waits_for_the_students_choice(start):
    user = start("--lesson", "epsilon")
    user.press("PgDown")
    assert not any(map(user.sees, ("output_view", "lesson_text", "lesson_task", "verdict")))
    assert user.reads("prediction").endswith("starts to fade?")
    user.press("3")
    user.qtbot.waitUntil(lambda: user.sees("output_view"))  # Qt shows the button pressed first.
    assert not user.sees("prediction")
    assert user.reads("lesson_outcome").startswith("You chose “No row fades.” The answer: “A dev")
    user.press("PgUp")
    user.press("PgDown")
    assert user.sees("output_view")
    user.menu("What epsilon does")
    user.press("PgDown")
    assert user.sees("prediction")
    user.click("lesson_close")
    assert user.sees("output_view")


@pytest.mark.parametrize(("on", "back"), [("Right", "Left"), ("PgDown", "PgUp"), ("Down", "Up")])
def test_a_clicker_turns_the_slides_and_escape_leaves(start, on, back):
    user = start("--lesson", "epsilon")
    user.menu("Present")
    assert user.window.menuBar().height() == 0
    user.press(on)
    assert (step_of(user), user.sees("prediction")) == (2, True)
    user.press(on)
    assert (step_of(user), user.sees("output_view")) == (2, True)
    user.press(on)
    user.press(back)
    assert step_of(user) == 2
    user.press("Esc")
    assert (user.window.isFullScreen(), user.sees("kind")) == (False, True)
    assert user.window.menuBar().height() > 0
    user.press("Right")
    assert step_of(user) == 2


def test_slides_have_a_page_for_each_step_from_the_command_and_the_window(start):
    user = start("--lesson", "gamma-beta")
    before = user.state
    user.menu("Export slides…")
    user.answer("window.pdf")
    user.qtbot.waitUntil(lambda: not user.notice.startswith("Drawing"), timeout=120_000)
    assert user.notice.startswith("Saved")
    assert (pages_in("window.pdf"), user.state) == (3, before)
    assert main(["--lesson", "by-hand", "--slides", "command.pdf"]) == 0
    assert pages_in("command.pdf") == 5


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--slides a.pdf", "needs a lesson"),
        ("--lesson epsilon --slides a.png", "end the name in .pdf"),
        ("--lesson l.toml --slides a.pdf", "step 2 of l.toml: "),
    ],
)
def test_slides_are_refused_with_the_reason(start, capsys, words, message):
    Path("l.toml").write_text('title="T"\n[[step]]\ntext="a"\n[[step]]\ntext="b"\ninput="gone.npy"')
    assert main(words.split()) == 2
    assert message in capsys.readouterr().err
    assert not list(Path().glob("a.*"))


def test_ticks_outlast_a_step_a_lesson_and_a_restart_until_they_are_forgotten(start):
    user = start("--lesson", "gamma-beta")
    user.type("uniform_weight_value", "3")
    user.press("PgDown")
    user.press("PgUp")
    assert user.reads("lesson_task").startswith("✓")
    user.menu("A norm, worked by hand")
    user.type("cell", "5")
    again = start("--lesson", "gamma-beta")  # The first window is never closed, as after a crash.
    assert again.reads("lesson_task").startswith("✓")
    assert (
        menu_says(again, "The weight \N{GREEK SMALL LETTER GAMMA} and the bias β")
        == "You have met 1 of 2 exercises."
    )
    again.click("gallery_tab")
    assert again.reads("course_progress").startswith("2 of ")
    again.menu("Forget my progress…")
    assert again.reads("course_progress").startswith("2 of ")
    again.click("notice_action")
    assert again.reads("course_progress").startswith("0 of ")


def test_an_exercise_says_why_another_control_does_not_count(start):
    user = start("--lesson", "by-hand")
    user.type("offset_value", "1")
    assert user.reads("lesson_task").endswith("cannot count. Press Restore.")
    user.menu("Hand in your work…")
    assert user.notice.startswith("You have met no exercise yet.")


def test_a_teachers_own_exercise_is_handed_in_without_any_path(start, capsys):
    Path("x.csv").write_text("1,2,3,9\n")
    step = 'input="x.csv"\ntext="a"\ntry="b"\ngoal="output_mean > 1"'
    Path("l.toml").write_text(f'title="Mine / 1"\n[[step]]\n{step}')
    user = start("--lesson", "l.toml")
    user.type("uniform_bias_value", "2")
    user.hand_in("Zoë", "zoe.json")
    text = Path("zoe.json").read_text()
    assert json.loads(text)["name"] == "Zoë"
    assert not re.search(r"x\.csv|l\.toml", text)
    assert main(["grade", ".", "--lesson", "l.toml"]) == 0
    assert capsys.readouterr().out.split()[-4:] == ["Zoë", "zoe.json", "1", "1"]
