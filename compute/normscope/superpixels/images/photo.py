"""An image as both methods see it: three colours, and the pixels that count."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from normscope import ranges
from normscope.arrays import describe_shape, real_array
from normscope.errors import InputError, SettingsError
from normscope.formats import Array
from normscope.formats.numerals import number, plural
from normscope.kernels import cpu_backend
from normscope.kernels.guide_model import Guidance
from normscope.kernels.protocol import COLOR_UNIT
from normscope.ranges import ValueRange
from normscope.superpixels.images.axes import ChannelAxis, Spacing, channels_last
from normscope.superpixels.images.bands import principal_colors
from normscope.superpixels.images.color import lab_of_greys, lab_to_srgb, quantized_lab
from normscope.superpixels.images.masks import as_mask
from normscope.superpixels.images.selection import Selected
from normscope.superpixels.settings import Superpixels


@dataclass(frozen=True, eq=False)
class Photo:
    """An image or a volume as superpixels see it. `values` and `colors` have their channels last.

    Attributes:
        values: What is scored: sRGB of uint8 or uint16, or else the bands.
        colors: Quantized CIELAB.
        stored: The values as they were given, without any alpha.
        inside: The mask, unless every pixel is inside.
        reading: How the channels and the values were taken, in a few words.
        warnings: What may not be as the user means it.
        spacing: The distance between neighbours along each axis, if it is known.
        is_negative: Whether pictures show the lowest values brightest. Superpixels take no notice.
        guidance: What a guide makes of the image, if the method `merge` is to follow one.
    """

    values: Array
    colors: Array
    stored: Array
    inside: Array | None
    reading: str
    is_bands: bool = False
    warnings: list[str] = field(default_factory=list)
    spacing: Spacing | None = None
    is_negative: bool = False
    guidance: Guidance | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.colors.shape[:-1]

    @property
    def is_volume(self) -> bool:
        return len(self.shape) == 3

    @property
    def steps(self) -> tuple[float, ...]:
        """The spacing, scaled so that a pixel has an area of 1, or a voxel a volume of 1."""
        if self.spacing is None or len(set(self.spacing)) == 1:
            return (1.0,) * len(self.shape)
        shares = [each / max(self.spacing) for each in self.spacing]
        return tuple(each / math.prod(shares) ** (1 / len(shares)) for each in shares)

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
        return self._shown(lab_to_srgb(self.colors / COLOR_UNIT) if self.is_bands else self.values)

    def mean_colors(self, lab: Array) -> Array:
        """Return a colour for each superpixel's mean, and black last, for the label -1."""
        return np.vstack([self._shown(lab_to_srgb(lab)), np.zeros(3, np.uint8)])

    def _shown(self, srgb: Array) -> Array:
        return ~srgb if self.is_negative else srgb

    def thinned(self, stride: int) -> "Photo":
        """Return every n-th pixel as a photo.

        If that misses the whole mask, all of its pixels count.
        """
        some = (slice(None, None, stride),) * len(self.shape)
        inside = self.inside[some] if self.inside is not None and self.inside[some].any() else None
        arrays: Any = {name: getattr(self, name)[some] for name in ("values", "colors", "stored")}
        guidance = self.guidance and self.guidance.thinned(stride)
        return replace(self, **arrays, inside=inside, warnings=[], guidance=guidance)


def read_photo(
    image: Any,
    settings: Superpixels | None = None,
    mask: Any = None,
    channel_axis: ChannelAxis = -1,
    has_alpha: bool = False,
    spacing: Spacing | None = None,
) -> Photo:
    """Read an image as `segment` does. `has_alpha` says that its last channel is opacity."""
    settings = settings or Superpixels()
    array, unmasked = channels_last(image, channel_axis, spacing)
    if settings.channels == "srgb" and (count := array.shape[-1]) > 4:
        raise SettingsError(f"channels: srgb has up to 4 channels, and the image has {count}")
    drops_last = _drops_last_channel(array, settings, mask, has_alpha)
    used, alpha = (array[..., :-1], array[..., -1]) if drops_last else (array, None)
    is_bands = settings.channels == "bands" or used.shape[-1] not in (1, 3)
    inside = _inside(used, alpha, mask, unmasked)
    warnings = []
    if inside is None and used.dtype.kind == "f" and np.isnan(used).any():
        warnings.append('NaN is taken for black, because the mask is "none"')
    inside = None if inside is None or inside.all() else inside
    read = _as_bands if is_bands else _as_srgb
    values, colors, reading = read(used, inside, settings.value_range, warnings)
    if inside is not None:
        reading += f", {1 - inside.mean():.1%} masked"
    return Photo(values, colors, used, inside, reading, is_bands, warnings, spacing)


def photo_of(selected: Selected, settings: Superpixels) -> Photo:
    """Read the selected part of a stored array."""
    photo = read_photo(
        selected.image,
        settings,
        selected.mask,
        selected.channel_axis,
        selected.has_alpha,
        selected.geometry.spacing,
    )
    return replace(photo, is_negative=selected.is_negative)


def _drops_last_channel(array: Array, settings: Superpixels, mask: Any, has_alpha: bool) -> bool:
    """Return whether the last channel is alpha.

    A channel that varies is alpha only if the file, the settings or the mask say so.
    """
    may_be_alpha = has_alpha or array.shape[-1] in (2, 4)
    if isinstance(mask, str) and mask == "alpha":
        return may_be_alpha
    if settings.channels != "auto":
        return may_be_alpha and settings.channels == "srgb"
    return has_alpha or (may_be_alpha and not _varies(array[..., -1]))


def _inside(used: Array, alpha: Array | None, mask: Any, unmasked: Array | None) -> Array | None:
    mask = "finite" if mask is None else mask
    is_named = isinstance(mask, str)
    keeps_all = is_named and (mask == "none" or (mask == "finite" and used.dtype.kind != "f"))
    if keeps_all and unmasked is None:
        return None
    shape = used.shape[:-1]
    inside = np.ones(shape, bool)
    inside &= np.isfinite(used).all(axis=-1) if used.dtype.kind == "f" else True
    if unmasked is not None:
        inside &= unmasked
    if is_named:
        inside &= alpha > 0 if mask == "alpha" and alpha is not None else True
    else:
        given = as_mask(real_array(mask, "the mask"), is_volume=len(shape) == 3)
        if given.shape != shape:
            own = describe_shape(given.shape)
            wanted = describe_shape(shape)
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
        used = ranges.in_16_bits(used, span)
    srgb = np.broadcast_to(used, (*used.shape[:-1], 3))
    kind = "Grey" if used.shape[-1] == 1 else "sRGB"
    colors = quantized_lab(srgb) if used.shape[-1] == 3 else lab_of_greys(used[..., 0])
    return srgb, colors, f"{kind} from {number(span.low, 5)} to {number(span.high, 5)}"


def _as_bands(
    used: Array, inside: Array | None, span: ValueRange | None, warnings: list[str]
) -> tuple[Array, Array, str]:
    """Read an image as bands.

    Each band has a range of its own, so that a stray value cannot flatten it.
    """
    shares = np.empty(used.shape, np.float32)
    count = used.shape[-1]
    for band in range(count):
        values = _counted(used[..., band], inside).astype(np.float64)
        own = span or _span_of(ranges.own_range(values[np.isfinite(values)]), warnings)
        shares[..., band] = ranges.shares_of(used[..., band], own)
    within = f" from {number(span.low, 5)} to {number(span.high, 5)}" if span else ""
    values = np.nan_to_num(used, posinf=0, neginf=0) if used.dtype.kind == "f" else used
    return values, principal_colors(shares, inside), plural(count, "band") + within
