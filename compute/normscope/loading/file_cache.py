"""The arrays of files, read once and forgotten when a file changes."""

import contextlib
from collections.abc import Collection, Hashable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from normscope import files
from normscope.arrays import real_array
from normscope.files.entry import Contents
from normscope.files.stamps import Stamp, stamps_of
from normscope.formats import Array
from normscope.loading.sources import Source
from normscope.loading.tensors import Tensor
from normscope.normalization.layouts import Layout
from normscope.running.memo import Memo
from normscope.superpixels.images.target import TargetImage
from normscope.superpixels.scoring.truths import load_truths

USUAL_INPUT = "input"


class FileCache:
    """Reads the arrays that sources name, and keeps the latest."""

    def __init__(self, max_values: int) -> None:
        self.max_values = max_values
        self._listings: Memo[Contents] = Memo(3)
        self._main: Memo[Tensor] = Memo()
        self._ahead: Memo[Tensor] = Memo()
        self._others: Memo[Tensor] = Memo(12)
        self._truths: Memo[Array] = Memo()
        self._stamps: dict[str, dict[Path, Stamp]] = {}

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

    @contextlib.contextmanager
    def reading_ahead(self) -> Iterator[None]:
        """Keep the input that is read within the block beside the main one, for later."""
        main = self._main
        self._main = self._ahead
        try:
            yield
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

    def truths(self, source: Source, target: TargetImage) -> Array:
        """Return the ground truth of an image, as a stack of label images."""

        def read() -> Array:
            self.contents(source)
            return load_truths(source.file, target, source.name, self.max_values)

        return self._truths((source, target), read)

    def _forget(self, paths: Collection[str]) -> None:
        def is_stale(source: Source) -> bool:
            return source.path in paths

        self._listings = self._listings.without(is_stale)
        self._main = self._main.without(is_stale)
        self._ahead = self._ahead.without(is_stale)
        self._others = self._others.without(is_stale)
        self._truths = self._truths.without(lambda key: is_stale(key[0]))
        self._stamps = {path: old for path, old in self._stamps.items() if path not in paths}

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
