"""The speed of `segment` beside scikit-image's SLIC and fast-slic."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

import normscope as ns
from benchmarks import peers
from benchmarks.measuring import race, table
from benchmarks.photographs import bsds, photograph

COUNT = 600


def _segment(image: np.ndarray, settings: ns.Superpixels, threads: int) -> None:
    ns.set_threads(threads)
    ns.segment(image, settings, backend="cpu")


def _times(image: np.ndarray, priors: ns.Superpixels, turns: int) -> dict[str, float]:
    """The search for the side that gives the count is not timed."""
    found = ns.segment(image, priors, backend="cpu")
    rivals = {threads: partial(_segment, image, found.settings, threads) for threads in (1, 2)}
    others = {name: peers.METHODS.get(name) for name in ("scikit-image SLIC", "fast-slic")}
    rivals |= {name: partial(run, image, COUNT, 10) for name, run in others.items() if run}
    return race(rivals, turns, 1) | {"count": found.count}


def _rows() -> Iterator[tuple[object, ...]]:
    sets = {"BSDS500": ([*bsds().values()], 1), "1080p": ([photograph(1080, 1920)], 3)}
    priors = {"default": ns.Superpixels()}
    priors |= {name: ns.preset(f"superpixels-{name}") for name in ("smooth", "precise", "fast")}
    for name, (images, turns) in sets.items():
        for preset, settings in priors.items() if images else ():
            asked = replace(settings, count=COUNT)
            each = [_times(image, asked, turns) for image in images]
            ms = {key: float(np.mean([times[key] for times in each])) for key in each[0]}
            slic = ms["scikit-image SLIC"]
            fast = ms.get("fast-slic", "not installed")
            yield (
                name,
                preset,
                round(ms["count"]),
                ms[1],
                ms[2],
                slic,
                fast,
                slic / ms[1],
                ms[1] / ms[2],
            )


def main() -> None:
    table(
        f"At {COUNT} superpixels",
        "Images | Priors | Count | ms | Two threads | SLIC | fast-slic | SLIC / ours | One / two",
        _rows(),
    )
