"""An image as both methods see it: three colours, and the pixels that count."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np

from normscope.arrays import describe_shape, real_array
from normscope.errors import InputError, SettingsError
from normscope.formats import Array
from normscope.formats.numerals import number, plural
from normscope.kernels import cpu_backend
from normscope.kernels.protocol import COLOR_UNIT
from normscope.settings import whole_number
from normscope.superpixels.images import ranges
from normscope.superpixels.images.bands import principal_colors
from normscope.superpixels.images.color import lab_to_srgb, quantized_lab
from normscope.superpixels.images.masks import as_mask
from normscope.superpixels.images.selection import channel_axis_of
from normscope.superpixels.settings import Superpixels, ValueRange

LONGEST_EDGE = 65_535
"""Keeps every sum of squared positions within 64 bits."""
MOST_BANDS = 2048


@dataclass(frozen=True, eq=False)
class Photo:
    """An image as superpixels see it. Both `values` and `colors` are H x W x C.

    Attributes:
        values: What is scored: sRGB of uint8 or uint16, or else the bands.
        colors: Quantized CIELAB.
        inside: The mask, unless every pixel is inside.
        reading: How the channels and the values were taken, in a few words.
        warnings: What may not be as the user means it.
    """

    values: Array
    colors: Array
    inside: Array | None
    reading: str
    is_bands: bool = False
    warnings: list[str] = field(default_factory=list)

    @property
    def shape(self) -> tuple[int, int]:
        return self.colors.shape[0], self.colors.shape[1]

    @cached_property
    def pixels(self) -> int:
        """The number of pixels that are inside the mask."""
        return self.colors[..., 0].size if self.inside is None else int(self.inside.sum())

    def specks(self, count: int) -> int:
        """Return how many pieces of the mask are too small to earn one of `count` superpixels."""
        is_speck = self._piece_sizes < self.pixels / count / 2
        return 0 if is_speck.all() else int(is_speck.sum())

    @cached_property
    def _piece_sizes(self) -> Array:
        if self.inside is None:
            return np.array([self.pixels])
        pieces, _ = cpu_backend().pieces(self.inside.astype(np.int32) - 1)
        return np.bincount(pieces[self.inside])

    @cached_property
    def srgb(self) -> Array:
        """The colours to show, as uint8 or uint16."""
        return lab_to_srgb(self.colors / COLOR_UNIT) if self.is_bands else self.values

    def thinned(self, stride: int) -> "Photo":
        """Return every n-th pixel as a photo.

        If that misses the whole mask, all of its pixels count.
        """
        some = np.s_[::stride, ::stride]
        inside = self.inside[some] if self.inside is not None and self.inside[some].any() else None
        return Photo(self.values[some], self.colors[some], inside, self.reading, self.is_bands)


def read_photo(
    image: Any,
    settings: Superpixels | None = None,
    mask: Any = None,
    channel_axis: int | Literal["auto"] = -1,
    has_alpha: bool = False,
) -> Photo:
    """Read an image as `segment` does. `has_alpha` says that its last channel is opacity."""
    settings = settings or Superpixels()
    array, unmasked = _channels_last(image, channel_axis)
    if settings.channels == "srgb" and (count := array.shape[2]) > 4:
        raise SettingsError(f"channels: srgb has up to 4 channels, and the image has {count}")
    drops_last = _drops_last_channel(array, settings, mask, has_alpha)
    used, alpha = (array[..., :-1], array[..., -1]) if drops_last else (array, None)
    is_bands = settings.channels == "bands" or used.shape[2] not in (1, 3)
    inside, warnings = _inside(used, alpha, mask, unmasked), []
    if inside is None and used.dtype.kind == "f" and np.isnan(used).any():
        warnings.append('NaN is taken for black, because the mask is "none"')
    inside = None if inside is None or inside.all() else inside
    read = _as_bands if is_bands else _as_srgb
    values, colors, reading = read(used, inside, settings.value_range, warnings)
    if inside is not None:
        reading += f", {1 - inside.mean():.1%} masked"
    return Photo(values, colors, inside, reading, is_bands, warnings)


def _drops_last_channel(array: Array, settings: Superpixels, mask: Any, has_alpha: bool) -> bool:
    """Return whether the last channel is alpha.

    A channel that varies is alpha only if the file, the settings or the mask say so.
    """
    may_be_alpha = has_alpha or array.shape[2] in (2, 4)
    if isinstance(mask, str) and mask == "alpha":
        return may_be_alpha
    if settings.channels != "auto":
        return may_be_alpha and settings.channels == "srgb"
    return has_alpha or (may_be_alpha and not _varies(array[..., -1]))


def _channels_last(image: Any, channel_axis: Any) -> tuple[Array, Array | None]:
    """Return an image as H x W x C and, for a masked array, which of its pixels are whole."""
    is_masked = isinstance(image, np.ma.MaskedArray)
    array = real_array(image.data if is_masked else image, "the image")
    if array.ndim not in (2, 3):
        stack = "; choose a slice of it" if array.ndim > 3 else ""
        raise InputError(
            f"superpixels need an image that is H x W or H x W x C, not {array.shape}{stack}"
        )
    if channel_axis == "auto":
        channel_axis = channel_axis_of(array.shape) if array.ndim == 3 else -1
    if not -3 <= whole_number(channel_axis) <= 2:
        raise SettingsError(f"channel_axis: must be from -3 to 2, not {channel_axis}")

    def arranged(values: Array) -> Array:
        return values[..., None] if values.ndim == 2 else np.moveaxis(values, channel_axis, -1)

    array = arranged(array if array.dtype.isbuiltin == 1 else _ordinary(array))
    if max(array.shape) > LONGEST_EDGE:
        raise InputError(f"the image is {array.shape}; no edge may exceed {LONGEST_EDGE:,} pixels")
    if array.shape[2] > MOST_BANDS:
        raise InputError(
            f"the image is {array.shape}, with over {MOST_BANDS:,} bands; are they first?"
        )
    return array, ~np.asarray(
        arranged(np.ma.getmaskarray(image)).any(axis=2)
    ) if is_masked else None


def _ordinary(array: Array) -> Array:
    """Return an array in native byte order, and in a type of NumPy's own."""
    is_own = array.dtype.isbuiltin == 0 and array.dtype.kind in "biuf"
    return array.astype(array.dtype.newbyteorder("=") if is_own else np.float32, copy=False)


