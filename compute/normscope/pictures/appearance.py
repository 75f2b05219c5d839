"""Which bands of an image are shown, and how bright. Superpixels take no notice of either."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from normscope import ranges
from normscope.errors import SettingsError
from normscope.formats import Array
from normscope.formats.numerals import number, plural
from normscope.ranges import ValueRange
from normscope.settings import CheckedSettings, finite_numbers, setting, whole_number
from normscope.superpixels.images.cuts import Cut
from normscope.superpixels.images.photo import Photo

_MOST_SAMPLED = 1 << 18


def _bands_of(given: Any) -> tuple[int, ...]:
    bands = tuple(map(whole_number, finite_numbers(given if np.iterable(given) else [given])))
    if len(bands) not in (1, 3) or min(bands) < 1:
        raise SettingsError(f"must be one band or three, from 1, such as 4,3,2, not {given!r}")
    return bands


@dataclass(frozen=True, kw_only=True)
class Appearance(CheckedSettings):
    """How an image is shown under its superpixels."""

    shown_bands: tuple[int, ...] | None = setting(
        None,
        parse=_bands_of,
        label="Bands",
        help="The bands that are shown as red, green and blue, such as 4,3,2, or one for grey. "
        "They count from 1. The superpixels stay as they are.",
    )
    shown_range: ValueRange | None = setting(
        None,
        parse=ValueRange.of,
        label="Range",
        help="The values that are shown as black and white, such as -160,240. The superpixels "
        "stay as they are.",
    )

    def colors_of(self, photo: Photo, cut: Cut) -> Array | None:
        """Return a cut's colours from 0 to 255, or None if it is shown as superpixels see it."""
        if not (bands := self._bands_in(photo)):
            return None
        colors = np.empty((*cut.plane_shape, len(bands)), np.float32)
        for place, band in enumerate(bands):
            values = photo.stored[..., band - 1]
            span = self.shown_range or _range_of(values, photo.inside)
            colors[..., place] = 255 * ranges.shares_of(cut.plane(values), span)
        return 255 - colors if photo.is_negative else colors

    def described(self, photo: Photo) -> str:
        """Return what is shown in a few words; none if that is what superpixels see."""
        count = photo.stored.shape[-1]
        if max(self.shown_bands or [0]) > count:
            return f"no band {max(self.shown_bands or [])}: the image has {plural(count, 'band')}"
        if not (bands := self._bands_in(photo)):
            return ""
        words = [f"band{'s' * (len(bands) > 1)} {', '.join(map(str, bands))}"] * (count > 1)
        if self.shown_range:
            words.append("from {} to {}".format(*(number(end, 5) for end in self.shown_range)))
        return " ".join(words)

    def _bands_in(self, photo: Photo) -> tuple[int, ...]:
        count = photo.stored.shape[-1]
        if self.shown_bands and max(self.shown_bands) <= count:
            return self.shown_bands
        usual = (1, 2, 3) if count >= 3 else (1,)
        return usual if self.shown_range else ()


def _range_of(band: Array, inside: Array | None) -> ValueRange:
    """Return the range of a whole band, so that all slices of a volume are shown alike."""
    values = band.ravel() if inside is None else band[inside]
    values = values[:: values.size // _MOST_SAMPLED + 1].astype(np.float64)
    return ranges.own_range(values[np.isfinite(values)]).span
