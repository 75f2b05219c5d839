"""Supervoxels beside scikit-image's SLIC: their accuracy, their time and their memory."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy import ndimage
from skimage.segmentation import slic

import normscope as ns
from benchmarks.measuring import peak_bytes, race, table

_COMPACTNESS = 0.01, 0.03, 0.05, 0.1, 0.15, 0.2, 0.3, 0.5, 1, 3
_LARGE = 128, 256, 256
_VOXELS_EACH = 4000


def phantom(
    shape: tuple[int, ...], thickness: float, noise: float, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """A float32 volume of 24 curved regions with greys from 0 to 1, and those regions."""
    rng = np.random.default_rng(seed)
    coarse = rng.normal(
        size=(24, *(max(n // 24, 3) for n in (shape[0] * int(thickness), *shape[1:])))
    )
    highest = np.full(shape, -np.inf, np.float32)
    regions = np.zeros(shape, np.uint8)
    for region, field in enumerate(coarse.astype(np.float32)):
        fine = ndimage.zoom(field, np.divide(shape, field.shape), order=1)
        regions[fine > highest] = region
        highest = np.maximum(fine, highest)
    greys = rng.permutation(np.linspace(0, 1, 24, dtype=np.float32))
    return greys[regions] + noise * rng.standard_normal(shape, np.float32), regions


def _ours(volume: np.ndarray, count: int, thickness: float = 1) -> np.ndarray:
    settings = ns.Superpixels(method="merge", count=count)
    return ns.segment(volume, settings, channel_axis=None, spacing=(thickness, 1, 1)).labels


def _slic(volume: np.ndarray, count: int, compactness: float, thickness: float = 1) -> np.ndarray:
    return slic(volume, count, compactness, spacing=(thickness, 1, 1), channel_axis=None)


def _accuracies() -> Iterator[tuple[object, ...]]:
    """We are given the count that SLIC's best run ended with."""
    for thickness in 1, 3:
        for noise in 0.02, 0.1, 0.3:
            volume, truth = phantom((96 // thickness, 96, 96), thickness, noise, seed=1)
            runs = (ns.score(_slic(volume, 500, c, thickness), volume, truth) for c in _COMPACTNESS)
            best = max(runs, key=lambda scores: scores["asa"])
            ours = ns.score(_ours(volume, int(best["K"]), thickness), volume, truth)
            yield thickness, noise, best["K"], f"{ours['asa']:.4f}", f"{best['asa']:.4f}"


def _costs() -> Iterator[tuple[object, ...]]:
    large, _ = phantom(_LARGE, 1, 0.1)
    for volume in large[:59, :119, :119].copy(), large:
        count = volume.size // _VOXELS_EACH
        ours = partial(_ours, volume, count)
        ms = race({"ours": ours, "slic": partial(_slic, volume, count, 0.2)}, 3, 1)
        size = " x ".join(map(str, volume.shape))
        yield size, ms["ours"], ms["slic"], ms["ours"] / ms["slic"], peak_bytes(ours) / volume.size


def main() -> None:
    ns.set_threads(1)
    table("Accuracy", "Slice thickness | Noise | Count | ASA | SLIC's best", _accuracies())
    table("Cost, on one thread", "Volume | ms | SLIC | Ours / SLIC | Bytes a voxel", _costs())
