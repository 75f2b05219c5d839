"""A first answer on a large tensor: the kept moments, applied to the pixels on screen."""

from dataclasses import dataclass, replace

import numpy as np

from normscope.formats import Array
from normscope.kernels import cpu_backend
from normscope.kernels.protocol import Transform
from normscope.normalization.pipeline import Moments, Pipeline
from normscope.normalization.problem import Problem
from normscope.normalization.sets import AxisSets
from normscope.pictures.picture import Picture
from normscope.pictures.planes import Plane
from normscope.pictures.scales import Histogram
from normscope.pictures.viewport import Viewport
from normscope_app.state.state import State

_FEWEST_VALUES = 1 << 21
"""A smaller tensor's whole frame comes about as soon as a preview would."""
_OPERANDS = "centre", "factor", "skip", "weight", "bias"


@dataclass(frozen=True, eq=False)
class NormalizationPreview:
    """The pictures of a state from one value for each pixel. A preview has no verdict.

    Attributes:
        bounds: The lowest and the highest output that the activation leaves.
    """

    state: State
    pictures: tuple[Picture, Picture | None, Picture | None]
    histograms: tuple[Histogram, Histogram]
    bounds: tuple[float, float]


def can_preview(problem: Problem, plane: Plane) -> bool:
    """Return whether the tensor is large, and each output follows from its own input alone."""
    formats = problem.formats
    sets = problem.sets
    needs_others = formats.input.scaled or formats.output.scaled or formats.scalar
    return (
        problem.values.size >= _FEWEST_VALUES
        and isinstance(sets, AxisSets)
        and not (needs_others or problem.settings.cutoff or problem.prescale)
        and not (plane.patches or plane.rows is None)
    )


class ScreenSample:
    """The value at the centre of each cell of the screen."""

    def __init__(self, problem: Problem, plane: Plane, viewport: Viewport) -> None:
        places = [np.array([place]) for place in plane.index]
        for direction, axis in enumerate(plane.shown_axes[:2]):
            edges = viewport.edges(direction)
            places[axis] = (edges[:-1] + edges[1:]) // 2
        if plane.color is not None:
            places[plane.color] = np.arange(3)
        assert isinstance(problem.sets, AxisSets)
        self._index = problem.sets.split_index(np.ix_(*places))
        self._order = (*plane.shown_axes[2:], *plane.shown_axes[:2])
        self._values = self._picked(problem.values)

    def output(self, problem: Problem, moments: Moments) -> Array:
        """Return the very outputs of a problem at these places, as H x W x channels."""
        steps: Transform = Pipeline(problem, cpu_backend()).transform(moments)
        operands = {name: getattr(steps, name) for name in _OPERANDS}
        few = {name: self._picked(each) for name, each in operands.items() if each is not None}
        output = cpu_backend().transform(self._values, replace(steps, **few))  # type: ignore[arg-type]
        return np.moveaxis(output, 0, -1)

    def _picked(self, array: Array) -> Array:
        """Return an array that broadcasts against the values at the places, as C x H x W."""
        array = array.reshape((1,) * (len(self._index) - array.ndim) + array.shape)
        first = np.zeros((1,) * self._index[0].ndim, np.intp)
        index = (each if n > 1 else first for each, n in zip(self._index, array.shape, strict=True))
        picked = np.moveaxis(array[*index], self._order, range(-len(self._order), 0))
        return np.ascontiguousarray(picked.reshape(-1, *picked.shape[-2:]))
