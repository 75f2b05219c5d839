"""The images of a folder, and the files in other folders that go with them."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path

from normscope import files
from normscope.errors import InputError
from normscope.superpixels.folders.records import Record

_LOSSY = ".jpg", ".jpeg", ".webp", ".avif"
"""No label image survives these, though a black and white mask does."""


def images_in(
    folder: Path,
    recursive: bool = False,
    skipped: Collection[Path] = (),
    suffixes: Collection[str] = files.IMAGE_SUFFIXES + files.SCAN_SUFFIXES,
) -> list[Path]:
    """List a folder's images, without hidden files, earlier results or `skipped` folders.

    A folder of DICOM slices counts as one image.
    """
    found = []
    for each in _folders(folder, recursive, {path.resolve() for path in skipped}):
        slices = set(files.dicom_files(each)) if files.is_series(each) else set()
        found += [each] if slices else []
        owners = {name: record for record in Record.all_in(each) for name in record.names}
        unnamed = [] if slices else files.unnamed_dicom_images(each)
        for path in sorted({*_files_in(each, suffixes), *unnamed} - slices):
            is_result = path.name in owners and owners[path.name].owns(path.name)
            found += [] if is_result else [path]
    return found


def _files_in(folder: Path, suffixes: Collection[str]) -> list[Path]:
    with files.errors_naming(folder):
        listed = sorted(folder.iterdir())
    visible = (path for path in listed if path.name[0] != ".")
    return [path for path in visible if files.suffix_of(path) in suffixes and not path.is_dir()]


def _folders(folder: Path, recursive: bool, seen: set[Path]) -> Iterator[Path]:
    """Yield a folder and, if asked, those within it.

    Links are followed, but no folder is entered twice.
    """
    yield folder
    seen.add(folder.resolve())
    with files.errors_naming(folder):
        inner = sorted(each.path for each in os.scandir(folder) if recursive and each.is_dir())
    for path in map(Path, inner):
        if path.name[0] != "." and path.resolve() not in seen:
            yield from _folders(path, recursive, seen)


class MatchingFiles:
    """A folder of truths, masks or labels. Each has its image's stem, and its place in the tree."""

    def __init__(self, folder: Path, what: str, recursive: bool, lossy: bool = False) -> None:
        """List the folder. With `lossy`, a file such as a JPEG is taken where there is no other."""
        self._folder = folder
        self._what = what
        self._by_stem: dict[Path, list[Path]] = defaultdict(list)
        self._taken: set[Path] = set()
        for each in _folders(folder, recursive, set()):
            for path in _files_in(each, set(files.SUFFIXES).difference(() if lossy else _LOSSY)):
                self._by_stem[path.relative_to(folder).with_name(files.stem_of(path))].append(path)

    def matching(self, image: Path, name: Path) -> list[Path]:
        """Return the files that may go with an image. `name` is its path from its own folder."""
        stem = name.with_name(files.stem_of(name))
        alike = self._by_stem.get(name) or self._by_stem.get(stem, [])
        self._taken.update(alike)
        found = [path for path in alike if path.resolve() != image.resolve()]
        return [path for path in found if path.suffix.lower() not in _LOSSY] or found

    def of(self, image: Path, name: Path) -> Path:
        """Return the one file that goes with an image."""
        found = self.matching(image, name)
        if not found:
            raise InputError(f"{self._folder} has no {self._what} for {name}")
        if len(found) > 1:
            raise InputError(
                f"the {self._what} of {name} may be {found[0].name} or {found[1].name}"
            )
        return found[0]

    @property
    def unused(self) -> list[Path]:
        """The files in the folder that match no image."""
        listed = (path for paths in self._by_stem.values() for path in paths)
        return [path for path in listed if path not in self._taken]
