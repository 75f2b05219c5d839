"""The arrays that a spec names, read once, and the problem that they make.

Beside each array goes the Python that gives it, so that a script cannot differ from the result.
"""

import contextlib
from collections.abc import Collection, Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from normscope import files
from normscope.arrays import as_floats, describe_shape, label_array, real_array, shifted
from normscope.errors import InputError
from normscope.files.entry import NO_TAGS, Contents, ImageTags
from normscope.files.geometry import Geometry
from normscope.files.guard import Stamp, stamps_of
from normscope.formats import Array
from normscope.loading.sources import Source
from normscope.loading.spec import Edit, ProblemSpec
from normscope.normalization.connections import join
from normscope.normalization.layouts import Layout, along
from normscope.normalization.precision import Precision
from normscope.normalization.problem import Normalized, Problem
from normscope.normalization.run import normalize
from normscope.normalization.sets import LabelSets
from normscope.normalization.settings import Normalization
from normscope.normalization.source_code import settings_source
from normscope.running.memo import Memo
from normscope.superpixels.guides.guide import Guide, load_guide
from normscope.superpixels.images.masks import mask_in
from normscope.superpixels.images.photo import Photo, photo_of
from normscope.superpixels.images.selection import Selected, select
from normscope.superpixels.images.target import TargetImage
from normscope.superpixels.methods.segments import Segments
from normscope.superpixels.scoring.truths import load_truths

USUAL_INPUT = "input"


@dataclass(frozen=True, eq=False)
class Tensor:
    """An array, and what is known about it.

    Attributes:
        dtype: The name of the type that it was stored as.
        code: Expressions that give the array when each in turn is assigned to `x`.
        headings: The names of its columns, if it is a table that has them.
        note: What was left out of its file, if anything was.
        tags: What its file declares about it as an image.
        is_missing: Which values its file masks, if it masks any.
    """

    stored: Array
    dtype: str
    layout: Layout
    code: tuple[str, ...]
    headings: tuple[str, ...] = ()
    note: str = ""
    tags: ImageTags = NO_TAGS
    is_missing: Array | None = None

    @property
    def masked(self) -> Array:
        """The stored values, as a masked array if the file masks any."""
        return (
            self.stored
            if self.is_missing is None
            else np.ma.array(self.stored, mask=self.is_missing)
        )

    @cached_property
    def floats(self) -> Array:
        return as_floats(self.stored)


class Keyword(NamedTuple):
    """An argument of `normalize`. In a script, it is `expression` once `statement` has run."""

    array: Array | None
    expression: str
    statement: str


