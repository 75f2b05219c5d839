"""Labels lie on their scan, and masks are laid on it. nibabel and SimpleITK say what is right."""

import struct
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

import normscope as ns
from scans import AFFINE, ct, labels_by_script, labels_file, write_dicom, write_nifti, write_series

nibabel = pytest.importorskip("nibabel")
pytestmark = pytest.mark.usefixtures("in_an_empty_folder")
MARK = 999
WEDGE = np.zeros((12, 36, 40), bool)
WEDGE[2:7, 3:11, 20:37] = WEDGE[2, 3:30, 20] = True
"""A shape that no flip or swap of axes leaves as it is."""
MARKED = np.where(WEDGE, MARK, ct()).astype(np.int16)
ORIENTATIONS = {
    "axial": [1, 0, 0, 0, 1, 0],
    "sagittal": [0, 1, 0, 0, 0, -1],
    "oblique": [0.6, 0.8, 0, 0, 0, -1],
}


@pytest.fixture
def itk():
    return pytest.importorskip("SimpleITK")


def series_in(itk, folder="head"):
    return itk.ReadImage(itk.ImageSeriesReader.GetGDCMSeriesFileNames(folder))


def assert_lies_on(itk, path, scan):

    labels = itk.ReadImage(str(path))
    for part in "Size", "Origin", "Spacing", "Direction":
        got, right = (getattr(each, f"Get{part}")() for each in (labels, scan))
        np.testing.assert_allclose(got, right, atol=1e-4, err_msg=part)
    is_outside = itk.GetArrayFromImage(labels) < 0
    is_marked = itk.GetArrayFromImage(scan) == MARK
    assert is_marked.any()
    np.testing.assert_array_equal(is_outside, is_marked)


@pytest.mark.parametrize("orientation", ORIENTATIONS.values(), ids=ORIENTATIONS)
def test_the_labels_of_a_series_and_of_a_slice_share_its_grid_in_itk(itk, orientation):
    write_series(Path("head"), MARKED, orientation=orientation)
    scan = series_in(itk)
    np.testing.assert_array_equal(ns.load("head"), MARKED)
    assert_lies_on(itk, labels_file("head", "nii.gz", no_data=MARK), scan)
    assert_lies_on(itk, labels_file("head", "nii", no_data=MARK, slice=4), scan[:, :, 4:5])


def test_the_labels_of_a_slice_of_a_nifti_and_of_a_radiograph_share_its_grid_in_itk(itk):
    write_nifti("scan.nii", MARKED)
    written = labels_file("scan.nii", "nii", no_data=MARK, slice=3)
    assert_lies_on(itk, written, itk.ReadImage("scan.nii")[3:4])
    write_dicom("film.dcm", MARKED[2], PixelSpacing=[0.2, 0.3])
    written = labels_file("film.dcm", "nii", no_data=MARK)
    labels = itk.ReadImage(str(written))
    assert labels.GetDirection() == itk.ReadImage("film.dcm").GetDirection()
    np.testing.assert_allclose(labels.GetSpacing()[:2], (0.3, 0.2))
    np.testing.assert_array_equal(itk.GetArrayFromImage(labels)[0] < 0, WEDGE[2])


def test_a_tilted_series_keeps_its_shear_for_nibabel_and_its_grid_for_itk(itk):
    tilted = [1, 0, 0, 0, 0.96, -0.28]
    write_series(Path("head"), MARKED, orientation=tilted, step=[0, 0, 3])
    written = labels_file("head", "nii", no_data=MARK)
    left_back_top = np.array([-10 + 4 * 0.5, -20 + 5 * 0.8 * 0.96, 100 + 2 * 3 - 5 * 0.8 * 0.28])
    place = nibabel.load(written).affine[:3] @ [4, 5, 2, 1]
    np.testing.assert_allclose(place, left_back_top * [-1, -1, 1], atol=1e-4)
    assert_lies_on(itk, written, series_in(itk))


