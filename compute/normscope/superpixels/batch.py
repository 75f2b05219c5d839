"""Superpixels for many files, on any executor."""

import contextlib
import json
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from normscope import files
from normscope.backends import choose
from normscope.backends.threads import thread_count
from normscope.errors import InputError, SettingsError
from normscope.files.writers import save_array, write_text
from normscope.formats import Array
from normscope.superpixels.borders import borders
from normscope.superpixels.color import as_image, as_srgb, eight_bit, lab_to_srgb
from normscope.superpixels.run import segment
from normscope.superpixels.settings import Superpixels

LabelFormat = Literal["npy", "png", "csv"]
_RECORDS = ".finished"
_MOST_AT_ONCE = 8
"""Each image is itself shared between the threads, so more would only take memory."""


@dataclass(frozen=True)
class Outcome:
    """What became of one file: its `count` of superpixels, or the `error` that stopped it."""

    path: Path
    count: int | None = None
    skipped: bool = False
    error: str | None = None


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

    @property
    def outputs(self) -> list[Path]:
        names = f"{self.stem}.{self.labels}", f"mean_{self.stem}.png", f"border_{self.stem}.png"
        return [self.folder / name for name in names]


def images_in(folder: Path) -> list[Path]:
    """The images of a folder, without hidden files and without the results of an earlier run."""
    done = {record.stem for record in (folder / _RECORDS).glob("*.json")}
    results = {f"{kind}_{stem}.png" for stem in done for kind in ("mean", "border")}
    return [
        path
        for path in sorted(folder.iterdir())
        if path.suffix.lower() in files.IMAGE_SUFFIXES and path.name[0] != "."
        if path.name not in results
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
) -> Iterator[Outcome]:
    """Write NAME.npy, mean_NAME.png and border_NAME.png for each image; yield each as it ends.

    A file that cannot be read is reported and the others go on. One that was finished before,
    from the same file and settings, is skipped. No output is ever half written.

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
    """
    if labels not in ("npy", "png", "csv"):
        raise SettingsError(f"labels: {labels!r} is not one of npy, png, csv")
    if size < 0 or size * size * 3 > max_values:
        raise SettingsError(f"size: {size} is negative or over the limit of {max_values:,} values")
    if executor is None:
        choose(backend)
    out, options = Path(folder).resolve(), (labels, size, name, backend, max_values)
    tasks = [
        _Task(path, out, stem, settings or Superpixels(), *options)
        for path, stem in _stems(Path(path).absolute() for path in paths).items()
    ]
    _prepare(out, tasks)
    return _outcomes(tasks, executor)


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
    for output in (output for task in tasks for output in task.outputs if output in inputs):
        raise InputError(f"{output} is an input and would be overwritten; choose another folder")
    try:
        (folder / _RECORDS).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from error


def _outcomes(tasks: list[_Task], executor: Executor | None) -> Iterator[Outcome]:
    with contextlib.ExitStack() as stack:
        if executor is None:
            executor = stack.enter_context(ThreadPoolExecutor(min(thread_count(), _MOST_AT_ONCE)))
        futures = {executor.submit(_process, task): task for task in tasks}
        for future in futures:
            stack.callback(future.cancel)
        for future in as_completed(futures):
            error = future.exception()
            path = futures[future].path
            yield Outcome(path, error=_describe(error, path)) if error else future.result()


def _describe(error: BaseException, path: Path) -> str:
    text = str(error) or type(error).__name__
    return text if path.name in text else f"{path.name}: {text}"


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
    record = task.folder / _RECORDS / f"{task.stem}.json"
    with contextlib.suppress(OSError, ValueError):
        earlier, count = json.loads(record.read_bytes())
        if earlier == recipe and all(output.exists() for output in task.outputs):
            return Outcome(task.path, count, skipped=True)
    image = as_srgb(as_image(files.load(task.path, task.name, max_values=task.max_values)))
    if task.size:
        image = _resized(image, task.size)
    segments = segment(image, task.settings, backend=task.backend)
    mean = lab_to_srgb(segments.statistics.color_mean)[segments.labels]
    outlined = np.where(
        borders(segments.labels)[..., None], np.array([255, 0, 0], np.uint8), eight_bit(image)
    )
    record.unlink(missing_ok=True)
    for output, array in zip(task.outputs, (segments.labels, mean, outlined), strict=True):
        save_array(output, array)
    write_text(record, json.dumps([recipe, segments.count]))
    return Outcome(task.path, segments.count)


def _resized(srgb: Array, size: int) -> Array:
    from PIL import Image

    picture = Image.fromarray(np.ascontiguousarray(eight_bit(srgb)))
    return np.asarray(picture.resize((size, size), Image.Resampling.BILINEAR))
