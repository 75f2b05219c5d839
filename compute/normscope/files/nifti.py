"""NIfTI-1 and NIfTI-2, plain or gzipped. The axes stay in nibabel's order."""

import contextlib
import gzip
import math
import os
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from normscope.errors import InputError
from normscope.files.entry import ONLY, Contents, Entry, ImageTags, rescaled
from normscope.files.geometry import Geometry
from normscope.formats import Array


def contents(path: Path) -> Contents:
    with _opened(path) as file:
        header = _header(file.read(nibabel.Nifti2Header.sizeof_hdr))
    dtype, stored = header.get_data_dtype(), header.get_data_shape()
    lengths = list(stored[:3])
    if len(lengths) == 3 and lengths[2] == 1:
        lengths.pop()
    channels = math.prod(stored[3:]) * len(dtype.names or "1")
    shape = (*lengths, channels) if channels > 1 else tuple(lengths)
    space = int(header["sform_code"] or header["qform_code"])
    geometry = Geometry.of_affine(
        header.get_best_affine(), len(lengths), space=space, unit=header.get_xyzt_units()[0]
    )
    tags = ImageTags(
        channel_axis=-1 if channels > 1 else None,
        is_stack=len(lengths) == 3,
        has_alpha=dtype.names == tuple("RGBA"),
        geometry=geometry,
    )
    name = (dtype[0] if dtype.names else dtype).name
    if header.get_slope_inter() not in ((None, None), (1, 0)):
        name = rescaled(np.zeros(1, name), *header.get_slope_inter()).dtype.name
    return {ONLY: Entry(shape, name, lambda: _read(path, header).reshape(shape), tags=tags)}


def _opened(path: Path) -> contextlib.AbstractContextManager[Any]:
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")


def _header(start: bytes) -> Any:
    kinds: Any = nibabel.Nifti1Header, nibabel.Nifti2Header
    for kind in kinds:
        if kind.may_contain_header(start):
            header = kind(start[: kind.sizeof_hdr], check=False)
            if header["magic"] != kind.single_magic:
                raise InputError("its values are in a second file; save it as one .nii")
            if min(header.get_data_shape()) < 0 or header.get_data_offset() < kind.sizeof_hdr:
                raise InputError("it is damaged: a length in its header is impossible")
            return header
    raise InputError("it is damaged or cut short: it has no NIfTI header")


def _read(path: Path, header: Any) -> Array:
    dtype, shape = header.get_data_dtype(), header.get_data_shape()
    size = math.prod(shape) * dtype.itemsize
    with _opened(path) as file:
        file.seek(header.get_data_offset())
        data = file.read(size)
        file.seek(0, os.SEEK_END)  # At the end gzip tests its checksum.
    if len(data) < size:
        raise InputError(f"it is cut short: {size - len(data):,} bytes are missing")
    values = np.ndarray(shape, dtype, data, order="F").copy()
    if dtype.names:
        return np.asarray(structured_to_unstructured(values))
    slope, intercept = header.get_slope_inter()
    return values if slope is None else rescaled(values, slope, intercept)
