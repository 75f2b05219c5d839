"""The order of BASS's steps, and a run that can be watched round by round."""

import math
from dataclasses import replace

import numpy as np

from normscope.formats import Array
from normscope.kernels import cpu_backend
from normscope.kernels.protocol import COUNT, Backend, BassStep, Priors
from normscope.superpixels.images.photo import Photo
from normscope.superpixels.methods.segments import Segments
from normscope.superpixels.methods.statistics import fit
from normscope.superpixels.methods.tiling import starting_tiling
from normscope.superpixels.settings import Superpixels

_PROPOSALS = {
    2: BassStep.MERGE_DOWN,
    4: BassStep.SPLIT_X,
    6: BassStep.MERGE_LEFT,
    0: BassStep.SPLIT_Y,
}


def proposal_in(round_index: int) -> BassStep | None:
    """Return the split or merge that opens a round, counted from 0."""
    return _PROPOSALS.get(round_index % 8) if round_index else None


def steps_of(rounds: range) -> list[BassStep]:
    """Return the steps of some rounds."""
    return [step for i in rounds for step in (proposal_in(i), BassStep.SWEEP) if step]


def rounds_of(settings: Superpixels) -> int:
    """Return how many rounds a run with a given side takes."""
    return settings.rounds or math.ceil(settings.side)


class Run:
    """A run of BASS with a given side, from the starting tiling on."""

    def __init__(self, photo: Photo, settings: Superpixels, backend: Backend) -> None:
        self.settings = replace(settings, rounds=rounds_of(settings))
        self.round = 0
        labels, count = starting_tiling(photo.shape, settings.side, settings.tiling, photo.inside)
        priors = Priors(settings.color_std, settings.beta, settings.alpha)
        self.segmenter = backend.segmenter(photo.colors, labels, count, priors)

    def advance_to(self, rounds: int) -> None:
        """Go on until this many rounds are done."""
        self.segmenter.run(steps_of(range(self.round, rounds)))
        self.round = rounds

    def next_round(self) -> tuple[Array, Array]:
        """Do one round. Which of the superpixels after it come from a split, which from a merge?"""
        before = self.segmenter.snapshot().prior_count
        self.advance_to(self.round + 1)
        _, sums, after = self.segmenter.snapshot()
        # A split halves the prior count and a merge adds to it; new labels come only from splits.
        before = np.pad(before, (0, after.size - before.size), constant_values=np.inf)
        alive = sums[:, COUNT] > 0
        return (after < before)[alive], (after > before)[alive]

    def segments(self) -> Segments:
        """Return the superpixels as they are now, numbered without gaps."""
        labels, sums, prior_count = self.segmenter.snapshot()
        alive = sums[:, COUNT] > 0
        cpu_backend().close_gaps(labels, alive)
        return Segments(labels, fit(sums[alive], prior_count[alive]), self.settings)
