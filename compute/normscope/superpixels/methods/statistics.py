"""The Gaussian in colour and in position that each superpixel stands for."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from normscope.arrays import label_array, real_array
from normscope.errors import InputError, SettingsError
from normscope.formats import Array
from normscope.formats.display import ShortRepr
from normscope.kernels import cpu_backend
from normscope.kernels.bass_model import (
    LN2,
    LOG_TERMS,
    PRIOR_WEIGHT,
    ROOT_HALF,
    starting_prior_counts,
)
from normscope.kernels.protocol import COLOR, COLOR_UNIT, COUNT, SUMS, XX, XY, YY, X, Y

_SPARE_LABELS = 1 << 16
"""How far labels may exceed the pixel count. Each number up to the largest takes a row."""


@dataclass(frozen=True, eq=False, repr=False)
class SuperpixelStatistics(ShortRepr):
    """A row for each label. One without pixels has a count of 0, and NaN for what is fitted.

    In a volume, positions are (x, y, z) in voxels, so each 2 below is a 3. BASS has no prior there,
    and the fitted covariance is that of the voxels as solid cubes.

    Attributes:
        count: The number of pixels.
        color_mean: K x 3, in the units of the colours; from `segment`, CIELAB / 100.
        position_mean: K x 2, as (x, y).
        covariance: K x 2 x 2, of the positions of the pixels.
        fitted_covariance: K x 2 x 2, the one that BASS uses: its prior pulls it towards a circle.
        inverse_covariance: K x 2 x 2, the inverse of `fitted_covariance`.
        log_det: The natural logarithm of the determinant of `fitted_covariance`.
        prior_count: The size that the prior expects.
    """

    count: Array
    color_mean: Array
    position_mean: Array
    covariance: Array
    fitted_covariance: Array
    inverse_covariance: Array
    log_det: Array
    prior_count: Array


def superpixel_statistics(
    lab: ArrayLike, labels: ArrayLike, prior_count: ArrayLike
) -> SuperpixelStatistics:
    """Fit BASS's Gaussians to any labelling.

    Args:
        lab: H x W x 3 colours, usually CIELAB / 100. They are averaged as they are.
        labels: H x W integers from 0, or -1 outside. The result has a row for each from 0 to the
            largest.
        prior_count: The size that the prior expects: one number, or one for each label.

    Returns:
        Each label's size, mean colour and position, and covariances.

    Raises:
        InputError: The shapes do not agree, or a label is out of range.
        SettingsError: The prior count is negative, or too small.

    Example:
        >>> ns.superpixel_statistics(np.zeros((3, 5, 3)), np.zeros((3, 5), int), 15).position_mean
        array([[2., 1.]])
    """
    colors = real_array(lab, "lab")
    if colors.ndim != 3 or colors.shape[2] != 3:
        raise InputError(f"lab must be H x W x 3, not {colors.shape}")
    labels = label_array(labels, colors.shape)
    if labels.min() < -1 or not 0 <= labels.max() <= labels.size + _SPARE_LABELS:
        raise InputError(
            f"labels run from {labels.min()} to {labels.max()}; number them from 0 upward"
        )
    count = int(labels.max()) + 1
    labels = labels.astype(np.int32, "C")
    prior = _prior_counts(prior_count, count)
    sums = _sums_of(np.zeros(colors.shape, np.int16), labels, count)
    if np.any((sums[:, COUNT] > 0) & (sums[:, COUNT] + PRIOR_WEIGHT * prior <= 3)):
        raise SettingsError("prior_count: too small to give a superpixel of 3 pixels a covariance")
    channels = colors.reshape(-1, 3).T.astype(np.float64)
    totals = [np.bincount(labels.ravel() + 1, channel, count + 1)[1:] for channel in channels]
    return fit(sums, prior, np.stack(totals, axis=1))


def statistics_of(colors: Array, labels: Array, count: int) -> SuperpixelStatistics:
    """Return the statistics of `count` labels that all occur, on quantized colours."""
    if labels.ndim == 3:
        return _of_supervoxels(*cpu_backend().voxel_sums(colors, labels, count))
    return fit(_sums_of(colors, labels, count), starting_prior_counts(labels, count))


def _sums_of(colors: Array, labels: Array, count: int) -> Array:
    """Return the columns of BASS's sums that `fit` reads."""
    totals, products = cpu_backend().voxel_sums(colors[None], labels[None], count)
    sums = np.zeros((count, SUMS), np.int64)
    sums[:, COLOR : COLOR + 3] = totals
    sums[:, [COUNT, X, Y, XX, XY, YY]] = products[:, [0, 0, 0, 1, 1, 2], [0, 1, 2, 1, 2, 2]]
    return sums


