"""Superpixels for many files, on any executor."""

import contextlib
import os
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np

from normscope import files
from normscope.backends import choose
from normscope.backends.threads import thread_count
from normscope.cancelling import stoppable
from normscope.errors import InputError, SettingsError
from normscope.files.writers import encoded
from normscope.formats import Array
from normscope.superpixels import records
from normscope.superpixels.borders import borders
from normscope.superpixels.color import as_image, as_srgb, eight_bit, lab_to_srgb
from normscope.superpixels.records import Record, output_names
from normscope.superpixels.run import segment
from normscope.superpixels.settings import Superpixels

LabelFormat = Literal["npy", "png", "csv"]
_MOST_AT_ONCE = 8
"""Each image is itself shared between the threads, so more would only take memory."""


@dataclass(frozen=True)
class Outcome:
    """What became of one file: its `count` of superpixels, or the `error` that stopped it.

    `note` says what was left out of the file, such as the headings of a table.
    """

    path: Path
    count: int | None = None
    skipped: bool = False
    error: str | None = None
    note: str = ""


@dataclass(frozen=True)
class _Task:
    path: Path
    folder: Path
    stem: str
    settings: Superpixels
    labels: LabelFormat
    size: int
    name: str | None
    backend: str
    max_values: int
    force: bool

    @property
    def outputs(self) -> list[Path]:
        return [self.folder / name for name in output_names(self.stem, self.labels)]


def images_in(folder: Path) -> list[Path]:
    """The images of a folder, without hidden files and without the results of an earlier run."""
    owners = {name: record for record in Record.all_in(folder) for name in record.names}
    return [
        path
        for path in sorted(folder.iterdir())
        if path.suffix.lower() in files.IMAGE_SUFFIXES and path.name[0] != "."
        if not (path.name in owners and owners[path.name].owns(path.name))
    ]


def segment_files(
    paths: Iterable[str | os.PathLike[str]],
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
) -> Iterator[Outcome]:
    """Write NAME.npy, mean_NAME.png and border_NAME.png for each image; yield each as it ends.

    A file that cannot be read is reported and the others go on. One that was finished before,
    from the same file and settings, is skipped. No output is ever half written, and those
    of an earlier run that are listed beside their image are not taken for images.

    Args:
        paths: The images.
        folder: Where to write. Every worker of the executor must see it, and the images.
        settings: The priors, or the wanted count.
        labels: "npy", "png" (16 bits) or "csv".
        size: First resize each image to a square of this side; 0 keeps it as it is.
        name: Which array, in files that hold several.
        executor: Runs the images; the default is a pool of threads.
        backend: "auto", "cpu" or "cuda".
        max_values: Larger images are refused.
        force: Replace files that normscope did not write. Otherwise their image is an error.
    """
    if labels not in ("npy", "png", "csv"):
        raise SettingsError(f"labels: {labels!r} is not one of npy, png, csv")
    if size < 0 or size * size * 3 > max_values:
        raise SettingsError(f"size: {size} is negative or over the limit of {max_values:,} values")
    if executor is None:
        choose(backend, suits_gpu=True)  # The threads must not all look for a GPU.
    out, options = Path(folder).resolve(), (labels, size, name, backend, max_values, force)
    tasks = [
        _Task(path, out, stem, settings or Superpixels(), *options)
        for path, stem in _stems(_without_outputs([Path(p).absolute() for p in paths], out)).items()
    ]
    _prepare(out, tasks)
    return _outcomes(tasks, executor)


def _without_outputs(paths: list[Path], folder: Path) -> list[Path]:
    """A listing of the output folder holds the results of its own images."""
    inside = {path.name: path for path in paths if path.parent.resolve() == folder}
    outputs: set[Path] = set()
    for path in paths if inside else ():
        for record in Record(folder, path.stem), Record(folder, path.name):
            others = (name for name in record.names if name in inside and inside[name] != path)
            outputs.update(inside[name] for name in others if record.owns(name))
    return [path for path in paths if path not in outputs]


