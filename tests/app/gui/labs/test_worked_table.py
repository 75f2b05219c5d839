"""A small input in the window, worked out in tables."""

from pathlib import Path

import numpy as np
import pytest
from PySide6.QtGui import QColor


def click_cell(user, step, cell):
    user.click("worked_table", user.find("worked_table").cell_box(step, cell).center().toPoint())


def lit_cells(user):
    """The cells of the table of differences that have the ground of the chosen set."""
    table = user.find("worked_table")
    pixels = user.looks_at("worked_table")
    ground = QColor(user.window.theme.colors.accent_ground).getRgb()[:3]
    corners = {cell: table.cell_box(2, cell).topLeft().toPoint() for cell in np.ndindex(3, 4)}
    return [cell for cell, at in corners.items() if (*pixels[at.y() + 5, at.x() + 5],) == ground]


def test_the_kind_of_norm_decides_which_cells_are_lit(start):
    user = start("sample:small-table")
    click_cell(user, 6, (1, 2))
    assert lit_cells(user) == [(1, 0), (1, 1), (1, 2), (1, 3)]
    user.choose("kind", "Batch norm")
    assert lit_cells(user) == [(0, 2), (1, 2), (2, 2)]
    assert "Mean: (3 + 3 + 15) / 3 = 7" in user.find("worked_table").accessibleDescription()


def test_an_edit_changes_the_result_the_script_and_the_session_but_not_the_file(start):
    Path("x.csv").write_text("1,2,3\n4,6,8\n")
    user = start("x.csv")
    click_cell(user, 0, (1, 2))
    user.type("cell", "-2.5")
    x = np.array([[1, 2, 3], [4, 6, -2.5]])
    expected = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
    assert user.output == pytest.approx(expected, abs=1e-6)
    user.menu("Copy as Python")
    exec(user.clipboard, names := {})
    assert (names["result"].output == user.output).all()
    user.menu("Copy as command")
    assert "cannot hold the cells" in user.notice
    user.menu("Save session as…")
    user.answer("s.json")
    assert (start("s.json").output == user.output).all()
    assert Path("x.csv").read_text() == "1,2,3\n4,6,8\n"


def test_edits_stay_with_their_input_and_undo_brings_them_back(start):
    np.save("y.npy", np.arange(12.0).reshape(3, 4))
    user = start("sample:small-table")
    user.type("cell", "7")
    user.open("y.npy")
    assert user.frame.outcome.tensor.floats[0, 0] == 0
    user.menu("Undo")
    click_cell(user, 0, (0, 0))
    assert user.reads("cell") == "7"


def test_text_that_is_no_number_is_refused(start):
    user = start("sample:small-table")
    user.type("cell", "x")
    assert "'x' is not a number" in user.notice
    assert user.state.edits == ()


def test_the_pictures_are_one_click_away_and_large_inputs_have_only_those(start):
    user = start("sample:small-table")
    assert (user.sees("worked_table"), user.sees("output_view")) == (True, False)
    user.choose("worked_or_pictures", "Pictures")
    assert (user.sees("worked_table"), user.sees("output_view")) == (False, True)
    assert not start("sample:fading-rows").sees("worked_or_pictures")
