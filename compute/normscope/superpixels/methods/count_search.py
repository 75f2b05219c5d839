"""BASS for a wanted count: the search for the side that gives it."""

import math
from collections.abc import Iterator
from dataclasses import replace

from normscope.kernels.protocol import Backend
from normscope.superpixels.images.photo import Photo
from normscope.superpixels.methods.schedule import Run, rounds_of
from normscope.superpixels.methods.segments import Segments
from normscope.superpixels.settings import LARGEST_SIDE, SMALLEST_SIDE, Superpixels

COUNT_TOLERANCE = 0.05
_MOST_RUNS = 8
_ROUNDS_WITH_COUNT = 15
"""Rounds that followed the side would make the count jump as the search moves it."""


def bass_steps(
    photo: Photo, settings: Superpixels, backend: Backend, in_one_go: bool = False
) -> Iterator[float | Segments]:
    """Yield how far the current run is, from 0 to 1, after each round; and at last the result."""
    trial = first_guess(photo.pixels, settings)
    wanted = settings.count
    specks = photo.specks(wanted) if wanted else 0
    best = None
    least_miss = math.inf
    tried: list[tuple[float, int]] = []
    for _ in range(_MOST_RUNS):
        run = Run(photo, trial, backend)
        rounds = rounds_of(trial)
        for done in range(rounds if in_one_go else 1, rounds + 1):
            run.advance_to(done)
            yield done / rounds
        latest = run.segments()
        found = latest.count - specks
        wanted = wanted or found
        if abs(found - wanted) < least_miss:
            best = latest
            least_miss = abs(found - wanted)
        tried.append((trial.side, found))
        side = allowed_side(_next_side(tried, wanted))
        if least_miss <= COUNT_TOLERANCE * wanted or side == trial.side:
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


def first_guess(pixels: int, settings: Superpixels) -> Superpixels:
    """Return the settings with a side, and rounds, in place of a count."""
    if settings.count is None:
        return replace(settings, rounds=rounds_of(settings))
    side = allowed_side(math.sqrt(pixels / settings.count))
    return replace(settings, count=None, side=side, rounds=settings.rounds or _ROUNDS_WITH_COUNT)


def allowed_side(side: float) -> float:
    return min(max(side, SMALLEST_SIDE), LARGEST_SIDE)
