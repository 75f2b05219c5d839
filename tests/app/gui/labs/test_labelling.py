"""Labelling a folder: the tools, the classes, existing masks, and the labels as ground truth."""

import threading
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from PySide6.QtCore import Qt
from PySide6.QtGui import QColor
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QColorDialog

import normscope as ns
from data_sets import write_mosaics
from exports import read_by_pycocotools
from normscope_app.gui.labs.superpixels import labelling
from normscope_app.jobs.job import Channel, job
from normscope_app.jobs.superpixels import segmentations
from scans import ct, write_series
from user import LEFT, PLAIN

YELLOW = 250, 225, 30


@pytest.fixture
def made(start):
    return write_mosaics("abcd")


@pytest.fixture
def user(start, made):
    user = start("images", "--preset", "superpixels-precise")
    user.type("count_value", "20")
    user.click("tool_paint")
    return user


def labels(user):
    return user.frame.shown.segments.labels


def under(user, x, y):
    return labels(user) == labels(user)[y, x]


def mask_of(user):
    Path("mask.npy").unlink(missing_ok=True)
    user.menu("Export mask of classes…")
    user.answer("mask.npy")
    return np.load("mask.npy")


def middle_of(pixels):
    """The x and y of a pixel well inside a region."""
    depth = pytest.importorskip("scipy.ndimage").distance_transform_edt(np.pad(pixels, 1))
    y, x = np.unravel_index(depth.argmax(), depth.shape)
    return int(x) - 1, int(y) - 1


def color_at(user, x, y):
    at = user.spot("borders_view", x, y)[1].toPoint()
    return user.looks_at("borders_view")[at.y(), at.x()].astype(float)


def class_names(user):
    rows = user.find("classes")
    items = map(rows.topLevelItem, range(rows.topLevelItemCount()))
    return {int(each.text(1)): each.text(0) for each in items}


@job(Channel.FILES)
def hold_the_worker(_, until):
    until.wait(60)
    yield None


@pytest.fixture
def busy_worker(user):
    """Call it to keep the worker busy, as a large image does, until the event is set."""
    released = threading.Event()
    yield lambda: (user.window.runner.start(hold_the_worker(released), lambda _: None), released)[1]
    released.set()


def click_at_once(user, x, y):
    widget, at = user.spot("borders_view", x, y)
    QTest.mouseClick(widget, LEFT, PLAIN, at.toPoint())


def test_each_tool_has_its_key_and_does_its_own_job(user):
    for key, inspects, painted in ("M", False, 0), ("I", True, 0), ("P", False, 1), ("E", False, 0):
        user.press(key)
        user.click_on("borders_view", 30, 20)
        assert user.sees("inspector") == inspects
        if user.state.strokes:
            np.testing.assert_array_equal(mask_of(user), painted * under(user, 30, 20))
    assert len(user.state.strokes) == 2


def test_only_the_superpixel_under_the_cursor_is_lit(user):
    own = middle_of(under(user, 5, 5))
    other = middle_of(under(user, 60, 44))
    before = [color_at(user, *place) for place in (own, other)]
    user.hover("borders_view", 5, 5)
    assert color_at(user, *own) == pytest.approx((before[0] + YELLOW) / 2, abs=4)
    assert color_at(user, *other) == pytest.approx(before[1])
    user.press("M")
    assert color_at(user, *own) == pytest.approx(before[0])


def test_a_stroke_shows_while_the_worker_is_busy_and_then_looks_the_same(user, busy_worker):
    place = middle_of(under(user, 30, 20))
    tinted = 0.45 * color_at(user, *place) + 0.55 * np.array(YELLOW)
    released = busy_worker()
    click_at_once(user, *place)
    assert (user.state.strokes, color_at(user, *place)) == ((), pytest.approx(tinted, abs=1))
    released.set()
    user.wait()
    user.window.lab.panels.hovered.emit(None)
    assert color_at(user, *place) == pytest.approx(tinted, abs=1)


def test_strokes_just_before_and_after_the_key_for_the_next_image_are_kept(user, busy_worker):
    right = under(user, 5, 5) | under(user, 60, 44)
    released = busy_worker()
    click_at_once(user, 5, 5)
    QTest.mouseClick(user.find("next_image"), LEFT)
    click_at_once(user, 60, 44)
    released.set()
    user.wait()
    assert str(user.state.source) == "b.png"
    user.press("Alt+Left")
    np.testing.assert_array_equal(mask_of(user), right)


def test_escape_stops_no_stroke(user, busy_worker):
    right = under(user, 30, 20)
    user.press("P")
    released = busy_worker()
    click_at_once(user, 30, 20)
    QTest.keyClick(user.window, Qt.Key.Key_Escape)
    assert user.notice.startswith("Stopped.")
    released.set()
    user.wait()
    assert len(user.state.strokes) == 1
    np.testing.assert_array_equal(mask_of(user), right)


