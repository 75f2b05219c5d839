"""Any number of bands as three colours, by the minimum noise fraction (Green and others, 1988)."""

import numpy as np

from normscope.formats import Array
from normscope.kernels.protocol import COLOR_UNIT

_GREY = np.array([50, 0, 0])
_FURTHEST = 127
_SPREAD = 25.0
"""The root of the three colours' summed variances, which gives borders as in a photograph."""
_SIGNAL_POWER = 0.15
"""A colour's weight grows with this power of signal over noise."""
_LEAST_SHARE = 1e-3
"""Signal and noise each count as at least this share."""
_NEGLIGIBLE = 1e-9
"""A mix of bands with less than this share of the largest variance holds only rounding errors."""
_SECOND_DIFFERENCES_GAIN = 36
"""What second differences along two axes multiply the variance of white noise by."""


def principal_colors(bands: Array, inside: Array | None) -> Array:
    """Return the three mixes of the bands that are least noisy, as quantized CIELAB."""
    counted = bands.reshape(-1, bands.shape[-1]) if inside is None else bands[inside]
    mean = counted.mean(axis=0, dtype=np.float64)
    whitening = _whitening(_mean_products(counted - mean))
    noise = whitening.T @ _noise_covariance(bands, inside) @ whitening
    fractions, directions = np.linalg.eigh(noise)
    fractions = fractions[:3].clip(_LEAST_SHARE, 1 - _LEAST_SHARE)
    mixes = whitening @ directions[:, :3]
    weights = np.sqrt(1 - fractions) * ((1 - fractions) / fractions) ** _SIGNAL_POWER
    weights *= _SPREAD / (np.linalg.norm(weights) or 1)
    mix = np.zeros((len(mean), 3))
    mix[:, : len(weights)] = mixes * weights * np.where(mixes.sum(axis=0) < 0, -1, 1)
    lab = (bands @ mix - mean @ mix).clip(-_FURTHEST, _FURTHEST) + _GREY
    return np.rint(lab * (COLOR_UNIT / 100)).astype(np.int16)


def _mean_products(rows: Array) -> Array:
    return np.asarray(rows.T @ rows / max(len(rows), 1))


def _whitening(covariance: Array) -> Array:
    """Return mixes of the bands, as columns, that are uncorrelated and have a variance of 1."""
    variances, directions = np.linalg.eigh(covariance)
    varies = variances > max(_NEGLIGIBLE * variances.max(), 1e-24)
    return np.asarray(directions[:, varies] / np.sqrt(variances[varies]))


def _noise_covariance(bands: Array, inside: Array | None) -> Array:
    """Estimate the noise from second differences down and across, which cancel smooth shading."""
    if inside is not None:
        bands = np.where(inside[..., None], bands, np.nan)
    differences = np.diff(np.diff(bands, 2, axis=-2), 2, axis=-3).reshape(-1, bands.shape[-1])
    whole = differences[~np.isnan(differences[:, 0])].astype(np.float64)
    return _mean_products(whole) / _SECOND_DIFFERENCES_GAIN
