"""A small data set whose ground truth is known: noisy mosaics."""

from pathlib import Path

import numpy as np
from PIL import Image


def mosaic(seed, shape=(48, 64)):
    rng = np.random.default_rng(seed)
    places = np.dstack(np.indices(shape))
    truth = np.linalg.norm(places[:, :, None] - rng.random((9, 2)) * shape, axis=-1).argmin(-1)
    image = rng.uniform(90, 160, (9, 3))[truth] + rng.normal(0, 12, (*shape, 3))
    return image.clip(0, 255).astype(np.uint8), truth.astype(np.uint8)


def write_mosaics(names="abcd", images="images", truths="truths"):
    """Into the working directory. Returns each image and its truth by name."""
    made = {f"{name}.png": mosaic(seed) for seed, name in enumerate(names)}
    for name, arrays in made.items():
        for folder, array in zip((images, truths), arrays, strict=True):
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(array).save(Path(folder, name))
    return made