def test_closing_waits_for_the_last_stroke(start, user, busy_worker):
    right = under(user, 30, 20)
    released = busy_worker()
    click_at_once(user, 30, 20)
    threading.Timer(0.2, released.set).start()
    user.window.close()
    assert user.window.isVisible()
    assert "once your last stroke is kept" in user.notice
    user.qtbot.waitUntil(user.window.isHidden)
    np.testing.assert_array_equal(mask_of(start()), right)


def test_closing_twice_does_not_wait_for_the_last_stroke(user, busy_worker):
    released = busy_worker()
    click_at_once(user, 30, 20)
    user.window.close()
    released.set()
    user.window.close()
    assert (user.window.isHidden(), user.state.strokes) == (True, ())


def test_the_opacity_and_one_key_decide_how_the_classes_show(user):
    place = middle_of(under(user, 30, 20))
    plain = color_at(user, *place)
    user.click_on("borders_view", *place)
    user.press("M")
    user.drag("class_opacity", 200)
    assert color_at(user, *place) == pytest.approx(YELLOW)
    user.press("H")
    assert color_at(user, *place) == pytest.approx(plain)


def test_finer_superpixels_mend_an_edge(user):
    user.click_on("borders_view", 30, 20)
    coarse = under(user, 30, 20)
    for key in "FFE":
        user.press(key)
    user.click_on("borders_view", 30, 20)
    assert labels(user).max() + 1 == 80
    np.testing.assert_array_equal(mask_of(user), coarse & ~under(user, 30, 20))
    user.press("C")
    assert labels(user).max() + 1 == 40


def test_a_class_has_a_name_a_colour_and_a_key_and_can_be_removed(user):
    user.add_class("<b>Pine</b>  mid")  # The letters of the tools' keys stay text here.
    user.click("class_color")
    (dialog,) = user.window.findChildren(QColorDialog)
    dialog.setCurrentColor(QColor("#00ff80"))
    dialog.accept()
    user.click_on("borders_view", 5, 5)
    user.press("1")
    user.click_on("borders_view", 60, 44)
    assert class_names(user) == {1: "Class 1", 2: "<b>Pine</b> mid"}
    assert user.state.classes[1].color == "#00ff80"
    both = mask_of(user)
    np.testing.assert_array_equal(both, 2 * under(user, 5, 5) + under(user, 60, 44))
    user.click("remove_class")
    np.testing.assert_array_equal(mask_of(user), 2 * under(user, 5, 5))
    user.press("Ctrl+Z")
    np.testing.assert_array_equal(mask_of(user), both)


def load_masks(user, folder):
    user.click("load_masks")
    user.answer(folder)


def test_there_may_be_255_classes_each_with_its_number_as_a_key(user, monkeypatch):
    monkeypatch.setattr(labelling, "_SECONDS_BETWEEN_DIGITS", 1e9)
    Path("old").mkdir()
    np.save("old/a.npy", np.arange(48 * 64).reshape(48, 64) % 256)
    load_masks(user, "old")
    assert [*class_names(user)] == [*range(1, 256)]
    for digit in "207":
        user.press(digit)
    user.click_on("borders_view", 30, 20)
    assert mask_of(user)[20, 30] == 207
    user.click("add_class")
    assert "room for 255 classes" in user.notice


def test_existing_masks_load_but_never_over_the_users_own_labels(user, made):
    user.click_on("borders_view", 30, 20)
    own = mask_of(user)
    np.save("truths/c.npy", np.full((48, 64), 300))
    for name in "cd":
        Path(f"truths/{name}.png").unlink()
    load_masks(user, "truths")
    assert user.notice.startswith(
        "Loaded 1 mask. Your own labels stay on 1 image. c.png: c.npy has"
    )
    np.testing.assert_array_equal(mask_of(user), own)
    user.press("Alt+Right")
    user.press("E")
    user.click_on("borders_view", 30, 20)
    np.testing.assert_array_equal(mask_of(user), made["b.png"][1] * ~under(user, 30, 20))


def test_a_colour_is_one_class_in_every_mask(user):
    Path("old").mkdir()
    for name, colors in ("a", [(0, 0, 0), (0, 0, 200)]), ("b", [(9, 0, 0), (0, 0, 200)]):
        Image.fromarray(np.uint8([colors]).repeat(48, 0).repeat(32, 1)).save(f"old/{name}.png")
    load_masks(user, "old")
    first = mask_of(user)[0, [0, -1]].tolist()
    user.press("Alt+Right")
    assert (first, mask_of(user)[0, [0, -1]].tolist()) == ([0, 2], [3, 2])
    assert [each.color for each in user.state.classes[1:]] == ["#0000c8", "#090000"]


