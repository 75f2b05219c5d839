"""What folder runs have written, so that a rerun skips what is done and spares all else."""

import contextlib
import hashlib
import json
import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from normscope.errors import InputError
from normscope.files.overwriting import check_outputs
from normscope.files.partial_files import clear_abandoned
from normscope.files.writers import relative_path, replacing_together, write_text

FOLDER = ".finished"


@dataclass
class _Fields:
    """What a record's file holds.

    Attributes:
        recipe: All that decided the outputs of the last run that finished.
        count: The number of superpixels of that run.
        digests: For each file name, the digests of the contents that normscope gave it.
        image: The path of the image that the outputs belong to, from the output folder.
        image_digest: The digest of that image's file.
    """

    recipe: Any = None
    count: int | None = None
    digests: dict[str, list[str]] = field(default_factory=dict)
    image: str | None = None
    image_digest: str | None = None


class Provenance(NamedTuple):
    """What decides an image's outputs: which superpixels they show, and how they are stored."""

    superpixels: dict[str, Any]
    storage: dict[str, Any]


def digest_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def output_names(stem: str, labels: str) -> tuple[str, str, str]:
    """Return the files of one image: its labels, its mean colours and its borders."""
    return f"{stem}.{labels}", f"mean_{stem}.png", f"border_{stem}.png"


def prepare(folder: Path) -> None:
    """Make a folder, with room for its records, and clear away what a killed run has left."""
    try:
        (folder / FOLDER).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from error
    clear_abandoned(folder)
    clear_abandoned(folder / FOLDER)


def writable_record(folder: Path, stem: str, names: Sequence[str], force: bool) -> "Record":
    """Return the record of some files in a folder, if they can be written there."""
    check_outputs(folder / name for name in names)
    prepare(folder)
    record = Record(folder, stem)
    record.spare_others(names, force)
    return record


class Record:
    """The outputs of one image. A record that is missing or damaged claims none."""

    def __init__(self, folder: Path, stem: str) -> None:
        self._folder = folder
        self._path = folder / FOLDER / f"{stem}.json"
        self._fields = _Fields()
        with contextlib.suppress(OSError, ValueError, TypeError, LookupError):
            stored = json.loads(self._path.read_bytes())
            self._fields = (
                _Fields(**stored) if isinstance(stored, dict) else self._old(stem, *stored)
            )

    @staticmethod
    def all_in(folder: Path) -> Iterator["Record"]:
        return (Record(folder, path.stem) for path in (folder / FOLDER).glob("*.json"))

    @property
    def names(self) -> list[str]:
        """The files that were once written for this image."""
        return [name for name in self._fields.digests if Path(name).name == name]

    def owns(self, name: str) -> bool:
        """Return whether a file is there, and still as normscope wrote it."""
        return name in self._fields.digests and self._digest(name) in self._fields.digests[name]

    def spare_others(self, names: Iterable[str], force: bool) -> None:
        """Refuse to go on if one of these files is there and is someone else's."""
        for path in (self._folder / name for name in names if not (force or self.owns(name))):
            if path.exists():
                raise InputError(
                    f"{path} would be overwritten, and normscope did not write it as it is now; "
                    "choose another folder, or give --force or force=True"
                )

    def claim_for(self, image: Path, digest: str, force: bool) -> None:
        """Refuse to go on if the outputs of this name belong to another image."""
        fields = self._fields
        place = relative_path(image, self._folder)
        is_own = place == fields.image or digest == fields.image_digest
        if fields.image is None and isinstance(fields.recipe, list):
            # An older record knows its image only by size and date.
            is_own = fields.recipe[4:6] == [image.stat().st_size, image.stat().st_mtime_ns]
        if not (is_own or force) and any(map(self.owns, self.names)):
            other = os.path.normpath(self._folder / fields.image) if fields.image else None
            raise InputError(
                f"its results would replace those of {other or 'another image of that name'} in "
                f"{self._folder}; choose another folder, or give --force or force=True"
            )
        fields.image = place
        fields.image_digest = digest

    def count_for(self, recipe: Provenance) -> int | None:
        """Return the number of superpixels, if the last run that finished had this recipe."""
        return self._fields.count if self._fields.recipe == recipe._asdict() else None

    def write(
        self,
        outputs: Mapping[str, bytes],
        recipe: Provenance | None = None,
        count: int = 0,
        spared: Collection[str] = (),
    ) -> None:
        """Write all outputs, and only then replace the old ones and delete the outdated.

        The record claims both the old and the new contents meanwhile, so that a run that is killed
        leaves no stray. Files that are `spared` are never deleted.
        """
        before = self._fields.digests
        outdated = self._outdated_by(recipe) - {*outputs, *spared} if recipe else set()
        new = {name: [hashlib.sha256(data).hexdigest()] for name, data in outputs.items()}
        either = before | {name: before.get(name, []) + new[name] for name in new}
        with replacing_together({self._folder / name: data for name, data in outputs.items()}):
            self._save(replace(self._fields, recipe=None, digests=either))
        for name in outdated:
            if self.owns(name):
                (self._folder / name).unlink()
        stored = recipe and recipe._asdict()
        self._save(replace(self._fields, recipe=stored, count=count, digests=before | new))

    def _outdated_by(self, recipe: Provenance) -> set[str]:
        """Return the outputs of earlier runs, if they show other superpixels than this recipe's."""
        before = self._fields.recipe
        is_alike = isinstance(before, dict) and before["superpixels"] == recipe.superpixels
        return set() if is_alike else set(self.names)

    def _save(self, fields: _Fields) -> None:
        write_text(self._path, json.dumps(asdict(fields)))
        self._fields = fields

    def _digest(self, name: str) -> str | None:
        with contextlib.suppress(OSError):
            return digest_of(self._folder / name)
        return None

    def _old(self, stem: str, recipe: list[Any], count: int) -> _Fields:
        """Read a record without digests.

        Such a record was written last, so a newer output is someone else's.
        """
        written = self._path.stat().st_mtime_ns
        fields = _Fields(recipe, count)
        for name in output_names(stem, recipe[1]):
            digest = self._digest(name)
            if digest and (self._folder / name).stat().st_mtime_ns <= written:
                fields.digests[name] = [digest]
        return fields
