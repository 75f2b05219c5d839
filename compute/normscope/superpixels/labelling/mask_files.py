"""Reading masks that exist already, so that they can be corrected."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from normscope.errors import InputError
from normscope.formats import Array
from normscope.superpixels.images.color import eight_bit
from normscope.superpixels.images.target import TargetImage
from normscope.superpixels.labelling.classes import LabelClass
from normscope.superpixels.scoring.truths import load_label_image
from normscope.superpixels.strokes import MOST_CLASSES, NO_CLASS, classes_in


class MaskReader:
    """Reads masks as classes. A number stays that number, and a colour is one class in all masks.

    Attributes:
        classes: Those that were given and those that the masks have added, by number.
    """

    def __init__(self, classes: Iterable[LabelClass], max_values: int) -> None:
        self.classes = {each.number: each for each in classes}
        self._max_values = max_values

    def read(self, path: Path, target: TargetImage) -> Array:
        """Return each pixel's class. Black, 0, negative values and no-data have none."""
        values = load_label_image(path, target, self._max_values, self._classes_of_colors)
        if values.max() > MOST_CLASSES:
            raise InputError(
                f"{path.name} has the value {int(values.max()):,}, and a class must be from 1 to "
                f"{MOST_CLASSES}; renumber it"
            )
        mask = np.maximum(values, NO_CLASS).astype(np.uint8)
        for number in classes_in(mask):
            self.classes.setdefault(number, LabelClass.numbered(number))
        return mask

    def _classes_of_colors(self, picture: Array) -> Array:
        if picture.shape[2] < 3 or picture.dtype not in (np.uint8, np.uint16):
            raise InputError("a mask must have class numbers or colours, and this one has bands")
        packed = eight_bit(picture[..., :3]) @ np.array([1 << 16, 1 << 8, 1])
        if picture.shape[2] == 4:
            packed[picture[..., 3] == 0] = 0
        colors, places = np.unique(packed, return_inverse=True)
        numbers = {each.color.lower(): each.number for each in self.classes.values()}
        numbers["#000000"] = NO_CLASS
        names = [f"#{color:06x}" for color in colors[: MOST_CLASSES + 2].tolist()]
        new = [name for name in names if name not in numbers]
        free = [each for each in range(1, MOST_CLASSES + 1) if each not in self.classes]
        if len(new) > len(free):
            raise InputError(
                f"a mask has {len(colors):,} colours, and there may be {MOST_CLASSES} classes"
            )
        for color, number in zip(new, free, strict=False):
            self.classes[number] = replace(LabelClass.numbered(number), color=color)
            numbers[color] = number
        return np.array([numbers[name] for name in names])[places]
