"""The pixels of a run, and the one way in which a label changes."""

from typing import NamedTuple

from numba import int64, uintp

from normscope.formats import Array
from normscope.kernels.cpu.bass.pixel_states import STALE
from normscope.kernels.cpu.jit import inline, kernel
from normscope.kernels.protocol import COLOR, COLOR_SQUARED, COUNT, XX, XY, YY, X, Y

OUTSIDE = -1


class PaddedImage(NamedTuple):
    """The pixels of a run, as flat arrays with a margin. `pixel_states` explains `states`."""

    labels: Array
    colors: Array
    states: Array
    width: int
    height: int
    stride: int


@inline
def pixel_at(image: PaddedImage, x: int, y: int) -> int:
    return (y + 1) * image.stride + x + 1


@inline
def label_of(image: PaddedImage, pixel: int) -> int:
    return image.labels[uintp(pixel)]


@inline
def color_of(image: PaddedImage, pixel: int) -> tuple[int, int, int]:
    color = image.colors[uintp(pixel)]
    return int64(color[0]), int64(color[1]), int64(color[2])


@inline
def add_color(sums: Array, color: tuple[int, int, int], weight: int) -> None:
    sums[COUNT] += weight
    for channel in range(3):
        sums[COLOR + channel] += weight * color[channel]
        sums[COLOR_SQUARED + channel] += weight * color[channel] * color[channel]


@inline
def _add_pixel(sums: Array, color: tuple[int, int, int], x: int, y: int, weight: int) -> None:
    add_color(sums, color, weight)
    sums[X] += weight * x
    sums[Y] += weight * y
    sums[XX] += weight * x * x
    sums[XY] += weight * x * y
    sums[YY] += weight * y * y


@inline
def move(image: PaddedImage, changes: Array, x: int, y: int, label: int) -> None:
    """Relabel a pixel, note the change to both superpixels' sums, and wake its neighbours."""
    pixel = pixel_at(image, x, y)
    color = color_of(image, pixel)
    _add_pixel(changes[uintp(label_of(image, pixel))], color, x, y, -1)
    _add_pixel(changes[uintp(label)], color, x, y, 1)
    image.labels[uintp(pixel)] = label
    for row in (pixel - image.stride, pixel, pixel + image.stride):
        for column in range(-1, 2):
            image.states[uintp(row + column)] = STALE


@kernel
def count_rows(image: PaddedImage, changes: Array, top: int, bottom: int) -> None:
    """Add every pixel of these rows to the sums of its superpixel."""
    for y in range(top, bottom):
        for x in range(image.width):
            pixel = pixel_at(image, x, y)
            label = label_of(image, pixel)
            if label != OUTSIDE:
                _add_pixel(changes[uintp(label)], color_of(image, pixel), x, y, 1)


@kernel
def relabel_rows(
    image: PaddedImage, changes: Array, parts: Array, targets: Array, top: int, bottom: int
) -> None:
    """Give each pixel of these rows the label `targets[its label, its part]`."""
    for y in range(top, bottom):
        for x in range(image.width):
            pixel = pixel_at(image, x, y)
            label = label_of(image, pixel)
            target = label if label == OUTSIDE else targets[uintp(label), parts[uintp(pixel)]]
            if target != label:
                move(image, changes, x, y, target)


@kernel
def mark_interior(image: PaddedImage, top: int, bottom: int) -> None:
    """Give their state to the pixels that are on no border, which spares a look at each."""
    for y in range(top, bottom):
        start = pixel_at(image, 0, y)
        for x in range(image.width):
            pixel = start + x
            label = label_of(image, pixel)
            across = (label_of(image, pixel - 1) ^ label) | (label_of(image, pixel + 1) ^ label)
            above = label_of(image, pixel - image.stride)
            below = label_of(image, pixel + image.stride)
            image.states[uintp(pixel)] *= across | (above ^ label) | (below ^ label) != 0
