"""NIfTI, DICOM and TIFF stacks in, and labels out where they belong."""

from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile

import normscope as ns
from scans import AFFINE, ball, ct, write_dicom, write_nifti, write_series

nibabel = pytest.importorskip("nibabel")
pydicom = pytest.importorskip("pydicom")
MERGE = ns.Superpixels(method="merge", count=30)
CT = ct()


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(path, **options):
    (outcome,) = ns.segment_files(path, "out", MERGE, **options)
    return outcome


@pytest.mark.parametrize("name", ["anatomical.nii", "example4d.nii.gz", "example_nifti2.nii.gz"])
def test_real_nifti_files_have_nibabels_values_and_spacing(name):
    path = Path(nibabel.__file__).parent / "tests/data" / name
    image = nibabel.load(path)
    np.testing.assert_allclose(ns.load(path), image.get_fdata())
    np.testing.assert_allclose(ns.load_spacing(path), image.header.get_zooms()[:3], rtol=1e-5)


def test_a_niftis_slope_is_applied():
    image = nibabel.Nifti1Image(CT, AFFINE)
    image.header.set_slope_inter(0.5, 3)
    nibabel.save(image, "a.nii")
    np.testing.assert_array_equal(ns.load("a.nii"), CT * 0.5 + 3)


def test_a_real_ct_slice_with_a_tiff_in_its_preamble_is_in_hounsfield_units():
    path = Path(pydicom.__file__).parent / "data/test_files/CT_small.dcm"
    file = pydicom.dcmread(path)
    np.testing.assert_array_equal(
        ns.load(path), pydicom.pixels.apply_rescale(file.pixel_array, file)
    )


def test_a_series_is_sorted_by_place_and_spaced_by_it_not_by_its_thickness():
    write_series(Path("head"), CT)
    Path("head/notes.txt").write_text("no image")
    np.testing.assert_array_equal(ns.load("head"), CT)
    assert ns.load_spacing("head") == (3, 0.8, 0.5)


def test_a_missing_or_cut_slice_is_refused():
    write_series(Path("gap"), CT, without=[4])
    with pytest.raises(ns.InputError, match="from 3 to 6 mm apart"):
        ns.load("gap")
    write_series(Path("cut"), CT)
    Path("cut/IM50").write_bytes(Path("cut/IM50").read_bytes()[:330])
    with pytest.raises(ns.InputError, match="cut short"):
        ns.load("cut")


def test_two_series_in_a_folder_are_chosen_by_name():
    write_series(Path("both"), CT)
    write_series(Path("both"), CT[:3], series="1.2.6")
    with pytest.raises(ns.InputError, match="series 1, series 2"):
        ns.load("both")
    np.testing.assert_array_equal(ns.load("both", "series 2"), CT[:3])


def test_a_series_over_the_limit_is_refused():
    write_series(Path("head"), CT)
    with pytest.raises(ns.InputError, match="over the limit"):
        ns.load("head", max_values=CT.size - 1)


def test_unrelated_dicom_files_are_images_of_their_own():
    Path("films").mkdir()
    for number in "12":
        write_dicom(f"films/{number}.dcm", CT[5], SeriesInstanceUID=f"1.{number}")
    assert [each.count for each in ns.segment_files("films", "out", MERGE)] == [30, 30]


@pytest.mark.parametrize(
    "options",
    [
        {"imagej": True, "resolution": (2, 4), "metadata": {"axes": "ZYX", "spacing": 3}},
        {
            "ome": True,
            "metadata": {"axes": "ZYX", "PhysicalSizeZ": 3, "PhysicalSizeY": 0.25}
            | {"PhysicalSizeX": 500, "PhysicalSizeXUnit": "nm"},
        },
    ],
)
def test_a_tiff_stack_keeps_its_spacing_through_to_its_labels(options):
    tifffile.imwrite("cells.tif", CT, **options)
    assert ns.load_spacing("cells.tif") == (3, 0.25, 0.5)
    run("cells.tif", labels="tif")
    assert ns.load_spacing("out/cells.tif") == (3, 0.25, 0.5)
    expected = ns.segment(CT, MERGE, channel_axis=None, spacing=(3, 0.25, 0.5)).labels
    np.testing.assert_array_equal(tifffile.imread("out/cells.tif"), expected)


