"""The method `merge` on a halved image, as the preset `superpixels-fast` runs it."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

import normscope as ns
from drawing import draw_mask, photograph
from normscope.kernels import cpu_backend
from normscope.kernels.merge_model import MergeWeights
from normscope.superpixels.images.photo import read_photo
from normscope.superpixels.methods.halving import halvings
from normscope.superpixels.methods.merge_reference import ReferenceMerger
from normscope.superpixels.methods.tiling import starting_tiling

FAST = ns.preset("superpixels-fast")
CROP = photograph()[60:201, 100:263]


def pieces_of_each(labels):
    boxes = ndimage.find_objects(labels + 1)
    return [ndimage.label(labels[box] == k)[1] for k, box in enumerate(boxes)]


@pytest.mark.parametrize(
    ("shape", "shifts"), [((15, 18), (1, 1)), ((9, 20), (0, 1)), ((5, 9, 8), (1, 1, 1))]
)
def test_refining_equals_its_twin(shape, shifts):
    rng = np.random.default_rng(0)
    colors = rng.normal(0, 150, (*shape, 3)).astype(np.int16)
    small, _ = cpu_backend().halved(colors, None, shifts)
    weights = MergeWeights(20.0, 0.3, (1.0,) * len(shape), 20.0)
    tiling = starting_tiling(small.shape[:-1], 3, "square", None, weights.steps)
    arguments = np.insert(small, 3, 77, axis=-1), *tiling, weights
    refiner = cpu_backend().merger(*arguments).refiner()
    refiner.refine(colors, None, shifts, np.ones(3, np.float32), weights)
    expected = ReferenceMerger(*arguments).refined(np.insert(colors, 3, 0, -1), shifts, weights)
    np.testing.assert_array_equal(refiner.labels(), expected)


def test_halving_takes_the_mean_of_the_pixels_inside():
    colors = np.int16([[10, 20, 7], [30, 40, 9], [-3, -4, 5]])[..., None].repeat(3, -1)
    small, _ = cpu_backend().halved(colors, None, (1, 1))
    assert small[..., 0].tolist() == [[25, 8], [-4, 5]]
    inside = np.array([[1, 0, 0], [0, 1, 0], [0, 1, 1]], bool)
    small, kept = cpu_backend().halved(colors, inside, (1, 1))
    assert kept.tolist() == [[True, False], [True, True]]
    assert small[kept, 0].tolist() == [25, -4, 5]


def test_larger_superpixels_are_halved_more_often():
    photo = read_photo(np.zeros((400, 400), np.uint8))
    assert [len(halvings(photo, count)) for count in (10_000, 625, 100, 16)] == [0, 1, 2, 4]


def test_thick_slices_are_not_halved():
    photo = replace(read_photo(np.zeros((12, 80, 80)), channel_axis=None), spacing=(8, 1, 1))
    assert halvings(photo, 100)[0] == (0, 1, 1)


@pytest.mark.parametrize(
    ("shape", "count"),
    [
        ((32, 32), 600),
        ((1, 500), 7),
        ((501, 1), 7),
        ((2, 301), 3),
        ((91, 71), 1),
        ((91, 71), 83),
        ((21, 33, 35), 20),
        ((2, 60, 61), 5),
    ],
)
@pytest.mark.parametrize("noise", [0, 255])
def test_the_count_is_exact_and_each_label_one_piece(shape, count, noise):
    image = np.random.default_rng(0).integers(0, noise + 1, shape, np.uint8)
    labels = ns.segment(image, replace(FAST, count=count), channel_axis=None).labels
    assert pieces_of_each(labels) == [1] * count


@pytest.mark.filterwarnings("ignore:.*specks")
@pytest.mark.parametrize("seed", range(6))
def test_a_mask_gives_the_count_of_the_precise_preset_in_whole_pieces(seed):
    mask = draw_mask(seed, CROP)
    fast = ns.segment(CROP, replace(FAST, count=40), mask=mask)
    precise = ns.segment(CROP, replace(FAST, count=40, halving=False), mask=mask)
    np.testing.assert_array_equal(fast.labels >= 0, precise.labels >= 0)
    assert pieces_of_each(fast.labels) == [1] * precise.count


def test_no_superpixel_crosses_a_gap_of_one_pixel():
    mask = np.ones((100, 100), bool)
    mask[:, 41] = mask[71, :30] = False
    labels = ns.segment(np.zeros(mask.shape), replace(FAST, count=9), mask=mask).labels
    assert pieces_of_each(labels) == [1] * 9


def test_an_edge_at_an_odd_column_is_found_to_the_pixel():
    image = np.full((120, 120), 60, np.uint8)
    image[:, 57:] = 200
    labels = ns.segment(image, replace(FAST, count=40)).labels
    assert not {*labels[:, :57].flat} & {*labels[:, 57:].flat}


@pytest.mark.parametrize("shape", [(150, 160), (40, 24, 25)])
def test_any_threads_give_the_same_labels(shape, many_threads, monkeypatch):
    monkeypatch.setattr("normscope.kernels.cpu.merge.sweeps._LEAST_BAND", 1000)
    noise = np.random.default_rng(0).normal(size=shape)
    found = []
    for threads in 1, 2, 4:
        many_threads(threads)
        found.append(ns.segment(noise, replace(FAST, count=20), channel_axis=None).labels)
    assert all(np.array_equal(each, found[0]) for each in found)
    assert pieces_of_each(found[0]) == [1] * 20