class Inputs:
    """Reads and caches the arrays that specs need. Only one thread may use an instance."""

    def __init__(self, max_values: int = files.MAX_VALUES) -> None:
        self.max_values = max_values
        self._listings: Memo[Contents] = Memo(3)
        self._main: Memo[Tensor] = Memo()
        self._ahead: Memo[Tensor] = Memo()
        self._others: Memo[Tensor] = Memo(12)
        self._truths: Memo[Array] = Memo()
        self._masks: Memo[Array] = Memo()
        self._stamps: dict[str, dict[Path, Stamp]] = {}
        self._edited: Memo[Tensor] = Memo()
        self._preprocessed: Memo[Tensor] = Memo(2)
        self._moments: Memo[Normalized] = Memo()
        self._photos: Memo[Photo] = Memo(2)
        self._guides: Memo[Guide] = Memo(2)
        self._guided: Memo[Photo] = Memo(2)
        self._targets: Memo[TargetImage] = Memo()
        self._label_sets: Memo[LabelSets] = Memo(2)

    @contextlib.contextmanager
    def rereading(self, paths: Collection[str]) -> Iterator[None]:
        """Read these files anew. If the block fails, what was read from them before is kept."""
        before = dict(vars(self))
        self._forget(paths)
        try:
            yield
        except Exception:
            vars(self).update(before)
            raise

    def forget_changed(self, paths: Iterable[str]) -> None:
        """Drop what was read from those of these files that have been written since."""
        known = {path: self._stamps[path] for path in paths if path in self._stamps}
        self._forget([path for path, old in known.items() if stamps_of(old) != (*old.values(),)])

    def version(self, source: Source | None) -> Hashable:
        """Return a key that changes when a file is read again with other contents."""
        return source and (source, *self._stamps.get(source.path, {}).values())

    def files_of(self, source: Source) -> list[Path]:
        """Return a source's file, and any others that its values were found in."""
        return list(self._stamps.get(source.path, [source.file]))

    def _forget(self, paths: Collection[str]) -> None:
        def is_stale(source: Source) -> bool:
            return source.path in paths

        self._listings = self._listings.without(is_stale)
        self._main = self._main.without(is_stale)
        self._ahead = self._ahead.without(is_stale)
        self._others = self._others.without(is_stale)
        self._truths = self._truths.without(lambda key: is_stale(key[0]))
        self._stamps = {path: old for path, old in self._stamps.items() if path not in paths}

    def contents(self, source: Source) -> Contents:
        def listed() -> Contents:
            entries = files.contents(source.file, source.shape, source.dtype)
            paths = source.file, *files.other_files_of(entries)
            self._stamps.setdefault(source.path, dict(zip(paths, stamps_of(paths), strict=True)))
            return entries

        return self._listings(replace(source, name=None), listed)

    def named(self, source: Source, usual: str = USUAL_INPUT) -> Source:
        """Return the source with its array's name, which may be omitted if it is the usual."""
        entries = self.contents(source)
        if source.name is None and usual in entries:
            return replace(source, name=usual)
        return replace(source, name=files.choose(source.file, entries, source.name) or None)

    def input(self, source: Source) -> Tensor:
        """Return a main input. Only the last one is kept, and one that was read ahead."""
        if source in self._ahead and source not in self._main:
            self._main, self._ahead = self._ahead, self._main  # A late job may want the old one.
        return self._main(source, lambda: self._read(source))

    def photo_ahead(self, spec: ProblemSpec) -> Photo:
        """Read the input that will be wanted next, and keep it beside the main one."""
        main = self._main
        self._main = self._ahead
        try:
            return self.photo(spec)
        finally:
            self._main = main

    def last_layout(self, source: Source) -> Layout | None:
        """Return the layout of the main input, if that is the one that was read last."""
        return self.input(source).layout if source in self._main else None

    def other(self, source: Source) -> Tensor:
        """Return a parameter, or another array that goes with the input."""
        return self._others(source, lambda: self._read(source))

    def notes(self) -> list[str]:
        """Return what was left out of the files whose arrays are held."""
        return [each.note for each in (*self._main.values(), *self._others.values()) if each.note]

    def edited(self, spec: ProblemSpec) -> Tensor:
        """Return the input with any numbers that the user has typed into it."""
        tensor = self.input(spec.source)
        if not spec.edits:
            return tensor
        return self._edited((tensor, spec.edits), lambda: _edited(tensor, spec.edits))

    def preprocessed(self, spec: ProblemSpec) -> Tensor:
        """Return the edited input, joined with the others of its group, after gain and offset."""
        first = self.edited(spec)
        gain = spec.preprocessing.gain
        offset = spec.preprocessing.offset
        others = tuple(map(self.other, spec.parameters.joined))
        if not others and (gain, offset) == (1, 0):
            self._preprocessed.clear()
            return first

        def compute() -> Tensor:
            names = map(str, (spec.source, *spec.parameters.joined))
            group = dict(zip(names, (first, *others), strict=True))
            return _shifted(_joined(group) if others else first, gain, offset)

        return self._preprocessed((first, others, gain, offset), compute)

    def parameters(self, spec: ProblemSpec) -> dict[str, Keyword]:
        """Return the given weight, bias, mean and variance, shaped to broadcast."""
        shape = self.preprocessed(spec).layout.shape
        axis = spec.parameters.axis
        return {
            role: _laid_along(role, self.other(source), axis, shape, spec.normalization.groups)
            for role, source in spec.parameters.given.items()
        }

    def keywords(self, spec: ProblemSpec) -> dict[str, Keyword]:
        """Return the given and the uniform parameters, and the input's moments if wanted."""
        own = self._own_moments(spec) if spec.lacks_moments else {}
        numbers = spec.uniform_parameters.items()
        own |= {role: Keyword(np.array(v), role, f"{role} = {v!r}") for role, v in numbers}
        return own | self.parameters(spec)

    def selected(self, spec: ProblemSpec) -> Selected:
        """Return the input as an image, and its mask."""
        tensor = self.input(spec.source)
        selected = select(tensor.masked, spec.selection, tensor.tags)
        if not spec.mask:
            return selected
        given = self.other(spec.mask)
        target = self.target(spec)
        read = partial(mask_in, spec.mask.file, given.masked, given.tags, target)
        return selected._replace(mask=self._masks((given, target), read))

    def target(self, spec: ProblemSpec) -> TargetImage:
        """Return the input as the image that a mask or a truth must belong to."""
        tensor = self.input(spec.source)

        def compute() -> TargetImage:
            selected = select(tensor.masked, spec.selection, tensor.tags)
            return TargetImage(str(spec.source), selected.shape, tensor.tags, selected.geometry)

        return self._targets((tensor, spec.selection), compute)

    def geometry(self, spec: ProblemSpec) -> Geometry:
        """Return where the pixels of the input, as an image, lie in space."""
        return self.target(spec).geometry

    def photo(self, spec: ProblemSpec) -> Photo:
        """Return the input as superpixels see it. A guide that does not fit it gives a warning."""
        arrays = self.input(spec.source), spec.mask and self.other(spec.mask)
        reading = spec.selection, spec.superpixels.channels, spec.superpixels.value_range
        photo = self._photos(
            (arrays, reading), lambda: photo_of(self.selected(spec), spec.superpixels)
        )
        if spec.guide_in_use is None:
            return photo
        guide = self.guide(spec.guide_in_use)
        return self._guided((photo, guide), lambda: _guided(photo, guide))

    def guide(self, source: Source) -> Guide:
        return self._guides((source, stamps_of([source.file])), lambda: load_guide(source.file))

    def label_sets(self, spec: ProblemSpec, segments: Segments) -> LabelSets:
        """Return a set for each of the input's superpixels and channels."""
        shape = self.preprocessed(spec).stored.shape
        if self.selected(spec).image.shape != shape or segments.labels.ndim != 2:
            raise InputError("per superpixel: the input must be H x W or H x W x C")
        return self._label_sets(
            segments, lambda: LabelSets(shape, label_array(segments.labels, shape))
        )

    def problem(self, spec: ProblemSpec, labels: LabelSets | Array | None = None) -> Problem:
        """Return the arrays and the settings, checked against each other."""
        tensor = self.preprocessed(spec)
        given = {role: keyword.array for role, keyword in self.keywords(spec).items()}
        return Problem.of(
            tensor.floats, spec.normalization, **given, labels=labels, dtype_name=tensor.dtype
        )

    def device_output(self, source: Source, spec: ProblemSpec) -> Array:
        """Return what a device made of the input, in the input's shape."""
        output = self.other(source).floats
        shape = self.preprocessed(spec).layout.shape
        if output.squeeze().shape != tuple(length for length in shape if length > 1):
            raise InputError(
                f"{source} is {describe_shape(output.shape)}, "
                f"but the input is {describe_shape(shape)}"
            )
        return output.reshape(shape)

    def truths(self, source: Source, spec: ProblemSpec) -> Array:
        """Return the ground truth of the input, as a stack of label images."""
        target = self.target(spec)

        def read() -> Array:
            self.contents(source)
            return load_truths(source.file, target, source.name, self.max_values)

        return self._truths((source, target), read)

    def _own_moments(self, spec: ProblemSpec) -> dict[str, Keyword]:
        tensor = self.preprocessed(spec)
        exact = Normalization(axes=spec.normalization.axes, precision=Precision.of("fp64"))
        own = self._moments((tensor, exact), lambda: normalize(tensor.floats, exact, backend="cpu"))
        statement = f"own = ns.normalize(x, {settings_source(exact)})"
        return {
            "mean": Keyword(own.mean, "own.mean", statement),
            "var": Keyword(own.variance, "own.variance", statement),
        }

    def _read(self, source: Source) -> Tensor:
        entries = self.contents(source)
        entry = entries[files.choose(source.file, entries, source.name)]
        values = files.read_masked(source.file, entry, self.max_values)
        is_missing = np.ma.getmaskarray(values) if np.ma.is_masked(values) else None
        array = real_array(np.ma.getdata(values), str(source))
        code = source.code if array.ndim else f"np.atleast_1d({source.code})"
        array = np.atleast_1d(array)
        layout = Layout.guess(array.shape, source.is_image)
        if len(source.axis_names) == array.ndim:
            layout = replace(layout, names=source.axis_names)
        note = files.left_out_of(source.file, entry)
        return Tensor(
            array, entry.dtype, layout, (code,), entry.headings, note, entry.tags, is_missing
        )