def _of_supervoxels(color_totals: Array, products: Array) -> SuperpixelStatistics:
    count = products[:, 0, 0]
    means = products / count[:, None, None]
    centres = means[:, 0, 1:]
    covariance = means[:, 1:, 1:] - centres[:, :, None] * centres[:, None, :]
    of_cubes = covariance + np.eye(3) / 12
    return SuperpixelStatistics(
        count=count.astype(np.int64),
        color_mean=color_totals / (COLOR_UNIT * count[:, None]),
        position_mean=centres,
        covariance=covariance,
        fitted_covariance=of_cubes,
        inverse_covariance=np.linalg.inv(of_cubes),
        log_det=np.linalg.slogdet(of_cubes).logabsdet,
        prior_count=count.copy(),
    )


def _prior_counts(prior_count: ArrayLike, count: int) -> Array:
    prior = real_array(prior_count, "prior_count").astype(np.float64)
    if prior.shape not in ((), (count,)):
        raise InputError(f"prior_count has shape {prior.shape}, but there are {count} labels")
    if not np.all(np.isfinite(prior) & (prior >= 0)):
        raise SettingsError("prior_count: must be finite and at least 0")
    return np.broadcast_to(prior, count).copy()


@np.errstate(all="ignore")
def fit(sums: Array, prior: Array, color_totals: Array | None = None) -> SuperpixelStatistics:
    """Return the statistics that follow from integer sums, and any exact colour totals."""
    if color_totals is None:
        color_totals = sums[:, COLOR : COLOR + 3] / COLOR_UNIT
    count = sums[:, COUNT].astype(np.float64)
    x, y = sums[:, X] / count, sums[:, Y] / count
    weight = count + PRIOR_WEIGHT * prior - 3
    scatter = sums[:, [XX, XY, XY, YY]] - (count * [x, x, x, y] * [x, y, y, y]).T
    xx = (prior * prior + scatter[:, 0]) / weight
    xy = scatter[:, 1] / weight
    yy = (prior * prior + scatter[:, 3]) / weight
    nudge = np.where(xx * yy - xy * xy <= 0, 1e-5, 0.0)
    xx, yy = xx + nudge, yy + nudge
    det = np.where(xx * yy - xy * xy <= 0, 1e-4, xx * yy - xy * xy)
    return SuperpixelStatistics(
        count=sums[:, COUNT].copy(),
        color_mean=color_totals / count[:, None],
        position_mean=np.stack([x, y], axis=1),
        covariance=(scatter / count[:, None]).reshape(-1, 2, 2),
        fitted_covariance=np.stack([xx, xy, xy, yy], axis=1).reshape(-1, 2, 2),
        inverse_covariance=np.stack([yy, -xy, -xy, xx], 1).reshape(-1, 2, 2) / det[:, None, None],
        log_det=logarithm(det),
        prior_count=prior,
    )


def logarithm(x: ArrayLike) -> Array:
    """Return ln x from + - * / alone, with the same bits as in the kernels."""
    mantissa, exponent = np.frexp(x)
    small = mantissa < ROOT_HALF
    mantissa = np.where(small, 2 * mantissa, mantissa)
    exponent = exponent - small
    ratio = (mantissa - 1) / (mantissa + 1)
    series = np.zeros_like(ratio)
    for term in reversed(range(LOG_TERMS)):
        series = series * (ratio * ratio) + 2 / (2 * term + 1)
    return exponent * LN2 + ratio * series
