import os

import numpy as np
import pytest
from PIL import Image

import normscope as ns
from normscope.files import isolation
from sample_files import FLOATS, KINDS, RGB
from systems import not_on_windows

NO_LENGTH = {"a.csv", "text.ppm"}
WITH_CHECKSUM = {"a.png", "deep.png", "a.npz", "a.pt", "packed.mat", "a.nii.gz"}


def array_or_none(path, data):
    path.write_bytes(data)
    try:
        return ns.load(path, max_values=10**6)
    except ns.InputError:
        return None


def is_right(result, array):
    return result is None or np.array_equal(result, array.astype(result.dtype))


@pytest.fixture(autouse=True)
def _little_patience(monkeypatch):
    monkeypatch.setattr(isolation, "PATIENCE", 8)


def test_a_file_that_is_cut_short_gives_the_right_array_or_an_input_error(saved):
    path, array = saved
    whole = path.read_bytes()
    rng = np.random.default_rng(0)
    lengths = [*rng.integers(len(whole), size=40), *range(len(whole) - 12, len(whole))]
    results = [array_or_none(path, whole[:length]) for length in lengths]
    assert sum(result is None for result in results) >= 20
    assert path.name in NO_LENGTH or all(is_right(result, array) for result in results)


def test_changed_bytes_never_crash_and_never_pass_a_checksum(saved):
    path, array = saved
    whole = path.read_bytes()
    rng = np.random.default_rng(0)
    for _ in range(90):
        damaged = bytearray(whole)
        for place in rng.integers(len(whole), size=rng.integers(1, 4)):
            damaged[place] = rng.integers(256)
        result = array_or_none(path, damaged)
        assert result is None or isinstance(result, np.ndarray)
        assert path.name not in WITH_CHECKSUM or is_right(result, array)


def test_a_jpeg_2000_that_ends_with_its_header_is_not_a_black_picture(tmp_path):
    Image.fromarray(RGB).save(path := tmp_path / "a.jp2")
    whole = path.read_bytes()
    assert array_or_none(path, whole[: whole.index(b"\xff\x90") + 2]) is None


def test_the_byte_that_crashes_scipy_is_an_input_error(tmp_path):
    KINDS["a.mat"][0](path := tmp_path / "a.mat", FLOATS)
    whole = path.read_bytes()
    type_of_values = whole.index(FLOATS.T.tobytes()) - 8
    assert array_or_none(path, whole[:type_of_values] + b"\0" + whole[type_of_values + 1 :]) is None
    np.testing.assert_array_equal(array_or_none(path, whole), FLOATS)


@not_on_windows("pipes among its files")
def test_a_decoder_that_hangs_is_given_up(tmp_path, monkeypatch):
    monkeypatch.setattr(isolation, "PATIENCE", 0.2)
    os.mkfifo(tmp_path / "never")
    with pytest.raises(ns.InputError, match="gave no answer"):
        isolation.isolated(open, tmp_path / "never")
