import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

import normscope as ns
from data_sets import write_mosaics
from drawing import photograph
from normscope.errors import DeviceError
from normscope_app.cli import main
from normscope_app.gui.labs.superpixels import timeline
from systems import words_of

IMAGE = photograph("astronaut")[:160, 120:320]


@pytest.fixture
def user(start):
    np.save("photo.npy", IMAGE)
    return start("photo.npy", "--lab", "superpixels")


def labels(user):
    return user.frame.shown.segments.labels


def test_moving_a_prior_changes_the_borders(user):
    before = user.looks_at("borders_view")
    user.drag("beta", 120)
    settings = user.state.settings.superpixels
    assert settings.beta > 5
    np.testing.assert_array_equal(labels(user), ns.segment(IMAGE, settings).labels)
    assert (user.looks_at("borders_view") != before).any()
    assert user.reads("score_count") == str(labels(user).max() + 1)


def test_a_count_takes_the_place_of_the_side(user):
    user.type("count_value", "80")
    assert not user.sees("side")
    assert int(user.reads("score_count")) == pytest.approx(80, abs=4)


def test_clicking_a_superpixel_shows_its_statistics(user):
    user.choose("pages", "Filled")
    user.click_on("fill_view", 90, 70)
    label = labels(user)[70, 90]
    y, x = np.nonzero(labels(user) == label)
    texts = [line.text() for line in user.find("inspector").lines]
    assert texts[0] == f"Superpixel {label}: {x.size} pixels"
    assert texts[2] == f"Centre  x {x.mean():.1f}  y {y.mean():.1f}"


def test_each_overlay_changes_the_picture(user):
    user.choose("pages", "Both")
    seen = [user.looks_at("borders_view").tobytes(), user.looks_at("fill_view").tobytes()]
    for name in "ellipses", "borders":
        user.click(name)
        seen.append(user.looks_at("borders_view").tobytes())
    user.choose("fill", "Size")
    assert len({*seen, user.looks_at("fill_view").tobytes()}) == 5


def test_rounds_can_be_scrubbed_with_their_splits_and_merges(user):
    def go(key, times):
        for _ in range(times):
            QTest.keyClick(user.find("round"), key)
        user.wait()
        return user.frame.shown

    before = go(Qt.Key.Key_Left, 11).segments.count
    shown = go(Qt.Key.Key_Right, 1)
    np.testing.assert_array_equal(labels(user), ns.segment(IMAGE, ns.Superpixels(rounds=5)).labels)
    assert (shown.split.sum(), shown.merged.sum()) == (2 * (shown.segments.count - before), 0)
    shown = go(Qt.Key.Key_Left, 2)
    assert shown.merged.any()
    assert not shown.split.any()


def test_playing_shows_every_round(start, qtbot, monkeypatch):
    monkeypatch.setattr(timeline, "_PAUSE_MS", 1)
    np.save("photo.npy", IMAGE)
    user = start("photo.npy", "--lab", "superpixels")
    rounds = {}
    user.click("details")
    user.window.presenter.shown.connect(lambda frame: rounds.setdefault(frame.state.view.round))
    user.click("play")
    qtbot.waitUntil(lambda: user.reads("play") == "Play", timeout=60_000)
    assert list(rounds) == [*range(15), None]


def test_a_large_image_gets_a_marked_preview_and_then_the_exact_result(start):
    large = np.tile(photograph("coffee"), (2, 1, 1))
    np.save("large.npy", large)
    user = start("large.npy", "--lab", "superpixels")
    titles = []
    user.window.presenter.shown.connect(lambda frame: titles.append(frame.pictures[0].title))
    user.type("beta_value", "6")
    assert (titles[0], titles[-1]) == ("Preview · Borders", "Borders")
    np.testing.assert_array_equal(labels(user), ns.segment(large, ns.Superpixels(beta=6)).labels)


def test_the_contact_sheet_fills_in_and_a_click_adopts_a_cell(user):
    user.choose("pages", "Contact sheet")
    user.choose("sheet_down", "Side")
    grid = user.find("contact_sheet")
    wanted = replace(ns.Superpixels(), side=float(grid.rows[2]), color_std=float(grid.columns[3]))
    scores = ns.score(ns.segment(IMAGE, wanted).labels, IMAGE)
    caption = "{K}\nexplained {explained_variation:.3f}, density {contour_density:.3f}"
    assert (len(grid.cells), grid.cells[2, 3].caption) == (12, caption.format(**scores))
    user.click("contact_sheet", grid.box(2, 3).center().toPoint())
    assert user.state.settings.superpixels == wanted


