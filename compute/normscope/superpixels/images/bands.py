"""Any number of bands as three colours."""

import numpy as np

from normscope.formats import Array
from normscope.kernels.protocol import COLOR_UNIT
from normscope.superpixels.images.color import USUAL_SPREAD

_GREY, _FURTHEST = np.array([50, 0, 0]), 127


def principal_colors(bands: Array, inside: Array | None) -> Array:
    """Return the standardized bands' first three principal components, as quantized CIELAB."""
    counted = bands.reshape(-1, bands.shape[2]) if inside is None else bands[inside]
    mean = counted.mean(axis=0, dtype=np.float64)
    centred = counted - mean
    covariance = centred.T @ centred / len(centred)
    deviations = np.sqrt(covariance.diagonal())
    gains = np.divide(1, deviations, out=np.zeros_like(deviations), where=deviations > 1e-12)
    variances, directions = np.linalg.eigh(covariance * np.outer(gains, gains))
    variances, directions = variances[::-1][:3], directions[:, ::-1][:, :3]
    directions *= np.where(directions.sum(axis=0) < 0, -1, 1)
    mix = np.zeros((len(mean), 3))
    mix[:, : len(variances)] = gains[:, None] * directions
    mix *= USUAL_SPREAD / np.sqrt(variances.sum() or 1)
    lab = (bands @ mix - mean @ mix).clip(-_FURTHEST, _FURTHEST) + _GREY
    return np.rint(lab * (COLOR_UNIT / 100)).astype(np.int16)