def test_one_mask_replaces_the_labels_of_one_image_until_it_is_undone(start, made):
    user = start("images/a.png", "--lab", "superpixels")
    user.press("P")
    user.click_on("borders_view", 30, 20)
    own = mask_of(user)
    load_masks(user, "truths/a.png")
    np.testing.assert_array_equal(mask_of(user), made["a.png"][1])
    user.press("Ctrl+Z")
    np.testing.assert_array_equal(mask_of(user), own)


def test_one_key_leads_through_what_is_not_done(user):
    def shown():
        return user.reads("folder_place"), user.find("image_done").isChecked()

    user.click_on("borders_view", 30, 20)
    user.press("N")
    assert shown() == ("2 of 4 · 1 done", False)
    user.press("N")  # An image without labels is only skipped.
    user.press("D")
    assert shown() == ("3 of 4 · 2 done", True)
    user.press("N")
    user.press("D")
    user.press("N")
    assert shown() == ("2 of 4 · 3 done", False)
    user.press("D")
    user.press("N")
    assert user.notice.startswith("Every image is done.")
    user.choose("folder_images", "a.png")
    right = under(user, 30, 20)
    Path("out").mkdir()
    user.click("export_labels")
    user.answer("out")
    masks, _ = read_by_pycocotools("out/coco.json")
    assert [mask.sum() for mask in masks.values()] == [right.sum(), 0, 0, 0]


def test_images_without_ground_truth_are_part_of_the_work(start):
    write_mosaics("ab")
    Image.open("images/a.png").save("images/a.jpg")
    Path("truths/a.png").replace("images/a.png")
    user = start("images")
    assert (str(user.state.truth), user.reads("folder_place")) == ("a.png", "1 of 2")
    user.press("Alt+Right")
    assert (str(user.state.source), user.state.truth) == ("b.png", None)


def test_the_next_image_is_segmented_before_it_is_asked_for(user, made, monkeypatch):
    user.click_on("borders_view", 30, 20)
    with monkeypatch.context() as patch:
        patch.delattr(segmentations.Segmentations, "_step")
        QTest.mouseClick(user.find("next_to_do"), LEFT)
        user.qtbot.waitUntil(lambda: str(user.frame.state.source) == "b.png")
    right = ns.segment(made["b.png"][0], user.state.settings.superpixels).labels
    np.testing.assert_array_equal(labels(user), right)


def test_one_click_scores_and_tunes_on_the_labelled_pixels(user, made):
    Path("old").mkdir()
    for name in "a.png", "c.png":
        Image.fromarray(made[name][1]).save(f"old/{name}")  # Region 0 gets no class.
    load_masks(user, "old")
    user.click("tune_by_hand")
    assert sorted(user.column("images", "Image")) == ["a.png", "c.png"]
    image, truth = made["a.png"]
    right = ns.score(labels(user), image, truth, ignore=0)
    assert right["asa"] != ns.score(labels(user), image, truth)["asa"]
    assert f"{right['asa']:.4f}" in user.column("images", "ASA")
    assert user.frame.scores == right
    assert user.reads("tuned").startswith(("With ", "Nothing that was tried"))


def test_bands_and_their_range_change_the_picture_and_not_the_superpixels(start):
    bands = np.zeros((40, 60, 5), np.float32)
    bands[:, :30] = 10, 20, 30, 40, 50
    bands[:, 30:] = 0, 0, 0, 0, 0
    np.save("x.npy", bands)
    user = start("x.npy", "--lab", "superpixels")
    shown = user.frame.shown
    user.type("shown_bands", "5,1,2")
    user.type("shown_range", "0,51")
    assert color_at(user, *middle_of(under(user, 5, 20))) == pytest.approx([250, 50, 100], abs=1)
    assert user.frame.shown is shown
    user.type("shown_bands", "6")
    assert "no band 6: the image has 5 bands" in user.reads("reading")


def test_a_pinned_result_has_its_scores_beside_the_current_ones(user):
    user.press("Ctrl+P")
    user.press("F")
    assert (user.sees("score_count"), user.reads("score_count")) == (True, "20 → 40")


def test_the_patients_right_is_on_the_left_of_a_slice(start):
    write_series(Path("head"), ct())
    frame = start("head").frame
    assert [each.sides for each in frame.pictures] == ["RL", "RL", "AP", "RL"]
    # DICOM's columns run to the patient's left, and its rows to the back.
    assert [cut.index_of(0, 0)[cut.across] for cut in frame.cuts] == [0, 0, 0]