def _stems(paths: Iterable[Path]) -> dict[Path, str]:
    """What each image's outputs are called: a.jpg gives a, unless there is an a.png as well."""
    distinct = dict.fromkeys(paths)
    clashes = Counter(path.stem.casefold() for path in distinct)
    stems = {
        path: path.name if clashes[path.stem.casefold()] > 1 else path.stem for path in distinct
    }
    for stem, count in Counter(stems.values()).items():
        if count > 1:
            raise InputError(f"{count} images are called {stem}; their results would collide")
    return stems


def _prepare(folder: Path, tasks: list[_Task]) -> None:
    inputs = {task.path.resolve() for task in tasks}
    outputs = Counter(output.resolve() for task in tasks for output in task.outputs)
    for output in (output for output, count in outputs.items() if count > 1):
        raise InputError(f"two images would both write {output}; rename one")
    for output in sorted(outputs.keys() & inputs):
        raise InputError(f"{output} is an input and would be overwritten; choose another folder")
    try:
        (folder / records.FOLDER).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from error


def _outcomes(tasks: list[_Task], executor: Executor | None) -> Iterator[Outcome]:
    with contextlib.ExitStack() as stack:
        process: Callable[[_Task], Outcome] = _process
        if executor is None:
            executor = ThreadPoolExecutor(min(thread_count(), _MOST_AT_ONCE))
            stack.callback(executor.shutdown, wait=False)
            stack.callback((stop := threading.Event()).set)
            process = partial(_process_until, stop)
        futures = {}
        for task in tasks:
            futures[future := executor.submit(process, task)] = task
            stack.callback(future.cancel)
        for future in as_completed(futures):
            error = future.exception()
            path = futures[future].path
            yield Outcome(path, error=_describe(error, path)) if error else future.result()


def _describe(error: BaseException, path: Path) -> str:
    text = str(error) or type(error).__name__
    return text if path.name in text else f"{path.name}: {text}"


def _process_until(stop: threading.Event, task: _Task) -> Outcome:
    with stoppable(stop):
        return _process(task)


def _process(task: _Task) -> Outcome:
    with files.errors_naming(task.path):
        stat = task.path.stat()
    recipe = [
        vars(task.settings),
        task.labels,
        task.size,
        task.name,
        stat.st_size,
        stat.st_mtime_ns,
    ]
    record = Record(task.folder, task.stem)
    others = [output for output in task.outputs if not record.owns(output.name)]
    if not others and (count := record.count_for(recipe)):
        return Outcome(task.path, count, skipped=True)
    for output in (output for output in others if output.exists() and not task.force):
        raise InputError(
            f"{output} would be overwritten, and normscope did not write it as it is now; "
            "choose another folder, or give --force or force=True"
        )
    entries = files.contents(task.path)
    entry = entries[files.choose(task.path, entries, task.name)]
    count, arrays = _results(files.read(task.path, entry, task.max_values), task)
    outputs = zip(task.outputs, arrays, strict=True)
    record.write({path.name: encoded(path, array) for path, array in outputs}, recipe, count)
    return Outcome(task.path, count, note=files.left_out_of(task.path, entry))


def _results(stored: Array, task: _Task) -> tuple[int, tuple[Array, Array, Array]]:
    """The count, with the labels, the mean colours and the outlined image."""
    image = as_srgb(as_image(stored))
    if task.size:
        image = _resized(image, task.size)
    segments = segment(image, task.settings, backend=task.backend)
    mean = lab_to_srgb(segments.statistics.color_mean)[segments.labels]
    outlined = np.where(
        borders(segments.labels)[..., None], np.array([255, 0, 0], np.uint8), eight_bit(image)
    )
    return segments.count, (segments.labels, mean, outlined)


def _resized(srgb: Array, size: int) -> Array:
    from PIL import Image

    picture = Image.fromarray(np.ascontiguousarray(eight_bit(srgb)))
    return np.asarray(picture.resize((size, size), Image.Resampling.BILINEAR))
