"""Splits and merges: which superpixels should become two, and which should join a neighbour."""

from numba import uintp

from normscope.formats import Array
from normscope.kernels.bass_model import LEAST_LOG_RATIO
from normscope.kernels.cpu.bass.image import (
    OUTSIDE,
    PaddedImage,
    add_color,
    color_of,
    label_of,
    pixel_at,
)
from normscope.kernels.cpu.bass.parameters import evidence, logarithm
from normscope.kernels.cpu.jit import inline, kernel
from normscope.kernels.protocol import COUNT, SUMS, Priors, X, Y

UNREACHED, PART_A, PART_B, PARTS = range(4)
NOBODY = -1


@kernel
def find_partners(image: PaddedImage, offset: int, partners: Array, top: int, bottom: int) -> None:
    """Store for each label the highest other label that lies `offset` from one of its pixels."""
    for y in range(top, bottom):
        for pixel in range(pixel_at(image, 0, y), pixel_at(image, image.width, y)):
            label = label_of(image, pixel)
            other = label_of(image, pixel + offset)
            if other != label and label != OUTSIDE and other > partners[uintp(label)]:
                partners[uintp(label)] = other


@kernel
def find_winners(sums: Array, partners: Array, priors: Priors, winners: Array, both: Array) -> None:
    """Store for each label the highest label that wants to join it. `both` is scratch space."""
    std = priors.color_std
    log_alpha = logarithm(priors.alpha)
    for label, partner in enumerate(partners):
        if partner == NOBODY:
            continue
        for column in range(SUMS):
            both[column] = sums[label, column] + sums[partner, column]
        gain = evidence(both, std) - evidence(sums[label], std) - evidence(sums[partner], std)
        if gain - log_alpha > LEAST_LOG_RATIO:
            winners[partner] = label


@inline
def _seed(image: PaddedImage, label: int, x: int, y: int) -> int:
    inside = 0 <= x < image.width and 0 <= y < image.height
    pixel = pixel_at(image, x, y)
    return pixel if inside and label_of(image, pixel) == label else NOBODY


@inline
def _flood(image: PaddedImage, label: int, parts: Array, queue: Array, of_b: Array) -> None:
    """Grow both parts from the seeds in the queue. A is ahead of B, so it takes the ties."""
    parts[queue[0]] = PART_A
    parts[queue[1]] = PART_B
    head = 0
    tail = 2
    while head < tail:
        pixel = queue[uintp(head)]
        part = parts[uintp(pixel)]
        head += 1
        add_color(of_b, color_of(image, pixel), int(part == PART_B))
        for other in (pixel - image.stride, pixel - 1, pixel + 1, pixel + image.stride):
            if label_of(image, other) == label and parts[uintp(other)] == UNREACHED:
                parts[uintp(other)] = part
                queue[uintp(tail)] = other
                tail += 1


@kernel
def try_splits(
    image: PaddedImage,
    sums: Array,
    reach: tuple[int, int],
    color_std: float,
    parts: Array,
    accepted: Array,
    queue: Array,
    halves: Array,
    first: int,
    last: int,
) -> None:
    """Cut these superpixels between seeds `reach` to each side of the mean, and judge the cuts."""
    of_a = halves[0]
    of_b = halves[1]
    for label in range(first, last):
        whole = sums[label]
        if whole[COUNT] < 2:
            continue
        x, y = whole[X] // whole[COUNT], whole[Y] // whole[COUNT]
        queue[0] = _seed(image, label, x + reach[0], y + reach[1])
        queue[1] = _seed(image, label, x - reach[0], y - reach[1])
        if queue[0] == NOBODY or queue[1] == NOBODY:
            continue
        for column in range(SUMS):
            of_b[column] = 0
        _flood(image, label, parts, queue, of_b)
        for column in range(SUMS):
            of_a[column] = whole[column] - of_b[column]
        gain = evidence(of_a, color_std) + evidence(of_b, color_std) - evidence(whole, color_std)
        accepted[label] = gain > LEAST_LOG_RATIO
