"""`segment`, and the search for the side that gives a wanted count."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from numpy.typing import ArrayLike

from normscope.backends import run_on
from normscope.backends.protocol import Backend
from normscope.device_arrays import like
from normscope.errors import SettingsError
from normscope.formats import Array
from normscope.superpixels.color import quantized_lab
from normscope.superpixels.schedule import Run, Segments, rounds_of
from normscope.superpixels.settings import LARGEST_SIDE, SMALLEST_SIDE, Superpixels

COUNT_TOLERANCE = 0.05
_MOST_RUNS = 8
_FEWEST_FOR_GPU = 1 << 16
_PREVIEW_PIXELS, _PREVIEW_ROUNDS = 90_000, 6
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
    colors = quantized_lab(image)
    segments = run_on(backend, suits_gpu(colors), partial(segment_colors, colors, settings))
    return replace(segments, labels=like(segments.labels, image))


def suits_gpu(colors: Array) -> bool:
    """Whether an image is large enough to outweigh the GPU's hundreds of launches."""
    return colors.shape[0] * colors.shape[1] >= _FEWEST_FOR_GPU


def segment_colors(colors: Array, settings: Superpixels, backend: Backend) -> Segments:
    """`segment`, for colours that are already quantized."""
    *_, segments = segment_gradually(colors, settings, backend, in_one_go=True)
    assert isinstance(segments, Segments)
    return segments


def segment_gradually(
    colors: Array, settings: Superpixels, backend: Backend, in_one_go: bool = False
) -> Iterator[float | Segments]:
    """Yield how far the current run is, from 0 to 1, after each round; and at last the result."""
    trial, wanted, best = first_guess(colors.shape, settings), settings.count, None
    tried: list[tuple[float, int]] = []
    for _ in range(_MOST_RUNS):
        run, rounds = Run(colors, trial, backend), rounds_of(trial)
        for done in range(rounds if in_one_go else 1, rounds + 1):
            run.advance_to(done)
            yield done / rounds
        latest = run.segments()
        wanted = wanted or latest.count
        if best is None or abs(latest.count - wanted) < abs(best.count - wanted):
            best = latest
        tried.append((trial.side, latest.count))
        side = _allowed(_next_side(tried, wanted))
        if abs(best.count - wanted) <= COUNT_TOLERANCE * wanted or side == trial.side:
            break
        trial = replace(trial, side=side)
    assert best is not None
    yield best


def _next_side(tried: list[tuple[float, int]], wanted: int) -> float:
    """Take the count for a power of the side. Splits and merges make the exponent vary widely."""
    side, count = tried[-1]
    across = [each for each in tried if (each[1] - wanted) * (count - wanted) < 0]
    if not across:
        return float(side * (count / wanted) ** (0.4 + 0.25 * len(tried)))
    other_side, other_count = across[-1]
    share = math.log(wanted / count) / math.log(other_count / count)
    return float(side * (other_side / side) ** share)


def first_guess(shape: tuple[int, ...], settings: Superpixels) -> Superpixels:
    """The same settings with a side, and rounds, in place of a count."""
    if settings.count is None:
        return replace(settings, rounds=rounds_of(settings))
    side = _allowed(math.sqrt(shape[0] * shape[1] / settings.count))
    return replace(settings, count=None, side=side, rounds=settings.rounds or _ROUNDS_WITH_COUNT)


def preview(colors: Array, settings: Superpixels, backend: Backend) -> tuple[Segments, int]:
    """A rough result from a few rounds on every n-th pixel, and that n."""
    stride = math.ceil(math.sqrt(colors.shape[0] * colors.shape[1] / _PREVIEW_PIXELS))
    whole = first_guess(colors.shape, settings)
    rounds = min(rounds_of(whole), _PREVIEW_ROUNDS)
    small = replace(whole, side=_allowed(whole.side / stride), rounds=rounds)
    return segment_colors(colors[::stride, ::stride], small, backend), stride


def _allowed(side: float) -> float:
    return min(max(side, SMALLEST_SIDE), LARGEST_SIDE)
