"""Guides: how long they take to learn and to use, and what they gain on unseen images."""

import runpy
import tempfile
import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

import normscope as ns
from benchmarks.measuring import race, table
from benchmarks.photographs import BSDS, bsds

Example = tuple[np.ndarray, np.ndarray]
_SCORES = "asa", "boundary_recall", "contour_density"


def _learned(examples: Sequence[Example], count: int) -> tuple[ns.Guide, float]:
    with tempfile.TemporaryDirectory() as images, tempfile.TemporaryDirectory() as truths:
        for number, example in enumerate(examples):
            for folder, array in zip((images, truths), example, strict=True):
                np.save(Path(folder, f"{number:02}.npy"), array)
        ns.set_threads()
        started = time.perf_counter()
        return ns.learn(images, truths, count=count), time.perf_counter() - started


def _row(name: str, seen: Sequence[Example], unseen: Sequence[Example], count: int) -> list[object]:
    guide, seconds = _learned(seen, count)
    plain = partial(ns.segment, settings=ns.Superpixels(method="merge", count=count))
    runs = {"precise": plain, "guided": partial(plain, guide=guide)}
    ns.set_threads(1)
    times = [
        race({key: partial(run, image) for key, run in runs.items()}, 1, 3) for image, _ in unseen
    ]
    before, after = (
        [ns.score(run(image).labels, image, truth) for image, truth in unseen]
        for run in runs.values()
    )
    changes = (
        " → ".join(f"{np.mean([each[score] for each in rows]):.4f}" for rows in (before, after))
        for score in _SCORES
    )
    ratio = sum(each["guided"] for each in times) / sum(each["precise"] for each in times)
    return [name, count, *changes, seconds, ratio]


def _rows() -> Iterator[list[object]]:
    if (script := BSDS.with_name("textures.py")).exists():
        cells = list(map(runpy.run_path(str(script))["sample"], range(16)))
        yield _row("Textured cells: 8, then 8 others", cells[:8], cells[8:], 80)
    photographs = [
        (image, np.load(path.with_suffix(".npz"))["labels"]) for path, image in bsds().items()
    ]
    if photographs:
        yield _row(
            "BSDS500: the first 20, then the last 10", photographs[:20], photographs[20:], 600
        )


def main() -> None:
    table(
        "Without and with a guide",
        "Learned from, and scored on | Count | Accuracy | Recall | Contour density | "
        "Seconds to learn | Guided / precise",
        _rows(),
    )
