"""The values of DICOM files as archives hold them, and the files that must be refused."""

import threading
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

import normscope as ns
from data_sets import mosaic
from normscope.running.quiet import ignoring_warnings
from scans import MERGE, ball, ct, labels_by_script, labels_file, write_dicom, write_series

pydicom = pytest.importorskip("pydicom")
uid = pydicom.uid
pytestmark = pytest.mark.usefixtures("in_an_empty_folder")
SAMPLES = Path(pydicom.__file__).parent / "data/test_files"
RGB = mosaic(1)[0]
GREY = RGB[..., 0]


def compress(syntax, stream):
    file = pydicom.dcmread("a.dcm")
    file.PixelData = pydicom.encaps.encapsulate([bytes(stream)])
    file["PixelData"].VR = "OB"
    file.file_meta.TransferSyntaxUID = syntax
    file.save_as("a.dcm")


@pytest.mark.parametrize(
    "name", ["JPGExtended", "GDCMJ2K_TextGBR", "SC_rgb_jpeg_gdcm", "MR_small_jp2klossless"]
)
def test_real_compressed_files_have_the_values_that_itk_reads(name):
    itk = pytest.importorskip("SimpleITK")
    path = SAMPLES / f"{name}.dcm"
    np.testing.assert_array_equal(ns.load(path), itk.GetArrayFromImage(itk.ReadImage(path))[0])


@pytest.mark.parametrize(
    ("syntax", "encode"),
    [
        (uid.JPEGLSLossless, imagecodecs.jpegls_encode),
        (
            uid.JPEG2000Lossless,
            lambda x: imagecodecs.jpeg2k_encode(x, codecformat="j2k", mct=False),
        ),
        (
            uid.JPEGLosslessSV1,
            lambda x: imagecodecs.jpeg8_encode(x, lossless=True, colorspace="YCbCr"),
        ),
    ],
)
def test_ybr_comes_as_rgb_from_any_compression(syntax, encode):
    stored = np.asarray(Image.fromarray(RGB).convert("YCbCr"))
    write_dicom("a.dcm", stored, PhotometricInterpretation="YBR_FULL")
    compress(syntax, encode(stored))
    np.testing.assert_allclose(ns.load("a.dcm"), RGB, atol=3)


def test_a_modality_table_takes_the_place_of_the_slope():
    table = pydicom.Dataset()
    table.add_new("LUTDescriptor", "US", [256, 0, 16])
    table.add_new("LUTData", "US", list(range(60_000, 60_000 - 3 * 256, -3)))
    write_dicom("a.dcm", GREY, ModalityLUTSequence=[table])
    np.testing.assert_array_equal(ns.load("a.dcm"), 60_000 - 3 * GREY.astype(int))


@pytest.mark.parametrize(
    ("keyword", "bits"), [("FloatPixelData", 32), ("DoubleFloatPixelData", 64)]
)
def test_float_pixels(keyword, bits):
    values = (GREY / -3).astype(f"float{bits}")
    write_dicom("a.dcm", GREY, BitsAllocated=bits, **{keyword: values.tobytes()})
    file = pydicom.dcmread("a.dcm")
    del file.PixelData, file.PixelRepresentation, file.BitsStored, file.HighBit
    file.save_as("a.dcm")
    np.testing.assert_array_equal(ns.load("a.dcm"), values, strict=True)


@pytest.mark.parametrize("name", ["old.dcm", "IMG7"])
@pytest.mark.parametrize("is_implicit", [True, False])
def test_a_file_without_a_preamble_opens(name, is_implicit):
    write_dicom("a.dcm", ct()[5])
    file = pydicom.Dataset(pydicom.dcmread("a.dcm"))
    file.save_as(name, implicit_vr=is_implicit, little_endian=True)
    assert b"DICM" not in Path(name).read_bytes()
    np.testing.assert_array_equal(ns.load(name), ct()[5])


@pytest.mark.parametrize("limit", [None, -2990])
def test_padding_is_left_out_by_its_stored_value(limit):
    outside = ~ball(radius=17)[5]
    fill = np.where(np.indices(outside.shape)[0] % 2, -3000, limit or -3000)
    write_dicom("a.dcm", np.where(outside, fill, ct()[5]).astype("i2"), RescaleIntercept=-1000)
    file = pydicom.dcmread("a.dcm")
    file.add_new("PixelPaddingValue", "US", 65536 - 3000)  # As some scanners write it.
    if limit:
        file.add_new("PixelPaddingRangeLimit", "SS", limit)
    file.save_as("a.dcm")
    labels = np.load(labels_file("a.dcm"))
    np.testing.assert_array_equal(labels < 0, outside)
    np.testing.assert_array_equal(labels_by_script("a.dcm"), labels)
    assert ns.load("a.dcm").min() == -4000


