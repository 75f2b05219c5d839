from pathlib import Path

import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QSlider

import normscope as ns
from drawing import photograph
from normscope.loading.sources import Source
from normscope.pictures.scales import INF_COLOR, NAN_COLOR
from normscope.preset_table import PRESETS
from normscope.settings import settings_of
from normscope_app.jobs.normalization import previews


def standardized(x, axes, eps=1e-5):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + eps)


def has_color(pixels, color):
    return (pixels == color[:3]).all(-1)


def test_it_opens_on_a_computed_sample(start):
    user = start()
    np.testing.assert_allclose(user.output, standardized(photograph("coffee"), (0, 1)), atol=1e-5)
    assert (
        user.reads("verdict")
        == "The output is right: it agrees with exact arithmetic, but for rounding."
    )
    assert user.looks_at("output_view").std() > 20
    assert (user.window.width(), user.window.height()) == (1280, 720)


def test_dragging_epsilon_fades_the_picture_and_is_one_undo_step(start):
    user = start()
    before = user.looks_at("output_view")[120:180]
    user.drag("eps", 150)
    eps = float(user.reads("eps_value"))
    assert eps > 1000
    np.testing.assert_allclose(
        user.output, standardized(photograph("coffee"), (0, 1), eps), atol=1e-5
    )
    assert user.looks_at("output_view")[120:180].std() < 0.9 * before.std()
    user.press("Ctrl+Z")
    assert user.reads("eps_value") == "1e-5"
    user.press("Ctrl+Shift+Z")
    assert float(user.reads("eps_value")) == eps
    user.click("eps_reset")
    assert user.state.settings.normalization.eps == 1e-5


def test_every_setting_has_a_named_control_with_a_tooltip(start):
    for lab in start().window.labs.values():
        own = getattr(lab.session.state.settings, next(iter(lab.forms)))
        for name, declared in settings_of(type(own)).items():
            control = lab.sidebar.findChild(QSlider if declared.slider else type(lab.sidebar), name)
            assert control.accessibleName() == declared.label
            assert declared.help[:15] in control.toolTip()


def test_controls_that_an_operator_ignores_are_hidden(start):
    user = start()
    assert [user.sees(name) for name in ("eps", "strength", "upper")] == [True, False, False]
    user.choose("operator", "scale")
    user.choose("activation", "brelu")
    assert [user.sees(name) for name in ("eps", "strength", "upper")] == [False, True, True]
    assert user.output.max() == 6


def test_a_bad_setting_gives_a_message_and_leaves_the_result(start):
    user = start("sample:feature-maps")
    before = user.output
    user.type("eps_value", "-3")
    assert (user.notice, user.reads("eps_value")) == ("eps: must be at least 0, not -3.0", "1e-5")
    user.type("precision", "fp13")
    assert "not a number format" in user.notice
    user.click("more")
    user.type("groups", "5")
    assert "groups: 5 does not divide" in user.notice
    assert user.output is before
    user.type("groups", "2")
    assert (user.notice, user.frame.outcome.result.mean.shape) == ("", (4, 8, 2, 1))


def test_formats_can_be_typed_and_set_stage_by_stage(start):
    user = start("sample:fading-rows")
    user.type("precision", "q5.10")
    assert not (user.output * 1024 % 1).any()
    user.click("stages")
    user.choose("output_format", "bf16")
    assert user.state.settings.normalization.precision == ns.Precision(*["q5.10"] * 5, "bf16")
    assert user.find("precision").currentText() == ""


def test_axes_are_picked_by_clicking(start):
    user = start("sample:feature-maps")
    user.click("axes_0")
    np.testing.assert_allclose(
        user.output, standardized(user.frame.outcome.tensor.floats, (0, 2, 3)), atol=1e-5
    )
    user.click("axes_1")
    assert user.state.settings.normalization.axes == (1, 0, 2, 3)


