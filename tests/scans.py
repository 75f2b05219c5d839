"""Small volumes with known regions, and the files that scanners write."""

from pathlib import Path

import numpy as np
import pytest

import normscope as ns
from normscope.files import stem_of
from normscope.loading.inputs import Inputs
from normscope.loading.scripts import superpixel_script
from normscope.loading.sources import Source
from normscope.loading.spec import ProblemSpec
from normscope.superpixels.images.selection import Selection

MERGE = ns.Superpixels(method="merge", count=20)
AFFINE = np.array([[-1.0, 0, 0, 20], [0, 1.0, 0, -30], [0, 0, 3.0, 7], [0, 0, 0, 1]])


def ball(shape=(12, 36, 40), spacing=(3, 1, 1), radius=11):
    """True inside a ball at the centre."""
    offsets = (np.indices(shape).T - (np.array(shape) - 1) / 2) * spacing
    return radius > np.linalg.norm(offsets, axis=-1).T


def ct(shape=(12, 36, 40)):
    """Hounsfield units: a ball of bone in soft tissue, with noise."""
    noise = np.random.default_rng(0).normal(0, 20, shape)
    return np.rint(np.where(ball(shape), 700, -40) + noise).astype(np.int16)


def write_nifti(path, values, affine=AFFINE):
    nibabel = pytest.importorskip("nibabel")
    nibabel.save(nibabel.Nifti1Image(values, affine, dtype=values.dtype), path)


def write_dicom(path, stored, **fields):
    pydicom = pytest.importorskip("pydicom")
    file = pydicom.Dataset()
    file.SOPClassUID = pydicom.uid.CTImageStorage
    file.SOPInstanceUID = "1.2.3.4"
    kind = "RGB" if stored.ndim == 3 else "MONOCHROME2"
    file.set_pixel_data(stored, kind, 8 * stored.itemsize, generate_instance_uid=False)
    for keyword, value in fields.items():
        setattr(file, keyword, value)
    file.save_as(path, enforce_file_format=True)


def write_series(folder, units, series="1.2.5", without=(), orientation=None, step=None, growth=0):
    """Slices 3 mm apart and axial, unless told. Their names and numbers are in no order."""
    orientation = orientation or [1, 0, 0, 0, 1, 0]
    step = np.array(step or 3 * np.cross(orientation[:3], orientation[3:]))
    corner = np.array([-10, -20, 100])
    folder.mkdir(exist_ok=True)
    names = np.random.default_rng(0).permutation(len(units))
    for number, (name, plane) in enumerate(zip(names, units, strict=True)):
        if number not in without:
            write_dicom(
                folder / f"IM{series[-1]}{name}",
                (2 * (plane + 1024)).astype(np.uint16),
                Modality="CT",
                SeriesInstanceUID=series,
                InstanceNumber=int(name),
                RescaleSlope=0.5,
                RescaleIntercept=-1024,
                PixelSpacing=[0.8, 0.5],
                SliceThickness=5,
                ImageOrientationPatient=orientation,
                ImagePositionPatient=(corner + step * number * (1 + growth * number))
                .round(5)
                .tolist(),
            )


def labels_file(path, labels="npy", **options):
    """Segment one file into the folder out. A refusal is raised."""
    (outcome,) = ns.segment_files(path, "out", MERGE, labels=labels, **options)
    if outcome.error:
        raise ns.InputError(outcome.error)
    return Path("out", f"{stem_of(Path(path))}.{labels}")


def labels_by_script(path, mask=None, **selection):
    """What the window's "Copy as Python" gives for one file."""
    spec = ProblemSpec(
        source=Source.at(path),
        mask=mask and Source.at(mask),
        superpixels=MERGE,
        selection=Selection(**selection),
    )
    exec(superpixel_script(spec, Inputs()), names := {})
    return names["segments"].labels
