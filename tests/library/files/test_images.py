import numpy as np
import pytest
import tifffile
from PIL import Image

import normscope as ns
from normscope.files import contents
from sample_files import RGB


@pytest.mark.parametrize("orientation", range(1, 9))
def test_photographs_come_out_upright(tmp_path, orientation):
    from PIL import ImageOps

    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(RGB).save(tmp_path / "a.jpg", exif=exif)
    with Image.open(tmp_path / "a.jpg") as image:
        np.testing.assert_array_equal(ns.load(tmp_path / "a.jpg"), ImageOps.exif_transpose(image))


@pytest.mark.parametrize("compression", [None, "lzw"])
def test_a_ycbcr_tiff_is_a_colour_picture(tmp_path, compression):
    ycbcr = np.array(Image.fromarray(RGB).convert("YCbCr"))
    tifffile.imwrite(tmp_path / "a.tif", ycbcr, photometric="ycbcr", compression=compression)
    np.testing.assert_allclose(ns.load(tmp_path / "a.tif"), RGB, atol=3)


def test_a_jpeg_in_a_tiff_is_not_converted_twice(tmp_path):
    orange = np.full((16, 16, 3), (250, 120, 10), np.uint8)
    tifffile.imwrite(tmp_path / "a.tif", orange, compression="jpeg")
    np.testing.assert_allclose(ns.load(tmp_path / "a.tif"), orange, atol=3)


def test_the_further_frames_of_an_animation_are_said_to_be_left_out(tmp_path):
    Image.fromarray(RGB).save(
        tmp_path / "a.gif", append_images=[Image.fromarray(~RGB)], save_all=True
    )
    assert contents(tmp_path / "a.gif")[""].left_out == "the frames after the first"


def test_pillows_own_limit_is_neither_heeded_nor_changed(tmp_path, monkeypatch):
    Image.fromarray(RGB).save(tmp_path / "a.png")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 5)
    np.testing.assert_array_equal(ns.load(tmp_path / "a.png"), RGB)
    assert Image.MAX_IMAGE_PIXELS == 5
