"""`evaluate`: the scores of a whole data set."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, TypedDict, TypeVar, Unpack

from normscope import files
from normscope.errors import InputError
from normscope.files.overwriting import protecting
from normscope.files.writers import table_text
from normscope.formats.display import ShortRepr, html_table
from normscope.formats.numerals import aligned, plural
from normscope.running.progress import progress_bar
from normscope.superpixels.folders import records
from normscope.superpixels.folders.executors import Runner, naming, runner_for
from normscope.superpixels.folders.image_files import MaskArgument, Reading, Readings
from normscope.superpixels.folders.records import Record
from normscope.superpixels.guides.guide import GuideArgument, guide_of
from normscope.superpixels.images.selection import Selection
from normscope.superpixels.methods.run import checked
from normscope.superpixels.scoring.curves import curves_file
from normscope.superpixels.scoring.data_sets import (
    DataSet,
    Folder,
    Scored,
    ScoreRow,
    find_examples,
    scored,
)
from normscope.superpixels.scoring.scores import (
    TITLES,
    TOLERANCE,
    Matching,
    Scores,
    mean_of_known,
    standard_error,
)
from normscope.superpixels.settings import Superpixels

T = TypeVar("T")
OUTPUTS = "scores.csv", "means.csv", "curves.svg", "curves.png"


class ReadingOptions(TypedDict, total=False):
    """How the images of a data set are found and read; `segment_files` explains each key."""

    recursive: bool
    mask: MaskArgument
    no_data: float | None
    slice: int | None
    channel_axis: int | None
    volume: bool
    spacing: tuple[float, ...] | None
    name: str | None
    max_values: int


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(ShortRepr):
    """The result of `evaluate`. Printed, it is a table of the means.

    Attributes:
        rows: For each image, count and program: `image`, `method`, `count` and the keys of `score`.
        curves: For each count and program, the means of its rows, and the number of `images`.
            Beside a mean such as `asa` stands `asa_se`, its standard error over the images.
        failures: Why a file is left out, by its name. It is then left out of every mean.
        warnings: What `segment` warned of.
    """

    rows: list[ScoreRow]
    curves: list[ScoreRow]
    failures: dict[str, str]
    warnings: list[str]
    _inputs: list[Path] = field(repr=False)

    @property
    def means(self) -> Scores:
        """The mean scores of the settings, at the first of the counts."""
        return {name: value for name, value in self.curves[0].items() if name in TITLES}

    def save(self, folder: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write scores.csv, means.csv, curves.svg and curves.png.

        Without `force`, a file that normscope did not write is not replaced.
        """
        tables = (as_csv(rows).encode(errors="replace") for rows in (self.rows, self.curves))
        contents = *tables, curves_file(self.curves, "svg"), curves_file(self.curves, "png")
        with protecting(self._inputs):
            record = record_for(Path(folder), OUTPUTS, force)
            record.write(dict(zip(OUTPUTS, contents, strict=True)))

    def __str__(self) -> str:
        return "\n".join([*aligned(means_table(self.curves)), "", self._about])

    def _repr_html_(self) -> str:
        return html_table(self._about, means_table(self.curves))

    @property
    def _about(self) -> str:
        count = self.curves[0]["images"]
        left_out = f"; {len(self.failures):,} files are left out" if self.failures else ""
        errors = ", ± their standard errors" if count > 1 else ""
        return f"Means over {plural(count, 'image')}{errors}{left_out}."


def as_csv(rows: Sequence[ScoreRow]) -> str:
    return table_text([rows[0], *(row.values() for row in rows)])


def means_table(rows: Sequence[ScoreRow]) -> list[list[str]]:
    """Return a line of means for each row, and under it one of their standard errors, if known."""
    names = [name for name in TITLES if name in rows[0] and name != "pieces"]
    digits = dict.fromkeys(names, ".4f") | {"K": ".1f", "disconnected": ".3g"}
    lines = [["", *map(TITLES.__getitem__, names)]]
    for row in rows:
        lines.append([row["method"], *(format(row[name], digits[name]) for name in names)])
        if row.get("images", 1) > 1 and "K_se" in row:
            lines.append(["", *(f"±{row[f'{name}_se']:{digits[name]}}" for name in names)])
    return lines


def record_for(folder: Path, names: Sequence[str], force: bool) -> Record:
    """Return the record of a folder's evaluation, if these files can be written there."""
    return records.writable_record(folder, ".evaluation", names, force)


