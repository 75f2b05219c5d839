"""The strokes of a session, and how to find those of one image quickly."""

from collections import defaultdict
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from normscope import SettingsError
from normscope.loading.sources import Source
from normscope.superpixels.strokes import MOST_CLASSES, NO_CLASS


@dataclass(frozen=True)
class Stroke:
    """A class that the user gave to some pixels of one image, or of one slice of a stack."""

    image: Source
    slice: int | None
    shape: tuple[int, ...]
    number: int
    pixels: str

    def __post_init__(self) -> None:
        if not 0 <= self.number <= MOST_CLASSES:
            raise SettingsError(f"a class must be from 0 to {MOST_CLASSES}, not {self.number}")


class PaintedImage(NamedTuple):
    """What some strokes were made on."""

    image: Source
    slice: int | None
    shape: tuple[int, ...]


class StrokeIndex:
    """A session's strokes, sorted by image. A folder may have many thousands.

    Attributes:
        by_image: The strokes on each image, in their order.
        images: The source of each of those images, once.
        numbers: The classes that the strokes give.
    """

    _latest: ClassVar["StrokeIndex | None"] = None

    def __init__(self, strokes: tuple[Stroke, ...]) -> None:
        self._strokes = strokes
        found = defaultdict(list)
        for each in strokes:
            found[each.image, each.slice, each.shape].append(each)
        self.by_image = {PaintedImage(*image): tuple(own) for image, own in found.items()}
        self.images = list(dict.fromkeys(each.image for each in self.by_image))
        self.numbers = {each.number for each in strokes} - {NO_CLASS}

    @classmethod
    def of(cls, strokes: tuple[Stroke, ...]) -> "StrokeIndex":
        """Return the index of some strokes. Most changes of a state leave these as they are."""
        index = cls._latest
        if index is None or index._strokes is not strokes:
            index = cls._latest = cls(strokes)
        return index
