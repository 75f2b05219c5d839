"""The command grade."""

import argparse
import contextlib
from pathlib import Path
from typing import TYPE_CHECKING

from normscope import InputError, SettingsError
from normscope.files.overwriting import check_outputs, note_inputs
from normscope.files.writers import table_text, write_text
from normscope.formats.numerals import aligned
from normscope.running.progress import progress_bar
from normscope_app.state.lessons import built_in_lessons, find_lesson

if TYPE_CHECKING:
    from normscope_app.jobs.grading import ExercisePlace, Marks

_HEADINGS = "name", "file", "met", "of", "note"
_LONGEST_TEXT = 200
_SOME_FAILED = 1
_JOINERS = "\N{ZERO WIDTH JOINER}\N{ZERO WIDTH NON-JOINER}"
"""Persian and Indian names are spelt with these invisible characters."""


def add_grade(parser: argparse.ArgumentParser) -> None:
    """Check the files that students have handed in, by running their settings again."""
    add = parser.add_argument
    add("folder", metavar="FOLDER", type=Path, help="holds the files, in any folders within it too")
    only = "a lesson's name or file, in place of the whole course; may be repeated"
    add("--lesson", metavar="NAME", action="append", default=[], help=only)
    table = "write a row for each file, with a column for each exercise"
    add("-o", "--output", type=Path, metavar="marks.csv", help=table)
    parser.set_defaults(run=_run)


def _run(arguments: argparse.Namespace) -> int:
    from normscope_app.jobs.grading import Grader, handed_in  # cattrs is slow to import.

    if arguments.output and arguments.output.suffix.lower() != ".csv":
        raise SettingsError(f"cannot write {arguments.output.name}: end the name in .csv")
    if not (paths := handed_in(arguments.folder)):
        raise InputError(f"{arguments.folder} has no handed-in files, whose names end in .json")
    lessons = [*map(find_lesson, arguments.lesson)] or built_in_lessons().values()
    with contextlib.closing(Grader(lessons)) as grader, progress_bar("Checking") as show:
        note_inputs(paths)
        check_outputs(each for each in [arguments.output] if each)
        marked = []
        for done, path in enumerate(paths):
            show("Checking", done / len(paths))
            marked.append(grader.mark(path))
    places = [*grader.exercises]
    rows = [_row(marks, arguments.folder, places) for marks in marked]
    if arguments.output:
        table = table_text([[*_HEADINGS, *map(_title, places)], *rows])
        write_text(arguments.output, f"\N{BYTE ORDER MARK}{table}")  # Excel needs it for UTF-8.
    print(*aligned([_HEADINGS, *([*map(str, row[: len(_HEADINGS)])] for row in rows)]), sep="\n")
    is_sound = all(not marks.problem and all(marks.is_met.values()) for marks in marked)
    return 0 if is_sound else _SOME_FAILED


def _row(marks: "Marks", folder: Path, places: "list[ExercisePlace]") -> list[object]:
    """Return a file's row. An exercise has 1 if it is met, 0 if it is claimed in vain."""
    file = _one_line(marks.file.relative_to(folder).as_posix())
    met = "" if marks.problem else sum(marks.is_met.values())
    cells = (int(marks.is_met[place]) if place in marks.is_met else "" for place in places)
    return [_one_line(marks.name), file, met, len(places), _one_line(_note(marks)), *cells]


def _note(marks: "Marks") -> str:
    notes = [marks.problem]
    if failed := [_title(place) for place, is_met in marks.is_met.items() if not is_met]:
        notes.append(f"the settings do not meet {', '.join(failed)}")
    if marks.unchecked:
        notes.append(f"not checked: {', '.join(sorted(marks.unchecked))}")
    return "; ".join(part for part in notes if part)


def _title(place: "ExercisePlace") -> str:
    return f"{place[0]} {place[1]}"


def _one_line(text: str) -> str:
    """Return a student's text, without anything that a terminal would take for a command."""
    line = "".join(each if each.isprintable() or each in _JOINERS else " " for each in text).strip()
    return line if len(line) <= _LONGEST_TEXT else f"{line[:_LONGEST_TEXT]}…"
