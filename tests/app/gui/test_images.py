import numpy as np
import pytest
from PySide6.QtGui import QColor, QImage

from normscope_app.gui.images import as_array

Format = QImage.Format


@pytest.mark.parametrize(
    ("kind", "color", "pixel"),
    [
        (Format.Format_RGB32, QColor(1, 2, 3), np.uint8([1, 2, 3])),
        (Format.Format_ARGB32, QColor(1, 2, 3, 4), np.uint8([1, 2, 3, 4])),
        (Format.Format_Grayscale8, QColor(9, 9, 9), np.uint8(9)),
        (Format.Format_Grayscale16, QColor(255, 255, 255), np.uint16(65535)),
        (Format.Format_RGBX64, QColor.fromRgba64(1, 2, 300), np.uint16([1, 2, 300])),
    ],
)
def test_a_pasted_image_keeps_its_channels_and_depth(kind, color, pixel):
    image = QImage(5, 3, kind)
    image.fill(color)
    expected = np.broadcast_to(pixel, (3, 5, *pixel.shape))
    np.testing.assert_array_equal(as_array(image), expected, strict=True)
