"""The parts of the user's images that a guide is fitted on, and random crops of them."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from normscope.formats import Array
from normscope.superpixels.guides.pixel_net import standardizer
from normscope.superpixels.images.photo import Photo
from normscope.superpixels.methods.borders import neighbours

CROP = 64
_CROPS = 8
_SIDE = 512
_MOST_TRUTHS = 5
_GAIN = 0.15
"""The deviation of a crop's random gains."""
_OFFSET = 0.3
"""The deviation of a crop's random offsets."""
_NOISE = 0.1
"""The deviation of a crop's noise."""
_NOISY_SHARE = 0.25
"""The share of the crops that get noise."""
_MOST_DRAWS = 4
"""A crop without a border is drawn again once, and one without any truth up to so many times."""


@dataclass(frozen=True, eq=False)
class Patch:
    """An image, or a part of a large one.

    Attributes:
        colors: Quantized CIELAB, H x W x 3.
        truths: A stack of segmentations, in which void pixels and those outside are -1.
        area: How many pixels a superpixel has in the whole image.
    """

    colors: Array
    inside: Array
    truths: Array
    area: float

    @cached_property
    def standardizer(self) -> tuple[Array, float]:
        return standardizer(self.colors, self.inside)


class Crops(NamedTuple):
    """A batch of crops: 3 x N standardized colours, N masks, and truths x N segmentations."""

    lab: Array
    inside: Array
    truths: Array


def patches_of(photo: Photo, truths: Array, area: float, most: int) -> list[Patch]:
    """Return up to `most` parts of an image, those with the most true borders. Each is a copy."""
    inside = np.ones(photo.shape, bool) if photo.inside is None else photo.inside
    patches = []
    for place in itertools.product(*map(_spans, photo.shape)):
        own = np.where(inside[place], truths[:_MOST_TRUTHS, *place], -1).astype(np.int32)
        if own.max() >= 0:
            patches.append(Patch(photo.colors[place].copy(), inside[place].copy(), own, area))
    return sorted(patches, key=lambda each: -border_length(each.truths[0]))[:most]


def _spans(length: int) -> list[slice]:
    parts = -(-length // _SIDE)
    return [slice(length * part // parts, length * (part + 1) // parts) for part in range(parts)]


def border_length(truth: Array) -> int:
    """Return how many pairs of neighbours lie in different regions."""
    pairs = neighbours(truth)
    return sum(int(np.sum((own != other) & ((own | other) >= 0))) for own, other in pairs)


def random_crops(patches: Sequence[Patch], rng: np.random.Generator) -> Crops:
    """Return crops that are flipped, turned, recoloured and at times noisy."""
    chosen = [patches[each] for each in rng.integers(len(patches), size=_CROPS)]
    crops = Crops(
        np.zeros((3, _CROPS, CROP, CROP), np.float32),
        np.zeros((_CROPS, CROP, CROP), bool),
        np.full((max(len(each.truths) for each in chosen), _CROPS, CROP, CROP), -1, np.int32),
    )
    for number, patch in enumerate(chosen):
        place = _place_in(patch, rng)
        mean, scale = patch.standardizer
        lab = _recoloured(np.moveaxis((patch.colors[place] - mean) * scale, -1, 0), rng)
        flips = rng.choice([-1, 1], 2)
        is_transposed = rng.random() < 0.5
        for target, part in zip(
            crops, (lab, patch.inside[place], patch.truths[:, *place]), strict=True
        ):
            turned = part[..., :: flips[0], :: flips[1]]
            turned = turned.swapaxes(-1, -2) if is_transposed else turned
            target[..., number, :, :][*map(slice, turned.shape)] = turned
    return crops


def _place_in(patch: Patch, rng: np.random.Generator) -> tuple[slice, slice]:
    for draw in range(_MOST_DRAWS):
        top, left = (rng.integers(max(length - CROP, 0) + 1) for length in patch.inside.shape)
        place = slice(top, top + CROP), slice(left, left + CROP)
        seen = patch.truths[0][place][::4, ::4]
        known = seen[seen >= 0]
        if known.size and (draw or known.min() < known.max()):
            break
    return place


def _recoloured(lab: Array, rng: np.random.Generator) -> Array:
    """Return colours with another hue, gain and offset, so that the net learns no one colour."""
    angle = rng.uniform(0, 2 * np.pi)
    cos = np.cos(angle)
    sin = np.sin(angle)
    mix = np.exp(rng.normal(0, _GAIN, (3, 1))) * [[1, 0, 0], [0, cos, -sin], [0, sin, cos]]
    out = np.einsum("ij,jyx->iyx", mix.astype(np.float32), lab)
    out += rng.normal(0, _OFFSET, (3, 1, 1)).astype(np.float32)
    if rng.random() < _NOISY_SHARE:
        out += rng.uniform(0, _NOISE) * rng.standard_normal(out.shape, np.float32)
    return out
