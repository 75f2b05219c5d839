"""Maps keep their place and their gaps. GDAL, through rasterio, says what is right."""

import sys
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

import normscope as ns
from data_sets import mosaic
from scans import labels_by_script, labels_file
from systems import IS_WINDOWS

rasterio = pytest.importorskip("rasterio")
pytestmark = [
    pytest.mark.usefixtures("in_an_empty_folder"),
    pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning"),
]
IMAGE, TRUTH = mosaic(3)
GREY = IMAGE[..., 1]
LAKE = np.hypot(*(np.indices(TRUTH.shape) - 14)) < 11
UTM = {"crs": "EPSG:25832", "transform": rasterio.Affine(20, 0, 690_000, 0, -20, 5_330_000)}


def write_map(path, pixels, driver="GTiff", then=lambda file: None, **options):
    bands = np.atleast_3d(pixels).transpose(2, 0, 1)
    count, height, width = bands.shape
    with rasterio.open(
        path, "w", driver, width, height, count, dtype=bands.dtype, **UTM | options
    ) as file:
        file.write(bands)
        then(file)


def write_jpeg_2000(path, pixels):
    with rasterio.Env(GDAL_PAM_ENABLED=False):
        write_map(path, pixels, "JP2OpenJPEG", reversible=True, quality=100)


def write_with_world_file(path, ending):
    Image.fromarray(IMAGE).save(path)
    Path(path).with_suffix(ending).write_text("2\n0.5\n0.5\n-2\n1000\n9000\n")


PLACED = {
    "a.tif": lambda path: write_map(path, IMAGE),
    "odd name #1!.tif" if IS_WINDOWS else "odd name #1?!.tif": lambda path: write_map(path, GREY),
    "a.jp2": lambda path: write_jpeg_2000(path, IMAGE),
    "b.tif": lambda path: write_with_world_file(path, ".tfw"),
    "c.tif": lambda path: write_with_world_file(path, ".TFW"),
    "a.png": lambda path: write_with_world_file(path, ".pgw"),
    "a.jpg": lambda path: write_with_world_file(path, ".wld"),
    "notes.png": lambda path: write_map(path, IMAGE, "PNG"),
}


@pytest.mark.parametrize("name", PLACED)
@pytest.mark.parametrize("size", [0, 32])
def test_labels_cover_the_ground_of_their_image(name, size):
    PLACED[name](name)
    written = labels_file(name, "tif", size=size)
    with rasterio.open(Path(name).absolute()) as image, rasterio.open(written.absolute()) as labels:
        assert not image.transform.is_identity
        assert (labels.crs, labels.shape) == (image.crs, (size, size) if size else image.shape)
        for corner in np.array([[0, 0], [1, 0], [1, 1]]):
            got, right = (each.xy(*corner * each.shape, offset="ul") for each in (labels, image))
            np.testing.assert_allclose(got, right, rtol=1e-12)


def test_control_points_follow_a_resized_image():
    places = [(0, 0, 11.0, 48.0), (48, 0, 11.1, 47.0), (24, 64, 12.0, 47.6)]
    points = [rasterio.control.GroundControlPoint(*each) for each in places]
    write_map("a.tif", GREY, crs="EPSG:4326", transform=None, gcps=points)
    with rasterio.open(labels_file("a.tif", "tif", size=16)) as labels:
        found, crs = labels.gcps
    assert crs == "EPSG:4326"
    expected = [(0, 0, 11), (16, 0, 11.1), (8, 16, 12)]
    np.testing.assert_allclose([(each.row, each.col, each.x) for each in found], expected)


def test_a_satellites_camera_model_follows_a_resized_image():
    one = [1] + [0] * 19
    zeros = [0] * 17
    camera = rasterio.rpc.RPC(
        *(0, 100, 48, 0.1, one, [0, 0, -1, *zeros], 24, 24),
        *(11, 0.1, one, [0, 1, 0, *zeros], 32, 32),
    )
    write_map("a.tif", GREY, crs=None, transform=None, rpcs=camera)
    with rasterio.open(labels_file("a.tif", "tif", size=16)) as labels:
        got = rasterio.transform.RPCTransformer(labels.rpcs).xy(4, 12, offset="ul")
    right = rasterio.transform.RPCTransformer(camera).xy(12, 48, offset="ul")
    np.testing.assert_allclose(got, right, atol=1e-6)


def write_masked(path, driver="GTiff", is_internal=True, **options):
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=is_internal):
        write_map(path, IMAGE, driver, lambda file: file.write_mask(~LAKE), **options)


def write_classes(path):
    def paint(file):
        file.write_colormap(1, {n: (25 * n, 90, 250 - 20 * n) for n in range(10)})

    write_map(path, np.where(LAKE, 9, TRUTH), then=paint, nodata=9, photometric="palette")


def write_lowest(path, noted):
    heights = np.where(LAKE, np.finfo("f4").min, GREY).astype("f4")
    tifffile.imwrite(path, heights, extratags=[(42113, "s", 0, noted, True)])


WITH_A_GAP = {
    "mask band": write_masked,
    "mask beside": lambda path: write_masked(path, is_internal=False),
    "cloud-optimized": lambda path: write_masked(path, "COG", overview_count=1),
    "alpha": lambda path: write_map(path, np.dstack([IMAGE, ~LAKE * np.uint8(255)])),
    "palette": write_classes,
    "zero": lambda path: write_map(path, IMAGE * ~LAKE[..., None], nodata=0),
    "lerc": lambda path: write_map(path, np.where(LAKE, np.nan, GREY / 3), compress="lerc"),
    "six digits": lambda path: write_lowest(path, "-3.40282e+38"),
    "twelve digits": lambda path: write_lowest(path, "-3.40282346639e+038"),
}


