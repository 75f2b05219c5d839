"""Maps, through rasterio: their place on the Earth, and which of their pixels have data."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import rasterio.features
import rasterio.warp
from rasterio.control import GroundControlPoint
from rasterio.enums import ColorInterp, MaskFlags

from normscope.errors import InputError
from normscope.files.entry import Entry, ImageTags, masked_where, no_data_in, upright
from normscope.files.geometry import ControlPoint, Geometry, MapPlace
from normscope.files.sidecars import check_sidecars, sidecars_of
from normscope.formats import Array
from normscope.running.quiet import ignoring_warnings

_NEAR_FLOAT32_LIMIT = 3.4028e38
"""A no-data value beyond this is float32's limit, written with too few digits."""
_LONGITUDE_AND_LATITUDE = "urn:ogc:def:crs:OGC:1.3:CRS84"


def map_entry(path: Path, driver: str) -> Entry:
    """Return a map of plain bands, whose values GDAL reads."""
    with _opened(path, driver) as file:
        shape = (*file.shape, file.count) if file.count > 1 else file.shape
        has_alpha = file.count > 1 and file.colorinterp[-1] == ColorInterp.alpha
        dtype = file.dtypes[0]

    def read() -> Array:
        with _opened(path, driver) as file:
            values = np.empty((*file.shape, file.count), dtype)
            file.read(out=np.moveaxis(values, -1, 0))
        return values.reshape(shape)

    tags = ImageTags(channel_axis=-1 if len(shape) == 3 else None, has_alpha=has_alpha)
    return as_map(Entry(shape, dtype, read, tags=tags), path, driver)


def as_map(entry: Entry, path: Path, driver: str) -> Entry:
    """Add to an image what GDAL knows of its place and of its pixels without data."""
    with _opened(path, driver) as file:
        place = _place_of(file)
        no_data = file.nodata
        has_mask = MaskFlags.per_dataset in file.mask_flag_enums[0]
    read = entry.read
    is_rounded = no_data is not None and abs(no_data) > _NEAR_FLOAT32_LIMIT
    is_index = no_data is not None and entry.tags.read_indices is not None
    if has_mask or is_rounded or is_index:
        also = None if is_index else no_data
        read = partial(_read_masked, entry, path, driver, also)
        no_data = None
    if entry.tags.orientation != 1:
        place = None  # GDAL places the image as it is stored, and not as its EXIF tag turns it.
    geometry = replace(entry.tags.geometry, on_map=place)
    return replace(
        entry,
        read=read,
        other_files=(*entry.other_files, *sidecars_of(path)),
        tags=replace(entry.tags, no_data=no_data, geometry=geometry),
    )


def geotiff_bytes(labels: Array, geometry: Geometry, no_data: int | None) -> bytes:
    """Return labels as a GeoTIFF. Each slice of a volume becomes a band."""
    assert geometry.on_map is not None
    bands = labels.reshape(-1, *labels.shape[-2:])
    count, height, width = bands.shape
    options = {"compress": "deflate", "interleave": "band", "photometric": "minisblack"}
    options |= {"bigtiff": "if_safer"} | _place_options(geometry.on_map)
    with ignoring_warnings(), rasterio.MemoryFile() as memory:
        with memory.open(
            "GTiff", width, height, count, dtype=bands.dtype, nodata=no_data, **options
        ) as file:
            file.write(bands)
        return bytes(memory.read())


def reprojected(places: Array, source: str, target: str) -> Array:
    """Return a row of x and a row of y in another coordinate system; NaN if that fails."""
    try:
        return np.array(rasterio.warp.transform(source, target, *places))
    except Exception:  # rasterio does not export the class of GDAL's errors.
        return np.full_like(places, np.nan)


def outlines(labels: Array, inside: Array) -> Iterator[tuple[int, list[Array]]]:
    """Yield each piece's label and rings: its outline, then its holes, as rows of x and y."""
    with ignoring_warnings():
        pieces = list(rasterio.features.shapes(labels.astype(np.int32), inside, connectivity=4))
    for polygon, label in pieces:
        yield int(label), [np.array(ring, np.int64) for ring in polygon["coordinates"]]


@contextlib.contextmanager
def placing_on(place: MapPlace | None) -> Iterator[Callable[[Array], Array]]:
    """Yield a function from rows of a column and a row to rows of x and y on any map."""
    options = _place_options(place) if place else {}
    if not (key := next((each for each in ("transform", "gcps", "rpcs") if each in options), "")):
        yield lambda corners: corners
        return
    model = rasterio.rpc.RPC.from_gdal(options[key]) if key == "rpcs" else options[key]

    def placed(corners: Array) -> Array:
        found = np.transpose(transformer.xy(corners[:, 1], corners[:, 0], offset="ul"))
        if not np.isfinite(found).all():
            raise InputError("the map does not say where all of its pixels lie")
        return found

    with ignoring_warnings(), rasterio.transform.get_transformer(model)() as transformer:
        yield placed


def crs_name(place: MapPlace) -> str:
    """Return how GeoJSON names the coordinates that `placing_on` gives; empty if none is known."""
    if not (place.transform or place.points):
        return _LONGITUDE_AND_LATITUDE if place.camera else ""
    code = place.crs and rasterio.CRS.from_wkt(place.crs).to_epsg(confidence_threshold=100)
    if code == 4326:
        return _LONGITUDE_AND_LATITUDE
    return f"urn:ogc:def:crs:EPSG::{code}" if code else place.crs


@contextlib.contextmanager
def _opened(path: Path, driver: str) -> Iterator[Any]:
    """Open a file with one driver only, since some of GDAL's others follow links in a file."""
    check_sidecars(path)
    with ignoring_warnings(), rasterio.open(path.absolute(), driver=driver) as file:
        try:
            yield file
        except rasterio.errors.RasterioIOError as error:
            raise error.__cause__ or error from None  # Only the cause says what went wrong.


def _place_of(file: Any) -> MapPlace | None:
    points, crs_of_points = file.gcps
    crs = file.crs or crs_of_points
    place = MapPlace(
        crs.to_wkt() if crs else "",
        None if file.transform.is_identity else tuple(file.transform)[:6],
        tuple(ControlPoint(each.row, each.col, each.x, each.y, each.z or 0) for each in points),
        tuple(file.rpcs.to_gdal().items()) if file.rpcs else (),
    )
    return None if place == MapPlace() else place


def _place_options(place: MapPlace) -> dict[str, Any]:
    options: dict[str, Any] = {"crs": rasterio.CRS.from_wkt(place.crs) if place.crs else None}
    if place.transform:
        options["transform"] = rasterio.Affine(*place.transform)
    elif place.points:
        options["gcps"] = [GroundControlPoint(*point) for point in place.points]
        options["crs"] = options["crs"] or rasterio.CRS()
    if place.camera:
        options["rpcs"] = dict(place.camera)
    return options


def _read_masked(entry: Entry, path: Path, driver: str, no_data: float | None) -> Array:
    """Read values, and mask those that GDAL does. Beside a mask band it overlooks `no_data`."""
    values = entry.read()
    with _opened(path, driver) as file:
        is_missing = upright(file.dataset_mask() == 0, entry.tags.orientation)
    has_channels = entry.tags.channel_axis == -1 and values.ndim > 2
    if has_channels:
        is_missing = is_missing[..., None]
    if no_data is not None:
        is_missing = is_missing | no_data_in(values, no_data, has_channels)
    return masked_where(is_missing, values)
