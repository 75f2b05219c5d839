"""Masks, bands and ranges, by both methods."""

import warnings

import numpy as np
import pytest
from scipy import ndimage

import normscope as ns
from drawing import draw_mask, photograph

CROP = photograph("astronaut")[20:140, 150:290]
MASK = ndimage.median_filter(draw_mask(1, CROP), 3)
pytestmark = pytest.mark.filterwarnings("error::UserWarning", "ignore:each of 4 specks")


@pytest.fixture(params=["bass", "merge"])
def segment(request):
    def run(image, mask=None, channel_axis=-1, **fields):
        settings = ns.Superpixels(method=request.param, side=10, **fields)
        return ns.segment(image, settings, mask=mask, channel_axis=channel_axis)

    return run


def test_no_superpixel_crosses_a_mask_and_each_piece_gets_one(segment):
    segments = segment(CROP, MASK)
    labels = segments.labels
    np.testing.assert_array_equal(labels >= 0, MASK)
    assert {ndimage.label(labels == k)[1] for k in range(segments.count)} == {1}
    assert (segments.statistics.count.sum(), segments.edges.min()) == (MASK.sum(), 0)
    np.testing.assert_allclose(segments.pool(np.where(MASK, 3.0, np.nan)), 3)


def test_more_pieces_than_the_count_are_told():
    specks = np.indices((6, 6)).sum(0) % 2
    with pytest.warns(UserWarning, match="18 superpixels, not 2; the mask has so many pieces"):
        ns.segment(specks, ns.Superpixels(method="merge", count=2), mask=specks)


def test_what_lies_outside_counts_in_nothing_however_the_mask_is_given(segment):
    floats = CROP * 3.7 + 50
    outside = ~MASK[..., None].repeat(3, -1)
    expected = segment(floats, MASK).labels
    for image, mask in (
        (np.where(outside, -9999, floats), MASK * 255),
        (np.where(outside, np.nan, floats), "finite"),
        (np.where(outside, np.inf, floats), np.ones_like(MASK)),
        (np.ma.array(np.where(outside, 1e30, floats), mask=outside), None),
        (np.dstack([floats, MASK]), "alpha"),
    ):
        np.testing.assert_array_equal(segment(image, mask).labels, expected)


def test_a_given_range_is_black_and_white(segment):
    twelve_bits = CROP.astype(np.uint16) * 16
    np.testing.assert_array_equal(
        segment(twelve_bits, value_range=[0, 4080]).labels, segment(CROP).labels
    )


def with_a_stray(image):
    image = image.astype(np.float32)
    image[0, 0] = -9999
    return image


def in_bands(image, count=8):
    rng = np.random.default_rng(0)
    bands = image @ rng.dirichlet(np.ones(3) / 2, count).T
    return (bands + rng.normal(0, 2, bands.shape)) * rng.uniform(0.1, 100, count)


@pytest.mark.parametrize(
    "variant",
    [
        lambda x: x.astype(np.uint16) * 16,
        with_a_stray,
        in_bands,
        lambda x: with_a_stray(in_bands(x) / 100),
    ],
)
def test_borders_are_found_as_well_as_in_the_photograph(segment, variant):
    def explained(image):
        return ns.score(segment(image).labels, CROP)["explained_variation"]

    with warnings.catch_warnings(action="ignore"):  # A stray -9999 is pointed out.
        assert explained(variant(CROP)) > explained(CROP) - 0.02


def test_a_fourth_band_is_used(segment):
    y, x = np.indices((60, 60))
    disc = np.hypot(x - 27, y - 31) < 17
    image = np.dstack([*[np.full(disc.shape, 0.5)] * 3, disc])
    labels = segment(image).labels
    assert not set(labels[disc]) & set(labels[~disc])


def test_channels_may_come_first(segment):
    bands = in_bands(CROP)
    np.testing.assert_array_equal(
        segment(np.moveaxis(bands, 2, 0), channel_axis=0).labels, segment(bands).labels
    )


def test_much_no_data_without_a_mask_is_pointed_out(segment):
    with pytest.warns(UserWarning, match="-9999 lies far below"):
        segment(np.where(MASK[..., None], CROP.astype(int), -9999))


@pytest.mark.parametrize(
    ("mask", "message"),
    [(MASK.T, "mask is 140 x 120"), (MASK * 0, "no pixel is left"), ("nan", "no such file")],
)
def test_a_bad_mask_is_named(segment, mask, message):
    with pytest.raises(ValueError, match=message):
        segment(CROP, mask)


def test_what_is_outside_is_normalized_as_one_more_set(segment):
    output = ns.normalize(CROP, labels=segment(CROP, MASK).labels).output
    np.testing.assert_allclose([output[~MASK].mean(0), output[~MASK].std(0) - 1], 0, atol=1e-4)
