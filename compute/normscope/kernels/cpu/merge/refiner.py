"""The regions of a halved image, on their way back to its full size."""

from functools import partial

import numpy as np

from normscope.formats import Array
from normscope.kernels.cpu.jit import read_only
from normscope.kernels.cpu.merge import region_models, scales, sweeps
from normscope.kernels.cpu.merge.scales import as_volume
from normscope.kernels.merge_model import MergeWeights
from normscope.kernels.threads import run_chunks, run_each

_NO_FEATURES = np.empty((0, 4), np.int16)
_TEXTURE = 3


class CpuRefiner:
    """The `Refiner` of the CPU."""

    def __init__(self, labels: Array, models: Array) -> None:
        self._labels = labels
        self._models = models
        models[:, _TEXTURE] = 0  # A single pixel has a colour, but no texture.

    def labels(self) -> Array:
        return np.array(self._labels, order="C")

    def refine(
        self,
        colors: Array,
        inside: Array | None,
        shifts: tuple[int, ...],
        gains: Array,
        weights: MergeWeights,
    ) -> None:
        padded = self._enlarged(colors.shape[:-1], inside, shifts)
        centres = self._models[:, region_models.MODEL_CENTRE :]
        centres += np.array(shifts[::-1], np.float32) * (centres - 0.5)  # The margin is at 0.
        grid = sweeps.grid_of(padded, _NO_FEATURES, weights, is_guided=False)
        volume = read_only(as_volume(np.ascontiguousarray(colors), len(shifts)))
        seams = sweeps.seams_of(padded)

        def sweep(top: int, bottom: int) -> None:
            columns = np.empty(padded.shape[-1], np.intp)
            scales.refine(grid, volume, gains, self._models, columns, top, bottom)

        run_each(lambda band: sweep(seams[band] + 1, seams[band + 1]), len(seams) - 1)
        for seam in seams[1:-1]:
            sweep(seam, seam + 1)

    def _enlarged(
        self, shape: tuple[int, ...], inside: Array | None, shifts: tuple[int, ...]
    ) -> Array:
        """Give each pixel its label in the halved image, and return them all within a margin."""
        rank = len(shape)
        small = self._labels
        margin = sweeps.MARGINS[rank]
        padded = np.full(
            [n + sum(each) for n, each in zip(shape, margin, strict=True)], -1, np.int32
        )
        self._labels = padded[*(slice(before, -after) for before, after in margin)]
        mask = None if inside is None else read_only(as_volume(np.ascontiguousarray(inside), rank))
        arguments = as_volume(small, rank), mask, (0, *shifts)[-3:], as_volume(self._labels, rank)
        run_chunks(partial(scales.enlarge, *arguments), self._labels.size // shape[-1], shape[-1])
        return padded
