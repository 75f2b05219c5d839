"""Fitting the border net, on the borders that merging meets under a fitted pixel net.

A border's target is half the squared distance between the histograms of true labels on its sides.
"""

from collections.abc import Generator, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from normscope.formats import Array
from normscope.kernels.guide_model import CHANCE, EMBEDDING_GAP, JOINS_PER_PASS, Guidance
from normscope.superpixels.guides import border_net, pixel_net
from normscope.superpixels.guides.planes import ConvLayer
from normscope.superpixels.learning.adam import Adam, random_layers
from normscope.superpixels.learning.patches import Patch
from normscope.superpixels.methods.merging import STOP_RATIO, guided_merger
from normscope.superpixels.settings import Superpixels

_MOST_PATCHES = 30
_BORDERS_PER_PASS = 1000
_STEPS = 2000
_BATCH = 1024
_RATE = 0.02
_MOST_REGIONS = 64
"""True regions beyond so many share a bin of the histograms, which rarely joins two neighbours."""


class Borders(NamedTuple):
    """The border net's inputs, with a column for each border, and each one's target."""

    inputs: Array
    targets: Array


def fit_border_net(
    pixel_layers: Sequence[ConvLayer], patches: Sequence[Patch], rng: np.random.Generator
) -> Generator[float, None, tuple[ConvLayer, ...]]:
    """Yield how far it is, and return the layers."""
    chosen = rng.permutation(len(patches))[:_MOST_PATCHES]
    found: list[Borders] = []
    for done, number in enumerate(chosen, 1):
        found += _borders_met(pixel_layers, patches[number], rng)
        yield done / (len(chosen) + 1)
    inputs, targets = (np.concatenate(each, axis=-1) for each in zip(*found, strict=True))
    return _fitted(Borders(inputs, targets), rng)


def _borders_met(
    layers: Sequence[ConvLayer], patch: Patch, rng: np.random.Generator
) -> Iterator[Borders]:
    """Merge down to half the count, and yield some of the borders before each pass."""
    guidance = Guidance(pixel_net.maps_of(layers, patch.colors, patch.inside), _rule_of_thumb)
    regions = guided_merger(patch.colors, patch.inside, guidance, Superpixels(method="merge"))
    least = max(patch.inside.sum() / patch.area / 2, 2)
    next_stop = regions.count
    while True:
        if regions.count <= next_stop:
            regions.sweep(2)
            next_stop = regions.count // STOP_RATIO[2]
        pairs, inputs = regions.describe_borders()
        some = rng.permutation(len(pairs))[:_BORDERS_PER_PASS]
        targets = _targets(regions.labels(), patch.truths, pairs[some])
        is_known = ~np.isnan(targets)
        yield Borders(inputs[:, some[is_known]], targets[is_known])
        if regions.count <= least or not len(pairs):
            return
        regions.join(regions.count - max(regions.count // JOINS_PER_PASS, 1))


def _rule_of_thumb(inputs: Array) -> Array:
    """Judge borders by the pixel net alone, until there is a border net."""
    gap = np.exp(inputs[EMBEDDING_GAP])
    return (gap / (1 + gap) + np.exp(inputs[CHANCE])) / 4


def _targets(labels: Array, truths: Array, pairs: Array) -> Array:
    """Return each pair's target, as the mean over the truths; NaN if one side is all void."""
    wanted, sides = np.unique(pairs, return_inverse=True)
    rows = np.full(labels.max() + 2, -1)
    rows[wanted] = np.arange(len(wanted))
    owners = rows[labels]
    pixels = np.flatnonzero(owners >= 0)
    places = owners.take(pixels) * (_MOST_REGIONS + 1)
    totals = np.zeros(len(pairs))
    votes = np.zeros(len(pairs))
    for truth in truths:
        regions = truth.take(pixels)
        bins = np.where(regions < 0, _MOST_REGIONS, regions % _MOST_REGIONS)
        counts = np.bincount(places + bins, minlength=len(wanted) * (_MOST_REGIONS + 1))
        counts = counts.reshape(len(wanted), _MOST_REGIONS + 1)[
            :, : min(truth.max() + 1, _MOST_REGIONS)
        ]
        sizes = counts.sum(axis=1)
        one, other = (counts / np.maximum(sizes, 1)[:, None])[sides.T]
        is_known = (sizes[sides] > 0).all(axis=1)
        totals += is_known * np.square(one - other).sum(axis=1) / 2
        votes += is_known
    return np.where(votes > 0, totals / np.maximum(votes, 1), np.nan)


def _fitted(borders: Borders, rng: np.random.Generator) -> tuple[ConvLayer, ...]:
    """Fit on standardized inputs, and return layers that take them as they are."""
    first, second = layers = random_layers(border_net.SHAPES, rng)
    mean = borders.inputs.mean(axis=1)
    spread = borders.inputs.std(axis=1) + 1e-3
    rows = np.ascontiguousarray((borders.inputs.T - mean) / spread)
    targets = borders.targets.astype(np.float32)
    adam = Adam(layers, decay=0)
    for step in range(_STEPS):
        some = rng.integers(len(rows), size=_BATCH)
        adam.step(_gradients(first, second, rows[some], targets[some]), _RATE * (1 - step / _STEPS))
    weights = first.weights / spread[:, None]
    return ConvLayer(weights, first.bias - weights[..., 0] @ mean), second


def _gradients(first: ConvLayer, second: ConvLayer, rows: Array, targets: Array) -> list[ConvLayer]:
    """Return the gradients of the mean cross-entropy."""
    hidden = np.maximum(rows @ first.weights[..., 0].T + first.bias, 0)
    answers = border_net.sigmoid(hidden @ second.weights[0] + second.bias)
    of_answers = (answers - targets[:, None]) / len(rows)
    of_hidden = of_answers * second.weights[0].T * (hidden > 0)
    return [
        ConvLayer((of_hidden.T @ rows)[..., None], of_hidden.sum(axis=0)),
        ConvLayer((of_answers.T @ hidden)[..., None], of_answers.sum(axis=0)),
    ]
