"""Superpixels for many files, on any executor."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np

from normscope import files
from normscope.errors import InputError, SettingsError
from normscope.files.overwriting import check_outputs, protecting
from normscope.files.writers import encoded, encoded_together
from normscope.formats import Array
from normscope.settings import changes
from normscope.superpixels.folders import records
from normscope.superpixels.folders.executors import Runner, naming, runner_for
from normscope.superpixels.folders.image_files import MaskArgument, OpenedImage, Reading, Readings
from normscope.superpixels.folders.listing import images_in
from normscope.superpixels.folders.records import Provenance, Record, digest_of, output_names
from normscope.superpixels.guides.guide import GuideArgument, guide_of
from normscope.superpixels.images.color import eight_bit
from normscope.superpixels.images.cuts import Cut
from normscope.superpixels.images.label_files import label_file
from normscope.superpixels.images.selection import Selection
from normscope.superpixels.methods.borders import borders
from normscope.superpixels.methods.run import checked, segment_photo
from normscope.superpixels.methods.segments import Segments, geojson_of, graph_arrays
from normscope.superpixels.settings import Superpixels

LabelFormat = Literal["npy", "png", "csv", "tif", "nii", "nii.gz", "geojson"]
_REVISION = 2
"""Rises whenever the same recipe gives other files, so that a rerun does not keep the old ones."""
Paths = Iterable[str | os.PathLike[str]] | str | os.PathLike[str]


@dataclass(frozen=True)
class Outcome:
    """What became of one file in `segment_files`.

    Attributes:
        path: The image.
        count: The number of its superpixels; None if it failed.
        skipped: Whether an earlier run had already finished it.
        error: Why it failed, or None.
        note: What was left out of the file, such as a table's headings, and `segment`'s warnings.
    """

    path: Path
    count: int | None = None
    skipped: bool = False
    error: str | None = None
    note: str = ""


@dataclass(frozen=True)
class _Options:
    settings: Superpixels
    labels: LabelFormat
    start_label: int
    graph: bool
    backend: str
    force: bool


@dataclass(frozen=True)
class _Task:
    path: Path
    folder: Path
    stem: str
    reading: Reading
    options: _Options

    @property
    def inputs(self) -> list[Path]:
        return [self.path, self.reading.mask] if self.reading.mask else [self.path]

    @property
    def outputs(self) -> list[Path]:
        graph = [f"graph_{self.stem}.npz"] if self.options.graph else []
        names = *output_names(self.stem, self.options.labels), *graph
        return [self.folder / name for name in names]


def segment_files(
    paths: Paths,
    folder: str | os.PathLike[str],
    settings: Superpixels | None = None,
    *,
    labels: LabelFormat = "npy",
    size: int = 0,
    name: str | None = None,
    executor: Executor | None = None,
    backend: str = "auto",
    max_values: int = files.MAX_VALUES,
    force: bool = False,
    recursive: bool = False,
    start_label: int = 0,
    graph: bool = False,
    mask: MaskArgument = None,
    no_data: float | None = None,
    slice: int | None = None,
    channel_axis: int | None = None,
    volume: bool = False,
    spacing: tuple[float, ...] | None = None,
    guide: GuideArgument = None,
    lazy: bool = False,
) -> Iterator[Outcome]:
    """Write NAME.npy, mean_NAME.png and border_NAME.png for each image.

    A file that cannot be read is reported and the others go on. One that was finished before,
    from the same file and settings, is skipped. No output is ever half written, and those
    of an earlier run that are listed beside their image are not taken for images.

    Args:
        paths: The images and volumes, or folders of them. A folder of DICOM slices is one volume.
        folder: Where to write. Every worker of the executor must see it, and the images.
        settings: The priors, or the wanted count.
        labels: "npy", "png" (16 bits), "csv", "tif", "nii", "nii.gz" or "geojson". A TIFF and
            GeoJSON keep the place of a map, and a NIfTI the affine of a scan.
        size: First resize each image to a square of this side; 0 keeps it as it is. The labels
            cover the same place as the image.
        name: Which array, in files that hold several.
        executor: Runs the images; the default is a pool of threads.
        backend: "auto", "cpu" or "cuda".
        max_values: Larger images are refused.
        force: Replace files that normscope did not write, or wrote for another image of the same
            name. Otherwise the image is an error.
        recursive: Enter the folders within, except the output's, which mirrors them.
        start_label: 1 writes labels from 1, with 0 outside the mask. A masked PNG is always so.
        graph: Also write graph_NAME.npz, with the edges and each superpixel's mean values.
        mask: A file for all images, a folder with a file of the same stem for each, or "alpha".
            Pixels that are not finite are left out too, unless it is "none".
        no_data: Leave out the pixels with this value: in any channel, or for unsigned integers in
            all. By default it is the one that a map declares.
        slice: Which image of each stack, along its first axis.
        channel_axis: Where the channels are; by default that follows from the file or the shape.
        volume: Take arrays of three dimensions for volumes. Scans and TIFF stacks are so anyway.
        spacing: The distance between neighbours along each axis; by default the file's own.
        guide: A guide or its path, as in `segment`.
        lazy: Return at once, and do the work as the iterator is consumed, so that a loop can show
            progress or stop early.

    Returns:
        An iterator with an `Outcome` for each image, in the order in which they ended.

    Raises:
        InputError: An output would replace an input or another output.
        SettingsError: An option is invalid, or the back end cannot run here.

    Example:
        >>> settings = ns.Superpixels(method="merge", count=20)
        >>> [each.count for each in ns.segment_files(["images"], "labels", settings)]
        [20, 20]
    """
    if labels not in get_args(LabelFormat):
        raise SettingsError(f"labels: {labels!r} is not one of {', '.join(get_args(LabelFormat))}")
    if size < 0 or size * size * 3 > max_values:
        raise SettingsError(f"size: {size} is negative or over the limit of {max_values:,} values")
    if start_label not in (0, 1):
        raise SettingsError(f"start_label: must be 0 or 1, not {start_label!r}")
    guide = guide_of(guide)
    options = _Options(
        checked(settings, backend, guide), labels, int(start_label), graph, backend, force
    )
    run = runner_for(executor, options.settings, backend)
    selection = Selection(
        no_data=no_data, slice=slice, channel_axis=channel_axis, volume=volume, spacing=spacing
    )
    readings = Readings(Reading(selection, None, name, size, max_values, guide), mask, recursive)
    out = Path(folder).resolve()
    tasks = []
    refused = []
    for place, images in _by_place(paths, recursive, [out, readings.folder or out]).items():
        for path, stem in _stems(_without_outputs(images, out / place)).items():
            try:
                reading = readings.of(path, place / path.name)
                tasks.append(_Task(path, out / place, stem, reading, options))
            except InputError as error:
                refused.append(Outcome(path, error=naming(path, error)))
    _prepare(tasks)
    outcomes = _outcomes(refused, tasks, run)
    return outcomes if lazy else (each for each in list(outcomes))


def _by_place(paths: Paths, recursive: bool, skipped: list[Path]) -> dict[Path, list[Path]]:
    """Return the images, by the folder within the output's that their results go to."""
    listed = [paths] if isinstance(paths, str | os.PathLike) else paths
    given = [Path(each).absolute() for each in listed]
    places = defaultdict(list)
    for path in given:
        for image in images_in(path, recursive, skipped) if path.is_dir() else [path]:
            places[image.parent if recursive else Path()].append(image)
    if not (recursive and given):
        return places
    folders = [*(path if path.is_dir() else path.parent for path in given), *places]
    if len({folder.drive.casefold() for folder in folders}) > 1:
        return {_with_drive_as_folder(place): images for place, images in places.items()}
    root = os.path.commonpath(folders)
    return {place.relative_to(root): images for place, images in places.items()}


