"""Superpixels as GeoJSON."""

import json
from collections import Counter
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

import normscope as ns
from data_sets import mosaic
from exports import drawn_by_rasterio, features_in
from normscope.files.geometry import Geometry
from normscope.files.polygons import geojson_bytes

rasterio = pytest.importorskip("rasterio")
pytestmark = pytest.mark.usefixtures("in_an_empty_folder")
IMAGE = mosaic(3)[0]
SETTINGS = ns.Superpixels(method="merge", count=30)
LABELS = ns.segment(IMAGE, SETTINGS).labels
TURNED = rasterio.Affine(29.5, 3.25, 431_000, 3.25, -29.5, 5_512_000)


def written(labels):
    data = geojson_bytes(labels, labels > 0, Geometry(), lambda label: {"label": label})
    Path("a.geojson").write_bytes(data)
    return [each["geometry"]["coordinates"] for each in features_in("a.geojson")]


def polygons_of_a_map(**place):
    with rasterio.open("map.tif", "w", "GTiff", 64, 48, 3, dtype="uint8", **place) as file:
        file.write(np.moveaxis(IMAGE, -1, 0))
    (outcome,) = ns.segment_files("map.tif", "out", SETTINGS, labels="geojson")
    assert outcome.error is None
    return json.loads(Path("out/map.geojson").read_text())


def edges_of(rings):
    return [frozenset(map(tuple, pair)) for ring in rings for pair in pairwise(ring)]


def test_a_hole_stays_a_hole_and_runs_the_other_way():
    labels = np.ones((3, 4), int)
    labels[1, 1] = 0
    ((outline, hole),) = written(labels)
    areas = [np.linalg.det([*pairwise(ring)]).sum() / 2 for ring in (outline, hole)]
    assert areas == pytest.approx([12, -1])
    assert {*map(tuple, hole)} == {(1, 1), (2, 1), (2, 2), (1, 2)}


@pytest.mark.parametrize("seed", range(8))
def test_noise_is_drawn_again_pixel_for_pixel(seed):
    rng = np.random.default_rng(seed)
    labels = rng.integers(0, 2 + seed % 3, rng.integers(1, 20, 2))
    written(labels)
    np.testing.assert_array_equal(drawn_by_rasterio("a.geojson", labels.shape), labels)


def test_neighbours_have_the_very_same_points_on_a_turned_map():
    features = polygons_of_a_map(crs="EPSG:32633", transform=TURNED)["features"]
    uses = Counter(edge for each in features for edge in edges_of(each["geometry"]["coordinates"]))
    unshared = [np.linalg.norm(np.subtract(*edge)) for edge, count in uses.items() if count != 2]
    assert sum(unshared) == pytest.approx(2 * (48 + 64) * np.hypot(29.5, 3.25))


@pytest.mark.parametrize(
    "crs", ["EPSG:32633", "EPSG:4326", "+proj=laea +lat_0=47.5 +lon_0=11.25 +datum=WGS84"]
)
def test_a_maps_polygons_lie_on_it_and_name_its_coordinates(crs):
    place = rasterio.Affine(0.01, 0, 11, 0, -0.01, 47)
    name = polygons_of_a_map(crs=crs, transform=place)["crs"]["properties"]["name"]
    drawn = drawn_by_rasterio("out/map.geojson", LABELS.shape, -1, transform=place)
    np.testing.assert_array_equal(drawn, LABELS)
    moved = rasterio.warp.transform(rasterio.CRS.from_user_input(name), crs, [11], [47])
    assert np.ravel(moved) == pytest.approx([11, 47])


def test_control_points_place_the_polygons_too():
    corners = (0, 0), (0, 64), (48, 0), (48, 64)
    points = [
        rasterio.control.GroundControlPoint(*at, *rasterio.transform.xy(TURNED, *at, offset="ul"))
        for at in corners
    ]
    assert "32633" in str(polygons_of_a_map(crs="EPSG:32633", gcps=points)["crs"])
    drawn = drawn_by_rasterio("out/map.geojson", LABELS.shape, -1, transform=TURNED)
    np.testing.assert_array_equal(drawn, LABELS)


def test_other_images_count_pixels_and_each_polygon_has_its_means():
    values = np.where(np.indices(LABELS.shape)[1, ..., None] < 5, np.nan, IMAGE)
    np.save("x.npy", values)
    ns.segment_files("x.npy", "out", SETTINGS, labels="geojson", start_label=1)
    labels = drawn_by_rasterio("out/x.geojson", LABELS.shape)
    np.testing.assert_array_equal(labels, ns.segment(values, SETTINGS).labels + 1)
    for each in (each["properties"] for each in features_in("out/x.geojson")):
        means = [each[f"mean_{band}"] for band in (1, 2, 3)]
        assert means == pytest.approx(IMAGE[labels == each["label"]].mean(axis=0))


def test_a_volume_is_refused_with_the_reason():
    np.save("x.npy", np.arange(1000.0).reshape(10, 10, 10))
    (outcome,) = ns.segment_files("x.npy", "out", SETTINGS, labels="geojson", volume=True)
    assert "only flat images" in outcome.error