def test_a_resized_slice_covers_the_same_part_of_the_patient():
    write_nifti("scan.nii", MARKED)
    labels = nibabel.load(labels_file("scan.nii", "nii", slice=3, size=10))
    for own, original in ([0, -0.5, -0.5], [3, -0.5, -0.5]), ([0, 9.5, 9.5], [3, 35.5, 39.5]):
        np.testing.assert_allclose(labels.affine @ [*own, 1], AFFINE @ [*original, 1], atol=1e-4)


@pytest.mark.parametrize(("qform_code", "sform_code"), [(1, 4), (2, 0), (0, 3), (0, 0)])
def test_labels_keep_both_forms_of_a_nifti(qform_code, sform_code):
    scan = nibabel.Nifti1Image(MARKED, None)
    scan.set_qform(AFFINE, qform_code)
    scan.set_sform(AFFINE + 0.25 * np.eye(4, k=1) * [1, 1, 1, 9], sform_code)
    nibabel.save(scan, "scan.nii")
    labels = nibabel.load(labels_file("scan.nii", "nii"))
    scan = nibabel.load("scan.nii")
    for form in "get_qform", "get_sform":
        (got, code), (right, own) = (getattr(each, form)(coded=True) for each in (labels, scan))
        assert code == own
        np.testing.assert_allclose(got if code else 0, right if own else 0, atol=1e-5)
    np.testing.assert_allclose(labels.affine, scan.affine, atol=1e-5)


@pytest.mark.parametrize(("offset", "value"), [(76, 0), (84, -1), (88, 0)])
def test_a_header_that_nibabel_mends_opens_and_keeps_nibabels_place(offset, value):
    scan = nibabel.Nifti1Image(MARKED, None)
    scan.set_qform(AFFINE, 1)
    stored = bytearray(scan.to_bytes())
    struct.pack_into("=f", stored, offset, value)
    Path("scan.nii").write_bytes(stored)
    labels = nibabel.load(labels_file("scan.nii", "nii"))
    np.testing.assert_allclose(labels.affine, nibabel.load("scan.nii").affine, atol=1e-5)


@pytest.mark.parametrize("order", ["LPS", "RAS", "SLA", "AIR"])
@pytest.mark.parametrize("number", [None, 2])
def test_a_mask_is_turned_by_its_affine_in_a_run_and_in_a_script(itk, order, number):
    write_series(Path("head"), MARKED)
    itk.WriteImage(itk.DICOMOrient(series_in(itk) != MARK, order), "mask.nii.gz")
    labels = np.load(labels_file("head", mask="mask.nii.gz", slice=number))
    np.testing.assert_array_equal(labels < 0, WEDGE if number is None else WEDGE[number])
    np.testing.assert_array_equal(labels_by_script("head", "mask.nii.gz", slice=number), labels)


def test_a_truth_is_turned_by_its_affine():
    for folder in "scans", "truths":
        Path(folder).mkdir()
    write_nifti("scans/a.nii", MARKED)
    truth = nibabel.Nifti1Image(np.uint8(WEDGE), AFFINE)
    settings = ns.Superpixels(method="merge", count=30)
    scores = []
    for image in truth, truth.as_reoriented([[2, -1], [0, 1], [1, -1]]):
        nibabel.save(image, "truths/a.nii")
        scores.append(ns.evaluate("scans", "truths", settings).means["boundary_recall"])
    assert scores[0] == scores[1] > 0.9


@pytest.mark.parametrize("shift", [0.5, 1, 400])
def test_a_mask_that_is_shifted_is_refused(shift):
    write_nifti("scan.nii", MARKED)
    write_nifti("mask.nii", np.uint8(WEDGE), AFFINE + shift * np.eye(4, k=3))
    with pytest.raises(ns.InputError, match="another affine"):
        labels_file("scan.nii", mask="mask.nii")