def evaluate(
    images: Folder,
    truths: Folder | None,
    settings: Superpixels | None = None,
    *,
    counts: Iterable[int] = (),
    labels: Folder | Mapping[str, Folder] | None = None,
    tolerance: float = TOLERANCE,
    ignore: int | None = None,
    executor: Executor | None = None,
    backend: str = "auto",
    guide: GuideArgument = None,
    **reading: Unpack[ReadingOptions],
) -> Evaluation:
    """Segment and score each image of a folder.

    Args:
        images: A folder.
        truths: A folder, perhaps the same, with a file of the same stem for each image; or None
            for the scores that need none.
        settings: The method and its priors.
        counts: Score at each of these, in place of the settings' own.
        labels: A folder of another program's labels to score as well, or several by name.
        tolerance: How far apart, in pixels, a border and a true one may be and still match.
        ignore: A label of the truths that counts in no score.
        executor: Runs the images; the default is a pool of threads.
        backend: "auto", "cpu" or "cuda".
        guide: A guide or its path, as in `segment`.
        **reading: `recursive`, `mask`, `no_data`, `slice`, `channel_axis`, `volume`, `spacing`,
            `name` and `max_values`, as in `segment_files`.

    Returns:
        The `rows` of each image, their `means`, and the files that are `failures`.

    Raises:
        InputError: No image could be scored.

    Example:
        >>> ns.evaluate("images", "truths", ns.Superpixels(method="merge", count=20)).means["K"]
        20.0
    """
    guide = guide_of(guide)
    settings = checked(settings, backend, guide)
    all_settings = [replace(settings, count=count) for count in dict.fromkeys(counts)] or [settings]
    if isinstance(labels, str | os.PathLike):
        labels = {Path(labels).absolute().name: labels}
    matching = Matching(tolerance=tolerance, ignore=ignore)
    data_set = replace(
        open_data_set(images, truths, labels, **reading), matching=matching
    ).guided_by(guide)
    run = runner_for(executor, settings, backend)
    return run_with_progress("Scoring", evaluation_steps(data_set, all_settings, backend, run))


def open_data_set(
    images: Folder,
    truths: Folder | None,
    labels: Mapping[str, Folder] | None = None,
    *,
    recursive: bool = False,
    mask: MaskArgument = None,
    name: str | None = None,
    max_values: int = files.MAX_VALUES,
    **selection: Any,
) -> DataSet:
    reading = Reading(Selection(**selection), name=name, max_values=max_values)
    return find_examples(images, truths, Readings(reading, mask, recursive), recursive, labels)


def run_with_progress(what: str, steps: Iterator[float | T]) -> T:
    """Run steps that yield their progress, with a bar on a terminal, and return their result."""
    with progress_bar(what) as show:
        for step in steps:
            if not isinstance(step, float):
                return step
            show(what, step)
    raise AssertionError("the steps have no result")


def evaluation_steps(
    data_set: DataSet, all_settings: Sequence[Superpixels], backend: str, run: Runner
) -> Iterator[float | Evaluation]:
    """Yield how far it is after each image, and at last the result."""
    ended: dict[str, Scored | BaseException] = {}
    work = partial(scored, all_settings, data_set.matching, backend)
    for example, result in run(work, data_set.examples):
        ended[example.name] = result
        yield len(ended) / len(data_set.examples)
    found = summed_up(data_set, ended)
    if not found.rows:
        raise InputError(f"no image could be scored: {next(iter(found.failures.values()))}")
    yield found


def summed_up(data_set: DataSet, ended: Mapping[str, Scored | BaseException]) -> Evaluation:
    """Return the evaluation of the examples that have ended so far, in the order of the set."""
    results = {each.name: ended[each.name] for each in data_set.examples if each.name in ended}
    good = [each for each in results.values() if isinstance(each, Scored)]
    failures = {n: naming(Path(n), e) for n, e in results.items() if isinstance(e, BaseException)}
    return Evaluation(
        rows=[row for each in good for row in each.rows],
        curves=[_means(alike) for alike in zip(*(each.rows for each in good), strict=True)],
        failures=data_set.failures | failures,
        warnings=list(dict.fromkeys(warning for each in good for warning in each.warnings)),
        _inputs=data_set.files,
    )


def _means(rows: Sequence[ScoreRow]) -> ScoreRow:
    about = {"method": rows[0]["method"], "count": rows[0]["count"], "images": len(rows)}
    scores = {name: [row[name] for row in rows] for name in rows[0] if name in TITLES}
    means = {name: mean_of_known(each) for name, each in scores.items()}
    return about | means | {f"{name}_se": standard_error(each) for name, each in scores.items()}
