"""What folder runs have written, so that a rerun skips what is done and spares all else."""

import contextlib
import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from normscope.errors import InputError
from normscope.files.writers import write_bytes, write_text

FOLDER = ".finished"


@dataclass
class _Fields:
    """`digests` has, for each file name, those of the contents that normscope gave it."""

    recipe: list[Any] | None = None
    count: int | None = None
    digests: dict[str, list[str]] = field(default_factory=dict)


def output_names(stem: str, labels: str) -> tuple[str, str, str]:
    """The files of one image: its labels, its mean colours and its borders."""
    return f"{stem}.{labels}", f"mean_{stem}.png", f"border_{stem}.png"


def prepare(folder: Path) -> None:
    """Make a folder, with room for its records."""
    try:
        (folder / FOLDER).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from error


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
        return list(self._fields.digests)

    def owns(self, name: str) -> bool:
        """Whether a file is there, and still as normscope wrote it."""
        return name in self._fields.digests and self._digest(name) in self._fields.digests[name]

    def spare_others(self, names: Iterable[str], force: bool) -> None:
        """Refuse to go on if one of these files is there and is someone else's."""
        for path in (self._folder / name for name in names if not (force or self.owns(name))):
            if path.exists():
                raise InputError(
                    f"{path} would be overwritten, and normscope did not write it as it is now; "
                    "choose another folder, or give --force or force=True"
                )

    def count_for(self, recipe: list[Any]) -> int | None:
        """The number of superpixels, if the last run that finished had this recipe."""
        return self._fields.count if self._fields.recipe == recipe else None

    def write(self, outputs: Mapping[str, bytes], recipe: list[Any], count: int) -> None:
        """Claim the outputs before writing them, so that a run that is killed leaves no stray."""
        before = self._fields.digests
        new = {name: [hashlib.sha256(data).hexdigest()] for name, data in outputs.items()}
        self._save(_Fields(digests=before | {n: before.get(n, []) + new[n] for n in new}))
        for name, data in outputs.items():
            write_bytes(self._folder / name, data)
        self._save(_Fields(recipe, count, before | new))

    def _save(self, fields: _Fields) -> None:
        write_text(self._path, json.dumps(asdict(fields)))
        self._fields = fields

    def _digest(self, name: str) -> str | None:
        with contextlib.suppress(OSError), (self._folder / name).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
        return None

    def _old(self, stem: str, recipe: list[Any], count: int) -> _Fields:
        """Records without digests were written last, so a newer output is someone else's."""
        written, fields = self._path.stat().st_mtime_ns, _Fields(recipe, count)
        for name in output_names(stem, recipe[1]):
            digest = self._digest(name)
            if digest and (self._folder / name).stat().st_mtime_ns <= written:
                fields.digests[name] = [digest]
        return fields
