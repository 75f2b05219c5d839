"""Images, masks and ground truth are read as the people who saved them meant them."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

import normscope as ns
from data_sets import mosaic

MERGE = ns.Superpixels(method="merge", count=20)
IMAGE, TRUTH = mosaic(0)
DISC = np.hypot(*(np.indices(TRUTH.shape) - np.array([24, 32])[:, None, None])) < 20


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "images", "truths":
        Path(name).mkdir()


def labels_of_file(name, **options):
    (outcome,) = ns.segment_files([name], "out", MERGE, **options)
    if outcome.error:
        raise ns.InputError(outcome.error)
    return np.load(f"out/{Path(name).stem}.npy")


def with_palette(indices, colors):
    image = Image.fromarray(indices.astype(np.uint8), "P")
    image.putpalette(np.ravel(colors).tolist())
    return image


@pytest.mark.parametrize("factor", [1e-6, 0.1, 3, 255, 1e9])
@pytest.mark.parametrize("noise", [0, 0.01])
def test_scaling_a_float_image_keeps_its_labels(factor, noise):
    image = IMAGE / 255 + np.random.default_rng(0).normal(0, noise, IMAGE.shape)
    scaled = ns.segment(image * factor, MERGE)
    plain = ns.segment(image, MERGE)
    np.testing.assert_array_equal(scaled.labels, plain.labels)


def test_nan_and_a_geotiffs_no_data_value_are_left_out():
    holes = np.where(DISC, IMAGE[..., 0], np.nan).astype(np.float32)
    np.testing.assert_array_equal(ns.segment(holes, MERGE).labels >= 0, DISC)
    tag = [(42113, "s", 0, "-9999", True)]
    tifffile.imwrite("a.tif", np.nan_to_num(holes, nan=-9999), extratags=tag)
    np.testing.assert_array_equal(labels_of_file("a.tif") >= 0, DISC)


def test_a_fourth_channel_is_dropped_only_if_the_file_calls_it_alpha():
    four = np.dstack([np.full_like(IMAGE, 100), 255 * DISC]).astype(np.uint8)
    assert ns.score(ns.segment(four, MERGE).labels, four, DISC)["asa"] == 1
    Image.fromarray(four).save("a.png")
    np.testing.assert_array_equal(labels_of_file("a.png"), ns.segment(four[..., :3], MERGE).labels)


def test_a_doubtful_channel_axis_is_refused_and_a_stack_is_a_volume():
    with pytest.raises(ns.InputError, match="channel_axis"):
        ns.segment(np.zeros((8, 48, 64)))
    tifffile.imwrite("z.tif", np.moveaxis(IMAGE, 2, 0), imagej=True, metadata={"axes": "ZYX"})
    assert labels_of_file("z.tif").shape == (3, *IMAGE.shape[:2])


def test_specks_in_a_mask_do_not_use_up_the_count():
    mask = DISC.copy()
    mask[0, ::2] = True
    with pytest.warns(UserWarning, match="32 specks"):
        labels = ns.segment(IMAGE, MERGE, mask=mask).labels
    assert len(np.unique(labels[DISC])) == 20


def test_palette_and_jpeg_masks_mean_what_they_show():
    with_palette(DISC, [(68, 1, 84), (253, 231, 37)]).save("mask.png")
    Image.fromarray(DISC).convert("L").save("mask.jpg", quality=75)
    for name in "mask.png", "mask.jpg":
        np.testing.assert_array_equal(ns.segment(IMAGE, MERGE, mask=name).labels >= 0, DISC)


@pytest.mark.parametrize("void", [255, -1])
def test_void_pixels_of_a_truth_count_in_no_score(void):
    truth = TRUTH.astype(int)
    truth[::3, ::3] = void
    scores = ns.score(TRUTH, IMAGE, truth)
    assert (scores["asa"], scores["boundary_recall"]) == (1, 1)


def test_the_regions_of_a_palette_truth_are_its_indices():
    Image.fromarray(IMAGE).save("images/a.png")
    with_palette(TRUTH, [(9, 9, 9)] * 9).save("truths/a.png")
    expected = ns.score(ns.segment(IMAGE, MERGE).labels, IMAGE, TRUTH)["asa"]
    assert ns.evaluate("images", "truths", MERGE).means["asa"] == expected < 1


def test_a_turned_image_beside_an_untagged_truth_is_named():
    for name, orientation in ("a", 3), ("b", 1):
        exif = Image.Exif()
        exif[0x0112] = orientation
        Image.fromarray(IMAGE).save(f"images/{name}.jpg", exif=exif)
        Image.fromarray(TRUTH).save(f"truths/{name}.png")
    found = ns.evaluate("images", "truths", MERGE)
    assert (len(found.rows), "EXIF" in found.failures["a.jpg"]) == (1, True)


def test_the_covariance_is_that_of_the_pixels():
    segments = ns.segment(IMAGE, MERGE)
    positions = np.argwhere(segments.labels == 7)[:, ::-1]
    for statistics in segments.statistics, ns.superpixel_statistics(IMAGE, segments.labels, 9):
        np.testing.assert_allclose(statistics.covariance[7], np.cov(positions.T, bias=True))


@pytest.mark.parametrize(
    ("labels", "ignore", "is_void"),
    [
        ([0, 15, 255], None, True),
        ([90, 91, 255], None, True),
        ([0, 1, 65535], None, True),
        ([0, 128, 255], None, False),
        ([40, 90, 255], 255, True),
        ([40, 90, 255], -1, False),
    ],
)
def test_the_top_label_is_void_only_where_it_cannot_be_white(labels, ignore, is_void):
    truth = np.array([labels])
    one_superpixel = np.zeros((1, 3), int)
    asa = ns.score(one_superpixel, one_superpixel, truth, ignore=ignore)["asa"]
    assert asa == pytest.approx(1 / 2 if is_void else 1 / 3)


def test_a_255_that_may_be_white_is_refused_unless_it_is_a_place_in_a_palette():
    truth = np.uint8([40, 90, 255])[TRUTH % 3]
    Image.fromarray(IMAGE).save("images/a.png")
    Image.fromarray(truth).save("truths/a.png")
    with pytest.raises(ns.InputError, match="255 may be void or a white region; give ignore=255"):
        ns.evaluate("images", "truths", MERGE)
    right = ns.evaluate("images", "truths", MERGE, ignore=255).means["asa"]
    with_palette(truth, np.random.default_rng(0).integers(256, size=(256, 3))).save("truths/a.png")
    assert ns.evaluate("images", "truths", MERGE).means["asa"] == right
