"""Fitting the pixel net.

For two pixels, the target is the share of the truths that part them. The logits learn that for
neighbours, and the gap between two embeddings for pixels further apart.
"""

from collections.abc import Generator, Sequence
from typing import Any

import numpy as np

from normscope.formats import Array
from normscope.superpixels.guides import pixel_net
from normscope.superpixels.guides.border_net import sigmoid
from normscope.superpixels.guides.pixel_net import EMBEDDING, LOGITS, Pass, input_planes
from normscope.superpixels.guides.planes import ConvLayer, within
from normscope.superpixels.learning.adam import Adam, random_layers
from normscope.superpixels.learning.patches import CROP, Patch, random_crops

_DECAY = 0.05
_WARM_UP = 50
_FIRST_LOGIT = -3.5
_LAST_LAYER_SCALE = 0.1
_LOGIT_WEIGHT = 2.5
_BORDER_WEIGHT = 3.0
_EMBEDDING_WEIGHT = 0.5
_LEAST_GAP = 0.003
_REACHES = (1.5, 4.0), (4.0, 10.0)
"""Each step compares embeddings at one random offset within each of these distances."""


def starting_layers(rng: np.random.Generator) -> list[ConvLayer]:
    """Return a net that at first sees few borders, and whose embedding is nearly the colour."""
    layers = random_layers(pixel_net.SHAPES, rng)
    layers[-1].weights[...] *= _LAST_LAYER_SCALE
    layers[-1].bias[LOGITS] = _FIRST_LOGIT
    return layers


def fit_pixel_net(
    layers: Sequence[ConvLayer],
    patches: Sequence[Patch],
    steps: int,
    rate: float,
    rng: np.random.Generator,
) -> Generator[float, None, None]:
    """Change the layers in place, and yield how far that is after each step."""
    adam = Adam(layers, _DECAY)
    for step in range(steps):
        crops = random_crops(patches, rng)
        run = Pass(layers, input_planes(crops.lab, crops.inside))
        offsets = [_random_offset(reach, rng) for reach in _REACHES]
        upstream = loss_gradient(run.output, crops.truths, offsets)
        adam.step(
            run.gradients(upstream), rate * min((step + 1) / _WARM_UP, 1) * (1 - step / steps)
        )
        yield (step + 1) / steps


def loss_gradient(output: Array, truths: Array, offsets: Sequence[tuple[int, int]]) -> Array:
    """Return the gradient of the loss with respect to the net's output. Void counts in nothing."""
    gradient = np.zeros_like(output)
    values = within(output)
    slopes = within(gradient)
    for logits, slope, offset in zip(values[LOGITS], slopes[LOGITS], ((0, 1), (1, 0)), strict=True):
        own, _, share, weight = _pairs(truths, offset)
        chance = sigmoid(logits[own])
        of_entropy = (1 - share) * chance - _BORDER_WEIGHT * share * (1 - chance)
        slope[own] = _LOGIT_WEIGHT / 2 * weight * of_entropy
    for offset in offsets:
        own, other, share, weight = _pairs(truths, offset)
        apart = values[EMBEDDING][own] - values[EMBEDDING][other]
        gap = np.square(apart).sum(axis=0) + _LEAST_GAP
        of_entropy = 1 / (1 + gap) - share / gap  # The pair is parted with chance gap / (1 + gap).
        apart *= 2 * _EMBEDDING_WEIGHT * weight * of_entropy
        slopes[EMBEDDING][own] += apart
        slopes[EMBEDDING][other] -= apart
    return gradient


def _pairs(truths: Array, offset: tuple[int, int]) -> tuple[Any, Any, Array, Array]:
    """Return the places of all pairs of pixels at an offset, their targets, and their weights."""
    own = _shifted(-offset[0], -offset[1])
    other = _shifted(*offset)
    is_known = (truths[own] | truths[other]) >= 0
    votes = is_known.sum(axis=0, dtype=np.uint8)
    parted = (is_known & (truths[own] != truths[other])).sum(axis=0, dtype=np.uint8)
    share = parted.astype(np.float32) / np.maximum(votes, 1)
    return own, other, share, (votes > 0) / np.float32(np.count_nonzero(votes) or 1)


def _shifted(down: int, right: int) -> Any:
    """Return the index of the pixels of a crop that lie so far on from another of its pixels."""
    return ..., *(slice(max(each, 0), CROP + min(each, 0)) for each in (down, right))


def _random_offset(reach: tuple[float, float], rng: np.random.Generator) -> tuple[int, int]:
    distance = rng.uniform(*reach)
    angle = rng.uniform(0, 2 * np.pi)
    return round(distance * np.sin(angle)), round(distance * np.cos(angle))
