"""Reading a sound file, and refusing one whose header cannot be right."""

import re
from pathlib import Path
from typing import Any, NamedTuple

from normscope import files
from normscope.errors import InputError
from normscope.files.overwriting import note_inputs
from normscope.models.failures import failing_as

SOUND_SUFFIXES = ".wav", ".flac", ".ogg", ".opus", ".mp3", ".aiff"
_LOWEST_RATE = 1_000
_HIGHEST_RATE = 768_000
_UNKNOWN_LENGTH = 0x7F00_0000
"""A program that writes to a pipe cannot know the length, and notes at least this many bytes."""
# libsndfile reads on after such faults, and tells of them only in its log.
_WRONG_LENGTH = re.compile(r"^\s*(?:data|SSND) : (\d+) \(should be (\d+)\)", re.M)
_WRONG_RATE = re.compile(r"^\s*Bytes/sec\s*: \d+ \(should be", re.M)


class Sound(NamedTuple):
    """A sound in one channel, for a model's own processor. `rate` is in samples a second."""

    samples: Any
    rate: int
    name: str


def read_sound(path: Path, max_values: int) -> Sound:
    note_inputs([path])
    with (
        files.errors_naming(path),
        failing_as("it is no sound that can be read"),
        path.open("rb") as raw,
    ):
        import soundfile

        with soundfile.SoundFile(raw) as file:
            _check_header(file, max_values)
            samples = file.read(always_2d=True)
            # The length of an MP3 is often only an estimate.
            if len(samples) < file.frames and file.format != "MP3":
                raise InputError(
                    f"it is cut short: {file.frames - len(samples):,} samples are lost"
                )
            return Sound(samples.mean(axis=1), file.samplerate, path.name)


def _check_header(file: Any, max_values: int) -> None:
    if not 0 < file.frames * file.channels <= max_values:
        raise InputError(f"it must have from 1 to {max_values:,} samples")
    if not _LOWEST_RATE <= file.samplerate <= _HIGHEST_RATE:
        raise InputError(
            f"it claims {file.samplerate:,} samples a second, and a sound must have from "
            f"{_LOWEST_RATE:,} to {_HIGHEST_RATE:,}"
        )
    is_plain = file.subtype.startswith(("PCM", "FLOAT", "DOUBLE"))
    if is_plain and _WRONG_RATE.search(file.extra_info):
        raise InputError("it is damaged: its samples a second and its bytes a second disagree")
    if found := _WRONG_LENGTH.search(file.extra_info):
        claimed, present = map(int, found.groups())
        if present < claimed < _UNKNOWN_LENGTH:
            raise InputError(f"it is cut short: {claimed - present:,} bytes are missing")
