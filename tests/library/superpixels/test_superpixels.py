import runpy
import warnings
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import ndimage

import normscope as ns
from drawing import assert_same_result, draw_mask, draw_segmentation, photograph
from normscope.kernels.bass_model import SIMPLE
from normscope.superpixels.images import color
from normscope.superpixels.images.photo import read_photo
from normscope.superpixels.images.target import TargetImage
from normscope.superpixels.methods.reference import ReferenceSegmenter
from normscope.superpixels.methods.run import segment_on
from normscope.superpixels.methods.statistics import logarithm
from normscope.superpixels.methods.tiling import starting_tiling
from normscope.superpixels.scoring.truths import load_truths

CROP = photograph()[60:200, 100:260]


def pieces(labels):
    boxes = ndimage.find_objects(labels + 1)
    return [ndimage.label(labels[box] == label)[1] for label, box in enumerate(boxes)]


@pytest.mark.parametrize("seed", range(24))
def test_kernels_equal_their_twin_on_any_number_of_threads(seed, many_threads):
    image, settings = draw_segmentation(seed)
    many_threads(1 + seed % 4)
    mask = draw_mask(seed, image)
    ours = ns.segment(image, settings, mask=mask)
    twin = segment_on(
        read_photo(image, mask=mask), settings, SimpleNamespace(segmenter=ReferenceSegmenter)
    )
    np.testing.assert_array_equal(ours.labels, twin.labels, strict=True)
    assert_same_result(ours.statistics, twin.statistics)
    assert pieces(ours.labels) == [1] * ours.count


def test_labels_do_not_depend_on_the_threads(many_threads):
    runs = []
    for count in 1, 2, 3, 8:
        many_threads(count)
        runs.append(ns.segment(photograph()).labels)
    assert all(np.array_equal(labels, runs[0]) for labels in runs)
    assert set(pieces(runs[0])) == {1}


@pytest.mark.parametrize("side", [3, 4.5, 12])
def test_superpixels_stay_in_one_piece_on_noise(side):
    noise = np.random.default_rng(0).integers(0, 256, (90, 70, 3), np.uint8)
    segments = ns.segment(noise, ns.Superpixels(side=side, beta=0, rounds=20))
    assert pieces(segments.labels) == [1] * segments.count


def test_no_superpixel_crosses_a_sharp_edge():
    y, x = np.mgrid[:80, :80]
    disc = np.hypot(x - 37, y - 42) < 25
    segments = ns.segment(disc.astype(np.uint8) * 200)
    assert not set(segments.labels[disc]) & set(segments.labels[~disc])


def test_flat_areas_merge_and_busy_ones_split():
    _, start = starting_tiling(CROP.shape[:2], 15, "hexagonal")
    busy = np.kron(np.random.default_rng(0).integers(0, 256, (20, 23, 3)), np.ones((7, 7, 1)))
    assert ns.segment(np.zeros_like(CROP)).count < start < ns.segment(busy[:, :160]).count


def test_priors_have_the_effect_that_their_help_promises():
    def run(**fields):
        segments = ns.segment(CROP, ns.Superpixels(**fields))
        return ns.score(segments.labels, CROP) | {"count": segments.count}

    usual = run()
    assert run(side=25)["count"] < usual["count"] < run(alpha=100)["count"]
    assert run(color_std=0.05)["compactness"] > usual["compactness"]
    assert run(beta=20)["contour_density"] < usual["contour_density"]


@pytest.mark.parametrize("count", [150, 600])
def test_a_count_is_met_and_its_side_gives_it_again(count):
    segments = ns.segment(photograph(), ns.Superpixels(count=count))
    assert segments.count == pytest.approx(count, rel=0.05)
    np.testing.assert_array_equal(
        ns.segment(photograph(), segments.settings).labels, segments.labels
    )


@pytest.mark.parametrize("count", [1, 10**6])
def test_a_count_out_of_reach_gives_the_nearest(count):
    with warnings.catch_warnings(action="ignore"):
        found = ns.segment(CROP[:30, :30], ns.Superpixels(count=count)).count
    assert found <= 4 if count == 1 else found >= 25


@pytest.mark.parametrize(
    "variant",
    [
        lambda x: x.astype(np.uint16) * 257,
        lambda x: (x.astype(np.uint16) * 257).astype(">u2"),
        lambda x: x / 255,
        lambda x: (x / 255).astype(np.float32),
        lambda x: x.astype(np.float32),
        lambda x: x.astype(np.int64),
        lambda x: np.dstack([x, np.full_like(x[..., 0], 255)]),
        np.asfortranarray,
    ],
)
def test_the_same_picture_gives_the_same_labels_however_it_is_stored(variant):
    np.testing.assert_array_equal(ns.segment(variant(CROP)).labels, ns.segment(CROP).labels)


