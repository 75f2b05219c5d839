"""Masks, read back from exported files by other libraries."""

import json
from pathlib import Path

import numpy as np
import pytest


def features_in(path):
    return json.loads(Path(path).read_text())["features"]


def drawn_by_rasterio(path, shape, fill=0, **place):
    features = pytest.importorskip("rasterio.features")
    shapes = [(each["geometry"], each["properties"]["label"]) for each in features_in(path)]
    blank = np.full(shape, fill, np.int32)
    return features.rasterize(shapes, out=blank, **place) if shapes else blank


def read_by_pycocotools(path):
    """Each image's mask by its file name, and the names of the classes."""
    coco = pytest.importorskip("pycocotools.coco").COCO(str(path))
    rle = pytest.importorskip("pycocotools.mask")
    masks = {}
    for number, image in coco.imgs.items():
        mask = masks[image["file_name"]] = np.zeros((image["height"], image["width"]), int)
        for each in coco.imgToAnns[number]:
            mask += each["category_id"] * coco.annToMask(each)
            runs = coco.annToRLE(each)
            assert (each["area"], each["bbox"]) == (rle.area(runs), rle.toBbox(runs).tolist())
    return masks, {number: each["name"] for number, each in coco.cats.items()}
