"""NIfTI-1 and NIfTI-2, plain or gzipped. The axes stay in nibabel's order."""

import contextlib
import gzip
import logging
import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from normscope.errors import InputError
from normscope.files.entry import ONLY, Contents, Entry, ImageTags, rescaled
from normscope.files.geometry import Geometry, NiftiForm
from normscope.formats import Array

_SILENT = logging.Logger(__name__, logging.CRITICAL + 1)
_UNITS = {1: "meter", 2: "mm", 3: "micron"}
_UNREADABLE_TYPES = {1: "single bits", 1536: "floats of 128 bits", 2048: "complex numbers"}


def contents(path: Path) -> Contents:
    with _opened(path) as file:
        header = _header(file.read(nibabel.Nifti2Header.sizeof_hdr))
    dtype = header.get_data_dtype()
    stored = header.get_data_shape()
    lengths = list(stored[:3])
    if len(lengths) == 3 and lengths[2] == 1:
        lengths.pop()
    channels = math.prod(stored[3:]) * len(dtype.names or "1")
    shape = (*lengths, channels) if channels > 1 else tuple(lengths)
    tags = ImageTags(
        channel_axis=-1 if channels > 1 else None,
        is_stack=len(lengths) == 3,
        has_alpha=dtype.names == tuple("RGBA"),
        geometry=_geometry(header, len(lengths)),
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
            if stored_as := _UNREADABLE_TYPES.get(int(header["datatype"])):
                raise NotImplementedError(f"its values are {stored_as}")
            if min(header.get_data_shape()) < 0 or header.get_data_offset() < kind.sizeof_hdr:
                raise InputError("it is damaged: a length in its header is impossible")
            header.check_fix(_SILENT)  # Mends what nibabel itself mends, such as a qfac of 0.
            return header
    raise InputError("it is damaged or cut short: it has no NIfTI header")


def _geometry(header: Any, rank: int) -> Geometry:
    """Return both forms. An unset or impossible one gets the other's affine and the code 0."""
    qform = _form(header.get_qform, header["qform_code"]) if header["qform_code"] else None
    sform = _form(header.get_sform, header["sform_code"]) if header["sform_code"] else None
    if not (best := sform or qform or _form(header.get_base_affine, 0)):
        return Geometry()
    unset = best._replace(space=0)
    axes = tuple(range(min(len(header.get_data_shape()), 3)))
    unit = _UNITS.get(int(header["xyzt_units"]) & 7, "unknown")
    return Geometry.of_scan(qform or unset, sform or unset, rank, axes, unit)


def _form(read: Callable[[], Array], space: int) -> NiftiForm | None:
    try:
        affine = read()
    except ValueError:  # The quaternion is longer than 1.
        return None
    if not np.isfinite(affine).all():
        return None
    if not affine[:3, 2].any():  # A flat image need not say which way is up from it.
        affine[:3, 2] = np.cross(affine[:3, 0], affine[:3, 1])
    return NiftiForm.of(affine, int(space)) if np.linalg.matrix_rank(affine[:3, :3]) == 3 else None


def _read(path: Path, header: Any) -> Array:
    dtype = header.get_data_dtype()
    shape = header.get_data_shape()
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
