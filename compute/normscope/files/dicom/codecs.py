"""A plugin for pydicom that decodes with imagecodecs, which normscope has anyway."""

from typing import Any

import imagecodecs
import numpy as np
from pydicom import uid
from pydicom.pixels.decoders.base import Decoder, get_decoder

from normscope.formats import Array

_JPEG = uid.JPEGExtended12Bit, uid.JPEGLossless, uid.JPEGLosslessSV1
_OWN = *_JPEG, *uid.JPEGLSTransferSyntaxes, *uid.JPEG2000TransferSyntaxes


def decoder_for(syntax: uid.UID) -> Any:
    """Return a decoder. Ours are not registered, so other users of pydicom see no change."""
    if syntax in _OWN:
        decoder = Decoder(syntax)
        decoder.add_plugin("imagecodecs", (__name__, decode_frame.__name__))
        return decoder
    try:
        return get_decoder(syntax)
    except NotImplementedError:
        raise NotImplementedError(f"the compression {syntax.name}") from None


def is_available(syntax: uid.UID) -> bool:
    """Tell pydicom whether this plugin decodes a transfer syntax."""
    return syntax in _OWN


def decode_frame(stream: bytes, runner: Any) -> bytes:
    """Return a frame's stored values. pydicom goes on to give them their sign and their colours."""
    values = _decoded(stream, runner)
    expected = (runner.rows, runner.columns, runner.samples_per_pixel)
    if np.atleast_3d(values).shape != expected:
        raise ValueError("the compressed image has another size than the header says")
    runner.set_option("planar_configuration", 0)
    return values.astype(runner.pixel_dtype).tobytes()


def _decoded(stream: bytes, runner: Any) -> Array:
    if runner.transfer_syntax in uid.JPEGLSTransferSyntaxes:
        return imagecodecs.jpegls_decode(stream)
    if runner.transfer_syntax in _JPEG:
        # Naming one colour space for both ends keeps the values as they are stored.
        space = "RGB" if runner.samples_per_pixel == 3 else None
        return imagecodecs.jpeg8_decode(stream, colorspace=space, outcolorspace=space)
    return imagecodecs.jpeg2k_decode(stream)