def test_nibabel_reads_labels_with_the_inputs_affine():
    write_nifti("scan.nii.gz", CT.T)
    assert run("scan.nii.gz", labels="nii.gz", start_label=1).count == 30
    written = nibabel.load("out/scan.nii.gz")
    np.testing.assert_array_equal(written.affine, AFFINE)
    expected = ns.segment(CT.T, MERGE, channel_axis=None, spacing=(1, 1, 3)).labels
    np.testing.assert_array_equal(written.dataobj, expected + 1)
    assert run("scan.nii.gz", labels="nii.gz", start_label=1).skipped


def test_labels_of_a_series_and_of_one_slice_lie_at_the_patients_coordinates():
    write_series(Path("head"), CT)
    right_front_top = [-(-10 + 4 * 0.5), -(-20 + 5 * 0.8), 100 + 2 * 3, 1]
    run("head", labels="nii")
    np.testing.assert_allclose(nibabel.load("out/head.nii").affine @ [4, 5, 2, 1], right_front_top)
    run("head", labels="nii", slice=2)
    np.testing.assert_allclose(nibabel.load("out/head.nii").affine @ [4, 5, 0, 1], right_front_top)


def test_series_within_a_folder_are_one_volume_each():
    Path("study").mkdir()
    for name in "ab":
        write_series(Path("study") / name, CT)
    outcomes = ns.segment_files("study", "out", MERGE, recursive=True)
    assert sorted((each.path.name, each.count) for each in outcomes) == [("a", 30), ("b", 30)]


def test_a_mask_must_lie_where_the_scan_does():
    write_nifti("scan.nii", CT.T)
    write_nifti("mask.nii", ball().T.astype(np.uint8))
    run("scan.nii", mask="mask.nii")
    np.testing.assert_array_equal(np.load("out/scan.npy") >= 0, ball().T)
    write_nifti("mask.nii", ball().T.astype(np.uint8), AFFINE * [-1, 1, 1, 1])
    assert "another affine" in run("scan.nii", mask="mask.nii").error


def test_a_folder_of_scans_is_scored_against_its_truths():
    for folder, values in ("scans", CT), ("truths", ball().astype(np.uint8)):
        Path(folder).mkdir()
        write_nifti(f"{folder}/a.nii.gz", values.T)
    assert ns.evaluate("scans", "truths", MERGE).means["asa"] > 0.995


def test_a_png_cannot_hold_a_volume():
    write_nifti("scan.nii", CT.T)
    assert "end the name in .npy, .tif or .nii.gz" in run("scan.nii", labels="png").error


@pytest.mark.parametrize(("start_label", "skew"), [(0, 0), (1, 2)])
def test_rasterio_reads_labels_at_the_inputs_place_on_the_map(start_label, skew):
    rasterio = pytest.importorskip("rasterio")
    bands = CT[3:8].astype(np.float32)
    bands[:, :6] = -9999
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, skew, 5e5, skew, -10, 46e5)}
    with rasterio.open(
        "scene.tif", "w", "GTiff", 40, 36, 5, dtype="float32", nodata=-9999, **place
    ) as file:
        file.write(bands)
    assert run("scene.tif", labels="tif", start_label=start_label).count == 30
    with rasterio.open("out/scene.tif") as file:
        assert (file.crs, file.transform) == (place["crs"], place["transform"])
        np.testing.assert_array_equal(file.read(1, masked=True).mask, bands[0] == -9999)


def test_a_slice_in_jpeg_ls_equals_its_plain_copy():
    folder = Path(pydicom.__file__).parent / "data/test_files"
    plain = pydicom.dcmread(folder / "MR_small.dcm").pixel_array
    np.testing.assert_array_equal(ns.load(folder / "MR_small_jpeg_ls_lossless.dcm"), plain)


def test_negative_values_survive_lossless_jpeg_of_twelve_bits():
    write_dicom("a.dcm", CT[5], BitsStored=12, HighBit=11)
    file = pydicom.dcmread("a.dcm")
    packed = imagecodecs.jpeg8_encode(
        CT[5].view(np.uint16) & 0xFFF, lossless=True, bitspersample=12
    )
    file.PixelData = pydicom.encaps.encapsulate([packed])
    file.file_meta.TransferSyntaxUID = pydicom.uid.JPEGLosslessSV1
    file.save_as("a.dcm")
    np.testing.assert_array_equal(ns.load("a.dcm"), CT[5])
