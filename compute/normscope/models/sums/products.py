"""Products, convolutions, pools and sums on a device that rounds after each term.

Each is laid out as a stack of matrix products, which one kernel then adds up in order. A small
sample of the sums says how much an operation errs.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from normscope.formats import FLOATING, Array
from normscope.kernels import cpu_backend
from normscope.models.facts.operations import SumFacts, SumKind

_LARGEST = FLOATING["fp16"].largest
_SAMPLE = 3, 8, 32
"""How many matrices, rows and columns a sample takes."""
_SMALL_WORK = 1 << 20
"""So few multiply-adds are done sooner than a sample of them."""
_MOST_GATHERED = 1 << 23
_SUMS_SHOWN = 8

ColumnPlaces = Array | slice


@dataclass(frozen=True)
class RunningSums:
    """The sums of one operation: each row of `left` times each column, in a stack of matrices.

    Attributes:
        left: The stack of left matrices, each with a row for each sum and a column for each term.
        columns: Gives some columns of the right matrices. A convolution never holds all at once.
        width: The number of those columns.
        right_values: An array that holds every value of the right matrices.
        finish: Turns the stack of sums into the operation's result.
    """

    kind: SumKind
    left: Array
    columns: Callable[[ColumnPlaces], Array]
    width: int
    right_values: Array
    finish: Callable[[Array], Array]

    @property
    def length(self) -> int:
        """The number of terms in each sum."""
        return int(self.left.shape[2])

    @np.errstate(all="ignore")
    def result(self, wide: Array, least_error: float) -> Array | None:
        """Return the operation's result; None if a sample of it errs by less than `least_error`.

        `wide` is the result with exact sums, rounded. Where that is not finite, it stands.
        """
        if least_error and self._errs_less_than(least_error):
            return None
        narrow = self.finish(self._narrow()).reshape(wide.shape)
        if np.isfinite(narrow).all() and np.isfinite(wide).all():
            return narrow
        narrow = np.where(np.isfinite(narrow), narrow, np.copysign(np.inf, wide))
        return np.where(np.isfinite(wide), narrow, wide)

    @np.errstate(all="ignore")
    def facts(self) -> SumFacts:
        """Return what a sample says of these sums. Any that overflow on the way are among it."""
        places = self._spread_out()
        if not self._may_reach(_LARGEST / 4):
            return self._sampled(places, with_terms=True)
        overflowing = np.argwhere(~np.isfinite(self._narrow()))[:_SUMS_SHOWN].T
        matrices, rows, columns = map(np.union1d, places, overflowing)
        return self._sampled((matrices, rows, columns), with_terms=True, with_peak=True)

    def _errs_less_than(self, error: float) -> bool:
        """Return whether the operation is large, cannot overflow, and has so good a sample."""
        return (
            self.left.size * self.width > _SMALL_WORK
            and self._sampled(self._spread_out()).error < error
            and not self._may_reach(_LARGEST)
        )

    def _narrow(self) -> Array:
        parts = [cpu_backend().running_sums(self.left, self.columns(each)) for each in self._runs()]
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=2)

    def _runs(self) -> Iterator[slice]:
        """Yield runs of columns that take no more memory than the operands, or a few megabytes."""
        values = max(_MOST_GATHERED, self.right_values.size)
        step = max(values // (len(self.left) * self.length), 1)
        return (slice(start, start + step) for start in range(0, self.width, step))

    def _may_reach(self, limit: float) -> bool:
        peak = max(-self.right_values.min(), self.right_values.max())
        return not np.abs(self.left).sum(axis=2).max() * peak < limit

    def _spread_out(self) -> tuple[Array, Array, Array]:
        lengths = *self.left.shape[:2], self.width
        matrices, rows, columns = (
            np.unique(np.linspace(0, length - 1, count).astype(np.intp))
            for length, count in zip(lengths, _SAMPLE, strict=True)
        )
        return matrices, rows, columns

    def _sampled(
        self, places: tuple[Array, Array, Array], with_terms: bool = False, with_peak: bool = False
    ) -> SumFacts:
        matrices, rows, columns = places
        left = _in_fp16(self.left[np.ix_(matrices, rows)])
        right = _in_fp16(self.columns(columns)[matrices])
        exact = left.astype(np.float64) @ right
        misses = np.nan_to_num(np.abs(cpu_backend().running_sums(left, right) - exact), nan=np.inf)
        facts = SumFacts(self.kind, self.length, self._error(exact, misses), _peak(exact))
        if with_peak:
            partial = (
                np.cumsum(a.T[:, :, None] * b[:, None], 0) for a, b in zip(left, right, strict=True)
            )
            facts = facts._replace(peak=max(map(_peak, partial)))
        if with_terms:
            worst = np.argsort(misses, axis=None)[::-1][:_SUMS_SHOWN]
            matrix, row, column = np.unravel_index(worst, misses.shape)
            facts = facts._replace(terms=left[matrix, row] * right[matrix, :, column])
        return facts

    def _error(self, exact: Array, misses: Array) -> float:
        """Return the RMS of the misses as a share of what tells the results apart.

        A softmax takes no notice of a row's mean. So logits near -100 lose much by a miss of 0.2,
        although that is a small share of them.
        """
        is_centred = self.kind == "product" and exact.shape[2] >= _SAMPLE[2]
        size = np.linalg.norm(exact - exact.mean(axis=2, keepdims=True) if is_centred else exact)
        return float(np.linalg.norm(misses) / size) if misses.any() else 0.0


def _peak(x: Array) -> float:
    return float(np.abs(x).max())


def _in_fp16(x: Array) -> Array:
    """Return operands as a device holds them. One that is not finite is no fault of a sum."""
    return np.nan_to_num(x.astype(np.float16).astype(np.float32), nan=0, posinf=0, neginf=0)


def of_product(
    left: Array, right: Array, finish: Callable[[Array], Array] | None = None
) -> RunningSums:
    """Return the sums of `left @ right`. `finish` gets their result in NumPy's shape."""
    rows = np.atleast_2d(left)
    columns = right[:, None] if right.ndim == 1 else right
    stack = np.broadcast_shapes(rows.shape[:-2], columns.shape[:-2])
    shape = (*stack, *left.shape[-2:-1], *(right.shape[-1:] if right.ndim > 1 else ()))
    if math.prod(columns.shape[:-2]) == 1:  # One weight serves all rows.
        rows = rows.reshape(1, -1, rows.shape[-1])
        columns = columns.reshape(1, *columns.shape[-2:])
    else:
        rows, columns = (
            np.broadcast_to(each, (*stack, *each.shape[-2:])).reshape(-1, *each.shape[-2:])
            for each in (rows, columns)
        )

    def finished(sums: Array) -> Array:
        return finish(sums.reshape(shape)) if finish else sums

    return RunningSums(
        "product", rows, lambda at: columns[..., at], columns.shape[2], columns, finished
    )


def of_reduction(
    x: Array, axes: tuple[int, ...], is_mean: bool, kind: SumKind = "sum"
) -> RunningSums:
    """Return the sums over some axes, in the order in which the array holds their terms."""
    axes = tuple(sorted(axis % x.ndim for axis in axes))
    count = math.prod(x.shape[axis] for axis in axes)
    terms = np.moveaxis(x, axes, range(len(axes))).reshape(1, count, -1)
    ones = np.ones((1, 1, count), np.float32)
    divisor = count if is_mean else 1
    return RunningSums(
        kind, ones, lambda at: terms[..., at], terms.shape[2], x, lambda s: s / divisor
    )
