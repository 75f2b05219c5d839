"""The little that the launch code needs from a GPU, so that tests can stand in for one."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

from normscope.formats import Array

SOURCES = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.cu"))}

DeviceArray = Any
"""Row-major, with `shape`, `size`, `dtype`, `reshape` and slices of its first axis."""

Argument = DeviceArray | int | float | None
"""A kernel takes pointers, 64-bit integers, doubles and null pointers."""


def kernels_in(source: str) -> list[str]:
    """Return the entry points of a .cu file."""
    return re.findall(r'extern "C" __global__ void (?:__launch_bounds__\(.*?\) )?(\w+)', source)


class Device(Protocol):
    """Work is queued in order. Any method may raise `DeviceError`."""

    name: str

    def empty(self, shape: tuple[int, ...], dtype: Any) -> DeviceArray: ...

    def upload(self, array: Array | DeviceArray) -> DeviceArray:
        """Return the array on the device; itself, if it is there already."""

    def overwrite(self, target: DeviceArray, array: Array) -> None:
        """Copy from the host into an array of the same shape and dtype."""

    def download(self, array: DeviceArray) -> Array: ...

    def address(self, array: DeviceArray) -> int: ...

    def launch(self, kernel: str, blocks: int, threads: int, *arguments: Argument) -> None:
        """Queue the kernel called "file.function"."""

    def record(self, launches: Callable[[], None]) -> Callable[[], None]:
        """Capture some launches without running them, and return what runs them all at once."""