def test_fp16_marks_the_failing_row_and_fix_mends_it(start):
    user = start("sample:distilgpt2")
    user.choose("precision", "fp16")
    assert user.reads("verdict") == "1 of 36 rows is wrong: a square is too large for fp16."
    marked = np.flatnonzero(has_color(user.looks_at("output_view"), NAN_COLOR).any(1))
    assert (
        marked.min()
        <= user.spot("output_view", 0, 0)[1].y()
        <= marked.max()
        < user.spot("output_view", 0, 1)[1].y()
    )
    assert user.find("stage_strip").trace.failure == ("square", "overflow")
    user.click("fix")
    assert user.reads("verdict").startswith("The output is right")
    user.press("Ctrl+Z")
    assert user.frame.broken == 1


def test_show_zooms_to_the_outlier_until_its_number_can_be_read(start):
    user = start("sample:distilgpt2", "--preset", "acl-msdn-f16-opencl")
    user.click("show")
    left, top, right, bottom = user.frame.pictures[0].viewport.box
    y, x = np.unravel_index(np.argmax(user.frame.outcome.tensor.floats), user.output.shape)
    assert left <= x < right
    assert top <= y < bottom
    assert all(picture.has_room_for_numbers for picture in user.frame.pictures[:2])


def test_the_cursor_reads_values_outlines_its_set_and_leads_the_stage_strip(start):
    x = np.arange(24.0).reshape(4, 6) ** 2
    np.save("x.npy", x)
    user = start("x.npy")
    user.prefer_pictures()
    user.hover("input_view", 4, 2)
    assert user.reads("probe").startswith("[2, 4]    in 256    out ")
    assert f"right {standardized(x, 1)[2, 4]:.7g}" in user.reads("probe")
    assert [panel.annotations.outline for panel in user.window.lab.panels.panels] == [
        (0, 2, 6, 3)
    ] * 3
    assert user.find("stage_strip").trace.number == 2


def test_one_nan_and_one_infinity_in_a_large_tensor_are_visible(start):
    x = np.random.default_rng(0).normal(size=(1500, 2000)).astype(np.float32)
    x[700, 1234] = np.nan
    x[1499, 77] = -np.inf
    np.save("x.npy", x)
    user = start("x.npy")
    for color in NAN_COLOR, INF_COLOR:
        assert has_color(user.looks_at("input_view"), color).any()
    assert user.reads("verdict") == "2 of 1,500 rows are wrong: the input holds NaN or infinity."
    assert not user.find("fix").isEnabled()


def test_zoom_is_shared_and_can_be_undone_by_fitting(start):
    user = start()
    user.wheel("output_view", 400, 100, notches=5)
    boxes = {picture.viewport.box for picture in user.frame.pictures[:2]}
    ((left, top, right, bottom),) = boxes
    assert 0 < left < 400 < right < 600
    assert top < 100 < bottom < 400
    user.press("Ctrl+0")
    assert user.frame.pictures[0].viewport.box == (0, 0, 600, 400)


def test_any_plane_of_a_tensor_can_be_shown(start):
    user = start("sample:feature-maps")
    user.choose("rows_axis", "channels (8)")
    QTest.keyClick(user.find("index_2"), Qt.Key.Key_End)
    user.wait()
    np.testing.assert_array_equal(user.frame.pictures[1].cells[..., 0], user.output[0, :, 5, :])


@pytest.mark.parametrize(
    "x",
    [
        np.float32(3),
        np.arange(9.0),
        np.full((3, 3), np.nan),
        np.zeros((1, 1, 1, 1, 1)),
        np.full((2, 2), 1e308),
        np.ones((3, 9, 9), bool),
        np.arange(10**6),
    ],
    ids=np.shape,
)
def test_odd_tensors_are_shown(start, x):
    np.save("x.npy", x)
    user = start("x.npy")
    user.prefer_pictures()
    assert (user.notice, user.output.size) == ("", x.size)
    assert user.frame.pictures[0].is_vector == (x.ndim < 2)
    assert user.looks_at("output_view").std() > 0


