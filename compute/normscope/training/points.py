"""Two classes of points in the plane."""

from typing import NamedTuple, assert_never

import numpy as np

from normscope.formats import Array
from normscope.training.settings import TrainingSettings

REACH = 2.4
"""The points lie within this distance of the origin, along both axes."""
_TURNS = 1.5
_NOISE = 0.06


class Points(NamedTuple):
    """Points in the plane: N x 2 places, and for each its class, 0 or 1."""

    places: Array
    classes: Array


def draw_points(settings: TrainingSettings, count: int, rng: np.random.Generator) -> Points:
    classes = np.arange(count) % 2
    match settings.data:
        case "spirals":
            along = np.sqrt(rng.uniform(0.02, 1, count))
            places = _polar(2.1 * along, 2 * np.pi * _TURNS * along + np.pi * classes)
        case "rings":
            radii = 0.3 + 0.6 * (classes + 2 * rng.integers(2, size=count))
            places = _polar(radii, rng.uniform(0, 2 * np.pi, count))
        case "checkers":
            cells = rng.integers(4, size=(count, 2))
            classes = cells.sum(axis=1) % 2
            places = 1.1 * (cells - 2 + rng.uniform(0.15, 0.85, (count, 2)))
        case _:
            assert_never(settings.data)
    return Points(places + rng.normal(0, _NOISE, places.shape), classes.astype(np.float64))


def _polar(radii: Array, angles: Array) -> Array:
    return radii[:, None] * np.stack([np.cos(angles), np.sin(angles)], axis=1)
