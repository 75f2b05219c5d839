"""The window's words are for people, and the keyboard reaches what the mouse does."""

import re
from pathlib import Path

import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QAction
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractButton, QComboBox, QLabel, QMenu, QTextBrowser

import normscope as ns
from normscope_app.gui.labs.normalization.formats_pane import digits_that_tell_apart


def texts_in(window):
    for kind in QLabel, QAbstractButton, QAction:
        yield from (each.text() for each in window.findChildren(kind))
    for box in window.findChildren(QComboBox):
        if box.objectName() not in ("raw_type", "value"):  # These list what people type.
            yield from (box.currentText(), *map(box.itemText, range(box.count())))


def test_no_control_shows_a_name_with_an_underscore(start):
    user = start("sample:growing-rows")
    user.press("Ctrl+P")
    user.choose("variance", "One pass")
    user.choose("precision", "fp8 e4m3")
    user.choose("activation", "Clip both ends")
    assert user.state.settings.normalization.precision.uniform == "fp8_e4m3"
    assert [text for text in texts_in(user.window) if "_" in text] == []
    assert "In code: eps_at" in user.find("eps_at").toolTip()


@pytest.mark.parametrize(
    ("kind", "layer"),
    [
        ("Batch norm", lambda f, x: f.batch_norm(x, None, None, training=True)),
        ("Layer norm", lambda f, x: f.layer_norm(x, x.shape[1:])),
        ("Instance norm", lambda f, x: f.instance_norm(x)),
        ("Group norm", lambda f, x: f.group_norm(x, 4)),
        ("RMS norm", lambda f, x: f.rms_norm(x, x.shape[1:], eps=1e-5)),
    ],
)
def test_a_kind_of_norm_is_pytorchs_of_that_name(start, kind, layer):
    torch = pytest.importorskip("torch")
    user = start("sample:feature-maps")
    user.choose("kind", kind)
    right = layer(torch.nn.functional, torch.tensor(user.frame.outcome.tensor.floats))
    np.testing.assert_allclose(user.output, right, atol=1e-4)
    assert user.find("kind").currentText() == kind


def test_axes_are_named_by_their_role_where_that_is_known(start):
    np.save("x.npy", np.eye(5, 7))
    names = [start(source).reads("axes_0") for source in ("sample:distilgpt2", "x.npy")]
    assert names == ["tokens (36)", "axis 0 (5)"]


def test_the_error_picture_appears_once_there_is_an_error_to_see(start):
    user = start()
    user.choose("output", "Both")
    assert not user.sees("error_view")
    user.choose("precision", "fp16")
    assert user.sees("error_view")


@pytest.mark.parametrize(
    ("x", "eps", "why"),
    [
        (np.ones((4, 9)), "1e-5", "the values in each row are all equal"),
        (np.arange(5.0)[:, None], "1e-5", "each row has only one value"),
        (np.eye(9), "1e5", "epsilon is larger than every variance"),
    ],
)
def test_a_blank_output_says_why(start, x, eps, why):
    np.save("x.npy", x)
    user = start("x.npy")
    user.type("eps_value", eps)
    assert why in user.reads("verdict")


def test_the_outline_of_a_set_follows_the_axes(start):
    np.save("x.npy", np.eye(4, 6))
    user = start("x.npy")
    user.prefer_pictures()
    user.hover("input_view", 4, 2)
    user.choose("kind", "Batch norm")
    assert user.window.lab.panels.panels[0].annotations.outline == (4, 0, 5, 4)


def test_a_neighbour_does_not_read_as_the_value_itself():
    above = float(np.nextafter(np.float16(0.1), np.float16(1)))
    assert f"{above:.{digits_that_tell_apart({0.1, above})}g}" == "0.10004"


def type_keys(user, name, *keys):
    for key in keys:
        QTest.keyClick(user.find(name), getattr(Qt.Key, f"Key_{key}"))
    user.wait()


def test_the_keyboard_moves_the_cursor_picks_a_stage_and_flips_a_bit(start):
    np.save("x.npy", np.arange(24.0).reshape(4, 6))
    user = start("x.npy")
    user.prefer_pictures()
    type_keys(user, "pictures", *["Left"] * 6, *["Up"] * 4, "Down", "Right")
    assert user.reads("probe").startswith("[1, 1]    in 7 ")
    type_keys(user, "stage_strip", "Right", "Return")
    assert user.find("format_rows").value == 8.5
    type_keys(user, "format_rows", "Space")
    assert user.find("format_rows").value == -8.5


def test_a_card_is_exported_sharper_than_the_screen(start):
    user = start()
    for menu in user.window.menuBar().findChildren(QMenu):
        menu.aboutToShow.emit() if menu.title() == "Export" else None
    for name in "card.png", "card.svg":
        user.menu("Formula…")
        user.answer(name)
    assert ns.load("card.png").shape[1] == 4 * user.window.lab.formula.width()
    assert "<text" in Path("card.svg").read_text()


def test_the_help_lists_the_shortcuts_and_the_credits(start):
    user = start()
    user.menu("Shortcuts")
    user.menu("About normscope")
    shortcuts = user.window.findChild(QTextBrowser).toPlainText()
    about = user.reads("about")
    assert re.search(r"Pin result\s+Ctrl\+P", shortcuts)
    assert "Uziel" in about