def test_a_tensor_that_is_no_image_says_so(start):
    np.save("row.npy", np.arange(9.0))
    user = start("row.npy")
    user.click("superpixels_lab")
    assert "need an image" in user.notice
    user.press("Ctrl+1")
    assert user.notice == ""


def test_a_gpu_that_fails_under_auto_hands_over_to_the_cpu(start, monkeypatch):
    class FullGpu:
        def segmenter(self, *_):
            raise DeviceError("backend: the GPU failed: out of memory")

    monkeypatch.setattr(sys.modules["normscope.kernels"], "_cuda_or_why_not", lambda _: FullGpu())
    user = start("sample:chelsea", "--lab", "superpixels")
    assert user.notice == "Now on the CPU, because the GPU failed: out of memory"
    assert user.state.backend == "cpu"
    np.testing.assert_array_equal(labels(user), ns.segment(photograph(), backend="cpu").labels)


def test_merging_gives_the_librarys_labels_at_each_count(user):
    user.choose("preset", "superpixels-precise")
    assert (user.sees("smoothness"), user.sees("beta"), user.sees("round")) == (True, False, False)
    for pixels in 150, -60:
        user.drag("count", pixels)
        settings = user.state.settings.superpixels
        np.testing.assert_array_equal(labels(user), ns.segment(IMAGE, settings).labels)
        assert user.reads("score_count") == f"{settings.count:,}"


def test_the_pinned_scores_stand_beside_the_current_ones_whichever_picture_shows(user):
    before = user.reads("score_count")
    user.press("Ctrl+P")
    user.type("side_value", "30")
    both = f"{before} → {labels(user).max() + 1}"
    user.window.lab.flip(True)
    assert user.reads("score_count") == both
    user.window.lab.flip(False)
    user.choose("compare", "Wipe")
    assert user.reads("score_count") == both


def test_a_stack_with_nan_starts_masked_and_its_script_and_command_agree(start):
    stack = np.stack([IMAGE, IMAGE[::-1]])[:, :60, :80] * 16.0
    stack[:, :10] = np.nan
    stack[1, -5:] = -9999
    np.save("stack.npy", stack)
    user = start("stack.npy", "--lab", "superpixels")
    assert (labels(user) < 0).sum() == 10 * 80
    QTest.keyClick(user.find("slice_slider"), Qt.Key.Key_Right)
    user.wait()
    assert "-9999 lies far below" in user.notice
    user.click("image")
    user.type("no_data", "-9999")
    assert user.reads("reading").endswith("25.0% masked")
    user.menu("Copy as Python")
    exec(user.clipboard, namespace := {})
    np.testing.assert_array_equal(namespace["segments"].labels, labels(user))
    user.menu("Copy as command")
    assert main(words_of(user.clipboard)) == 0
    np.testing.assert_array_equal(np.load("superpixels/stack.npy"), labels(user))


def test_a_truth_does_not_outlast_its_image(start):
    write_mosaics("ab")
    user = start("images/a.png", "--lab", "superpixels")
    user.click("truth_browse")
    user.answer(Path("truths/a.png").absolute())
    assert float(user.reads("score_asa")) > 0.5
    user.open(Path("images/b.png").absolute())
    assert not user.sees("score_asa")


def test_from_a_folder_to_its_worst_image_and_tuned_priors(start):
    write_mosaics()
    user = start("images", "--preset", "superpixels-precise")
    user.type("smoothness_value", "9")
    user.choose("pages", "Data set")
    user.click("truth_folder")
    user.answer(Path("truths").absolute())
    settings = user.state.settings.superpixels
    rows = sorted(
        ns.evaluate("images", "truths", settings).rows, key=lambda row: row["boundary_recall"]
    )
    assert user.column("images", "Image") == [row["image"] for row in rows]
    user.click_row("images", rows[0]["image"])
    assert user.reads("score_boundary_recall") == f"{rows[0]['boundary_recall']:.4f}"
    user.click("next_image")
    (row,) = (row for row in rows if row["image"] == str(user.state.source))
    assert (row is not rows[0], user.reads("score_asa")) == (True, f"{row['asa']:.4f}")
    user.choose("pages", "Data set")
    user.click("tune")
    user.click("adopt")
    assert user.state.settings.superpixels == ns.tune("images", "truths", settings).settings
