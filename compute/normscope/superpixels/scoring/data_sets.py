"""A folder of images with their ground truth, and the scores of one of them."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from normscope import files
from normscope.errors import InputError
from normscope.files.overwriting import note_inputs
from normscope.formats import Array
from normscope.superpixels.folders.executors import naming
from normscope.superpixels.folders.image_files import Reading, Readings
from normscope.superpixels.folders.listing import MatchingFiles, images_in
from normscope.superpixels.guides.guide import Guide
from normscope.superpixels.images.photo import Photo
from normscope.superpixels.images.target import TargetImage
from normscope.superpixels.methods.run import segment_photo
from normscope.superpixels.scoring.scores import Matching, score
from normscope.superpixels.scoring.truths import load_labels, load_truths
from normscope.superpixels.settings import Superpixels
from normscope.superpixels.strokes import HandLabels, as_truths

Folder = str | os.PathLike[str]
ScoreRow = dict[str, Any]
"""The `image`'s name, the `method`, the `count` that was asked for, and the scores."""


@dataclass(frozen=True)
class Example:
    """An image, by its path from the set's folder.

    Attributes:
        labels: The name and the file of each other program's labels.
        by_hand: Hand labels, which then are the ground truth.
    """

    name: str
    image: Path
    reading: Reading
    truth: Path | None = None
    labels: tuple[tuple[str, Path], ...] = ()
    by_hand: HandLabels | None = None

    @property
    def files(self) -> list[Path]:
        """Every file that the example's scores depend on."""
        others = self.truth, self.reading.mask, *(path for _, path in self.labels)
        return [self.image, *(each for each in others if each)]

    def opened(
        self, settings: Superpixels, matching: Matching
    ) -> tuple[Photo, Array | None, TargetImage]:
        """Read the image, and any ground truth as a stack of segmentations."""
        photo, _, _, target = self.reading.open(self.image, settings)
        if self.by_hand:
            return photo, as_truths(self.by_hand.classes(target.shape)), target
        limit = self.reading.max_values
        truths = (
            load_truths(self.truth, target, None, limit, matching.ignore) if self.truth else None
        )
        return photo, truths, target


@dataclass(frozen=True)
class DataSet:
    """The examples of a folder. `failures` says, by name, why a file is not among them."""

    examples: list[Example] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)
    matching: Matching = field(default_factory=Matching)

    @property
    def files(self) -> list[Path]:
        """Every file that the scores of the examples depend on."""
        return [path for example in self.examples for path in example.files]

    def guided_by(self, guide: Guide | None) -> "DataSet":
        """Return the set with each image read under a guide, or under none."""
        guided = [replace(e, reading=replace(e.reading, guide=guide)) for e in self.examples]
        return replace(self, examples=guided)


class Scored(NamedTuple):
    """A row for each of the settings and for each other program, and `segment`'s warnings."""

    rows: list[ScoreRow]
    warnings: list[str]


def find_examples(
    images: Folder,
    truths: Folder | None,
    readings: Readings,
    recursive: bool = False,
    labels: Mapping[str, Folder] | None = None,
    needs_truth: bool = True,
) -> DataSet:
    """Pair each image with the files of its stem. Truths may lie beside their images.

    Without `needs_truth`, an image that has no file in the folder of truths is an example too.
    """
    root = _folder(images)
    others = {name: _folder(each) for name, each in (labels or {}).items()}
    truth_folder = None if truths is None else _folder(truths)
    is_beside = truth_folder is None or truth_folder.samefile(root)
    skipped = [each for each in (truth_folder, readings.folder, *others.values()) if each]
    suffixes = files.IMAGE_SUFFIXES + files.SCAN_SUFFIXES + (() if is_beside else (".npy",))
    if not (paths := images_in(root, recursive, skipped, suffixes)):
        raise InputError(
            f"{images} holds no images{'' if recursive else '; are they in folders within?'}"
        )
    of_truth = truth_folder and MatchingFiles(truth_folder, "ground truth", recursive)
    of_others = {name: MatchingFiles(each, "labels", recursive) for name, each in others.items()}
    found = DataSet()
    for path in paths:
        name = Path(path.name) if path == root else path.relative_to(root)
        try:
            has_truth = of_truth and (needs_truth or of_truth.matching(path, name))
            truth = of_truth.of(path, name) if of_truth and has_truth else None
            theirs = tuple((program, each.of(path, name)) for program, each in of_others.items())
            reading = readings.of(path, name)
            found.examples.append(Example(name.as_posix(), path, reading, truth, theirs))
        except InputError as error:
            found.failures[name.as_posix()] = str(error)
    for path in of_truth.unused if of_truth and not is_beside else ():
        found.failures[path.name] = f"{root} has no image for {path.name}"
    note_inputs([*paths, *found.files])
    return _without_truths(found, root)


def _folder(given: Folder) -> Path:
    if not Path(given).is_dir():
        raise InputError(f"{given} is not a folder")
    return Path(given).absolute()


def _without_truths(found: DataSet, root: Path) -> DataSet:
    """Drop the label images that lie beside their photographs, if it is clear which is which."""
    truths = {example.truth for example in found.examples}
    failures = {name: why for name, why in found.failures.items() if root / name not in truths}
    for example in (each for each in found.examples if each.image in truths and each.truth):
        failures[example.name] = f"{example.name} may be an image or a truth; give each a folder"
    return DataSet([each for each in found.examples if each.image not in truths], failures)


def scored(
    all_settings: Sequence[Superpixels], matching: Matching, backend: str, example: Example
) -> Scored:
    """Score one example under several settings.

    The settings must read the image alike. Other programs' labels get the same mask.
    """
    photo, truths, target = example.opened(all_settings[0], matching)
    found = Scored([], [])

    def add(method: str, count: int | None, labels: Any) -> None:
        about = {"image": example.name, "method": method, "count": count}
        found.rows.append(about | score(labels, photo.values, truths, tolerance=matching.tolerance))

    for settings in all_settings:
        segments, warnings = segment_photo(photo, settings, backend)
        found.warnings.extend(naming(Path(example.name), warning) for warning in warnings)
        add(settings.method, settings.count, segments.labels)
    for program, path in example.labels:
        labels = load_labels(path, target, example.reading.max_values)
        add(program, None, labels if photo.inside is None else np.where(photo.inside, labels, -1))
    if truths is not None and math.isnan(found.rows[0]["boundary_recall"]):
        found.warnings.append(
            f"{example.name}: its ground truth has no border between two regions, "
            "so it counts in no mean of boundary recall"
        )
    return found
