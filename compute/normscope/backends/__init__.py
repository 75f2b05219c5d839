"""The places where kernels run. Importing a back end is slow, so it waits for the first use."""

import functools
from dataclasses import dataclass

from normscope.backends.protocol import Backend
from normscope.backends.threads import describe_threads
from normscope.errors import SettingsError


@dataclass(frozen=True)
class Availability:
    """Whether a back end can run here. `detail` says on what, or why not."""

    available: bool
    detail: str

    def __bool__(self) -> bool:
        return self.available

    def __str__(self) -> str:
        return f"{'available' if self.available else 'unavailable'}: {self.detail}"


def backends() -> dict[str, Availability]:
    """For "cpu" and "cuda": whether it can run here, and why not."""
    return {
        "cpu": Availability(True, describe_threads()),
        "cuda": Availability(False, "this version has no CUDA kernels"),
    }


@functools.cache
def cpu_backend() -> Backend:
    """The CPU back end."""
    from normscope.backends.cpu import CpuBackend

    return CpuBackend()


def choose(name: str) -> Backend:
    """The back end of this name."""
    if name not in ("auto", "cpu", "cuda"):
        raise SettingsError(f"backend: {name!r} is not one of auto, cpu, cuda")
    if name == "cuda":
        raise SettingsError(f"backend: cuda cannot run here: {backends()['cuda'].detail}")
    return cpu_backend()
