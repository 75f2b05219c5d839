"""Label images as NIfTI and TIFF, for medical and map software."""

import gzip
import io
from typing import Any

import numpy as np

from normscope.errors import InputError
from normscope.files.geometry import SCANNER, Geometry, NiftiForm
from normscope.formats import Array

_OME_UNITS = {"meter": "m", "mm": "mm", "micron": "µm"}


def nifti_bytes(labels: Array, geometry: Geometry, compress: bool) -> bytes:
    """Return a NIfTI file that lies on the scan voxel for voxel, or else has the spacing."""
    try:
        import nibabel
    except ModuleNotFoundError:
        raise InputError(
            'NIfTI needs nibabel; install normscope with pip install ".[files]"'
        ) from None

    axes = geometry.nifti_axes or tuple(range(labels.ndim))
    columns = [*axes, *range(len(axes), 4)]
    stored = labels.reshape((*labels.shape, 1)[: len(axes)]).transpose(axes)
    kind: Any = nibabel.Nifti1Image if max(labels.shape) < 1 << 15 else nibabel.Nifti2Image
    image = kind(stored, None, dtype=labels.dtype)
    qform, sform = geometry.forms or [_form_of_spacing(labels.ndim, geometry)] * 2
    image.header.set_qform(np.array(qform.affine)[:, columns], qform.space)
    image.header.set_sform(np.array(sform.affine)[:, columns], sform.space)
    image.header.set_xyzt_units(geometry.unit if geometry.spacing else "unknown")
    image.header.set_intent("label")
    plain: bytes = image.to_bytes()
    return gzip.compress(plain, compresslevel=3, mtime=0) if compress else plain


def _form_of_spacing(rank: int, geometry: Geometry) -> NiftiForm:
    """Return a form that lays the last axis along x, the one before it along y, and so on."""
    order = [*reversed(range(rank)), *range(rank, 4)]
    affine = np.diag([*(geometry.spacing or (1.0,) * rank), 1.0, 1.0][:4])[order]
    if geometry.nifti_axes:  # ITK lays a DICOM file without a place to the left and the back.
        affine[:2] *= -1
    return NiftiForm.of(affine, SCANNER)


def tiff_bytes(labels: Array, geometry: Geometry, no_data: int | None) -> bytes:
    """Return a GeoTIFF for a map, and otherwise a TIFF that has a volume's spacing."""
    if geometry.on_map:
        from normscope.files.maps import geotiff_bytes

        return geotiff_bytes(labels, geometry, no_data)
    import tifffile

    options: dict[str, Any] = {}
    if labels.ndim == 3:
        options = {"ome": True, "metadata": {"axes": "ZYX"}}
        for axis, step in zip("ZYX", geometry.spacing or (), strict=False):
            options["metadata"][f"PhysicalSize{axis}"] = step
            if geometry.unit in _OME_UNITS:
                options["metadata"][f"PhysicalSize{axis}Unit"] = _OME_UNITS[geometry.unit]
    memory = io.BytesIO()
    tifffile.imwrite(memory, labels, photometric="minisblack", **options)
    return memory.getvalue()
