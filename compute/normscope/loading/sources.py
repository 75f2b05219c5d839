"""Where an array comes from."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from normscope.errors import InputError
from normscope.files import IMAGE_SUFFIXES, SCAN_SUFFIXES, SHARD_INDEX, suffix_of
from normscope_resources import SAMPLES

SAMPLE = "sample:"


@dataclass(frozen=True)
class Source:
    """An array in a file, or in the sample `sample:NAME`. A raw dump has a shape and a dtype."""

    path: str
    name: str | None = None
    shape: tuple[int, ...] | None = None
    dtype: str | None = None

    @classmethod
    def at(cls, path: str | Path, *more: Any) -> "Source":
        """Return a source that does not depend on the working directory."""
        text = str(path)
        return cls(text if text.startswith(SAMPLE) else str(Path(text).absolute()), *more)

    @property
    def is_sample(self) -> bool:
        return self.path.startswith(SAMPLE)

    @property
    def file(self) -> Path:
        if not self.is_sample:
            return Path(self.path)
        if (name := self.path.removeprefix(SAMPLE)) not in SAMPLES:
            raise InputError(f"there is no sample {name!r}; they are {', '.join(SAMPLES)}")
        return SAMPLES[name].path

    @property
    def axis_names(self) -> tuple[str, ...]:
        """A word for each axis of a sample that has them; otherwise nothing."""
        sample = SAMPLES.get(self.path.removeprefix(SAMPLE)) if self.is_sample else None
        return sample.axes if sample else ()

    @property
    def suffix(self) -> str:
        """The file's suffix in lower case; empty for a sample."""
        return Path(self.path).suffix.lower()

    @property
    def is_document(self) -> bool:
        """Whether the file is a session or a settings file, and no array."""
        return self.suffix == ".json" and not self.path.endswith(SHARD_INDEX)

    @property
    def is_image(self) -> bool:
        return self.shape is None and self.file.suffix.lower() in IMAGE_SUFFIXES

    @property
    def is_scan(self) -> bool:
        return self.shape is None and suffix_of(self.file) in SCAN_SUFFIXES

    @property
    def code(self) -> str:
        """The Python call that reads the array."""
        return self.call()

    def call(self, *more: str) -> str:
        """Return the Python call that reads the array, with more arguments."""
        name = [repr(self.name)] if self.name else []
        raw = [f"{key}={value!r}" for key in ("shape", "dtype") if (value := getattr(self, key))]
        return f"ns.load({', '.join([repr(str(self.file)), *name, *raw, *more])})"

    def __str__(self) -> str:
        file = self.path.removeprefix(SAMPLE) if self.is_sample else Path(self.path).name
        return f"{file}: {self.name}" if self.name else file