@pytest.mark.parametrize("name", ["film.dcm", "film.png"])
def test_a_nifti_mask_of_a_square_picture_is_itks_or_is_refused(itk, name):
    outside = WEDGE[2, :, 4:]
    pixels = np.where(outside, 250, ct()[0, :, 4:] % 200).astype(np.uint8)
    write_dicom("film.dcm", pixels)
    Image.fromarray(pixels).save("film.png")
    itk.WriteImage(itk.ReadImage(name) != 250, "mask.nii")
    np.testing.assert_array_equal(np.load(labels_file(name, mask="mask.nii")) < 0, outside)
    write_nifti("mask.nii", np.uint8(~outside), np.eye(4))
    with pytest.raises(ns.InputError, match="either its rows or its columns first"):
        labels_file(name, mask="mask.nii")


def test_slices_that_drift_off_an_even_grid_are_refused():
    write_series(Path("head"), np.tile(MARKED[:, :8, :8], (5, 1, 1)), growth=0.002)
    with pytest.raises(ns.InputError, match="off an even grid"):
        ns.load("head")


@pytest.mark.parametrize(
    ("noted", "spacing"),
    [
        ({"unit": "micron", "spacing": 750, "zunit": "nm"}, (0.75, 0.25, 0.5)),
        ({"unit": "\\u00B5m", "spacing": 2, "yunit": "mm"}, (2, 250, 0.5)),
        ({"unit": "um"}, (1, 0.25, 0.5)),
        ({"unit": "um", "spacing": 2, "zunit": "steps"}, None),
        ({}, None),
    ],
)
def test_imagej_has_a_unit_for_each_axis_and_omits_a_spacing_of_1(noted, spacing):
    metadata = {"axes": "ZYX"} | noted
    tifffile.imwrite("a.tif", MARKED, imagej=True, resolution=(2, 4), metadata=metadata)
    assert ns.load_spacing("a.tif") == spacing


def ome(axes, depth=3, unit="µm"):
    sizes = {"PhysicalSizeZ": depth, "PhysicalSizeZUnit": unit, "PhysicalSizeY": 1}
    return {"metadata": {"axes": axes, "PhysicalSizeX": 1} | sizes, "photometric": "minisblack"}


def test_each_image_of_an_ome_tiff_has_its_own_spacing_and_unit():
    with tifffile.TiffWriter("a.ome.tif") as file:
        file.write(MARKED, **ome("ZYX"))
        file.write(MARKED[:5], **ome("ZYX", 5000, "Å"))
    assert [ns.load_spacing("a.ome.tif", f"page {n}")[0] for n in (1, 2)] == [3, 0.5]


@pytest.mark.parametrize("axes", ["CZYX", "ZCYX", "TCZYX", "TZCYX"])
def test_the_axes_of_an_ome_tiff_are_taken_by_their_names(axes):
    film = np.random.default_rng(0).integers(0, 255, (2, 3, 6, 14, 18), np.uint8)
    moment = 1 if "T" in axes else None
    stored = np.einsum(f"TCZYX->{axes}", film if moment else film[1:])
    tifffile.imwrite("a.ome.tif", stored.astype(np.uint8), **ome(axes))
    settings = ns.Superpixels(method="merge", count=20)
    right = ns.segment(film[1], settings, channel_axis=0, spacing=(3, 1, 1)).labels
    np.testing.assert_array_equal(ns.load("a.ome.tif"), stored)
    np.testing.assert_array_equal(np.load(labels_file("a.ome.tif", slice=moment)), right)
    np.testing.assert_array_equal(labels_by_script("a.ome.tif", slice=moment), right)


def test_a_film_of_volumes_needs_a_moment():
    tifffile.imwrite("a.ome.tif", np.stack([MARKED] * 5), **ome("TZYX"))
    with pytest.raises(ns.InputError, match="film of 5 volumes; choose a moment"):
        labels_file("a.ome.tif", volume=True)
    assert np.load(labels_file("a.ome.tif", slice=4)).shape == MARKED.shape