def test_grey_is_a_colour_image_with_equal_channels():
    grey = CROP[..., 1]
    for image in grey, grey[..., None], np.dstack([grey, np.full_like(grey, 255)]):
        np.testing.assert_array_equal(
            ns.segment(image).labels, ns.segment(np.dstack([grey] * 3)).labels
        )


def test_without_a_mask_nan_is_black_and_infinity_is_clipped():
    wild = CROP / 255
    tame = CROP.copy()
    wild[:9] = np.nan
    wild[-9:] = np.inf
    tame[:9] = 0
    tame[-9:] = 255
    with pytest.warns(UserWarning, match="NaN is taken for black"):
        np.testing.assert_array_equal(ns.segment(wild, mask="none").labels, ns.segment(tame).labels)


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (np.ones(9), "H x W"),
        (np.ones((2, 8, 8, 5)), "choose a slice"),
        (np.ones((0, 4)), "empty"),
        (np.ones((1, 70000)), "65,535"),
    ],
)
def test_what_is_no_image_is_refused(image, message):
    with pytest.raises(ns.InputError, match=message):
        ns.segment(image)


@pytest.mark.parametrize(
    "fields",
    [
        {"side": 2},
        {"color_std": 0},
        {"beta": -1},
        {"alpha": 0},
        {"count": 0},
        {"rounds": 1.5},
        {"tiling": "round"},
        {"method": "slic"},
        {"value_range": (5, 5)},
        {"value_range": "0"},
    ],
    ids=str,
)
def test_bad_priors_are_refused_by_name(fields):
    with pytest.raises(ns.SettingsError, match=f"^{next(iter(fields))}: "):
        ns.Superpixels(**fields)


def test_quantized_colours_are_cielab():
    lab = (
        color.quantized_lab(np.uint8([[[255, 255, 255], [255, 0, 0], [0, 0, 255], [0, 0, 0]]])) / 32
    )
    published = [[100, 0, 0], [53.24, 80.09, 67.20], [32.30, 79.19, -107.86], [0, 0, 0]]
    np.testing.assert_allclose(lab[0], published, atol=0.06)
    back = color.lab_to_srgb(color.quantized_lab(CROP) / 3200)
    assert np.abs(back.astype(int) - CROP).max() <= 1


