"""From settings to the order of additions and the folding that kernels take."""

from normscope.formats import StageFormats
from normscope.kernels.protocol import Folding, Summation
from normscope.normalization.settings import Normalization, in_effect

_NARROW_BITS = 16


def summation_of(settings: Normalization, formats: StageFormats) -> Summation:
    """Return how the terms of each set are added."""
    return Summation(
        settings.lanes,
        settings.block,
        formats,
        square_lanes=min(settings.square_lanes, settings.lanes),
        left_to_right=settings.lane_order == "left_to_right",
        fuse_square=settings.fuse_square,
    )


def folding_of(settings: Normalization, formats: StageFormats) -> Folding:
    """Return how much of the scaling is folded into one step, for an input in these formats."""
    folding = in_effect("folding", settings)
    if folding == "mean_if_narrow" and formats.input.bits <= _NARROW_BITS:
        return Folding.MEAN
    return Folding.ALL if folding == "all" else Folding.NONE
