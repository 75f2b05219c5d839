"""How time and memory grow with the input."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

import normscope as ns
from benchmarks.measuring import peak_bytes, race, table
from benchmarks.photographs import photograph


def _row(name: str, work: Callable[..., object], *inputs: np.ndarray) -> tuple[object, ...]:
    small, large = (partial(work, each, backend="cpu") for each in inputs)
    ms = race({"small": small, "large": large}, 3, 1)
    peak = peak_bytes(large)
    growths = ms["large"] / ms["small"], peak / peak_bytes(small)
    return name, ms["small"], ms["large"], *growths, peak / inputs[1].nbytes


def _rows() -> Iterator[tuple[object, ...]]:
    large = np.random.default_rng(0).standard_normal((163_840, 768), np.float32)
    for name, work, settings in (
        ("normalize, fp32", ns.normalize, {}),
        ("normalize, fp16", ns.normalize, {"precision": "fp16"}),
        ("normalize, leading axis", ns.normalize, {"axes": (0,)}),
        ("diagnose, fp16", ns.diagnose, {"precision": "fp16"}),
    ):
        run = partial(work, settings=ns.Normalization(**settings))
        yield _row(f"{name}: 16,384 rows of 768", run, large[:16_384], large)
    photographs = photograph(1200, 1667), photograph(3800, 5264)
    yield _row("segment, side 15: 2 megapixels", ns.segment, *photographs)
    merge = partial(ns.segment, settings=ns.preset("superpixels-precise"))
    yield _row("merge, side 15: 481 x 321", merge, photograph(321, 481), photograph(1015, 1521))
    yield _row("merge, side 15: 2 megapixels", merge, *photographs)


def main() -> None:
    ns.set_threads()
    table(
        "At ten times the size, on every core",
        "Work | ms | ms at ten times | Time grows | Memory grows | Peak allocation / input",
        _rows(),
    )
