import numpy as np
import pytest

from normscope.formats import parse_format
from normscope.normalization.layouts import Layout
from normscope.pictures.picture import broken_marks, error_cells, mean_cells
from normscope.pictures.planes import Plane
from normscope.pictures.scales import INF_COLOR, NAN_COLOR, Scale, levels_of
from normscope.pictures.viewport import Viewport

GREY = np.arange(256).repeat(4).reshape(256, 4)


def whole(shape, pixels):
    return Viewport.showing(shape, None, pixels, square=False)


def test_cells_are_means_and_maxima_of_their_values():
    x = np.random.default_rng(0).normal(size=(60, 90, 3))
    blocks = x.reshape(20, 3, 18, 5, 3)
    viewport = whole((60, 90), (20, 18))
    np.testing.assert_allclose(mean_cells(x, viewport), blocks.mean((1, 3)))
    largest = error_cells(x, x, viewport, "absolute", parse_format("fp32"))
    np.testing.assert_array_equal(largest[..., 0], np.abs(blocks).max((1, 3, 4)))


@pytest.mark.parametrize(("wild", "color"), [([np.nan], NAN_COLOR), ([np.inf, -np.inf], INF_COLOR)])
def test_one_wild_value_in_millions_stays_visible(wild, color):
    x = np.zeros((2000, 3000, 1), np.float32)
    x[1234, 2345 : 2345 + len(wild), 0] = wild
    viewport = whole((2000, 3000), (100, 100))
    for cells in mean_cells(x, viewport), error_cells(x, x, viewport, "ulp", parse_format("fp16")):
        rgba = Scale(-1, 1, GREY).paint(cells)
        assert np.argwhere((rgba == color).all(-1)).tolist() == [[61, 78]]


@pytest.mark.parametrize(
    ("unit", "name", "size"),
    [("relative", "fp16", 2**-8 / 3), ("ulp", "fp16", 2), ("ulp", "q7.8", 1)],
)
def test_units_of_error(unit, name, size):
    error = np.full((1, 1, 1), -(2.0**-8))
    assert error_cells(
        error, 3 + error, whole((1, 1), (9, 9)), unit, parse_format(name)
    ).item() == pytest.approx(size)


def test_colours_run_from_low_to_high_and_clip():
    rgba = Scale(0, 10, GREY).paint(np.array([[[-5.0], [5], [10], [99]]]))
    assert rgba[0, :, 0].tolist() == [0, 128, 255, 255]


@pytest.mark.parametrize(
    ("values", "levels"),
    [([-1.2, 0.3, 2.9], (-3, 3)), ([0, 0], (-1, 1)), ([np.nan], (-1, 1)), ([12, 88], (10, 90))],
)
def test_levels_are_round_and_centred_for_signed_data(values, levels):
    assert levels_of(np.array(values, float)) == levels


@pytest.mark.parametrize(
    ("shape", "options", "size"),
    [
        ((7,), {}, (1, 7, 1)),
        ((6, 8, 3), {}, (6, 8, 3)),
        ((3, 6, 8), {}, (6, 8, 3)),
        ((2, 5, 6, 8), {"axes": (3, 1), "index": (1, 0, 4, 0)}, (8, 5, 1)),
        ((2, 6, 12), {"patches": True}, (6, 12, 1)),
    ],
)
def test_each_place_of_a_plane_knows_its_index(shape, options, size):
    x = np.arange(np.prod(shape)).reshape(shape)
    plane = Plane.through(Layout.guess(shape), **options)
    assert plane.of(x).shape == size
    for row, column in np.ndindex(plane.shape):
        index = plane.index_at(column, row)
        assert (x[index], plane.place_of(index)) == (plane.of(x)[row, column, 0], (column, row))


def test_the_outline_of_a_group():
    plane = Plane.through(Layout.guess((2, 8, 6, 9)), axes=(1, 3))
    assert plane.outline((0, 5, 2, 3), axes=(1, 2, 3), groups=4) == (0, 4, 9, 6)


def test_broken_sets_are_marked_along_the_side_that_tells_them_apart():
    flags = np.array([False, True, False, False])
    viewport = whole((4, 4), (2, 2))
    rows, columns = broken_marks(np.broadcast_to(flags[:, None, None], (4, 4, 1)), viewport)
    assert (rows.tolist(), columns) == ([True, False], None)
    rows, columns = broken_marks(np.broadcast_to(flags[None, :, None], (4, 4, 1)), viewport)
    assert (rows, columns.tolist()) == (None, [True, False])
