"""`segment`, and the search for the side that gives a wanted count."""

import math
from dataclasses import replace

from numpy.typing import ArrayLike

from normscope.backends import choose
from normscope.backends.protocol import Backend
from normscope.errors import SettingsError
from normscope.formats import Array
from normscope.superpixels.color import quantized_lab
from normscope.superpixels.schedule import Run, Segments, rounds_of
from normscope.superpixels.settings import LARGEST_SIDE, SMALLEST_SIDE, Superpixels

COUNT_TOLERANCE = 0.05
_MOST_RUNS = 6
_ROUNDS_WITH_COUNT = 15
"""Rounds that followed the side would make the count jump as the search moves it."""


def segment(
    image: ArrayLike, settings: Superpixels | None = None, *, backend: str = "auto"
) -> Segments:
    """Cut an image into superpixels with BASS. Every run gives the same labels.

    Args:
        image: sRGB as H x W, or H x W x C with up to 4 channels, of which alpha is ignored.
            uint8 and uint16 span their type. Other values are read as 0 to 1 or as whole
            numbers from 0 to 255 where they fit that, and are otherwise stretched.
        settings: The priors, or the wanted count.
        backend: "auto", "cpu" or "cuda". All give the same labels.

    Raises:
        InputError: The array is not an image.
        SettingsError: The back end cannot run here.
    """
    settings = Superpixels() if settings is None else settings
    if not isinstance(settings, Superpixels):
        raise SettingsError(f"settings must be a Superpixels, not {type(settings).__name__}")
    return segment_colors(quantized_lab(image), settings, choose(backend))


def segment_colors(colors: Array, settings: Superpixels, backend: Backend) -> Segments:
    """`segment`, for colours that are already quantized."""
    if settings.count is not None:
        return _search(colors, settings, settings.count, backend)
    run = Run(colors, settings, backend)
    run.advance_to(rounds_of(settings))
    return run.segments()


def first_guess(shape: tuple[int, ...], settings: Superpixels) -> Superpixels:
    """The same settings with a side, and rounds, in place of a count."""
    if settings.count is None:
        return replace(settings, rounds=rounds_of(settings))
    side = _allowed(math.sqrt(shape[0] * shape[1] / settings.count))
    return replace(settings, count=None, side=side, rounds=settings.rounds or _ROUNDS_WITH_COUNT)


def _search(colors: Array, settings: Superpixels, wanted: int, backend: Backend) -> Segments:
    best = latest = segment_colors(colors, first_guess(colors.shape, settings), backend)
    for _ in range(_MOST_RUNS - 1):
        side = _allowed(latest.settings.side * (latest.count / wanted) ** 0.65)
        if abs(best.count - wanted) <= COUNT_TOLERANCE * wanted or side == latest.settings.side:
            break
        latest = segment_colors(colors, replace(latest.settings, side=side), backend)
        best = min(best, latest, key=lambda segments: abs(segments.count - wanted))
    return best


def _allowed(side: float) -> float:
    return min(max(side, SMALLEST_SIDE), LARGEST_SIDE)