def test_every_preset_works_on_a_photograph_and_says_what_it_rests_on(start):
    np.save("photo.npy", photograph()[:40, :50])
    user = start("photo.npy")
    for name, row in PRESETS.items():
        if row.kind == "normalization":
            user.choose("preset", name)
            assert (user.notice, user.frame.state, user.find("preset").currentText()) == (
                "",
                user.state,
                row.title,
            )
            assert row.basis in user.reads("preset_note").lower()
            assert user.sees("own_moments") == (row.settings.operator == "running")
    user.choose("preset", "caffe-mvn")
    np.testing.assert_allclose(user.output, standardized(photograph()[:40, :50], (0, 1)), atol=1e-3)


def test_weights_are_shown_as_a_grid_of_patches(start):
    user = start("sample:weight-patches")
    user.choose("preset", "petavision-contrast")
    before, after = (picture.cells[9:18, 18:27].ravel() for picture in user.frame.pictures[:2])
    np.testing.assert_array_equal(
        [before, after], [user.frame.outcome.tensor.floats[0, 8], user.output[0, 8]]
    )


def test_per_superpixel_follows_the_priors(start):
    image = photograph()[:90, :120]
    np.save("photo.npy", image)
    user = start("photo.npy")
    user.click("feed")
    user.click("per_superpixel")
    user.type("side_value", "30")
    labels = ns.segment(image, ns.Superpixels(side=30)).labels
    np.testing.assert_allclose(
        user.output[labels == 2], standardized(image[labels == 2], 0), atol=1e-4
    )


def test_locked_levels_keep_a_change_of_scale_visible(start):
    user = start("sample:fading-rows")
    user.choose("operator", "scale")
    user.press("Ctrl+L")
    levels = user.frame.levels
    user.click("feed")
    user.type("gain_value", "100")
    assert user.frame.levels == levels
    user.press("Ctrl+L")
    assert user.frame.levels[1][1] > 50 * levels[1][1]


def test_a_pinned_result_can_be_flipped_wiped_and_subtracted(start):
    user = start("sample:fading-rows")
    pinned_output = user.output
    user.press("Ctrl+P")
    pinned = user.looks_at("output_view")
    user.type("eps_value", "0.1")
    current = user.looks_at("output_view")
    assert user.reads("pin_differences") == "Epsilon is 0.1, and was pinned at 1e-5."
    user.find("operator").setFocus()
    QTest.keyPress(user.window.windowHandle(), Qt.Key.Key_B)
    np.testing.assert_array_equal(user.looks_at("output_view"), pinned)
    QTest.keyRelease(user.window.windowHandle(), Qt.Key.Key_B)
    np.testing.assert_array_equal(user.looks_at("output_view"), current)
    user.choose("compare", "Wipe")
    wiped = user.looks_at("output_view")
    np.testing.assert_array_equal(
        [wiped[:, 60:100], wiped[:, -40:]], [pinned[:, 60:100], current[:, -40:]]
    )
    user.choose("compare", "Difference")
    np.testing.assert_array_equal(user.frame.pictures[1].cells[..., 0], user.output - pinned_output)


def test_a_sweep_fills_in_and_a_click_adopts_a_cell(start):
    user = start("sample:fading-rows")
    user.tab("panes", "Sweep")
    grid = user.find("sweep_map")
    place = grid.rows.index("fp16"), grid.columns.index("1000")
    assert len(grid.cells) == 72
    assert [grid.cells[row, place[1]].alarming for row in (1, place[0])] == [False, True]
    user.click("sweep_map", grid.box(*place).center().toPoint())
    assert (
        user.state.settings.normalization.precision.sum,
        user.state.settings.preprocessing.gain,
    ) == (
        "fp16",
        1000,
    )
    assert user.frame.broken


