"""Label images as NIfTI and TIFF, for medical and map software."""

import gzip
import io
from typing import Any

import numpy as np

from normscope.errors import InputError
from normscope.files.geometry import Geometry
from normscope.formats import Array

_GDAL_NODATA = 42113
_OME_UNITS = {"meter": "m", "mm": "mm", "micron": "µm"}


def nifti_bytes(labels: Array, geometry: Geometry, compress: bool) -> bytes:
    """Return a NIfTI file with the geometry's affine or, failing that, its spacing."""
    try:
        import nibabel
    except ModuleNotFoundError:
        raise InputError(
            'NIfTI needs nibabel; install normscope with pip install ".[files]"'
        ) from None

    is_placed = geometry.affine is not None
    affine = np.array(geometry.affine) if is_placed else _affine_of_spacing(labels.ndim, geometry)
    kind: Any = nibabel.Nifti1Image if max(labels.shape) < 1 << 15 else nibabel.Nifti2Image
    image = kind(labels, affine, dtype=labels.dtype)
    image.set_qform(affine, geometry.space)
    image.set_sform(affine, geometry.space)
    image.header.set_xyzt_units(geometry.unit if geometry.spacing else "unknown")
    image.header.set_intent("label")
    plain: bytes = image.to_bytes()
    return gzip.compress(plain, compresslevel=3, mtime=0) if compress else plain


def _affine_of_spacing(rank: int, geometry: Geometry) -> Array:
    """Return an affine that lays the last axis along x, the one before it along y, and so on."""
    order = [*reversed(range(rank)), *range(rank, 4)]
    return np.diag([*(geometry.spacing or (1.0,) * rank), 1.0, 1.0][:4])[order]


def tiff_bytes(labels: Array, geometry: Geometry, no_data: int | None) -> bytes:
    """Return a TIFF with the geometry's map tags or, for a volume, its spacing."""
    import tifffile

    tags = [(*tag, True) for tag in geometry.map_tags]
    if tags and no_data is not None:
        tags.append((_GDAL_NODATA, tifffile.DATATYPE.ASCII, 0, str(no_data), True))
    options: dict[str, Any] = {}
    if labels.ndim == 3:
        options = {"ome": True, "metadata": {"axes": "ZYX"}}
        for axis, step in zip("ZYX", geometry.spacing or (), strict=False):
            options["metadata"][f"PhysicalSize{axis}"] = step
            if geometry.unit in _OME_UNITS:
                options["metadata"][f"PhysicalSize{axis}Unit"] = _OME_UNITS[geometry.unit]
    memory = io.BytesIO()
    tifffile.imwrite(memory, labels, photometric="minisblack", extratags=tags, **options)
    return memory.getvalue()