@pytest.mark.parametrize("size", [0, 32])
def test_monochrome1_turns_the_pictures_but_not_the_values_or_the_labels(size):
    for number in "12":
        write_dicom(f"{number}.dcm", GREY, PhotometricInterpretation=f"MONOCHROME{number}")
    np.testing.assert_array_equal(ns.load("1.dcm"), GREY)
    np.testing.assert_array_equal(*(np.load(labels_file(f"{n}.dcm", size=size)) for n in "12"))
    for kind in "mean", "border":
        negative, plain = (ns.load(f"out/{kind}_{number}.png") for number in "12")
        is_grey = plain[..., 0] != 255
        np.testing.assert_array_equal(negative[is_grey], 255 - plain[is_grey])


def test_each_radiograph_of_a_folder_gets_labels_whatever_its_name():
    Path("films").mkdir()
    names = ["1.2.840.55", "1.2.840.56", "CR", "IM.007"]
    for number, name in enumerate(names):
        write_dicom(f"films/{name}", GREY, SeriesInstanceUID=f"1.{number}")
    Path("films/DICOMDIR").write_bytes((SAMPLES / "dicomdirtests/DICOMDIR").read_bytes())
    Path("films/README").write_text("four films")
    assert [each.error for each in ns.segment_files("films", "out", MERGE)] == [None] * 4
    assert sorted(path.stem for path in Path("out").glob("*.npy")) == names


@pytest.mark.parametrize("left", [b"", bytes(100), bytes(5000)])
def test_a_series_does_not_lose_an_end_whose_file_is_empty(left):
    write_series(Path("head"), ct())
    Path("head/_SUCCESS").touch()
    last = max(Path("head").glob("IM*"), key=lambda p: pydicom.dcmread(p).ImagePositionPatient[2])
    assert len(ns.load("head")) == 12
    last.write_bytes(left)
    with pytest.raises(ns.InputError, match=f"{last.name} is named like a slice"):
        ns.load("head")


@pytest.mark.parametrize(
    "syntax", [None, uid.RLELossless, uid.JPEGBaseline8Bit, uid.JPEGLSLossless, uid.JPEG2000]
)
def test_a_tiny_file_that_claims_a_huge_image_is_refused_before_room_is_made(syntax):
    write_dicom("a.dcm", GREY[:8, :8], Rows=30_000, Columns=30_000)
    if syntax:
        compress(syntax, bytes(200))
    tracemalloc.start()
    try:
        with pytest.raises(ns.InputError, match="cannot hold the 900,000,000 pixels"):
            ns.load("a.dcm")
        assert tracemalloc.get_traced_memory()[1] < 1e8
    finally:
        tracemalloc.stop()


def write_video():
    write_dicom("a.dcm", GREY)
    compress(uid.MPEG4HP41, bytes(100))
    return "a.dcm"


def write_rare_tiff():
    tifffile.imwrite("a.tif", GREY)
    with tifffile.TiffFile("a.tif", mode="r+") as file:
        file.pages.first.tags["Compression"].overwrite(tifffile.COMPRESSION.JBIG)
    return "a.tif"


def write_binary_nifti():
    nibabel = pytest.importorskip("nibabel")
    stored = bytearray(nibabel.Nifti1Image(GREY, np.eye(4)).to_bytes())
    stored[70:74] = np.int16([1, 1]).tobytes()
    Path("a.nii").write_bytes(stored)
    return "a.nii"


@pytest.mark.parametrize("write", [write_video, write_rare_tiff, write_binary_nifti])
def test_a_valid_file_that_cannot_be_decoded_is_not_called_damaged(write):
    with pytest.raises(ns.InputError, match="uses a feature that cannot be read") as refused:
        ns.load(write())
    assert "damaged" not in str(refused.value)


def test_reading_in_threads_leaves_the_warning_filters_alone():
    write_series(Path("head"), ct())
    ns.load("head")
    before = list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        assert all(np.array_equal(each, ct()) for each in pool.map(ns.load, ["head"] * 12))
    assert warnings.filters == before


def test_a_quiet_thread_hides_only_its_own_warnings(recwarn):
    with ignoring_warnings():
        warnings.warn("of the quiet thread", stacklevel=1)
        other = threading.Thread(target=warnings.warn, args=["of another thread"])
        other.start()
        other.join()
    warnings.warn("afterwards", stacklevel=1)
    assert [str(each.message) for each in recwarn] == ["of another thread", "afterwards"]
