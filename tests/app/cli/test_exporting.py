"""The labels of a session, exported without a window."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import normscope as ns
from data_sets import write_mosaics
from exports import drawn_by_rasterio, features_in, read_by_pycocotools
from normscope.files.overwriting import protecting
from normscope.loading.sources import Source
from normscope.superpixels.labelling.classes import LabelClass
from normscope.superpixels.strokes import strokes_that_give
from normscope_app.state.documents import save_session
from normscope_app.state.state import Folders, State
from normscope_app.state.strokes import Stroke
from normscope_resources import SAMPLES
from scans import AFFINE, ball, ct, write_nifti

rasterio = pytest.importorskip("rasterio")
STORED = Path(__file__).parents[1] / "state/stored"


def save(masks, slice=None, **fields):
    strokes = tuple(
        Stroke(Source.at(path), slice, mask.shape, *stroke)
        for path, mask in masks.items()
        for stroke in strokes_that_give(mask.astype(np.uint8))
    )
    with protecting([]):
        save_session(Path("s.json"), State(strokes=strokes, **fields))


@pytest.fixture
def masks(normscope):
    made = write_mosaics(["a", "deep/a", "blank", "untouched"])
    masks = {name: made[name][1] % 4 * 85 for name in ("a.png", "deep/a.png")}
    save(
        {f"images/{name}": mask for name, mask in masks.items()},
        data_set=Folders(Source.at("images"), recursive=True),
        classes=(LabelClass(85, "=1+1, “cell”", "#102030"),),
        done=(Source.at("images/blank.png"),),
    )
    return masks | {"blank.png": np.zeros((48, 64), np.uint8)}


def test_each_format_gives_the_masks_back(normscope, masks):
    assert normscope("export s.json -o out").out == "The labels of 3 images are in out.\n"
    of_coco, names = read_by_pycocotools("out/coco.json")
    assert (of_coco.keys(), names[85], names[255]) == (masks.keys(), "=1+1, “cell”", "Class 255")
    for name, mask in masks.items():
        polygons = Path("out/polygons", name).with_suffix(".geojson")
        np.testing.assert_array_equal(Image.open(f"out/masks/{name}"), mask)
        np.testing.assert_array_equal(drawn_by_rasterio(polygons, mask.shape), mask)
        np.testing.assert_array_equal(of_coco[name], mask)
    for_qupath = [
        each["properties"]["classification"] for each in features_in(polygons.with_stem("a"))
    ]
    assert {"name": "=1+1, “cell”", "color": [16, 32, 48]} in for_qupath
    with Path("out/classes.csv").open(encoding="utf-8", newline="") as file:
        assert ["85", "'=1+1, “cell”", "#102030"] in csv.reader(file)


@pytest.mark.usefixtures("masks")
def test_an_export_replaces_its_own_files_and_no_others(normscope):
    for _ in range(2):
        assert normscope("export s.json -o out --format masks").status == 0
    assert not Path("out/coco.json").exists()
    Path("out/masks/a.png").write_text("mended by hand")
    result = normscope("export s.json -o out")
    assert (result.status, "a.png would be overwritten" in result.err) == (1, True)
    assert Path("out/masks/a.png").read_text() == "mended by hand"
    assert "a.png" not in read_by_pycocotools("out/coco.json")[0]
    assert normscope("export s.json -o out --force").status == 0


def test_not_even_force_replaces_an_image(normscope):
    (image, truth), *_ = write_mosaics("a", images="masks").values()
    save({"masks/a.png": truth})
    assert "is an input" in normscope("export s.json -o . --force").err
    np.testing.assert_array_equal(Image.open("masks/a.png"), image)


@pytest.mark.usefixtures("masks")
def test_an_image_that_has_gone_or_changed_is_named_and_the_rest_go_on(normscope):
    Path("images/blank.png").unlink()
    Image.new("RGB", (5, 6)).save("images/a.png")
    result = normscope("export s.json -o out")
    assert (result.status, "blank.png" in result.err) == (1, True)
    assert "a.png: it was labelled as 48 x 64, but is now read as 6 x 5" in result.err
    assert [*read_by_pycocotools("out/coco.json")[0]] == ["deep/a.png"]


def test_images_of_one_stem_keep_their_own_files(normscope):
    (_, truth), *_ = write_mosaics("a").values()
    Image.open("images/a.png").save("images/a.bmp")
    save({"images/a.png": truth, "images/a.bmp": truth + 1})
    normscope("export s.json -o out")
    assert sorted(ns.load(each).min() for each in Path("out/masks").glob("*.png")) == [0, 1]


def test_masks_lie_on_their_scan_and_their_map(normscope):
    write_nifti("scan.nii.gz", ct().T)
    shutil.copy(SAMPLES["bahamas"].path, "map.tif")
    with rasterio.open("map.tif") as file:
        place = file.transform
        crs = file.crs
        land = file.read(1) > 60
    save({"scan.nii.gz": ball().T, "map.tif": land})
    assert "Volumes have only masks" in normscope("export s.json -o out").out
    scan = pytest.importorskip("nibabel").load("out/masks/scan.nii.gz")
    np.testing.assert_array_equal(scan.affine, AFFINE)
    np.testing.assert_array_equal(scan.dataobj, ball().T)
    with rasterio.open("out/masks/map.tif") as file:
        assert (file.transform, file.crs, (file.read(1) == land).all()) == (place, crs, True)
    drawn = drawn_by_rasterio("out/polygons/map.geojson", land.shape, transform=place)
    np.testing.assert_array_equal(drawn, land)


def test_the_mask_of_one_slice_lies_at_that_slice(normscope):
    write_nifti("scan.nii.gz", ct().T)
    save({"scan.nii.gz": ball().T[20]}, slice=20)
    normscope("export s.json -o out")
    mask = pytest.importorskip("nibabel").load("out/masks/scan_slice20.nii.gz")
    np.testing.assert_array_equal(mask.affine[:, 3], AFFINE @ [20, 0, 0, 1])


def test_the_labels_of_an_earlier_release_export_whole(normscope):
    normscope(f"export {STORED}/session-1-strokes.json -o out")
    right = np.zeros((300, 451))
    right[10:20, 30:70] = 3
    np.testing.assert_array_equal(Image.open("out/masks/chelsea.png"), right)


@pytest.mark.parametrize(
    ("file", "message"),
    [("settings-1", "holds only settings"), ("session-1", "no image has labels")],
)
def test_a_file_without_labels_says_so(normscope, file, message):
    result = normscope(f"export {STORED}/{file}.json")
    assert (result.status, message in result.err, Path("labels").exists()) == (2, True, False)
