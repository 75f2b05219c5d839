"""A teacher marks a folder of handed-in files."""

import csv
import json
import os
from pathlib import Path

import pytest

from systems import needs_links

STORED = Path(__file__).parents[1] / "state/stored/hand-in-1.json"


def work():
    """Two right answers: a first row of 5, 9, 3, 3 for a mean of 5, and a weight of 3."""
    return json.loads(STORED.read_text())


def hand_in(path, fields):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(json.dumps(fields))


def marks():
    with Path("marks.csv").open(encoding="utf-8-sig", newline="") as file:
        return {row["file"]: row for row in csv.DictReader(file)}


@pytest.fixture
def grade(normscope):
    return lambda: normscope("grade class --lesson by-hand --lesson gamma-beta -o marks.csv")


def test_each_file_gets_a_row_and_each_exercise_a_column(normscope):
    hand_in("class/Zoë_1742/work.JSON", work())
    hand_in("class/bo.json", work() | {"name": "Bo", "exercises": work()["exercises"][1:]})
    hand_in("class/._bo.json", "what macOS leaves in an archive")
    assert normscope("grade class -o marks.csv").status == 0
    columns = "name", "met", "by-hand 1", "by-hand 2", "gamma-beta 1", "note"
    assert {file: [row[each] for each in columns] for file, row in marks().items()} == {
        "Zoë_1742/work.JSON": ["Zoë Adeyemi", "2", "1", "", "1", ""],
        "bo.json": ["Bo", "1", "", "", "1", ""],
    }


@pytest.mark.parametrize(
    "forge",
    [
        lambda attempt: attempt["edits"][0].update(value=6),
        lambda attempt: attempt["edits"][0].update(position=10**9),
        lambda attempt: attempt["settings"]["normalization"].update(axes=[7]),
        lambda attempt: (attempt["edits"].clear(), attempt["settings"]["feed"].update(offset=1)),
    ],
    ids=["another mean", "no such cell", "no such axis", "the right mean by another control"],
)
def test_a_claim_that_its_settings_do_not_bear_out_gets_0(grade, forge):
    fields = work()
    forge(fields["exercises"][0])
    hand_in("class/a.json", fields)
    assert grade().status == 1
    row = marks()["a.json"]
    assert (row["met"], row["by-hand 1"], row["gamma-beta 1"]) == ("1", "0", "1")
    assert row["note"] == "the settings do not meet by-hand 1"


def test_an_exercise_counts_once_and_other_lessons_are_named(grade):
    weight = work()["exercises"][1]
    hand_in(
        "class/a.json", {**work(), "exercises": [weight, weight, weight | {"lesson": "a.toml"}]}
    )
    assert grade().status == 0
    assert (marks()["a.json"]["met"], marks()["a.json"]["note"]) == ("1", "not checked: a.toml")


@pytest.mark.parametrize("name", ["=1+1", "+1+1", "-1+1", "@SUM(A1)", "\t=1+1"])
def test_a_name_is_never_a_formula(grade, name):
    hand_in("class/=2+2.json", work() | {"name": name})
    grade()
    assert marks()["'=2+2.json"]["name"] == f"'{name.strip()}"


def test_a_name_keeps_its_invisible_joiners(grade):
    name = "علی\N{ZERO WIDTH NON-JOINER}رضا"
    hand_in("class/a.json", work() | {"name": name})
    grade()
    assert marks()["a.json"]["name"] == name


def test_a_name_cannot_steer_the_terminal(grade):
    hand_in("class/a.json", work() | {"name": "A\x1b[2J\nB\ud800"})
    assert grade().out.splitlines()[1].startswith("A [2J B ")


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (STORED.read_text()[:500], "not valid JSON"),
        ("[" * 100_000, "bad.json"),
        ('{"format": "normscope-session", "version": 1}', "not made by Lessons > Hand in"),
        (json.dumps(work() | {"version": 2}), "version 2"),
        (json.dumps(work()).replace('"step"', '"source": {"path": "x.npy"}, "step"'), "source"),
        (json.dumps(work()).replace('"steps": 0', '"steps": 0.5'), "steps"),
    ],
    ids=["cut short", "nested", "a session", "newer", "names a file", "a fraction"],
)
def test_a_faulty_file_gets_its_reason_and_the_others_their_marks(grade, text, reason):
    hand_in("class/good.json", work())
    Path("class/bad.json").write_text(text)
    assert grade().status == 1
    assert (marks()["bad.json"]["met"], marks()["good.json"]["met"]) == ("", "2")
    assert reason in marks()["bad.json"]["note"]


def test_a_huge_file_is_not_read(grade):
    hand_in("class/huge.json", work())
    os.truncate("class/huge.json", 1 << 29)
    grade()
    assert "too large" in marks()["huge.json"]["note"]


@needs_links
def test_no_link_is_followed(grade):
    hand_in("private/answers.json", work())
    Path("class").mkdir()
    Path("class/a.json").symlink_to(Path("private/answers.json").absolute())
    Path("class/folder").symlink_to(Path("private").absolute())
    assert grade().status == 1
    assert [(row["name"], row["met"]) for row in marks().values()] == [("", "")]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("grade nowhere", "nowhere is not a folder"),
        ("grade .", "has no handed-in files"),
        ("grade . -o marks.xlsx", "end the name in .csv"),
    ],
)
def test_a_wrong_call_says_what_is_wrong(normscope, line, message):
    result = normscope(line)
    assert result.status == 2
    assert message in result.err
