"""Supervoxels."""

import numpy as np
import pytest
from scipy import ndimage, spatial

import normscope as ns
from normscope.kernels import cpu_backend
from normscope.kernels.merge_model import MergeWeights
from normscope.superpixels.methods.merge_reference import ReferenceMerger
from normscope.superpixels.methods.tiling import starting_tiling
from scans import ball, ct


def segment(volume, count, **options):
    settings = ns.Superpixels(method="merge", count=count)
    return ns.segment(volume, settings, **{"channel_axis": None} | options)


def pieces_of_each(labels):
    boxes = ndimage.find_objects(labels + 1)
    return [ndimage.label(labels[box] == k)[1] for k, box in enumerate(boxes)]


@pytest.mark.parametrize("seed", range(3))
def test_kernels_equal_their_twin(seed):
    rng = np.random.default_rng(seed)
    features = rng.normal(0, [30, 200, 600][seed], (6, 7, 8, 4)).astype(np.int16)
    tiling = starting_tiling((6, 7, 8), 2, "square", rng.random((6, 7, 8)) > 0.1 * seed)
    weights = MergeWeights(
        rng.uniform(0, 80), rng.uniform(0, 1), (0.5, 1.0, 2.0), 30 * rng.random()
    )
    both = (
        cpu_backend().merger(features, *tiling, weights),
        ReferenceMerger(features, *tiling, weights),
    )
    for step, number in ("sweep", 1), ("join", 20), ("sweep", 3), ("join", 6), ("sweep", 2):
        for merger in both:
            getattr(merger, step)(number)
        np.testing.assert_array_equal(*(merger.labels() for merger in both))


@pytest.mark.parametrize("spacing", [None, (3, 1, 1), (0.2, 1, 9)])
@pytest.mark.parametrize(
    ("shape", "count"),
    [((20, 24, 28), 37), ((6, 6, 6), 216), ((9, 9, 9), 200), ((1, 30, 30), 9), ((40, 1, 1), 3)],
)
def test_the_count_is_exact_and_each_label_one_piece(shape, count, spacing):
    noise = np.random.default_rng(0).normal(size=shape)
    assert pieces_of_each(segment(noise, count, spacing=spacing).labels) == [1] * count


@pytest.mark.parametrize("spacing", [(1, 1, 1), (3, 1, 1), (1, 1, 4)])
def test_cells_of_a_blank_volume_are_round_in_space_and_alike_in_size(spacing):
    found = segment(np.zeros([72 // each for each in spacing]), 100, spacing=spacing).statistics
    radii = np.sqrt(found.fitted_covariance.mean(0).diagonal()[::-1]) * spacing
    assert radii.max() < 1.2 * radii.min()
    assert found.count.std() < 0.5 * found.count.mean()


def test_an_image_follows_its_spacing_too():
    found = segment(np.zeros((60, 240)), 60, spacing=(4, 1)).statistics
    across, down = np.sqrt(found.covariance.mean(0).diagonal())
    assert 3 < across / down < 5


@pytest.mark.parametrize(("thickness", "noise"), [(1, 0.1), (3, 0.1), (1, 0.3), (3, 0.3)])
def test_accuracy_is_above_slics_best(thickness, noise):
    slic = pytest.importorskip("skimage.segmentation").slic
    rng = np.random.default_rng(5)
    spacing = thickness, 1, 1
    shape = 48 // thickness, 48, 48
    truth = spatial.KDTree(rng.uniform(0, 48, (8, 3))).query(np.indices(shape).T * spacing)[1].T
    volume = truth / 7 + rng.normal(0, noise, shape)
    runs = (
        slic(volume, 64, c, spacing=spacing, channel_axis=None) for c in (0.05, 0.1, 0.2, 0.4, 1)
    )
    best = max((ns.score(each, volume, truth) for each in runs), key=lambda scores: scores["asa"])
    assert (
        ns.score(segment(volume, best["K"], spacing=spacing).labels, volume, truth)["asa"]
        > best["asa"]
    )


def test_channels_may_lie_on_any_axis_and_a_mask_is_kept():
    colors = np.stack([ct(), -ct(), ct() // 2, ct() % 7, ct() % 5])
    first = segment(colors, 12, channel_axis=0, mask=ball(radius=16)).labels
    last = segment(np.moveaxis(colors, 0, -1), 12, channel_axis=-1, mask=ball(radius=16)).labels
    np.testing.assert_array_equal(first, last)
    np.testing.assert_array_equal(first >= 0, ball(radius=16))
    assert pieces_of_each(first) == [1] * 12


def test_the_graph_the_statistics_and_the_scores_of_a_case_that_can_be_counted():
    truth = np.zeros((6, 9, 12), np.uint8)
    truth[3:] = 2
    truth[:3, :, 6:] = 1
    found = ns.segment(
        truth * 120, ns.Superpixels(method="merge", count=3, texture=0), channel_axis=None
    )
    np.testing.assert_array_equal(found.labels, truth)
    assert found.edges.tolist() == [[0, 1], [0, 2], [1, 2]]
    assert found.border_lengths.tolist() == [27, 54, 54]
    assert found.pool(truth).tolist() == [0, 1, 2]
    places = np.stack(np.indices(truth.shape)[::-1], axis=-1)
    np.testing.assert_allclose(found.pool(places), found.statistics.position_mean)
    np.testing.assert_allclose(
        found.statistics.covariance[1], np.cov(places[truth == 1].T, ddof=0), atol=1e-12
    )
    scores = ns.score(found.labels, truth, truth)
    assert [scores[name] for name in ("asa", "boundary_f_measure", "pieces")] == [1, 1, 3]


def test_cubes_have_the_compactness_of_a_cube():
    cubes = np.arange(8).reshape(2, 2, 2).repeat(3, 0).repeat(3, 1).repeat(3, 2)
    assert ns.score(cubes, cubes)["compactness"] == pytest.approx(np.pi / 6)


@pytest.mark.parametrize(
    ("shape", "settings", "options", "cause"),
    [
        ((9, 9, 9), {}, {"channel_axis": None}, 'volume of 9 x 9 x 9; use the method "merge"'),
        ((9, 9), {}, {"spacing": (2, 1)}, 'use the method "merge"'),
        ((9, 9), {"method": "merge"}, {"spacing": (2, 1, 1)}, "has 3 numbers"),
        ((9, 9, 9), {"method": "merge"}, {"spacing": (0, 1, 1)}, "positive numbers"),
        ((9, 9, 9, 2), {"method": "merge"}, {}, "give channel_axis"),
    ],
)
def test_refusals_name_their_cause(shape, settings, options, cause):
    with pytest.raises((ns.SettingsError, ns.InputError), match=cause):
        ns.segment(np.zeros(shape), ns.Superpixels(**settings), **options)
