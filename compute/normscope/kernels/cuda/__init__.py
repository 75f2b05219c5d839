"""The CUDA back end: the launch code for the kernels in the .cu files."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from normscope.formats import Array, StageFormats
from normscope.kernels.addressing import Dimension, broadcast_strides, joined_axes
from normscope.kernels.cuda.device import Device, DeviceArray
from normscope.kernels.cuda.segmenter import BufferPool, CudaSegmenter
from normscope.kernels.curves import ERFC_SERIES, EXP_SERIES
from normscope.kernels.protocol import FusedWork, Priors, Rows, Segmenter, Summation, Transform
from normscope.kernels.rules import rules_for

_TOTAL, _SQUARES, _FUSED_SQUARES, _WELFORD, _EXTREMES = range(5)
_SERIES = ((*EXP_SERIES, *ERFC_SERIES),)
_THREADS = 256
_WARP = 32
_PIECE = 1024
_MOST_PIECES = 16


def _blocks(count: int, per_block: int = _THREADS) -> int:
    return -(-count // per_block)


def _is_wide(array: Array | DeviceArray) -> int:
    return int(array.dtype == np.float64)


class CudaBackend:
    """The `Backend` that launches CUDA kernels."""

    name = "cuda"

    def __init__(self, device: Device) -> None:
        self.device = device
        self.hardware = device.name
        self.upload = device.upload
        self.download = device.download
        self._pool = BufferPool(device)
        self._table = functools.lru_cache(256)(self._upload_table)

    def total(self, values: DeviceArray, axes: tuple[int, ...], summation: Summation) -> Array:
        return self._accumulate(values, axes, summation, _TOTAL)[1]

    def total_squares(
        self, values: DeviceArray, axes: tuple[int, ...], summation: Summation, centre: Array | None
    ) -> Array:
        method = _FUSED_SQUARES if summation.fuse_square else _SQUARES
        return self._accumulate(values, axes, summation, method, centre)[1]

    def welford(
        self, values: DeviceArray, axes: tuple[int, ...], summation: Summation
    ) -> tuple[Array, Array]:
        return self._accumulate(values, axes, summation, _WELFORD)

    def extremes(
        self, values: DeviceArray, axes: tuple[int, ...], formats: StageFormats
    ) -> tuple[Array, Array]:
        return self._accumulate(values, axes, Summation(_WARP, _PIECE, formats), _EXTREMES)

    def transform(self, values: DeviceArray, steps: Transform) -> DeviceArray:
        operands = steps.centre, steps.factor, steps.skip, steps.weight, steps.bias
        varying = [each is not None and each.size > 1 for each in operands]
        looked_up = [k < 3 and steps.lookup is not None and varying[k] for k in range(5)]
        shapes = [
            each.shape if each is not None and varies and not by_lookup else None
            for each, varies, by_lookup in zip(operands, varying, looked_up, strict=True)
        ]
        layout = _layout(values.shape, shapes)
        out = self.device.empty(values.shape, steps.formats.output.dtype)
        self.device.launch(
            "normalization.transform",
            _blocks(values.size),
            _THREADS,
            *(self.upload(values), _is_wide(values), values.size),
            *(self._table(layout, np.int64), len(layout[0])),
            *map(self._optional, (*operands, steps.lookup)),
            sum(flag << k for k, flag in enumerate(looked_up)),
            *(int(steps.divides), int(steps.round_before_weight), int(steps.folding)),
            *(steps.lower, steps.upper),
            *(int(steps.curve), self._table(_SERIES, np.float64), self._rules(steps.formats)),
            *(out, _is_wide(out)),
        )
        return out

    def fused(self, work: FusedWork) -> tuple[DeviceArray, ...] | None:
        if not isinstance(work, Rows):
            return None
        norm = work.recipe
        rows = work.values
        count, n = work.values.shape
        pieces = _blocks(n, _PIECE)
        if pieces > _MOST_PIECES or norm.block != min(_PIECE, n):
            return None
        rows_in_block = max(1, _THREADS // _WARP // pieces)
        results = [
            self.device.empty(shape, np.float32) for shape in (rows.shape, (count,), (count,))
        ]
        self.device.launch(
            "rows.normalize_rows",
            _blocks(count, rows_in_block),
            rows_in_block * pieces * _WARP,
            *(self.upload(rows), count, n, int(norm.centred), norm.ddof, norm.eps),
            *(self._optional(work.weight), self._optional(work.bias), norm.lower, norm.upper),
            *results,
        )
        return tuple(results)

    def segmenter(self, colors: Array, labels: Array, count: int, priors: Priors) -> Segmenter:
        return CudaSegmenter(self._pool, colors, labels, count, priors)

    def _optional(self, array: Array | None) -> DeviceArray | None:
        return None if array is None else self.upload(array)

    def _upload_table(self, rows: tuple[tuple[float, ...], ...], dtype: type) -> DeviceArray:
        return self.upload(np.array(rows, dtype))

    def _rules(self, formats: StageFormats) -> DeviceArray:
        return self._table(rules_for(formats), np.float64)

    def _axes(self, shape: tuple[int, ...], axes: tuple[int, ...]) -> tuple[DeviceArray, int]:
        dimensions = joined_axes(shape, axes) or [Dimension(1, 1)]
        return self._table(tuple(zip(*dimensions, strict=True)), np.int64), len(dimensions)

    def _accumulate(
        self,
        values: DeviceArray,
        axes: tuple[int, ...],
        summation: Summation,
        method: int,
        centre: Array | None = None,
    ) -> tuple[Array, Array]:
        """Return the mean, which only Welford's method has, and the total; or the two extremes."""
        shape = tuple(1 if axis in axes else length for axis, length in enumerate(values.shape))
        kept = tuple(axis for axis in range(len(shape)) if axis not in axes)
        sets = math.prod(shape)
        rules = self._rules(summation.formats)
        n = values.size // sets
        block = min(summation.block or n, n)
        # A set shorter than the lanes is all tail, and needs only one thread.
        lanes = summation.lanes_of(method in (_SQUARES, _FUSED_SQUARES))
        lanes = lanes if n >= summation.lanes else 1
        blocks = _blocks(n, block)
        threads = max(_THREADS, lanes)
        states = self.device.empty((blocks * sets, 3), np.float64)
        self.device.launch(
            "normalization.sum_pieces",
            _blocks(blocks * sets * lanes, threads),
            threads,
            *(self.upload(values), _is_wide(values)),
            *(*self._axes(values.shape, kept), *self._axes(values.shape, axes)),
            *(sets, n, block, summation.lanes, lanes, int(summation.left_to_right)),
            *(method, self._optional(centre), rules, states),
        )
        for span in (1 << power for power in range((blocks - 1).bit_length())):
            pairs = _blocks(blocks, 2 * span) * sets
            arguments = states, sets, blocks, span, method, rules
            self.device.launch("normalization.merge_blocks", _blocks(pairs), _THREADS, *arguments)
        _, mean, total = self.download(states[:sets]).T.copy().reshape(3, *shape)
        return mean, total


def _layout(
    shape: tuple[int, ...], operands: Sequence[tuple[int, ...] | None]
) -> tuple[tuple[int, ...], ...]:
    """Return the tensor's lengths and each operand's strides, with axes joined if possible."""
    strides = [broadcast_strides(each) if each else [0] * len(shape) for each in operands]
    axes: list[tuple[int, ...]] = []
    for length, *steps in zip(shape, *strides, strict=True):
        if axes and axes[-1][1:] == tuple(length * step for step in steps):
            axes[-1] = (axes[-1][0] * length, *steps)
        elif length > 1:
            axes.append((length, *steps))
    return tuple(zip(*axes or [(1, *[0] * len(operands))], strict=True))
