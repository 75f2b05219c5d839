"""The distance between the voxels of a microscope's stack, as OME or ImageJ has noted it."""

import math
from typing import NamedTuple
from xml.etree import ElementTree

import tifffile

from normscope.files.geometry import Geometry

_NAMES_BY_MICRONS = {
    1e-6: "pm",
    1e-4: "Å Å \\u00C5 A angstrom angstroms",
    1e-3: "nm nanometer nanometers",
    1.0: "µm μm \\u00B5m um micron microns micrometer micrometers",
    1e3: "mm millimeter millimeters",
    1e4: "cm",
    25_400.0: "in inch inches",
    1e5: "dm",
    1e6: "m meter meters",
}
_MICRONS = {name: size for size, names in _NAMES_BY_MICRONS.items() for name in names.split()}


class _Length(NamedTuple):
    size: float
    unit: str


def stack_geometry(series: tifffile.TiffPageSeries, index: int) -> Geometry:
    """Return the spacing along z, y and x of a file's n-th image, if that can be told."""
    file = series.keyframe.parent
    lengths = _noted_by_ome(file, index) if file.is_ome else _noted_by_imagej(series.keyframe)
    if len(lengths) < 3 or not all(0 < each.size < math.inf for each in lengths):
        return Geometry()
    units = {each.unit for each in lengths}
    if units <= _MICRONS.keys():
        microns = (each.size * _MICRONS[each.unit] for each in lengths)
        return Geometry(tuple(float(f"{each:.12g}") for each in microns), "micron")
    is_comparable = len(units) == 1
    return Geometry(tuple(each.size for each in lengths) if is_comparable else None, "unknown")


def _noted_by_ome(file: tifffile.TiffFile, index: int) -> list[_Length]:
    described = ElementTree.fromstring(file.ome_metadata or "").iterfind(".//{*}Pixels")
    stored = [pixels for pixels in described if pixels.find("{*}TiffData") is not None]
    noted = stored[index].attrib if index < len(stored) else {}
    keys = (f"PhysicalSize{axis}" for axis in "ZYX")
    return [
        _Length(float(noted[key]), noted.get(f"{key}Unit", "µm")) for key in keys if key in noted
    ]


def _noted_by_imagej(page: tifffile.TiffPage) -> list[_Length]:
    """Return the lengths of a calibrated stack. ImageJ omits a spacing of 1, and repeated units."""
    noted = page.parent.imagej_metadata or {}
    if not ("spacing" in noted or "unit" in noted):
        return []
    across, down = page.get_resolution()
    unit = str(noted.get("unit", ""))
    return [
        _Length(abs(float(noted.get("spacing", 1))), str(noted.get("zunit", unit))),
        _Length(1 / (down or 1), str(noted.get("yunit", unit))),
        _Length(1 / (across or 1), unit),
    ]
