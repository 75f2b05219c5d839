"""Timing rivals in turns, and printing tables."""

import os
import platform
import re
import statistics
import time
import tracemalloc
from collections.abc import Callable, Iterable, Mapping
from importlib import metadata
from pathlib import Path

_PACKAGES = "numpy numba torch onnxruntime scikit-image opencv-contrib-python-headless fast-slic"


def machine() -> str:
    """The processor, and the versions of whatever is installed of the peers."""
    about = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", about.read_text()) if about.exists() else None
    versions = (
        f"{name} {package.version}"
        for name in _PACKAGES.split()
        for package in metadata.distributions(name=name)
    )
    return (
        f"{named[1] if named else platform.processor()}, {os.cpu_count()} cores, "
        f"{platform.system()}, Python {platform.python_version()}, {', '.join(versions)}"
    )


def seconds(work: Callable[[], object]) -> float:
    """The time of one call, which includes freeing its result."""
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def peak_bytes(work: Callable[[], object]) -> int:
    """NumPy reports its buffers to tracemalloc, and the kernels allocate nothing themselves."""
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def race(
    rivals: Mapping[str, Callable[[], object]], turns: int = 9, calls: int = 5
) -> dict[str, float]:
    """The median milliseconds of each rival. They take turns, so that all meet the same noise.

    A turn is a few calls. A pause before it lets the last rival's threads stop spinning.
    """
    times: dict[str, list[float]] = {name: [] for name in rivals}
    for work in rivals.values():
        work()
    for _ in range(turns):
        for name, work in rivals.items():
            time.sleep(0.2)
            times[name] += [seconds(work) for _ in range(calls)]
    return {name: 1000 * statistics.median(each) for name, each in times.items()}


def table(title: str, headings: str, rows: Iterable[Iterable[object]]) -> None:
    """Print rows as they come. The headings are separated by bars."""
    print(f"\n### {title}\n\n| {headings} |\n|{'---|' * (headings.count('|') + 1)}")
    for row in rows:
        print(f"| {' | '.join(map(_cell, row))} |", flush=True)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if value >= 1000 else f"{value:.3g}"
    return str(value)