def _guided(photo: Photo, guide: Guide) -> Photo:
    if why := guide.misfit(photo):
        return replace(photo, warnings=[*photo.warnings, f"no guide is used, because {why}"])
    return guide.applied_to(photo)


def _edited(tensor: Tensor, edits: tuple[Edit, ...]) -> Tensor:
    values = np.array(tensor.stored, np.float64, order="C")
    code = [*tensor.code]
    code.append("np.array(x, np.float64)")
    for edit in edits:
        if not 0 <= edit.position < values.size:
            raise InputError(f"a cell was edited beyond the input's {values.size:,} values")
        values.flat[edit.position] = edit.value
        is_there = f"np.arange(x.size).reshape(x.shape) == {edit.position}"
        code.append(f"np.where({is_there}, {edit.value!r}, x)")
    return replace(tensor, stored=values, code=tuple(code))


def _joined(group: dict[str, Tensor]) -> Tensor:
    first, *others = group.values()
    values = join({name: tensor.stored for name, tensor in group.items()})
    code = f"np.concatenate([x, {', '.join(each.code[0] for each in others)}], axis=-1)"
    layout = Layout(values.shape, "CHW", is_picture=False)
    return Tensor(values, first.dtype, layout, (*first.code, code))


def _shifted(tensor: Tensor, gain: float, offset: float) -> Tensor:
    code = [] if (gain, offset) == (1, 0) else [f"x.astype(np.float64) * {gain!r} + {offset!r}"]
    return replace(tensor, stored=shifted(tensor.stored, gain, offset), code=(*tensor.code, *code))


def _laid_along(
    role: str, parameter: Tensor, axis: int, shape: tuple[int, ...], groups: int
) -> Keyword:
    stored = parameter.stored
    array = along(stored, axis, shape, groups)
    repeat = f".repeat({array.size // stored.size})" if array.size > stored.size else ""
    reshape = f".reshape{array.shape}" if array.shape != stored.shape else ""
    return Keyword(array, role, f"{role} = {parameter.code[0]}{repeat}{reshape}")