def _inside(used: Array, alpha: Array | None, mask: Any, unmasked: Array | None) -> Array | None:
    mask = "finite" if mask is None else mask
    is_named = isinstance(mask, str)
    keeps_all = is_named and (mask == "none" or (mask == "finite" and used.dtype.kind != "f"))
    if keeps_all and unmasked is None:
        return None
    shape = used.shape[:2]
    inside = np.ones(shape, bool)
    inside &= np.isfinite(used).all(axis=2) if used.dtype.kind == "f" else True
    if unmasked is not None:
        inside &= unmasked
    if is_named:
        inside &= alpha > 0 if mask == "alpha" and alpha is not None else True
    else:
        given = as_mask(real_array(mask, "the mask"))
        if given.shape != shape:
            own, wanted = describe_shape(given.shape), describe_shape(shape)
            raise InputError(f"the mask is {own}, but the image is {wanted}")
        inside &= given
    if not inside.any():
        raise InputError("no pixel is left: each is outside the mask, NaN or without data")
    return inside


def _counted(values: Array, inside: Array | None) -> Array:
    return values if inside is None else values[inside]


def _varies(channel: Array) -> bool:
    return bool(np.fmin.reduce(channel, None) < np.fmax.reduce(channel, None))


def _span_of(found: ranges.FoundRange, warnings: list[str]) -> ValueRange:
    if found.far_below is not None:
        note = f"{found.far_below:g} lies far below all other values; if it means no data, mask it"
        warnings += [] if note in warnings else [note]
    return found.span


def _as_srgb(
    used: Array, inside: Array | None, span: ValueRange | None, warnings: list[str]
) -> tuple[Array, Array, str]:
    if span is None:
        counted = used if used.dtype == np.uint8 else _counted(used, inside)
        span = _span_of(ranges.range_of(counted), warnings)
    if used.dtype not in (np.uint8, np.uint16) or span != (0, np.iinfo(used.dtype).max):
        used = np.rint(ranges.shares_of(used, span) * 65535).astype(np.uint16)
    srgb = np.broadcast_to(used, (*used.shape[:2], 3))
    kind = "Grey" if used.shape[2] == 1 else "sRGB"
    return srgb, quantized_lab(srgb), f"{kind} from {number(span.low, 5)} to {number(span.high, 5)}"


def _as_bands(
    used: Array, inside: Array | None, span: ValueRange | None, warnings: list[str]
) -> tuple[Array, Array, str]:
    """Read an image as bands.

    Each band has a range of its own, so that a stray value cannot flatten it.
    """
    shares, count = np.empty(used.shape, np.float32), used.shape[2]
    for band in range(count):
        values = _counted(used[..., band], inside).astype(np.float64)
        own = span or _span_of(ranges.own_range(values[np.isfinite(values)]), warnings)
        shares[..., band] = ranges.shares_of(used[..., band], own)
    within = f" from {number(span.low, 5)} to {number(span.high, 5)}" if span else ""
    values = np.nan_to_num(used, posinf=0, neginf=0) if used.dtype.kind == "f" else used
    return values, principal_colors(shares, inside), plural(count, "band") + within
