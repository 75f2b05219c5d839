"""One input under batch, layer, instance and group norm, as pictures of the whole batch."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from normscope import Normalization
from normscope.formats import Array
from normscope.normalization.kinds import kinds_for
from normscope.normalization.layouts import Layout
from normscope.normalization.problem import Problem
from normscope.normalization.run import solve_on
from normscope.pictures.scales import Scale, levels_of
from normscope_app.jobs.context import JobContext, Progress
from normscope_app.jobs.job import Channel, job
from normscope_app.jobs.normalization.outcomes import kernels_for
from normscope_app.state.state import State

COMPARED = "batch", "layer", "instance", "group"
_MOST_TILES = 12
_MOST_CELLS = 768
_REACH = 2.5


class KindPicture(NamedTuple):
    """The input, whose `kind` is empty, or its output under one kind of norm.

    `tiles` is how many images and channels the picture shows, down and across. `aspect` is
    its width over its height, with each map in its own shape.
    """

    kind: str
    settings: Normalization
    rgba: Array
    tiles: tuple[int, int]
    aspect: float


@job(Channel.GRID)
def compare_kinds(context: JobContext, state: State) -> Iterator[Progress | list[KindPicture]]:
    """Yield the pictures, with no weight or bias, since those differ in shape between the kinds."""
    settings = state.settings.normalization
    tensor = context.inputs.problems.preprocessed(state.spec)
    yield from context.kernels(*kernels_for(settings), "small", "fused")

    def picture(kind: str, own: Normalization, values: Array) -> KindPicture:
        cells, tiles, aspect = _tiled(values, tensor.layout)
        reach = _REACH if kind else max(map(abs, levels_of(cells.ravel())))
        rgba = Scale(-reach, reach, context.color_maps.diverging).paint(cells[..., None])
        return KindPicture(kind, own, rgba, tiles, aspect)

    pictures = [picture("", settings, tensor.floats)]
    for kind, own in kinds_for(tensor.layout, settings).items():
        if kind in COMPARED:
            problem = Problem.of(tensor.floats, own, dtype_name=tensor.dtype)
            pictures.append(picture(kind, own, solve_on(state.backend, problem).output))
    yield pictures


def _tiled(values: Array, layout: Layout) -> tuple[Array, tuple[int, int], float]:
    """Return a matrix with an image in each row of tiles and a channel in each column."""
    if layout.has_roles:
        ordered = values.transpose(layout.axes_of("NCHW"))
        sizes = (layout.shape[layout.roles.index(r)] if r in layout.roles else 1 for r in "CHW")
        maps = ordered.reshape(-1, *sizes)[:_MOST_TILES, :_MOST_TILES]
        maps = maps[..., : 2 * maps.shape[2]]  # Very wide maps would be squeezed into noise.
    else:
        maps = values.reshape(1, 1, -1, values.shape[-1])
    images, channels, height, width = maps.shape
    few = maps[..., :: 1 + height * images // _MOST_CELLS, :: 1 + width * channels // _MOST_CELLS]
    cells = few.transpose(0, 2, 1, 3).reshape(images * few.shape[2], -1)
    aspect = channels * width / (images * height) if layout.has_roles else 1.0
    return np.ascontiguousarray(cells, np.float64), (images, channels), aspect
