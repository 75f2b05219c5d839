"""Label images as GeoJSON, through rasterio.

Outlines follow the pixels' edges, so a polygon that is drawn again gives the same pixels.
"""

import json
from collections.abc import Callable
from typing import Any

import numpy as np

from normscope.errors import InputError
from normscope.files.geometry import Geometry
from normscope.formats import Array
from normscope.running.cancelling import check_cancelled


def geojson_bytes(
    labels: Array, inside: Array, geometry: Geometry, properties: Callable[[int], dict[str, Any]]
) -> bytes:
    """Return a polygon for each connected piece of the labels that are `inside`.

    A map's polygons are in its own coordinates. Others count pixels from the top left corner.
    """
    if labels.ndim != 2:
        raise InputError("GeoJSON holds only flat images; write a volume as NIfTI, TIFF or .npy")
    try:
        from normscope.files import maps
    except ModuleNotFoundError:
        raise InputError(
            'GeoJSON needs rasterio; install normscope with pip install ".[files]"'
        ) from None

    collection: dict[str, Any] = {"type": "FeatureCollection"}
    if geometry.on_map and (crs := maps.crs_name(geometry.on_map)):
        collection["crs"] = {"type": "name", "properties": {"name": crs}}
    collection["features"] = features = []
    junctions = _junctions(np.where(inside, labels, -1))
    with maps.placing_on(geometry.on_map) as placed:
        for label, rings in maps.outlines(labels, inside):
            check_cancelled()
            shape = _polygon([placed(_with_junctions(ring, junctions)) for ring in rings])
            features.append({"type": "Feature", "properties": properties(label), "geometry": shape})
    return json.dumps(collection, separators=(",", ":"), allow_nan=False).encode()


def _junctions(labels: Array) -> Array:
    """Return, for each corner of a pixel, whether three or four borders meet there."""
    padded = np.pad(labels, 1, constant_values=-1)
    across = (padded[:, 1:] != padded[:, :-1]).view(np.uint8)
    down = (padded[1:] != padded[:-1]).view(np.uint8)
    return across[1:] + across[:-1] + down[:, 1:] + down[:, :-1] > 2


def _with_junctions(ring: Array, junctions: Array) -> Array:
    """Return a ring with a point wherever its neighbour changes along a straight edge.

    Neighbours then have the same points on their border, so no projection can open a gap.
    """
    edges = np.diff(ring, axis=0)
    lengths = np.abs(edges).sum(axis=1)
    steps = np.repeat(np.sign(edges), lengths, axis=0)
    points = np.vstack([ring[:1], steps]).cumsum(axis=0)
    is_kept = junctions[points[:, 1], points[:, 0]]
    is_kept[0] = is_kept[lengths.cumsum()] = True
    return points[is_kept]


def _polygon(rings: list[Array]) -> dict[str, Any]:
    """Return a polygon whose outline runs anticlockwise and whose holes run the other way."""
    turned = []
    for place, ring in enumerate(rings):
        x, y = (ring - ring[0]).T
        is_anticlockwise = x[:-1] @ y[1:] > x[1:] @ y[:-1]
        turned.append(ring if is_anticlockwise == (place == 0) else ring[::-1])
    return {"type": "Polygon", "coordinates": [ring.tolist() for ring in turned]}