@pytest.mark.parametrize("kind", WITH_A_GAP)
def test_pixels_without_data_are_left_out_by_a_run_a_script_and_load(kind):
    WITH_A_GAP[kind]("a.tif")
    labels = np.load(labels_file("a.tif"))
    np.testing.assert_array_equal(labels < 0, LAKE)
    np.testing.assert_array_equal(labels_by_script("a.tif"), labels)
    loaded = np.ma.masked_invalid(ns.load("a.tif", masked=True))
    np.testing.assert_array_equal(np.atleast_3d(loaded.mask).all(-1), LAKE)
    assert type(ns.load("a.tif")) is np.ndarray
    assert np.load(labels_file("a.tif", mask="none")).min() == 0


@pytest.mark.parametrize("bands", [1, 2, 3, 7])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("has_place", [False, True])
def test_a_jpeg_2000_of_any_bands_has_its_values(bands, dtype, has_place):
    values = np.random.default_rng(0).integers(0, np.iinfo(dtype).max, (48, 64, bands), dtype)
    if has_place:
        write_jpeg_2000("a.jp2", values)
    else:
        Path("a.jp2").write_bytes(
            imagecodecs.jpeg2k_encode(values, level=0, colorspace=imagecodecs.JPEG2K.CLRSPC.GRAY)
        )
    np.testing.assert_array_equal(ns.load("a.jp2"), values.squeeze(), strict=True)


def test_where_a_mask_or_a_truth_has_no_data_nothing_counts():
    for folder in "images", "truths":
        Path(folder).mkdir()
    write_map("images/a.tif", IMAGE)
    write_map("mask.tif", np.where(LAKE, 200, 1).astype("u1"), nodata=200)
    np.testing.assert_array_equal(np.load(labels_file("images/a.tif", mask="mask.tif")) < 0, LAKE)
    write_map("truths/a.tif", np.where(LAKE, 99, TRUTH).astype("u1"), nodata=99)
    settings = ns.Superpixels(method="merge", count=9)
    right = ns.score(
        ns.segment(IMAGE, settings).labels, IMAGE, np.where(LAKE, -1, TRUTH.astype(int))
    )
    assert ns.evaluate("images", "truths", settings).means["asa"] == right["asa"]


@pytest.mark.parametrize(
    "elsewhere",
    [
        {"transform": rasterio.Affine(20, 0, 690_020, 0, -20, 5_330_000)},
        {"transform": rasterio.Affine(21, 0, 690_000, 0, -21, 5_330_000)},
        {"crs": "EPSG:25833"},
    ],
)
def test_a_mask_a_truth_or_labels_of_another_place_are_refused(elsewhere):
    for folder, place in ("images", {}), ("others", elsewhere):
        Path(folder).mkdir()
        write_map(f"{folder}/a.tif", TRUTH, **place)
    with pytest.raises(ns.InputError, match="another place on the map"):
        labels_file("images/a.tif", mask="others/a.tif")
    for options in {"truths": "others"}, {"truths": None, "labels": {"theirs": "others"}}:
        with pytest.raises(ns.InputError, match="another place on the map"):
            ns.evaluate("images", **options)


@pytest.mark.parametrize("alike", [{"crs": "EPSG:25832+7837"}, {"crs": None, "transform": None}])
def test_a_mask_of_the_same_ground_or_of_none_is_taken(alike):
    write_map("a.tif", IMAGE)
    write_map("mask.tif", np.uint8(~LAKE), **alike)
    np.testing.assert_array_equal(np.load(labels_file("a.tif", mask="mask.tif")) < 0, LAKE)


def test_a_changed_world_file_outdates_the_labels():
    write_with_world_file("a.png", ".pgw")
    labels_file("a.png", "tif")
    Path("a.pgw").write_text("3\n0\n0\n-3\n0\n0\n")
    with rasterio.open(labels_file("a.png", "tif")) as labels:
        assert labels.res == (3, 3)


def test_without_rasterio_a_plain_tiff_opens_and_a_map_asks_for_it(monkeypatch):
    write_map("map.tif", IMAGE)
    write_lowest("gaps.tif", "-9999")
    write_with_world_file("world.png", ".pgw")
    tifffile.imwrite("plain.tif", IMAGE)
    Path("plain.tif.aux.xml").write_text("<PAMDataset><Histograms/></PAMDataset>")
    monkeypatch.setitem(sys.modules, "rasterio", None)
    monkeypatch.delitem(sys.modules, "normscope.files.maps", raising=False)
    monkeypatch.delattr("normscope.files.maps", raising=False)
    np.testing.assert_array_equal(ns.load("plain.tif"), IMAGE)
    for name in "map.tif", "gaps.tif", "world.png":
        with pytest.raises(ns.InputError, match=r"needs rasterio.*\[files\]"):
            ns.load(name)


@pytest.mark.parametrize("ending", [".msk", ".ovr"])
def test_a_sidecar_that_could_name_other_files_is_not_opened(ending):
    write_map("a.tif", IMAGE)
    Path(f"a.tif{ending}").write_text('<VRTDataset rasterXSize="64" rasterYSize="48"/>')
    with pytest.raises(ns.InputError, match="is no TIFF"):
        ns.load("a.tif")


def test_a_map_that_is_cut_short_is_refused():
    write_map("a.tif", IMAGE)
    Path("a.tif").write_bytes(Path("a.tif").read_bytes()[:-2000])
    with pytest.raises(ns.InputError, match="cut short"):
        ns.load("a.tif")