@pytest.mark.parametrize(("shape", "side"), [((40, 57), 7.3), ((31, 29), 3), ((5, 90), 15)])
def test_hexagons_are_the_pixels_nearest_to_each_centre(shape, side):
    edge = side / np.sqrt(1.5 * np.sqrt(3))
    pitch = np.sqrt(3) * edge
    j, i = np.mgrid[: shape[0] // (1.5 * edge) + 2, : shape[1] // pitch + 1].reshape(2, -1)
    y, x = np.indices(shape)[..., None]
    distances = np.hypot(x - (i + 0.5 * (j % 2 == 0)) * pitch, y - 1.5 * edge * j)
    expected = np.unique(distances.argmin(-1), return_inverse=True)[1].reshape(shape)
    np.testing.assert_array_equal(starting_tiling(shape, side, "hexagonal")[0], expected)


def test_48_rings_are_simple():
    assert sum(SIMPLE) == 48


def test_our_logarithm_is_accurate():
    x = 10 ** np.random.default_rng(0).uniform(-30, 30, 1000)
    np.testing.assert_allclose(logarithm(x), np.log(x), rtol=1e-15, atol=1e-15)


def test_statistics_of_a_square():
    statistics = ns.superpixel_statistics(np.full((15, 15, 3), 0.25), np.zeros((15, 15), int), 225)
    np.testing.assert_allclose(statistics.fitted_covariance[0], 4.77903 * np.eye(2), atol=1e-5)
    assert statistics.log_det[0] == pytest.approx(3.12848, abs=1e-5)
    assert (statistics.count[0], *statistics.position_mean[0], *statistics.color_mean[0]) == (
        225,
        7,
        7,
        0.25,
        0.25,
        0.25,
    )


def test_statistics_follow_their_definition():
    rng = np.random.default_rng(0)
    lab = rng.random((30, 40, 3))
    labels = rng.choice([0, 1, 3], (30, 40))
    prior = np.array([5, 60.5, 1, 300])
    statistics = ns.superpixel_statistics(lab, labels, prior)
    assert statistics.count[2] == 0
    for k in 0, 1, 3:
        places = np.argwhere(labels == k)[:, ::-1]
        scatter = np.cov(places.T, bias=True) * len(places)
        covariance = (scatter + prior[k] ** 2 * np.eye(2)) / (len(places) + 50 * prior[k] - 3)
        np.testing.assert_allclose(statistics.color_mean[k], lab[labels == k].mean(0))
        np.testing.assert_allclose(statistics.position_mean[k], places.mean(0))
        np.testing.assert_allclose(statistics.fitted_covariance[k], covariance)
        np.testing.assert_allclose(statistics.inverse_covariance[k], np.linalg.inv(covariance))
        assert statistics.log_det[k] == pytest.approx(np.linalg.slogdet(covariance)[1])


def test_sums_of_far_pixels_do_not_overflow():
    width = 65_000
    statistics = ns.superpixel_statistics(np.zeros((8, width, 3)), np.zeros((8, width), int), 1)
    scatter = 8 * width * (width**2 - 1) / 12
    assert statistics.fitted_covariance[0, 0, 0] == pytest.approx((1 + scatter) / (8 * width + 47))


def test_scores_of_a_case_that_can_be_counted():
    labels = np.arange(2).repeat(10)[None].repeat(10, 0)
    truth = (np.arange(20) >= 14)[None].repeat(10, 0).astype(int)
    own = {"explained_variation": 1, "compactness": np.pi / 4, "contour_density": 0.05}
    own |= {"K": 2, "disconnected": 0, "pieces": 2}
    assert ns.score(labels, labels[..., None] * np.ones(3)) == pytest.approx(own)
    of_truth = {"boundary_recall": 0, "undersegmentation_error": 0.4, "asa": 0.8}
    of_truth |= {"boundary_precision": 0, "boundary_f_measure": 0}
    assert ns.score(labels, labels, truth) == pytest.approx(own | of_truth)


def test_negative_labels_count_in_no_score():
    rng = np.random.default_rng(0)
    labels, truth = (rng.integers(4, size=(6, 5)).repeat(3, 0).repeat(4, 1) for _ in range(2))
    image = rng.random(labels.shape)
    framed = np.pad(labels, 2, constant_values=-1), np.pad(image, 2, constant_values=np.nan)
    assert ns.score(*framed, np.pad(truth, 2)) == ns.score(labels, image, truth)


def test_ground_truth_reads_the_same_from_every_kind_of_file(tmp_path):
    from PIL import Image
    from scipy.io import savemat

    regions = np.arange(3).repeat(8).reshape(4, 6)
    np.save(tmp_path / "a.npy", 5 * regions + 1)
    np.savez(tmp_path / "b.npz", labels=[regions, regions])
    Image.fromarray(np.uint8([[0, 9, 0], [0, 9, 7], [200, 0, 0]])[regions]).save(tmp_path / "c.png")
    cells = np.array([[{"Segmentation": regions + 1, "Boundaries": regions > 0}] * 2])
    savemat(tmp_path / "d.mat", {"groundTruth": cells})
    for name, count in {"a.npy": 1, "b.npz": 2, "c.png": 1, "d.mat": 2}.items():
        np.testing.assert_array_equal(
            load_truths(tmp_path / name, TargetImage("a", (4, 6))), [regions] * count
        )
    with pytest.raises(ns.InputError, match="is 4 x 6, but the image is 9 x 9"):
        load_truths(tmp_path / "a.npy", TargetImage("a", (9, 9)))


@pytest.fixture(scope="module")
def judged(shared):
    """Score settings on a folder of BSDS500 with that set's own scorer."""
    judge = SimpleNamespace(**runpy.run_path(str(shared / "bsds500/score.py")))

    def each_score(folder, settings):
        found = []
        for name in judge.names(shared / folder):
            image, truths = judge.load(shared / folder, name)
            labels = ns.segment(image, settings).labels
            found.append(judge.score(labels, image, truths))
        scattered = (labels % 50) * 7 + 1000 * (image[..., 0] > 128)
        for each in labels, scattered:
            ours = ns.score(each, image, truths)
            theirs = judge.score(each, image, truths)
            assert {name: ours[name] for name in theirs} == pytest.approx(theirs)
        return found, judge.means(found)

    return each_score


def test_scores_on_the_published_images(judged):
    _, means = judged("bsds500/bass_published", ns.Superpixels(color_std=0.03))
    assert means["K"] == pytest.approx(396, rel=0.05)
    expected = {
        "boundary_recall": 0.843,
        "undersegmentation_error": 0.111,
        "explained_variation": 0.919,
        "contour_density": 0.145,
    }
    assert {key: means[key] for key in expected} == pytest.approx(expected, abs=0.005)


def test_the_smooth_preset_on_bsds500(judged):
    each, means = judged("bsds500", replace(ns.preset("superpixels-smooth"), count=600))
    assert all(abs(one["K"] - 600) <= 30 for one in each)
    assert means["disconnected"] == 0
    assert means["contour_density"] <= 0.185
    assert means["boundary_recall"] >= 0.90
    assert means["explained_variation"] >= 0.90
    assert means["undersegmentation_error"] <= 0.067


def test_the_precise_preset_on_bsds500(judged):
    each, means = judged("bsds500", replace(ns.preset("superpixels-precise"), count=600))
    assert {(one["K"], one["pieces"]) for one in each} == {(600, 600)}
    assert means["contour_density"] <= 0.175
    assert means["boundary_recall"] >= 0.925
    assert means["explained_variation"] >= 0.925
    assert means["undersegmentation_error"] <= 0.056
