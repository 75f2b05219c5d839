"""The images that the benchmarks use."""

from pathlib import Path

import numpy as np

import normscope as ns

_ROOT = Path(__file__).resolve().parents[1]
BSDS = _ROOT.parent / "shared/bsds500"


def bsds(folder: Path = BSDS) -> dict[Path, np.ndarray]:
    """The photographs of the public test set; none if it is not beside the project."""
    return {path: ns.load(path) for path in sorted(folder.glob("*.jpg"))}


def photograph(height: int, width: int) -> np.ndarray:
    """A sample, mirrored until it fills any size, so that every size has the same detail."""
    coffee = ns.load(_ROOT / "resources/normscope_resources/samples/coffee.png")
    return np.pad(coffee, ((0, height), (0, width), (0, 0)), "symmetric")[:height, :width].copy()
