"""What the worker's jobs share."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from normscope.backends.protocol import Backend
from normscope.formats import Array
from normscope.warmup import Warmup
from normscope_app.inputs import Inputs

Pixels = tuple[int, int]
"""The height and width of a panel on the screen."""


class Progress(NamedTuple):
    """A job is still at work. `share` runs from 0 to 1, if it is known."""

    text: str
    share: float | None = None


PREPARING = Progress("Preparing the kernels. This happens only once.")


class ColorMaps(NamedTuple):
    """256 RGBA colours each."""

    grey: Array
    diverging: Array
    heat: Array
    amount: Array


@dataclass(frozen=True)
class Workshop:
    """Only the worker thread may use these."""

    inputs: Inputs
    warmup: Warmup
    color_maps: ColorMaps

    def kernels(self, *groups: str) -> Iterator[Progress]:
        """Wait for some groups of kernels, and say so if that will take a while."""
        if self.warmup.pending(groups):
            yield PREPARING
        self.warmup.wait(groups)


def describe(backend: Backend, seconds: float) -> str:
    """What ran, and for how long."""
    time = f"{seconds:.2f} s" if seconds >= 1 else f"{1000 * seconds:.3g} ms"
    return f"{backend.name.upper()}, {backend.hardware} · {time}"
