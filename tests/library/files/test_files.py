import json
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest

import normscope as ns
from normscope.files import contents
from sample_files import FLOATS


def test_a_file_gives_back_what_its_library_wrote(saved):
    path, array = saved
    expected = array.astype(np.float32) if array.dtype.type.__module__ == "ml_dtypes" else array
    np.testing.assert_array_equal(ns.load(path), expected, strict=True)
    assert [(entry.shape, entry.dtype) for entry in contents(path).values()] == [
        (array.shape, array.dtype.name)
    ]


def test_an_array_over_the_limit_is_refused_until_the_limit_is_raised(saved):
    path, array = saved
    with pytest.raises(ns.InputError, match="over the limit of 41 values"):
        ns.load(path, max_values=41)
    assert ns.load(path, max_values=array.size).shape == array.shape


def test_a_huge_container_is_listed_from_its_header_and_only_one_tensor_is_read(tmp_path):
    header = {
        "huge": {"dtype": "F32", "shape": [2**16, 2**15], "data_offsets": [8, 8 + 2**33]},
        "small": {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]},
    }
    text = json.dumps(header).encode()
    path = tmp_path / "model.safetensors"
    path.write_bytes(len(text).to_bytes(8, "little") + text + np.float32([1, 2]).tobytes())
    assert ns.load(path, "small").tolist() == [1, 2]
    with pytest.raises(ns.InputError, match="65536 x 32768 is over the limit"):
        ns.load(path, "huge")
    with pytest.raises(ns.InputError, match="choose one by name: huge, small"):
        ns.load(path)


def test_raw_dumps_need_a_shape_and_type_that_fit(tmp_path):
    path = tmp_path / "dump.bin"
    half = FLOATS.astype(ml_dtypes.bfloat16)
    half.tofile(path)
    np.testing.assert_array_equal(
        ns.load(path, shape=(-1, 7), dtype="bf16"), half.astype(np.float32)
    )
    for given, message in (
        ({}, "give its shape and type"),
        ({"shape": (6, 7)}, "both"),
        ({"shape": (6, 7), "dtype": "fp32"}, "84 bytes, but 6 x 7 of float32 takes 168"),
        ({"shape": (6, 7), "dtype": "wide"}, "not a type"),
    ):
        with pytest.raises(ns.InputError, match=message):
            ns.load(path, **given)


def test_what_is_not_there_is_named(tmp_path):
    with pytest.raises(ns.InputError, match=r"gone\.npy: no such file"):
        ns.load(tmp_path / "gone.npy")
    with pytest.raises(ns.InputError, match="directory"):
        ns.load(tmp_path)


@pytest.mark.parametrize("folder", ["files", "formats", "saved"])
def test_the_public_samples(shared, folder):
    check = subprocess.run(
        [sys.executable, shared / "files/check.py", shared / folder],
        capture_output=True,
        text=True,
        check=False,
    )
    assert check.returncode == 0, check.stdout


def test_public_samples_without_an_answer_open_too(shared):
    paths = [
        path
        for kind in ("exif/*.jpg", "pngsuite/*.png", "tiff/*.tiff")
        for path in (shared / "formats").glob(kind)
    ]
    images = {path.name: ns.load(path) for path in paths}
    upright = images["Landscape_1.jpg"].astype(int)
    assert all(np.abs(images[f"Landscape_{i}.jpg"] - upright).mean() < 15 for i in range(2, 9))
    assert images["minisblack-2c-8b-alpha.tiff"][..., 1].any()
    assert images["basn0g02.png"].max() == 255
