"""The CPU back end: serial Numba kernels that release the GIL, run in chunks on a thread pool."""

import numpy as np

from normscope.formats import Array, StageFormats
from normscope.kernels.cpu import (
    agreement,
    columns,
    comparison,
    convolution,
    painting,
    planes,
    regions,
    rounding,
    rows,
    running_sums,
    small,
    sums,
    transform,
)
from normscope.kernels.cpu.bass import start
from normscope.kernels.cpu.bass.segmenter import CpuSegmenter
from normscope.kernels.cpu.merge.guided_merger import CpuGuidedMerger
from normscope.kernels.cpu.merge.merger import CpuMerger
from normscope.kernels.cpu.merge.scales import halved
from normscope.kernels.cpu.merge.voxel_sums import voxel_sums
from normscope.kernels.cpu.small_rows import small_rows
from normscope.kernels.protocol import Columns, FusedWork, Planes, Rows, Transform
from normscope.kernels.threads import describe_threads


class CpuBackend:
    """The `HostBackend` that runs Numba kernels."""

    name = "cpu"
    upload = download = staticmethod(np.asarray)
    total = staticmethod(sums.total)
    total_squares = staticmethod(sums.total_squares)
    welford = staticmethod(sums.welford)
    transform = staticmethod(transform.transform)
    segmenter = staticmethod(CpuSegmenter)
    merger = staticmethod(CpuMerger)
    guided_merger = staticmethod(CpuGuidedMerger)
    convolve = staticmethod(convolution.convolve)
    weight_gradients = staticmethod(convolution.weight_gradients)
    halved = staticmethod(halved)
    pieces = staticmethod(regions.pieces)
    voxel_sums = staticmethod(voxel_sums)
    small_kernel = staticmethod(small.small_kernel)
    small_rows = staticmethod(small_rows)
    round_values = staticmethod(rounding.round_values)
    running_sums = staticmethod(running_sums.running_sums)
    compare = staticmethod(comparison.compare)
    agreement = staticmethod(agreement.agreement)
    shrink = staticmethod(painting.shrink)
    colorize = staticmethod(painting.colorize)
    to_lab = staticmethod(start.to_lab)
    nearest_cells = staticmethod(start.nearest_cells)
    close_gaps = staticmethod(regions.close_gaps)

    @property
    def hardware(self) -> str:
        return describe_threads()

    def extremes(
        self, values: Array, axes: tuple[int, ...], formats: StageFormats
    ) -> tuple[Array, Array]:
        loaded = transform.transform(values, Transform.loading(formats))
        low = loaded.min(axes, keepdims=True)
        high = loaded.max(axes, keepdims=True)
        return low.astype(np.float64), high.astype(np.float64)

    def fused(self, work: FusedWork) -> tuple[Array, ...] | None:
        match work:
            case Rows():
                return rows.normalize(work)
            case Planes():
                return planes.normalize(work)
            case Columns():
                return columns.normalize(work)
