"""Masks as one COCO file, with run lengths."""

import json
from collections.abc import Iterable
from typing import Any

import numpy as np

from normscope.formats import Array
from normscope.superpixels.labelling.classes import LabelClass
from normscope.superpixels.strokes import classes_in, run_lengths


class CocoFile:
    """Collects flat masks. Each class of an image is one annotation, as in COCO-Stuff."""

    def __init__(self, classes: Iterable[LabelClass]) -> None:
        self._categories = [_category(each) for each in classes]
        self._images: list[dict[str, Any]] = []
        self._annotations: list[dict[str, Any]] = []

    def add(self, file_name: str, mask: Array, slice: int | None) -> None:
        """Add the mask of an image, or of one slice of a stack."""
        height, width = mask.shape
        image_id = len(self._images) + 1
        image = {"id": image_id, "file_name": file_name, "height": height, "width": width}
        self._images.append(image if slice is None else image | {"slice": slice})
        for number in classes_in(mask):
            ids = {"id": len(self._annotations) + 1, "image_id": image_id, "category_id": number}
            self._annotations.append(ids | _region(mask == number))

    def encoded(self) -> bytes:
        fields = {
            "info": {"description": "Labelled in normscope"},
            "licenses": [],
            "images": self._images,
            "categories": self._categories,
            "annotations": self._annotations,
        }
        return json.dumps(fields, separators=(",", ":")).encode()


def _category(label_class: LabelClass) -> dict[str, Any]:
    return {"id": label_class.number, "name": label_class.name, "color": label_class.rgb}


def _region(chosen: Array) -> dict[str, Any]:
    """Return the fields of an annotation. COCO's runs go down the columns, to the last pixel."""
    counts = run_lengths(chosen.T).tolist()
    if rest := chosen.size - sum(counts):
        counts.append(rest)
    left, right = np.flatnonzero(chosen.any(axis=0))[[0, -1]].tolist()
    top, bottom = np.flatnonzero(chosen.any(axis=1))[[0, -1]].tolist()
    return {
        "segmentation": {"size": chosen.shape, "counts": counts},
        "area": int(chosen.sum()),
        "bbox": [left, top, right - left + 1, bottom - top + 1],
        "iscrowd": 0,
    }
