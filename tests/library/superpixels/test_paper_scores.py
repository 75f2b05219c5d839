"""Precision, tolerance, ignored labels, standard errors; and bands that are weighed by noise."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage, stats

import normscope as ns
from data_sets import write_mosaics
from drawing import photograph
from normscope.superpixels.images.photo import read_photo

X = np.indices((10, 40))[1]


@pytest.mark.parametrize(("tolerance", "recall", "precision"), [(2, 0, 0), (3, 1, 0.5), (13, 1, 1)])
def test_two_borders_beside_one_true_border(tolerance, recall, precision):
    scores = ns.score(np.digitize(X, [13, 23]), X, X >= 10, tolerance=tolerance)
    assert (scores["boundary_recall"], scores["boundary_precision"]) == (recall, precision)
    assert scores["boundary_f_measure"] == pytest.approx(stats.hmean([recall, precision]))


@pytest.mark.parametrize("tolerance", [0, 1.5, 4.2])
def test_the_tolerance_is_a_distance_in_three_dimensions(tolerance):
    labels, truth = np.zeros((2, 16, 16, 16), int)
    labels[:5, :6, :7] = 1
    truth[:8, :8, :9] = 1

    def border(each):
        return sum(np.diff(each, axis=a, append=each.take([-1], a)) != 0 for a in range(3)) > 0

    near = ndimage.distance_transform_edt(~border(labels)) <= tolerance
    recall = ns.score(labels, truth, truth, tolerance=tolerance)["boundary_recall"]
    assert recall == near[border(truth)].mean()


def test_an_ignored_label_counts_in_no_score():
    labels = np.digitize(X, [10, 35])
    truth = np.digitize(X, [10, 30])
    scores = ns.score(labels, X, truth, ignore=2)
    assert [scores[name] for name in ("asa", "boundary_recall", "boundary_precision")] == [1, 1, 1]
    assert ns.score(labels, X, truth)["asa"] == 35 / 40


def test_a_tolerance_out_of_range_is_refused():
    with pytest.raises(ns.SettingsError, match="tolerance: must be at least 0"):
        ns.score(X, X, X, tolerance=-1)


def test_means_come_with_their_standard_errors(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_mosaics()
    found = ns.evaluate("images", "truths", ns.Superpixels(method="merge", count=5), tolerance=0)
    error = stats.sem([row["boundary_recall"] for row in found.rows])
    assert found.curves[0]["boundary_recall_se"] == pytest.approx(error)
    assert f"±{error:.4f}" in str(found)


def test_neither_a_mixing_of_bands_nor_a_band_of_noise_changes_the_colours_much():
    rng = np.random.default_rng(0)
    image = photograph()[:200, :240].astype(float)
    settings = replace(ns.Superpixels(), channels="bands", value_range=(-2000, 2000))
    mixed = np.dstack([image @ rng.dirichlet(np.ones(3), 3).T, rng.normal(0, 99, image.shape[:2])])
    plain, other = (read_photo(each, settings).colors.reshape(-1, 3).T for each in (image, mixed))
    assert all(abs(np.corrcoef(a, b)[0, 1]) > 0.99 for a, b in zip(plain, other, strict=True))
