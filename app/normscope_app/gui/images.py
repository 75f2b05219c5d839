"""Between Qt's images and arrays."""

import numpy as np
from PySide6.QtGui import QImage, QPixelFormat

from normscope.formats import Array

_FORMATS = {
    (1, 1): QImage.Format.Format_Grayscale8,
    (1, 2): QImage.Format.Format_Grayscale16,
    (4, 1): QImage.Format.Format_RGBA8888,
    (4, 2): QImage.Format.Format_RGBA64,
}
"""By the number of channels, and the bytes of each."""


def as_qimage(rgba: Array) -> QImage:
    height, width, _ = rgba.shape
    return QImage(rgba.tobytes(), width, height, 4 * width, QImage.Format.Format_RGBA8888).copy()


def as_array(image: QImage) -> Array:
    """Return an image's pixels as grey, RGB or RGBA, in 8 bits or, if the image has more, in 16."""
    is_grey = image.pixelFormat().colorModel() == QPixelFormat.ColorModel.Grayscale
    channels = 1 if is_grey else 4
    size = 2 if image.depth() > 8 * channels else 1
    plain = image.convertToFormat(_FORMATS[channels, size])
    shape = plain.height(), plain.width(), channels
    strides = plain.bytesPerLine(), channels * size, size
    pixels: Array = np.ndarray(shape, f"u{size}", plain.constBits(), strides=strides)
    return (pixels[..., 0] if is_grey else pixels[..., : 3 + image.hasAlphaChannel()]).copy()
