"""Going between the sizes of an image: halving its colours, and bringing borders back to detail.

A flat image is a volume of one slice here. `shifts` has a 1 for each axis that is halved.
"""

from functools import partial

import numpy as np
from numba import float32, uintp

from normscope.formats import Array
from normscope.kernels.cpu.jit import inline, kernel, read_only
from normscope.kernels.cpu.merge.sweeps import PixelGrid, best_label
from normscope.kernels.merge_model import Shifts
from normscope.kernels.threads import run_chunks


def as_volume(array: Array, rank: int) -> Array:
    """Return a view with three axes before any channels."""
    return array if rank == 3 else array[None]


def halved(
    colors: Array, inside: Array | None, shifts: tuple[int, ...]
) -> tuple[Array, Array | None]:
    """Implement `HostBackend.halved`."""
    rank = len(shifts)
    shape = [(n + shift) >> shift for n, shift in zip(colors.shape, shifts, strict=False)]
    out = np.empty((*shape, 3), np.int16)
    counts = np.empty(shape, np.uint8)
    given = read_only(as_volume(np.ascontiguousarray(colors), rank))
    mask = None if inside is None else read_only(as_volume(np.ascontiguousarray(inside), rank))
    small = as_volume(out, rank), as_volume(counts, rank)
    if mask is None and shifts == (1, 1):
        run_chunks(partial(_halve_whole_image, given[0], out), len(out), 4 * shape[-1])
    else:
        work = partial(_halve, given, mask, (0, *shifts)[-3:], *small)
        run_chunks(work, counts.size // shape[-1], 4 * shape[-1])
    return out, None if inside is None else counts > 0


@kernel
def _halve_whole_image(colors: Array, out: Array, first: int, last: int) -> None:
    """Do what `_halve` does in the commonest case, but faster. An odd edge counts twice."""
    height, width, _ = colors.shape
    for y in range(first, last):
        upper = colors[2 * y]
        lower = colors[min(2 * y + 1, height - 1)]
        for x in range(out.shape[1]):
            left, right = uintp(2 * x), uintp(min(2 * x + 1, width - 1))
            for channel in range(3):
                total = upper[left, channel] + upper[right, channel]
                total += lower[left, channel] + lower[right, channel]
                out[y, uintp(x), channel] = total >> 2


@kernel
def _halve(
    colors: Array,
    inside: Array | None,
    shifts: Shifts,
    out: Array,
    counts: Array,
    first: int,
    last: int,
) -> None:
    """Fill in some rows with the means of the pixels inside, and with their number."""
    for row in range(first, last):
        z, y = divmod(row, out.shape[1])
        for x in range(out.shape[2]):
            light = a = b = count = 0
            for k in _span(z, shifts[0], colors.shape[0]):
                for j in _span(y, shifts[1], colors.shape[1]):
                    for i in _span(x, shifts[2], colors.shape[2]):
                        if inside is None or inside[k, j, i]:
                            color = colors[k, j, i]
                            light, a, b = light + color[0], a + color[1], b + color[2]
                            count += 1
            size = max(count, 1)
            mean = out[z, y, uintp(x)]
            mean[0] = np.floor(light / size)
            mean[1] = np.floor(a / size)
            mean[2] = np.floor(b / size)
            counts[z, y, uintp(x)] = count


@inline
def _span(place: int, shift: int, length: int) -> range:
    return range(uintp(place << shift), uintp(min(place + 1 << shift, length)))


@kernel
def enlarge(
    small: Array, inside: Array | None, shifts: Shifts, labels: Array, first: int, last: int
) -> None:
    """Fill in some rows with the label of each pixel's place in the halved image, or -1 outside."""
    for row in range(first, last):
        z, y = divmod(row, labels.shape[1])
        source = small[z >> shifts[0], y >> shifts[1]]
        target = labels[z, y]
        for x in range(len(target)):
            target[x] = source[uintp(x >> shifts[2])]
        if inside is not None:
            for x in range(len(target)):
                target[x] = target[x] if inside[z, y, x] else -1


@kernel
def refine(
    grid: PixelGrid,
    colors: Array,
    gains: Array,
    models: Array,
    columns: Array,
    top: int,
    bottom: int,
) -> None:
    """Move the border pixels of some rows or slices once, by their colours and fixed models.

    `columns` is working memory for a row's waiting pixels, which are listed without a branch.
    """
    is_flat = len(grid.strides) == 2
    width = grid.strides[1]
    rows_each = grid.strides[-1] // width
    for row in range(top * rows_each, bottom * rows_each):
        z, y = (1, row) if is_flat else divmod(row, rows_each)
        count = 0
        for x in range(1, width - 1):
            columns[uintp(count)] = x
            count += grid.waiting[uintp(row * width + x)]
        for x in columns[:count]:
            color = colors[uintp(z - 1), uintp(y - 1), uintp(x - 1)]
            pixel = row * width + x
            light = float32(color[0])
            a = float32(color[1])
            b = float32(color[2])
            features = gains[0] * light, gains[1] * a, gains[2] * b, float32(0)
            grid.labels[uintp(pixel)] = best_label(grid, None, models, features, pixel, (x, y, z))