def _with_drive_as_folder(place: Path) -> Path:
    """Return a Windows path as a relative one, in which a drive such as D: is the folder D."""
    return Path(place.drive.strip("\\:"), *place.parts[1:])


def _without_outputs(paths: list[Path], folder: Path) -> list[Path]:
    """Leave the results of earlier runs out of a listing of the output folder."""
    inside = {path.name: path for path in paths if path.parent.resolve() == folder}
    outputs: set[Path] = set()
    for path in paths if inside else ():
        for record in Record(folder, files.stem_of(path)), Record(folder, path.name):
            others = (name for name in record.names if name in inside and inside[name] != path)
            outputs.update(inside[name] for name in others if record.owns(name))
    return [path for path in paths if path not in outputs]


def _stems(paths: Iterable[Path]) -> dict[Path, str]:
    """Return what each image's outputs are called: a.jpg gives a, unless a.png exists too."""
    distinct = dict.fromkeys(paths)
    clashes = Counter(files.stem_of(path).casefold() for path in distinct)
    stems = {
        path: path.name if clashes[(stem := files.stem_of(path)).casefold()] > 1 else stem
        for path in distinct
    }
    for stem, count in Counter(stems.values()).items():
        if count > 1:
            raise InputError(f"{count} images are called {stem}; their results would collide")
    return stems


