"""The scores of both methods and their peers on BSDS500, by the scorer beside that data."""

import runpy
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

import normscope as ns
from benchmarks import peers
from benchmarks.measuring import table
from benchmarks.photographs import BSDS, bsds

Images = dict[Path, np.ndarray]
_SCORES = {
    "K": "Count",
    "contour_density": "Contour density",
    "boundary_recall": "Boundary recall",
    "explained_variation": "Explained variation",
    "undersegmentation_error": "Undersegmentation",
    "disconnected": "Disconnected",
}
_SMOOTHNESS = 1, 2, 3, 5, 7, 10, 15, 22, 33, 50
_CORRECTIONS = 2
_ALLOWANCE = 1.05


def _scores(images: Images, labels_of: Callable[[Path], np.ndarray]) -> dict[str, float]:
    scorer = runpy.run_path(str(BSDS / "score.py"))
    each = [
        scorer["score"](labels_of(path), image, ns.load(path.with_suffix(".npz"), "labels"))
        for path, image in images.items()
    ]
    return {name: scorer["means"](each)[name] for name in _SCORES}


def _ours(images: Images, settings: ns.Superpixels) -> dict[str, float]:
    return _scores(images, lambda path: ns.segment(images[path], settings).labels)


def _tuned(images: Images, name: str, count: int, density: float) -> dict[str, float]:
    """A peer at the smoothness that gives its best recall without exceeding our count or density.

    More superpixels and ragged borders both raise recall for nothing. The tuning looks at every
    third image, and corrects the count that is asked for. If nothing qualifies, the nearest counts.
    """

    def labels_of(asked: float, smoothness: float, path: Path) -> np.ndarray:
        return peers.METHODS[name](images[path], round(asked), smoothness)

    few = dict([*images.items()][::3])
    tried = []
    for smoothness in _SMOOTHNESS:
        asked = float(count)
        for _ in range(_CORRECTIONS):
            scores = _scores(few, partial(labels_of, asked, smoothness))
            excess = max(scores["K"] / count, scores["contour_density"] / density, _ALLOWANCE)
            tried.append((excess, -scores["boundary_recall"], asked, smoothness))
            asked *= count / scores["K"]
    return _scores(images, partial(labels_of, *min(tried)[2:]))


def _row(name: str, scores: dict[str, float]) -> tuple[object, ...]:
    count, *shares, disconnected = scores.values()
    return name, round(count), *(f"{share:.4f}" for share in shares), round(disconnected)


def _against_peers(images: Images, count: int) -> Iterator[tuple[object, ...]]:
    for preset in "superpixels-precise", "superpixels-fast":
        yield _row(preset, _ours(images, replace(ns.preset(preset), count=count)))
    ours = _ours(images, replace(ns.preset("superpixels-smooth"), count=count))
    yield _row("superpixels-smooth", ours)
    for name in peers.METHODS:
        yield _row(name, _tuned(images, name, count, ours["contour_density"]))


def _against_published() -> Iterator[tuple[object, ...]]:
    images = bsds(BSDS / "bass_published")
    yield _row("normscope", _ours(images, ns.Superpixels(side=15, color_std=0.03)))
    stored = _scores(images, lambda path: ns.load(path.with_name(f"{path.stem}_bass.npz")))
    yield _row("The authors' labels", stored)


def _with_a_stray(image: np.ndarray) -> np.ndarray:
    floats = image.astype(np.float32)
    floats[0, 0] = -9999
    return floats


def _in_bands(count: int, image: np.ndarray) -> np.ndarray:
    """Random mixtures of red, green and blue, each with noise of 5 levels and a gain of its own."""
    rng = np.random.default_rng(0)
    bands = image @ rng.dirichlet(np.ones(3), count).T
    return (bands + rng.normal(0, 5, bands.shape)) * rng.uniform(0.1, 100, count)


def _with_pure_noise(image: np.ndarray) -> np.ndarray:
    return np.dstack([_in_bands(3, image), np.random.default_rng(1).normal(size=image.shape[:2])])


_FORMS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "8 bits": np.asarray,
    "12 bits in uint16": lambda image: image.astype(np.uint16) * 16,
    "One -9999": _with_a_stray,
    "Three noisy bands": partial(_in_bands, 3),
    "Three bands and pure noise": _with_pure_noise,
    "Eight noisy bands": partial(_in_bands, 8),
}


def _in_other_forms(images: Images) -> Iterator[tuple[object, ...]]:
    def recall(settings: ns.Superpixels, name: str) -> str:
        form = _FORMS[name]
        settings = replace(settings, channels="bands" if "bands" in name else "auto")
        scores = _scores(images, lambda path: ns.segment(form(images[path]), settings).labels)
        return f"{scores['boundary_recall']:.4f}"

    for name in "default", "superpixels-smooth", "superpixels-precise":
        settings = replace(ns.Superpixels() if name == "default" else ns.preset(name), count=600)
        yield name, *(recall(settings, form) for form in _FORMS)


def main() -> None:
    if not (images := bsds()):
        print(f"\nQuality is left out: BSDS500 is not in {BSDS}")
        return
    ns.set_threads()
    headings = " | ".join(["Method", *_SCORES.values()])
    table("The three published images", headings, _against_published())
    table("Boundary recall at 600", " | ".join(["Priors", *_FORMS]), _in_other_forms(images))
    for count in 300, 600, 1200:
        table(f"{len(images)} images at {count:,}", headings, _against_peers(images, count))
