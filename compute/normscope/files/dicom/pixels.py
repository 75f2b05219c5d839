"""The values of DICOM frames, in the unit that the file declares, with any padding masked."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom import uid
from pydicom.pixels.processing import apply_color_lut, apply_modality_lut
from pydicom.pixels.utils import as_pixel_options

from normscope.errors import InputError
from normscope.files.dicom.codecs import decoder_for
from normscope.files.dicom.frames import Frame, frame_count
from normscope.files.entry import masked_where, rescaled
from normscope.formats import Array
from normscope.running.cancelling import check_cancelled
from normscope.running.quiet import ignoring_warnings

_PADDING = (
    ("PixelPaddingValue", "PixelPaddingRangeLimit"),
    ("FloatPixelPaddingValue", "FloatPixelPaddingRangeLimit"),
    ("DoubleFloatPixelPaddingValue", "DoubleFloatPixelPaddingRangeLimit"),
)
_BEST_RATIOS = {uid.RLELossless: 64, uid.DeflatedExplicitVRLittleEndian: 1032}
_BEST_RATIOS |= dict.fromkeys(uid.JPEGTransferSyntaxes, 4096)
_BEST_RATIO = 100_000
"""The most bytes that one byte of a file may stand for, where its compression sets no limit."""


def dtype_of(frames: Sequence[Frame]) -> np.dtype[Any]:
    """Return the type that holds the values of all these frames."""
    return np.result_type(*{_in_own_unit(_one_value(frame), frame).dtype for frame in frames})


@ignoring_warnings()
def read_frames(frames: Sequence[Frame], shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """Return frames as one array, which is a masked array if any of them has padding."""
    for frame in {frame.path: frame for frame in frames}.values():
        _check_size(frame)
    values = np.empty((len(frames), *frames[0].shape), dtype)
    is_padding = np.zeros(values.shape, bool)
    decoded: dict[Path, Array] = {}
    for place, frame in enumerate(frames):
        check_cancelled()
        if frame.path not in decoded:
            decoded = {frame.path: _stored(frame.path).reshape(-1, *frame.shape)}
        stored = decoded[frame.path][frame.number]
        values[place] = _in_own_unit(stored, frame)
        if (padding := _padding_of(frame, stored.dtype)) is not None:
            is_padding[place] = (padding.min() <= stored) & (stored <= padding.max())
    return masked_where(is_padding.reshape(shape), values.reshape(shape))


def _syntax_of(file: Any) -> uid.UID:
    """Return the transfer syntax. A file of an old archive names none, and is not compressed."""
    if named := file.file_meta.get("TransferSyntaxUID"):
        return uid.UID(named)
    is_implicit, is_little_endian = file.original_encoding
    if is_implicit:
        return uid.ImplicitVRLittleEndian
    return uid.ExplicitVRLittleEndian if is_little_endian else uid.ExplicitVRBigEndian


def _check_size(frame: Frame) -> None:
    """Refuse a file that is too small for the image that it claims, before room is made."""
    header = frame.header
    syntax = _syntax_of(frame.header)
    decoder_for(syntax)
    ratio = _BEST_RATIOS.get(syntax, _BEST_RATIO if syntax.is_compressed else 1)
    pixels = frame_count(frame.path, header) * header.Rows * header.Columns
    size = frame.path.stat().st_size
    if pixels * header.BitsAllocated / 8 > ratio * size:
        raise InputError(
            f"{frame.path.name} is damaged or cut short: its {size:,} bytes cannot hold the "
            f"{pixels:,} pixels that it claims"
        )


def _one_value(frame: Frame) -> Array:
    """Return a zero of the type that a frame is decoded to."""
    header = frame.header
    if frame.has_palette:
        return np.zeros(1, np.uint16)
    if "PixelRepresentation" not in header and header.BitsAllocated in (32, 64):
        return np.zeros(1, f"float{header.BitsAllocated}")
    kind = "int" if header.PixelRepresentation else "uint"
    return np.zeros(1, f"{kind}{max(header.BitsAllocated, 8)}")


def _stored(path: Path) -> Array:
    file = pydicom.dcmread(path, force=True)
    syntax = file.file_meta.TransferSyntaxUID = _syntax_of(file)
    stored, _ = decoder_for(syntax).as_array(file, **as_pixel_options(file))
    has_palette = file.PhotometricInterpretation == "PALETTE COLOR"
    return np.asarray(apply_color_lut(stored, file) if has_palette else stored)


def _in_own_unit(stored: Array, frame: Frame) -> Array:
    if frame.header.get("ModalityLUTSequence"):
        return np.asarray(apply_modality_lut(stored, frame.header))
    return rescaled(stored, *frame.scale)


def _padding_of(frame: Frame, dtype: np.dtype[Any]) -> Array | None:
    """Return the two ends of the stored values that only fill a grey image up to a rectangle."""
    for keyword, limit in _PADDING:
        value = frame.header.get(keyword)
        if isinstance(value, int | float) and len(frame.shape) == 2:
            other = frame.header.get(limit)
            # The cast also mends a signed value that was written as unsigned.
            return np.array([value, value if other is None else other]).astype(dtype)
    return None