def _prepare(tasks: list[_Task]) -> None:
    with protecting(path for task in tasks for path in task.inputs):
        check_outputs(output for task in tasks for output in task.outputs)
    for folder in dict.fromkeys(task.folder for task in tasks):
        records.prepare(folder)


def _outcomes(refused: list[Outcome], tasks: list[_Task], run: Runner) -> Iterator[Outcome]:
    yield from refused
    for task, ended in run(_process, tasks):
        path = task.path
        yield ended if isinstance(ended, Outcome) else Outcome(path, error=naming(path, ended))


def _as_json(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: list(each) if isinstance(each, tuple) else each for name, each in fields.items()}


def _recipe(task: _Task) -> Provenance:
    """Return all that decides the outputs, in the types that JSON gives back."""
    options = task.options
    reading = task.reading
    fields = _as_json(vars(options.settings) | changes(Selection(), reading.selection))
    fields |= {"size": reading.size, "name": reading.name}
    fields |= {"guide": reading.guide.digest} if reading.guide else {}
    digests: list[str] = []
    for path in task.inputs:
        others = files.other_files_of(files.contents(path))
        with files.errors_naming(path):
            digests += (digest_of(each) for each in (path, *others) if each.is_file())
    storage = {"revision": _REVISION, "labels": options.labels, "start_label": options.start_label}
    return Provenance(fields | {"digests": digests}, storage)


def _process(task: _Task) -> Outcome:
    recipe = _recipe(task)
    record = Record(task.folder, task.stem)
    options = task.options
    names = [output.name for output in task.outputs]
    record.claim_for(task.path, recipe.superpixels["digests"][0], options.force)
    if all(map(record.owns, names)) and (count := record.count_for(recipe)):
        return Outcome(task.path, count, skipped=True)
    record.spare_others(names, options.force)
    opened = task.reading.open(task.path, options.settings)
    segments, warnings = segment_photo(opened.photo, options.settings, options.backend)
    contents = dict(zip(names, _contents(task, opened, segments), strict=True))
    inputs_here = [path.name for path in task.inputs if path.parent.samefile(task.folder)]
    with protecting(task.inputs):
        record.write(contents, recipe, segments.count, spared=inputs_here)
    notes = opened.note, *(f"{naming(task.path, warning)}." for warning in warnings)
    return Outcome(task.path, segments.count, note=" ".join(part for part in notes if part))


def _contents(task: _Task, opened: OpenedImage, segments: Segments) -> Iterator[bytes]:
    """Yield the bytes of each of a task's outputs. A volume's pictures show its middle slice."""
    labels, mean, outlined, *graph = task.outputs
    geometry = opened.target.geometry
    start_label = task.options.start_label
    if task.options.labels == "geojson":
        yield geojson_of(segments, opened.image, geometry, start_label)
    else:
        yield label_file(labels, segments.labels, start_label, geometry)
    shown = Cut.middle_of(opened.photo.shape, geometry)
    flat = shown.plane(segments.labels)
    yield encoded(mean, opened.photo.mean_colors(segments.statistics.color_mean)[flat])
    yield encoded(outlined, _outlined(shown.plane(opened.photo.srgb), flat))
    if graph:
        yield encoded_together(graph_arrays(segments, opened.image))


def _outlined(srgb: Array, labels: Array) -> Array:
    return np.where(borders(labels)[..., None], np.array([255, 0, 0], np.uint8), eight_bit(srgb))