def test_the_error_can_be_relative_or_in_ulp(start):
    user = start("sample:fading-rows", "--preset", "torch-layer-norm")
    user.click("stages")
    user.choose("output_format", "bf16")
    user.choose("output", "Error")
    user.choose("error", "Error in steps")
    assert np.median(user.frame.pictures[2].cells) == pytest.approx(0.25, abs=0.02)


def test_asking_for_a_missing_gpu_gives_a_message(start):
    if ns.backends()["cuda"]:
        pytest.skip("there is a GPU")
    user = start()
    assert user.reads("ran").startswith("CPU")
    user.menu("The GPU")
    assert "cuda cannot run here" in user.notice


def test_the_readout_follows_a_fix_and_goes_with_its_input(start):
    x = np.tile([-300.0, 300.0], (4, 4))
    np.save("x.npy", x)
    np.save("y.npy", x / 300)
    user = start("x.npy")
    user.choose("precision", "fp16")
    user.hover("input_view", 1, 2)
    assert "in 300    out 0 " in user.reads("probe")
    user.window.lab.verdict.fix.click()  # As with the keyboard: the cursor stays.
    user.wait()
    assert "in 300    out 1 " in user.reads("probe")
    user.window.opener.open(Source.at("y.npy"))
    user.wait()
    assert user.reads("probe") == ""
    user.hover("input_view", 1, 2)
    assert "in 1 " in user.reads("probe")
    user.press("Ctrl+2")
    assert user.reads("probe") == ""


def test_the_second_fix_keeps_every_format_and_says_what_to_change(start):
    user = start("sample:distilgpt2")
    assert not user.sees("fix_in_place")
    user.choose("precision", "fp16")
    user.click("fix_in_place")
    settings = user.state.settings.normalization
    assert (settings.precision.uniform, user.frame.broken) == ("fp16", 0)
    assert f"x = x * 2.0**-{settings.prescale}; eps = " in user.notice


def test_the_verdict_names_an_input_that_overflows_behind_a_square(start):
    np.save("x.npy", np.tile([[-1.0, 1.0]], (2, 4)) * [[300], [1e5]])
    user = start("x.npy")
    user.choose("precision", "fp16")
    assert user.reads("verdict").endswith("In one, the input is too large for fp16.")
    assert not user.find("fix_in_place").isEnabled()
    assert "before the layer" in user.find("fix_in_place").toolTip()


def test_a_devices_unwritten_row_is_marked_and_its_weight_estimated(start):
    x = np.random.default_rng(0).normal(size=(16, 32)) * np.geomspace(0.01, 1, 16)[:, None]
    y = standardized(x, 1) * np.linspace(1, 2, 32) + 0.5
    y[11] = 0
    np.save("x.npy", x)
    np.save("y.npy", y)
    user = start("x.npy")
    user.window.opener.open(Source.at("y.npy"), "device_output")
    user.wait()
    residual = user.frame.pictures[2]
    assert np.flatnonzero(residual.broken_rows).tolist() == [11]
    assert np.delete(residual.cells, 11, axis=0).max() < 1e-6
    assert (
        "1 set does not fit: 11.\nWeight and bias estimated" in user.find("recipes").item(0).text()
    )


def test_a_format_with_a_b_can_be_typed_while_a_result_is_pinned(start):
    user = start("sample:fading-rows")
    user.press("Ctrl+P")
    user.find("precision").setFocus()
    user.find("precision").lineEdit().selectAll()
    for key in Qt.Key.Key_B, Qt.Key.Key_F, Qt.Key.Key_1, Qt.Key.Key_6, Qt.Key.Key_Return:
        QTest.keyClick(user.window.windowHandle(), key)
    user.wait()
    assert user.state.settings.normalization.precision.uniform == "bf16"


