"""The arrays that a state refers to, read once, and the problem that they pose."""

import contextlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from normscope import InputError, Normalization, Precision, files
from normscope.arrays import as_floats, describe_shape, real_array
from normscope.diagnosis.sweep import shifted
from normscope.files.entry import Contents
from normscope.formats import Array
from normscope.normalization.connections import join
from normscope.normalization.layouts import Layout, along
from normscope.normalization.problem import Problem
from normscope.normalization.run import normalize
from normscope.normalization.sets import LabelSets
from normscope.superpixels.color import as_image
from normscope.superpixels.scores import load_truths
from normscope_app.memo import Memo
from normscope_app.state import Source, State

USUAL_INPUT = "input"


@dataclass(frozen=True, eq=False)
class Tensor:
    """An array, the name of the type it was stored as, and what its axes stand for."""

    stored: Array
    dtype: str
    layout: Layout

    @cached_property
    def floats(self) -> Array:
        return as_floats(self.stored)


def moments_settings(settings: Normalization) -> Normalization:
    """What gives `running` the input's own mean and variance."""
    return Normalization(axes=settings.axes, precision=Precision.of("fp64"))


class Inputs:
    """Reads what states need. It belongs to one thread."""

    def __init__(self, max_values: int = files.MAX_VALUES) -> None:
        self.max_values = max_values
        self._listings: Memo[Contents] = Memo(3)
        self._main: Memo[Tensor] = Memo()
        self._others: Memo[Tensor] = Memo(12)
        self._truths: Memo[Array] = Memo()
        self._fed: Memo[Tensor] = Memo(2)
        self._moments: Memo[dict[str, Array | None]] = Memo()

    @contextlib.contextmanager
    def rereading(self, paths: Collection[str]) -> Iterator[None]:
        """Read these files anew. If the block fails, what was read from them before is kept."""
        names = "_listings", "_main", "_others", "_truths"
        before = {name: getattr(self, name) for name in names}
        for name, memo in before.items():
            setattr(self, name, memo.without(lambda source: source.path in paths))
        try:
            yield
        except Exception:
            vars(self).update(before)
            raise

    def contents(self, source: Source) -> Contents:
        whole = replace(source, name=None)
        return self._listings(whole, lambda: files.contents(whole.file, whole.shape, whole.dtype))

    def named(self, source: Source, usual: str = USUAL_INPUT) -> Source:
        """The source with the name of its array, which may be left out if it is the usual one."""
        entries = self.contents(source)
        if source.name is None and usual in entries:
            return replace(source, name=usual)
        return replace(source, name=files.choose(source.file, entries, source.name) or None)

    def input(self, source: Source) -> Tensor:
        """A main input. Only the last one is kept."""
        return self._main(source, lambda: self._read(source))

    def last_layout(self, source: Source) -> Layout | None:
        """The layout of the main input, if that is the one that was read last."""
        return self.input(source).layout if source in self._main else None

    def other(self, source: Source) -> Tensor:
        """A parameter, or another array that goes with the input."""
        return self._others(source, lambda: self._read(source))

    def fed(self, state: State) -> Tensor:
        """The input, joined with the others of its group, after gain and offset."""
        first, feed = self.input(state.source), state.settings.feed
        others = tuple(map(self.other, state.parameters.joined))
        if not others and (feed.gain, feed.offset) == (1, 0):
            self._fed.clear()
            return first

        def compute() -> Tensor:
            values, layout = first.stored, first.layout
            if others:
                names = map(str, (state.source, *state.parameters.joined))
                values = join({n: t.stored for n, t in zip(names, (first, *others), strict=True)})
                layout = Layout(values.shape, "CHW", is_picture=False)
            return Tensor(shifted(values, feed.gain, feed.offset), first.dtype, layout)

        return self._fed((first, others, feed.gain, feed.offset), compute)

    def parameters(self, state: State) -> dict[str, Array]:
        """The given weight, bias, mean and variance, shaped to broadcast against the input."""
        shape, axis = self.fed(state).layout.shape, state.parameters.axis
        groups = state.settings.normalization.groups
        return {
            role: along(self.other(source).stored, axis, shape, groups)
            for role, source in state.parameters.given.items()
        }

    def device_output(self, state: State) -> Array:
        """The output that the state's result is compared with."""
        assert state.device_output is not None
        device, shape = self.other(state.device_output).floats, self.fed(state).layout.shape
        if device.squeeze().shape != tuple(length for length in shape if length > 1):
            raise InputError(
                f"{state.device_output} is {describe_shape(device.shape)}, "
                f"but the input is {describe_shape(shape)}"
            )
        return device.reshape(shape)

    def truths(self, state: State) -> Array | None:
        """The ground truth, as a stack of label images."""
        if (truth := state.truth) is None:
            return None
        shape = as_image(self.input(state.source).stored).shape[:2]
        return self._truths(
            replace(truth, shape=shape), lambda: load_truths(truth.file, shape, truth.name)
        )

    def problem(self, state: State, labels: LabelSets | Array | None = None) -> Problem:
        """`running` takes from the input itself whichever of mean and variance it is not given."""
        tensor, settings = self.fed(state), state.settings.normalization
        parameters: dict[str, Array | None] = {**self.parameters(state)}
        if lacks_moments(state):
            parameters = self._own_moments(tensor, moments_settings(settings)) | parameters
        return Problem.of(
            tensor.floats, settings, **parameters, labels=labels, dtype_name=tensor.dtype
        )

    def _own_moments(self, tensor: Tensor, settings: Normalization) -> dict[str, Array | None]:
        def compute() -> dict[str, Array | None]:
            result = normalize(tensor.floats, settings, backend="cpu")
            return {"mean": result.mean, "var": result.variance}

        return self._moments((tensor, settings), compute)

    def _read(self, source: Source) -> Tensor:
        entries = self.contents(source)
        entry = entries[files.choose(source.file, entries, source.name)]
        array = files.read(source.file, entry, self.max_values)
        array = np.atleast_1d(real_array(array, str(source)))
        return Tensor(array, entry.dtype, Layout.guess(array.shape, source.is_image))


def lacks_moments(state: State) -> bool:
    """Whether `running` has to fall back on the input's own mean or variance."""
    given = state.parameters.mean and state.parameters.var
    return state.settings.normalization.operator == "running" and not given
