"""Superpixels drawn on a photograph."""

import numpy as np

from normscope.formats import Array
from normscope.pictures.viewport import Viewport
from normscope.superpixels.images.cuts import Cut
from normscope.superpixels.methods.statistics import SuperpixelStatistics

_MOST_ELLIPSES = 3000
_CORNERS = 20
ELLIPSE_DEVIATIONS = 2
_MIDDLE_GREY = 140


def on_screen(labels: Array, cut: Cut, viewport: Viewport, stride: int = 1) -> Array:
    """Return the label under each screen pixel. `labels` may cover only every `stride`-th pixel."""
    return cut.sampled(labels, viewport.samples(0), viewport.samples(1), stride)


def stretched(cells: Array, viewport: Viewport) -> Array:
    """Repeat cells that are larger than a screen pixel, so that thin lines can be drawn on them."""
    for axis in (0, 1):
        cell = np.searchsorted(viewport.edges(axis), viewport.samples(axis), side="right") - 1
        cells = cells.take(cell, axis=axis)
    return cells


def tint(rgba: Array, where: Array, color: tuple[int, ...] | Array, opacity: float) -> None:
    """Blend a colour into some pixels, in place. An array has a colour for each of those pixels."""
    pixels = rgba.reshape(-1, 4)
    chosen = np.flatnonzero(where)
    blended = (
        pixels.take(chosen, axis=0) * np.float32(1 - opacity)
        + np.asarray(color, np.float32) * opacity
    )
    pixels.view(np.uint32)[chosen] = np.rint(blended).astype(np.uint8).view(np.uint32)


def fill(rgba: Array, where: Array, color: tuple[int, ...]) -> None:
    """Give some pixels a colour, in place."""
    np.copyto(rgba.view(np.uint32)[..., 0], np.array(color, np.uint8).view(np.uint32), where=where)


def contrast(rgba: Array, where: Array, opacity: float) -> None:
    """Lighten some pixels where the picture is dark and darken them where it is light, in place."""
    pixels = rgba.reshape(-1, 4)
    chosen = np.flatnonzero(where)
    colors = pixels.view(np.uint32).take(chosen)[:, None].view(np.uint8)
    red, green, blue = colors[:, :3].T.astype(np.uint16)
    is_dark = 3 * red + 6 * green + blue < 10 * _MIDDLE_GREY
    darkened = (np.arange(256) * (1 - opacity)).astype(np.uint8).take(colors).view(np.uint32)
    lift = int(255 * opacity)
    added = np.array([(0, 0, 0, 255), (lift, lift, lift, 255)], np.uint8)
    added[:, 3] -= int(255 * (1 - opacity))
    pixels.view(np.uint32)[chosen] = darkened + added.view(np.uint32).take(is_dark, axis=0)


def opaque(rgb: Array) -> Array:
    """Return 8-bit RGB with an opaque alpha channel."""
    return np.concatenate([rgb, np.full_like(rgb[..., :1], 255)], axis=-1)


def ellipses(statistics: SuperpixelStatistics, viewport: Viewport, stride: int = 1) -> Array:
    """Return a path around each visible superpixel's ellipse; none if they are too many."""
    centres = (statistics.position_mean + 0.5) * stride
    visible = np.all((viewport.box[:2] <= centres) & (centres <= viewport.box[2:]), axis=1)
    if visible.sum() > _MOST_ELLIPSES:
        return np.empty((0, 2))
    angles = np.append(np.linspace(0, 2 * np.pi, _CORNERS + 1), np.nan)
    circle = ELLIPSE_DEVIATIONS * stride * np.stack([np.cos(angles), np.sin(angles)])
    # A pixel is a square and no point, which gives even a single one an ellipse.
    outlines = np.linalg.cholesky(statistics.covariance[visible] + np.eye(2) / 12) @ circle
    return (outlines.swapaxes(1, 2) + centres[visible, None]).reshape(-1, 2)
