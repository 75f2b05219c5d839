"""What the pictures say: colour, faults, the numbers behind a value, and exported figures."""

import colorsys
import re

import numpy as np
import pytest
from PIL import Image

import normscope as ns
from normscope_app.gui.theme import color_maps


def is_red(pixels):
    red, green, blue = np.moveaxis(np.int16(pixels[..., :3]), -1, 0)
    return (red - green > 60) & (abs(green - blue) < 30)


def test_no_map_for_values_has_red():
    for name, colors in color_maps()._asdict().items():
        hues = [colorsys.rgb_to_hsv(*rgb / 255) for rgb in colors[:, :3]]
        reds = [hue for hue, strength, _ in hues if strength > 0.25 and not 0.05 < hue < 0.92]
        assert bool(reds) == (name == "wrong"), name


def test_rounding_is_quiet_and_only_wrong_rows_are_red(start):
    x = np.random.default_rng(0).normal(size=(8, 64)) * np.array([1] * 6 + [300] * 2)[:, None]
    np.save("x.npy", x)
    user = start("x.npy")
    user.choose("precision", "fp16")
    user.choose("output", "Error")
    assert is_red(user.frame.pictures[2].rgba).any(1).tolist() == [False] * 6 + [True] * 2
    user.choose("precision", "bf16")
    assert not is_red(user.looks_at("error_view")).any()


def test_the_exact_output_can_stand_in_for_the_real_one(start):
    np.save("x.npy", x := 300 * np.random.default_rng(0).normal(size=(8, 64)))
    user = start("x.npy")
    user.choose("precision", "fp16")
    user.choose("output", "Exact")
    right = (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True)
    np.testing.assert_allclose(user.frame.pictures[1].cells[..., 0], right, atol=1e-6)


def test_a_large_area_is_named_and_a_single_value_is_ringed(start):
    x = np.random.default_rng(0).normal(size=(1000, 1200)).astype(np.float32)
    x[100:400, 600:1000] = np.nan
    x[900, 50] = np.inf
    np.save("x.npy", x)
    picture = start("x.npy").frame.pictures[0]
    ((words, across, down),) = picture.areas
    assert (words, across, down) == ("NaN", pytest.approx(800, abs=25), pytest.approx(250, abs=25))
    np.testing.assert_allclose(picture.specks, [[50, 900]], atol=3)
    assert (picture.rgba[..., 3] == 0).mean() == pytest.approx(0.1, abs=0.005)


@pytest.mark.parametrize(
    ("operator", "numbers"),
    [
        ("standardize", "9 − 4 √9.5 + 1e-5 = 1.622"),  # noqa: RUF001
        ("rms", "9 √25.5 + 1e-5 = 1.782"),
        ("center", "9 − 4 = 5"),  # noqa: RUF001
        ("min_max", "9 − 1 8 + 1e-5 = 1"),  # noqa: RUF001
    ],
)
def test_pointing_at_a_value_puts_the_numbers_of_its_set_into_the_formula(start, operator, numbers):
    np.save("x.npy", [[0.0, 0, 1, 1], [1, 2, 4, 9]])
    user = start("x.npy")
    user.prefer_pictures()
    user.choose("operator", operator)
    symbols = user.reads("formula")
    user.hover("output_view", 3, 1)
    shown = re.sub("<[^>]+>", "", user.reads("formula").replace("<td", " <td"))
    assert " ".join(shown.replace("=", " = ").split()) == f"y = {numbers}"
    user.window.lab.panels.hovered.emit(None)
    assert user.reads("formula") == symbols


def test_side_by_side_keeps_each_pictures_shape(start):
    user = start("sample:coffee")
    user.tab("panes", "Side by side")
    box = user.find("kind_layer").box
    assert box.width() / box.height() == pytest.approx(3 * 600 / 400)


def share_drawn(path):
    """The share of a figure that has neither its ground's colour nor that of a card."""
    pixels = ns.load(path)[..., :3].reshape(-1, 3) @ [65536, 256, 1]
    counts = np.sort(np.unique(pixels, return_counts=True)[1])
    return counts[:-2].sum() / pixels.size


@pytest.mark.parametrize("pane", ["Side by side", "Formats"])
def test_a_figure_is_of_the_pane_on_show(start, pane):
    user = start("sample:feature-maps")
    user.tab("panes", pane)
    user.menu("Enlarge the pane")
    user.menu("Export figure…")
    user.answer("figure.png")
    assert share_drawn("figure.png") > 0.04
    assert user.find("panes").tabBar().isVisible()


@pytest.fixture
def halves(start):
    """The superpixel lab on an image that is nearly black on the left, and white on the right."""
    pixels = np.random.default_rng(0).integers(0, 6, (60, 90, 3), np.uint8)
    pixels[:, 45:] += 245
    Image.fromarray(pixels).save("halves.png")
    return start("halves.png", "--preset", "superpixels-precise")


def test_borders_are_light_on_dark_and_dark_on_light(halves):
    grey = halves.frame.pictures[0].rgba[..., 1]
    third = grey.shape[1] // 3
    assert (grey[:, :third].max() > 140, grey[:, -third:].min() < 110) == (True, True)


@pytest.mark.parametrize("prior", ["Compactness", "Count"])
def test_the_contact_sheet_has_the_current_settings_and_is_exported(halves, prior):
    user = halves
    for name, value in {"count": "37", "smoothness": "51", "compactness": "0.033"}.items():
        user.type(f"{name}_value", value)
    current = user.state.settings.superpixels
    user.choose("pages", "Contact sheet")
    user.choose("sheet_across", prior)
    grid = user.find("contact_sheet")
    own = grid.box(*grid.current).center().toPoint()
    user.click("contact_sheet", grid.box(0, 3).center().toPoint())
    assert user.state.settings.superpixels != current
    user.click("contact_sheet", own)
    assert user.state.settings.superpixels == current
    user.menu("Export figure…")
    user.answer("sheet.png")
    assert share_drawn("sheet.png") > 0.2
