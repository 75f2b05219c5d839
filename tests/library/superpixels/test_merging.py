"""The method `merge`."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

import normscope as ns
from drawing import draw_mask, photograph
from normscope.kernels import cpu_backend
from normscope.kernels.merge_model import MergeWeights
from normscope.superpixels.images.photo import read_photo
from normscope.superpixels.methods.merge_reference import ReferenceMerger
from normscope.superpixels.methods.merging import Merging
from normscope.superpixels.methods.tiling import starting_tiling

MERGE = ns.preset("superpixels-precise")
CROP = photograph()[60:200, 100:260]


@pytest.mark.parametrize("seed", range(6))
def test_kernels_equal_their_twin(seed):
    rng = np.random.default_rng(seed)
    features = rng.normal(0, [30, 200, 600][seed % 3], (17, 22, 4)).astype(np.int16)
    tiling = starting_tiling((17, 22), 2, "square", draw_mask(seed, features))
    arguments = features, *tiling, MergeWeights(rng.uniform(0, 80), rng.uniform(0, 1))
    both = cpu_backend().merger(*arguments), ReferenceMerger(*arguments)
    for step, number in ("sweep", 1), ("join", 30), ("sweep", 3), ("join", 7), ("sweep", 2):
        for merger in both:
            getattr(merger, step)(number)
        np.testing.assert_array_equal(*(merger.labels() for merger in both))


@pytest.mark.parametrize(
    ("shape", "count"),
    [
        ((32, 32), 600),
        ((32, 32), 1024),
        ((32, 32), 200),
        ((1, 50), 7),
        ((50, 1), 7),
        ((90, 70), 1),
        ((90, 70), 83),
    ],
)
@pytest.mark.parametrize("noise", [0, 255])
def test_the_count_is_exact_and_each_label_one_piece(shape, count, noise):
    image = np.random.default_rng(0).integers(0, noise + 1, shape, np.uint8)
    labels = ns.segment(image, replace(MERGE, count=count)).labels
    boxes = ndimage.find_objects(labels + 1)
    assert [ndimage.label(labels[box] == k)[1] for k, box in enumerate(boxes)] == [1] * count


def test_without_a_count_the_side_gives_one():
    assert ns.segment(CROP, replace(MERGE, side=20)).count == 140 * 160 // 400


def test_a_kept_state_gives_the_labels_of_a_whole_run_on_any_threads(many_threads):
    kept = Merging(read_photo(CROP), MERGE, keep_stops=True)
    for threads, count in enumerate((300, 40, 900, 5000, 41), 1):
        *_, segments = kept.steps(count)
        many_threads(threads)
        np.testing.assert_array_equal(segments.labels, ns.segment(CROP, segments.settings).labels)


def test_a_small_thing_survives():
    image = np.full((120, 120), 90, np.uint8)
    image[50:54, 61:65] = 250
    labels = ns.segment(image, replace(MERGE, count=12)).labels
    np.testing.assert_array_equal(labels == labels[51, 62], image == 250)


def test_a_clear_sky_is_not_cut_into_rectangles():
    """Their borders would almost never turn."""
    sky = np.linspace(150, 160, 150)[:, None] * np.ones(200)
    labels = ns.segment(
        np.dstack([sky - 60, sky, sky + 60]).astype(np.uint8), replace(MERGE, count=40)
    ).labels
    right = labels[:-1, :-1] != labels[:-1, 1:]
    below = labels[:-1, :-1] != labels[1:, :-1]
    assert (right & below).sum() > 0.1 * (right | below).sum()


def test_priors_have_the_effect_that_their_help_promises():
    def run(**fields):
        return ns.segment(CROP, replace(MERGE, count=100, **fields))

    densities = (
        ns.score(run(smoothness=each).labels, CROP)["contour_density"] for each in (20, 200)
    )
    assert next(densities) > next(densities)
    assert run(compactness=1).statistics.count.std() < run(compactness=0).statistics.count.std()


def test_the_gpu_is_refused_with_the_reason():
    with pytest.raises(ns.SettingsError, match="merge is sequential"):
        ns.segment(CROP, MERGE, backend="cuda")


def test_bass_says_when_it_misses_a_count_and_names_the_exact_method():
    with pytest.warns(UserWarning, match='not 600; the method "merge" is exact'):
        ns.segment(CROP[:32, :32], ns.Superpixels(count=600))


def test_the_graph_of_a_case_that_can_be_counted():
    image = np.uint8([[0, 250], [120, 120]]).repeat(6, 0).repeat(9, 1)
    segments = ns.segment(image, replace(MERGE, count=3, texture=0))
    np.testing.assert_array_equal(
        segments.labels, np.array([[0, 1], [2, 2]]).repeat(6, 0).repeat(9, 1)
    )
    assert segments.edges.tolist() == [[0, 1], [0, 2], [1, 2]]
    assert segments.border_lengths.tolist() == [6, 9, 9]
    assert segments.pool(image).tolist() == [0, 250, 120]
    assert segments.pool(np.dstack(np.indices(image.shape))).tolist() == [
        [2.5, 4],
        [2.5, 13],
        [8.5, 8.5],
    ]


@pytest.mark.parametrize("shape", [(150, 160), (40, 24, 25)])
def test_bands_give_whole_pieces_and_the_same_labels_on_any_threads(
    shape, many_threads, monkeypatch
):
    monkeypatch.setattr("normscope.kernels.cpu.merge.sweeps._LEAST_BAND", 1000)
    noise = np.random.default_rng(0).normal(size=shape)
    found = []
    for threads in 1, 2, 4:
        many_threads(threads)
        found.append(ns.segment(noise, replace(MERGE, count=50), channel_axis=None).labels)
    assert all(np.array_equal(each, found[0]) for each in found)
    assert [ndimage.label(found[0] == label)[1] for label in range(50)] == [1] * 50