def test_the_strip_shows_the_total_that_overflows_and_the_limit(start):
    np.save("x.npy", np.tile([10.0, -10.0], (1, 512)))
    user = start("x.npy")
    user.choose("precision", "fp16")
    stages = user.window.lab.stages
    variance = next(each for each in stages.strip.trace.stages if each.stage == "variance")
    assert (variance.value, variance.exact) == (np.inf, 1024 * 100)
    assert stages.limit.isVisible()
    assert stages.limit.value() == 65504


def test_one_pass_reddens_the_variance(start):
    user = start("sample:offset-rows")
    user.choose("variance", "one_pass")
    assert user.window.lab.stages.strip.trace.failure == ("variance", "cancellation")


def test_gamma_and_beta_and_the_gradient_are_those_of_pytorch(start):
    torch = pytest.importorskip("torch")
    x = np.random.default_rng(0).normal(2, 3, (4, 6))
    np.save("x.npy", x)
    user = start("x.npy")
    user.prefer_pictures()
    user.click("parameters")
    user.type("uniform_weight_value", "-2")
    user.type("uniform_bias_value", "0.5")
    user.choose("output", "Error")
    user.choose("error", "Gradient")
    leaf = torch.tensor(x, requires_grad=True)
    y = -2 * torch.nn.functional.layer_norm(leaf, [6]) + 0.5
    y.backward(torch.tensor(np.random.default_rng(0).standard_normal(x.shape, np.float32)))
    np.testing.assert_allclose(user.output, y.detach(), atol=1e-5)
    np.testing.assert_allclose(user.frame.pictures[2].cells[..., 0], leaf.grad, atol=1e-6)


def test_the_inspector_takes_a_value_flips_a_bit_and_is_reached_from_the_strip(start):
    user = start("sample:distilgpt2")
    user.choose("precision", "fp16")
    strip = user.find("stage_strip")
    user.click("stage_strip", strip.targets()[0].center().toPoint())
    rows = user.find("format_rows")
    assert rows.value == pytest.approx(1802.3, abs=0.05)
    user.type("value", "3/2")
    fp16 = [form.name for form in rows.formats].index("fp16")
    user.click("format_rows", rows.bit_box(fp16, 15).center().toPoint())
    assert rows.value == np.nextafter(np.float16(1.5), np.float16(2))
    user.type("value", "many")
    assert "many" in user.notice


def test_the_stages_can_be_put_away_and_the_view_is_saved(start):
    user = start("sample:fading-rows")
    user.click("details")
    assert user.sees("panes")
    user.menu("Details")
    assert not user.sees("panes")
    user.press("Ctrl+P")
    user.window.session.look(compare="wipe", wipe=0.25)
    user.menu("Save session as…")
    user.answer(Path("s.json").absolute())
    view = start("s.json").state.view
    assert (view.details, view.wipe) == (False, 0.25)


@pytest.mark.parametrize("shape", [(40, 50, 3), (2, 5, 30, 20), (30, 40)])
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_a_preview_shows_the_very_values_of_the_frame_that_follows(
    start, monkeypatch, shape, precision
):
    """The tensor is smaller than the screen, so the preview's sample is all of the plane."""
    monkeypatch.setattr(previews, "_FEWEST_VALUES", 1)
    rng = np.random.default_rng(0)
    np.savez(
        "a.npz", input=rng.normal(size=shape).astype(np.float32), weight=rng.normal(size=shape[-1])
    )
    user = start("a.npz")
    shown = []
    user.choose("output", "Both")
    user.choose("precision", precision)
    user.window.presenter.shown.connect(lambda frame: shown.append((frame, user.reads("verdict"))))
    user.type("eps_value", "0.5")
    (preview, verdict), *_, (whole, _) = (each for each in shown if each[0].state == user.state)
    assert preview.pictures[1].title.startswith("Preview")
    assert verdict == "This is a preview, and the verdict follows."
    for picture in range(1, 2 + (precision == "fp16")):
        np.testing.assert_array_equal(
            preview.pictures[picture].cells, whole.pictures[picture].cells
        )
    assert user.reads("verdict").startswith("The output is right")
