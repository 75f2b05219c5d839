"""Arrays of the tensor's shape as pictures with a title and a colour scale."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from normscope.formats import FP64, Array, Format
from normscope.formats.prose import spoken
from normscope.normalization.problem import Problem
from normscope.normalization.sets import Sets
from normscope.pictures.faults import with_faults
from normscope.pictures.picture import (
    Picture,
    broken_marks,
    error_cells,
    flagged_cells,
    grid_lines,
    mean_cells,
)
from normscope.pictures.planes import Plane
from normscope.pictures.scales import Scale, error_levels, levels_of, sample_positions
from normscope.pictures.viewport import Viewport
from normscope_app.jobs.context import ColorMaps
from normscope_app.jobs.normalization.fault_words import words_for
from normscope_app.jobs.normalization.outcomes import NormalizationOutcome
from normscope_app.state.state import Levels

_UNITS = {"absolute": "Error", "relative": "Relative error", "ulp": "Error in steps of the format"}


def output_title(problem: Problem) -> str:
    return f"Output in {spoken(problem.formats.output.name)}"


def repainted(picture: Picture, title: str, cells: Array) -> Picture:
    """Return a picture with other values on the same scale, and no marks for broken sets."""
    assert picture.scale is not None
    cells = np.ascontiguousarray(cells, np.float64)
    unmarked = replace(picture, broken_rows=None, broken_columns=None, areas=(), specks=None)
    return with_faults(replace(unmarked, title=title, cells=cells, rgba=picture.scale.paint(cells)))


@np.errstate(all="ignore")
def errors_of_sample(output: Array, right: Array, unit: str, output_format: Format) -> Array:
    """Return the cells of an error picture, given one output and its right value for each."""
    whole = Viewport.showing(output.shape[:2], None, output.shape[:2], square=False)
    return error_cells((output - right).astype(output.dtype), output, whole, unit, output_format)


class Painter:
    """Paints arrays of the tensor's shape through one plane and viewport."""

    def __init__(
        self,
        maps: ColorMaps,
        plane: Plane,
        viewport: Viewport,
        has_axes: bool,
        headings: tuple[str, ...],
    ) -> None:
        self._maps = maps
        self._plane = plane
        self._viewport = viewport
        self._common: dict[str, Any] = {
            "viewport": viewport,
            "is_vector": plane.rows is None,
            "has_axes": has_axes,
            "headings": headings
            if plane.columns == len(plane.tensor_shape) - 1 and not plane.patches
            else (),
            "lines": grid_lines(plane.shape, plane.cell) if plane.patches else None,
        }

    def values(self, title: str, array: Array, levels: Levels) -> Picture:
        return with_faults(self._plain(title, array, levels))

    def output(self, outcome: NormalizationOutcome, levels: Levels, noun: str) -> Picture:
        """Return the output, with its broken sets marked and their large areas named."""
        problem = outcome.trials.problem
        broken = outcome.accuracy.broken
        picture = self._plain(output_title(problem), outcome.result.output, levels)
        if not broken.any():
            return with_faults(picture)
        cells = flagged_cells(self._of_sets(problem.sets, broken), self._viewport)
        picture = with_faults(picture, cells, partial(words_for, outcome, noun))
        return self._marked(picture, problem.sets, broken)

    def _plain(self, title: str, array: Array, levels: Levels) -> Picture:
        cells = mean_cells(self._plane.of(array), self._viewport)
        signed = levels[0] == -levels[1] and cells.shape[2] == 1
        scale = Scale(*levels, self._maps.diverging if signed else self._maps.grey)
        return self._picture(title, cells, scale)

    def compared(
        self, picture: Picture, output: Array, other: NormalizationOutcome, mode: str
    ) -> Picture:
        pinned = other.result.output
        if mode != "difference":
            assert picture.scale is not None
            cells = mean_cells(self._plane.of(pinned), self._viewport)
            return replace(
                picture,
                behind=with_faults(self._picture("", cells, picture.scale)).rgba,
                behind_title=output_title(other.trials.problem),
            )
        with np.errstate(all="ignore"):
            difference = self._plane.of(output) - self._plane.of(pinned)
        sample = difference.take(sample_positions(difference.size))
        size = max(map(abs, levels_of(np.abs(sample))))
        scale = Scale(
            -size, size, self._maps.diverging if difference.shape[2] == 1 else self._maps.grey
        )
        cells = mean_cells(difference, self._viewport)
        return with_faults(self._picture("Output minus pinned", cells, scale))

    def errors(self, outcome: NormalizationOutcome, unit: str, output_levels: Levels) -> Picture:
        problem = outcome.trials.problem
        accuracy = outcome.accuracy
        of = self._plane.of
        output = of(outcome.result.output)
        cells = error_cells(
            of(accuracy.error), output, self._viewport, unit, problem.formats.output
        )
        levels = error_levels(unit, output_levels)
        return self._of_errors(_UNITS[unit], cells, levels, problem.sets, accuracy.broken)

    def gradient(self, values: Array) -> Picture:
        sizes = np.abs(values.take(sample_positions(values.size)))
        size = max(map(abs, levels_of(sizes)))
        return self.values("Gradient of the input", values, (-size, size))

    def residual(
        self, outcome: NormalizationOutcome, device: Array, levels: Levels, misfits: tuple[int, ...]
    ) -> Picture:
        ours = self._plane.of(outcome.result.output)
        theirs = self._plane.of(device)
        with np.errstate(all="ignore"):
            residual = theirs - ours
        cells = error_cells(residual, residual, self._viewport, "absolute", FP64)
        flags = np.isin(np.arange(outcome.accuracy.broken.size), misfits)
        sets = outcome.trials.problem.sets
        decades = error_levels("absolute", levels)
        return self._of_errors("Difference from the device", cells, decades, sets, flags)

    def _of_errors(
        self, title: str, cells: Array, levels: Levels, sets: Sets, flags: Array
    ) -> Picture:
        """Return errors in quiet colours, and those of the flagged sets in red."""
        picture = self._picture(title, cells, Scale(*levels, self._maps.rounding, log=True))
        if flags.any():
            is_wrong = flagged_cells(self._of_sets(sets, flags), self._viewport)
            red = Scale(*levels, self._maps.wrong, log=True).paint(cells)
            picture = replace(picture, rgba=np.where(is_wrong[..., None], red, picture.rgba))
        return self._marked(with_faults(picture), sets, flags)

    def _of_sets(self, sets: Sets, flags: Array) -> Array:
        """Return a plane in which each value has the flag of its set."""
        return self._plane.of(sets.in_tensor(flags.reshape(sets.shape)))

    def _marked(self, picture: Picture, sets: Sets, flags: Array) -> Picture:
        if not flags.any():
            return picture
        rows, columns = broken_marks(self._of_sets(sets, flags), self._viewport)
        return replace(picture, broken_rows=rows, broken_columns=columns)

    def _picture(self, title: str, cells: Array, scale: Scale) -> Picture:
        return Picture(
            title=title, rgba=scale.paint(cells), scale=scale, cells=cells, **self._common
        )
