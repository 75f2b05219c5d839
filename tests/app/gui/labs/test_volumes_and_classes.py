"""The superpixel lab on scans, and labelling by hand."""

from pathlib import Path

import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

import normscope as ns
from drawing import photograph
from normscope_app.cli import main
from scans import AFFINE, ct, write_nifti, write_series
from systems import words_of
from user import LEFT, PLAIN

CT = ct()


def labels(user):
    return user.frame.shown.segments.labels


def saved_mask(user, name):
    user.menu("Export mask of classes…")
    user.answer(name)
    return ns.load(name)


@pytest.fixture
def doctor(start):
    write_series(Path("head"), CT)
    user = start("head")
    user.type("count_value", "40")
    return user


@pytest.fixture
def painter(start):
    np.save("photo.npy", photograph("astronaut")[:160, 120:320])
    user = start("photo.npy", "--lab", "superpixels")
    user.choose("tool", "Paint")
    user.add_class("suit")
    return user


def test_a_series_opens_as_three_slices_at_the_right_aspect(doctor):
    expected = ns.segment(CT, ns.Superpixels(method="merge", count=40), spacing=(3, 0.8, 0.5))
    np.testing.assert_array_equal(labels(doctor), expected.labels)
    for name, aspect in (
        ("first_slice", 0.8 / 0.5),
        ("second_slice", 3 / 0.5),
        ("third_slice", 3 / 0.8),
    ):
        width, height = doctor.find(name).view.viewPixelSize()
        assert width / height == pytest.approx(aspect, rel=0.03)


def test_the_slices_are_linked_and_the_cursor_reads_hounsfield_units(doctor):
    doctor.click_on("first_slice", 7, 30)
    assert [cut.name.split(" of")[0] for cut in doctor.frame.cuts] == [
        "Axial slice 6",
        "Coronal slice 30",
        "Sagittal slice 7",
    ]
    doctor.wheel("first_slice", 7, 30, 2)
    assert doctor.state.view.voxel == (8, 30, 7)
    doctor.hover("second_slice", 20, 0)  # The head is at the top, and is the last slice.
    assert f"voxel 11, 30, 20    value {CT[11, 30, 20]} HU" in doctor.reads("probe")


def test_small_turns_of_a_touchpad_add_up_in_either_direction(doctor):
    for notches, depth in (-0.5, 6), (-0.5, 5), (0.5, 5), (0.5, 6):
        doctor.wheel("first_slice", 7, 30, notches)
        assert doctor.state.view.voxel[0] == depth


def test_the_keyboard_moves_the_slices(doctor):
    for key in Qt.Key.Key_Right, Qt.Key.Key_PageUp:
        QTest.keyClick(doctor.find("slices"), key)
    doctor.wait()
    assert doctor.state.view.voxel == (7, 18, 21)


def test_one_slice_can_be_segmented_in_place_of_the_volume(doctor):
    doctor.click("volume")
    assert labels(doctor).shape == (36, 40)
    assert doctor.sees("borders_view")
    doctor.click("volume")
    assert labels(doctor).shape == CT.shape


def test_the_script_and_the_command_repeat_a_volume(doctor):
    doctor.window.exporter.copy_script(doctor.window.lab)
    doctor.wait()
    exec(doctor.clipboard, names := {})
    np.testing.assert_array_equal(names["segments"].labels, labels(doctor))
    assert main(words_of(doctor.window.lab.command(doctor.state))) == 0
    np.testing.assert_array_equal(np.load("superpixels/head.npy"), labels(doctor))


def test_the_classes_of_a_scan_go_back_with_its_affine(start):
    write_nifti("scan.nii.gz", CT.T)
    user = start("scan.nii.gz")
    user.choose("tool", "Paint")
    user.click_on("first_slice", 20, 17)
    np.testing.assert_array_equal(
        saved_mask(user, "bone.nii.gz"), labels(user) == labels(user)[20, 18, 6]
    )
    np.testing.assert_array_equal(pytest.importorskip("nibabel").load("bone.nii.gz").affine, AFFINE)


def test_a_drag_gives_a_class_to_all_it_passes_and_is_one_step_to_undo(painter):
    (widget, first), (_, last) = (painter.spot("borders_view", x, 80) for x in (20, 120))
    QTest.mousePress(widget, LEFT, PLAIN, first.toPoint())
    for place in (first + last) / 2, last:
        painter.qtbot.wait(20)
        QTest.mouseMove(widget, place.toPoint())
    QTest.mouseRelease(widget, LEFT, PLAIN, last.toPoint())
    painter.wait()
    passed = np.isin(labels(painter), labels(painter)[80, 20:121])
    np.testing.assert_array_equal(saved_mask(painter, "mask.png"), 2 * passed)
    assert painter.state.view.zoom is None
    painter.press("Ctrl+Z")
    assert painter.state.strokes == ()


def test_classes_outlast_the_priors_another_image_and_the_session(painter):
    painter.click_on("borders_view", 50, 60)
    expected = 2 * (labels(painter) == labels(painter)[60, 50])
    painter.type("side_value", "30")
    np.save("other.npy", photograph()[:160, :200])
    painter.open("other.npy")
    assert painter.state.strokes_on((160, 200)) == ()
    painter.open("photo.npy")
    painter.press("Ctrl+S")
    painter.answer("work.json")
    assert str(Path.cwd()) not in Path("work.json").read_text()
    painter.choose("tool", "Erase")
    painter.click_on("borders_view", 50, 60)
    assert saved_mask(painter, "erased.npy")[60, 50] == 0
    painter.open("work.json")
    np.testing.assert_array_equal(saved_mask(painter, "kept.npy"), expected)
