"""Where the time goes in the work that misses a target."""

import cProfile
import pstats
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

import normscope as ns
from benchmarks.measuring import race, seconds, table
from benchmarks.photographs import bsds
from normscope.kernels.threads import run_each

_CALLS = 30
_LISTED = 4


def _slowest(work: Callable[[], object]) -> str:
    """The profiler slows Python but no kernel, so the shares are of the time without it."""
    work()
    profiler = cProfile.Profile()
    total = 0.0
    for _ in range(_CALLS):
        total += seconds(work)
        profiler.runcall(work)
    functions = pstats.Stats(profiler).get_stats_profile().func_profiles
    shares = sorted(((each.tottime / total, name) for name, each in functions.items()))
    slowest = [(share, name) for share, name in shares[: -_LISTED - 1 : -1] if share >= 0.05]
    return ", ".join(f"`{name}` {share:.0%}" for share, name in slowest)


def _works() -> Iterator[tuple[str, Callable[[], object]]]:
    noise = partial(np.random.default_rng(0).standard_normal, dtype=np.float32)
    moments = dict.fromkeys(("mean", "var"), np.ones((64, 1, 1), np.float32))
    for name, shape, settings, given in (
        ("Layer norm", (4096, 768), {}, {}),
        ("Instance norm", (1, 3, 1080, 1920), {"axes": (2, 3)}, {}),
        ("Batch norm, given moments", (8, 64, 56, 56), {"operator": "running"}, moments),
        ("Leading axis", (4096, 768), {"axes": (0,)}, {}),
        ("Very short rows", (400_000, 8), {}, {}),
    ):
        yield name, partial(ns.normalize, noise(shape), ns.Normalization(**settings), **given)
    failing = noise((4096, 768))
    failing[::50, 7] = 1700
    fp16 = ns.Normalization(precision="fp16")
    yield "Failing diagnose", partial(ns.diagnose, failing, fp16, backend="cpu")
    for image in [*bsds().values()][:1]:
        found = ns.segment(image, ns.Superpixels(count=600), backend="cpu")
        yield "BASS on BSDS500", partial(ns.segment, image, found.settings, backend="cpu")


def _two_tasks(size: int) -> tuple[float, float]:
    """What two threads gain at best: equal tasks that share no memory and need no GIL."""
    angles = np.ones((2, size))
    sines = np.empty_like(angles)

    def on(threads: int) -> None:
        ns.set_threads(threads)
        run_each(lambda task: np.sin(angles[task], sines[task]), 2)

    ms = race({"one": partial(on, 1), "two": partial(on, 2)}, 9, 15)
    return ms["one"], ms["one"] / ms["two"]


def main() -> None:
    ns.set_threads(1)
    rows = ((name, _slowest(work)) for name, work in _works())
    table("Profiles, on one thread", "Work | Slowest functions, by their own time", rows)
    table("Two equal tasks", "ms | One thread / two", map(_two_tasks, (10**4, 10**5, 10**6)))
