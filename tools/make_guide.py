"""Write the sample of textures and its guide: python tools/make_guide.py.

The guide is fitted on other pictures of that kind, and never sees the sample.
"""

import tempfile
from pathlib import Path

import numpy as np

import normscope as ns
from normscope.formats import Array

SAMPLES = Path(__file__).parent.parent / "resources/normscope_resources/samples"
_SIDE = 192
_PATCHES = 20
_PICTURES = 12
_LINEN = np.array([1.0, 0.93, 0.8])


def patchwork(seed: int) -> tuple[Array, Array]:
    """Return a picture of cloths that differ in their weave but hardly in colour, and its truth."""
    rng = np.random.default_rng(seed)
    places = np.moveaxis(np.indices((_SIDE, _SIDE)), 0, -1)
    wavy = places + 3 * np.sin(places[..., ::-1] / 11 + rng.uniform(0, 7, 2))
    centres = rng.uniform(0, _SIDE, (_PATCHES, 1, 1, 2))
    truth = np.linalg.norm(wavy - centres, axis=-1).argmin(axis=0).astype(np.uint8)
    cloths = np.stack([_cloth(places, rng) for _ in range(_PATCHES)])
    light = np.take_along_axis(cloths, truth[None].astype(int), axis=0)[0]
    picture = light[..., None] * _LINEN + rng.normal(0, 4, (_SIDE, _SIDE, 3))
    return picture.clip(0, 255).astype(np.uint8), truth


def _cloth(places: Array, rng: np.random.Generator) -> Array:
    """Return stripes or checks, at any angle and of any fineness."""
    angle = rng.uniform(0, np.pi)
    frequency = rng.uniform(0.7, 1.5)
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    warp, weft = np.moveaxis(np.sin(frequency * places @ turn + rng.uniform(0, 7, 2)), -1, 0)
    weave = warp if rng.random() < 0.7 else 1.4 * warp * weft
    return rng.normal(160, 3) + rng.uniform(22, 40) * weave


def main() -> None:
    picture, truth = patchwork(0)
    np.savez_compressed(SAMPLES / "textures.npz", input=picture, truth=truth)
    with tempfile.TemporaryDirectory() as pictures, tempfile.TemporaryDirectory() as truths:
        for seed in range(1, _PICTURES + 1):
            for folder, array in zip((pictures, truths), patchwork(seed), strict=True):
                np.save(Path(folder, f"{seed}.npy"), array)
        guide = ns.learn(pictures, truths, count=60)
    print(guide)
    guide.save(SAMPLES / "texture-guide.npz")


if __name__ == "__main__":
    main()
