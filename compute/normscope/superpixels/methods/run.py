"""`segment`, by either method."""

import math
import os
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple, assert_never

from numpy.typing import ArrayLike

from normscope.arrays import describe_shape
from normscope.arrays.on_gpu import like, on_gpu_of
from normscope.errors import SettingsError
from normscope.kernels import run_on
from normscope.kernels.protocol import Backend
from normscope.settings import settings_of
from normscope.superpixels.guides.guide import Guide, GuideArgument, guide_of
from normscope.superpixels.images.masks import NAMED_MASKS, load_mask
from normscope.superpixels.images.photo import Photo, read_photo
from normscope.superpixels.images.selection import Selection
from normscope.superpixels.methods.count_search import (
    COUNT_TOLERANCE,
    allowed_side,
    bass_steps,
    first_guess,
)
from normscope.superpixels.methods.halving import halvings, merging_of
from normscope.superpixels.methods.merging import wanted_count
from normscope.superpixels.methods.schedule import rounds_of
from normscope.superpixels.methods.segments import Segments
from normscope.superpixels.settings import Superpixels

_FEWEST_FOR_GPU = 1 << 16
_GAIN_OF_HALVING = 6


class PreviewBudget(NamedTuple):
    """The most that a preview may take."""

    pixels: int
    rounds: int


def segment(
    image: ArrayLike,
    settings: Superpixels | None = None,
    *,
    backend: str = "auto",
    mask: ArrayLike | os.PathLike[str] | None = None,
    channel_axis: int | Literal["auto"] | None = "auto",
    spacing: Iterable[float] | None = None,
    guide: GuideArgument = None,
) -> Segments:
    """Cut an image into superpixels, or a volume into supervoxels. Every run gives the same labels.

    A warning says if the count is missed, or if a value looks as though it meant no data.

    Args:
        image: H x W or D x H x W, with or without channels: sRGB or any number of bands. A masked
            array brings its own mask. A volume needs the method `merge`.
        settings: The method with its priors, the wanted count, and how to read the values.
        backend: "auto", "cpu" or "cuda". All give the same labels; `merge` runs on the CPU.
        mask: An array that is true inside, the path of such a file, or "alpha". Pixels outside it
            get the label -1 and count in nothing, as do those that are not finite.
        channel_axis: Where the channels are, or None if there are none, which makes three
            dimensions a volume. The axis must be given if the shape leaves a doubt.
        spacing: The distance between neighbours along each axis but the channels', such as
            (3, 1, 1) for thick slices. Only the ratios count, and only `merge` follows them.
        guide: What `learn` gives, or its path. The method must be `merge`, and without settings
            it is, at the count that the guide was fitted for.

    Returns:
        The `labels`, each superpixel's `statistics`, and the `edges` between them.

    Raises:
        InputError: The array is not an image, or the mask or the guide does not fit it.
        SettingsError: The back end cannot run here, or BASS is given a volume or a spacing.

    Example:
        >>> ns.segment(np.eye(40), ns.Superpixels(method="merge", count=9)).count
        9
    """
    guide = guide_of(guide)
    settings = checked(settings, backend, guide)
    if isinstance(mask, os.PathLike | str) and mask not in NAMED_MASKS:
        mask = load_mask(Path(mask))
    spacing = settings_of(Selection)["spacing"].checked(spacing)
    if settings.method == "bass" and spacing and len(spacing) == 2 and spacing[0] != spacing[1]:
        raise SettingsError('spacing: BASS takes pixels to be square; use the method "merge"')
    photo = read_photo(image, settings, mask, channel_axis, spacing=spacing)
    photo = guide.applied_to(photo) if guide else photo
    with on_gpu_of(image):
        segments, notes = segment_photo(photo, settings, backend)
    for note in notes:
        warnings.warn(note, stacklevel=2)
    return replace(segments, labels=like(segments.labels, image))


def checked(settings: Superpixels | None, backend: str, guide: Guide | None = None) -> Superpixels:
    """Return the settings, if they are such and can run on this back end and under this guide."""
    if settings is None:
        settings = Superpixels(method="merge", count=guide.count) if guide else Superpixels()
    if not isinstance(settings, Superpixels):
        raise SettingsError(f"settings must be a Superpixels, not {type(settings).__name__}")
    if guide and settings.method != "merge":
        raise SettingsError('method: a guide steers only the method "merge"')
    if settings.method == "merge" and backend == "cuda":
        raise SettingsError("backend: the method merge is sequential, so it runs on the CPU alone")
    return settings


def check_method(photo: Photo, settings: Superpixels) -> None:
    """Raise a `SettingsError` if the method cannot segment this kind of data."""
    if photo.is_volume and settings.method == "bass":
        raise SettingsError(
            f"method: BASS segments only flat images, and this is a volume of "
            f'{describe_shape(photo.shape)}; use the method "merge", or choose one slice of it'
        )


def segment_photo(photo: Photo, settings: Superpixels, backend: str) -> tuple[Segments, list[str]]:
    """Do what `segment` does, and return its warnings as texts."""
    segments = run_on(backend, suits_gpu(photo, settings), partial(segment_on, photo, settings))
    return segments, warnings_about(photo, settings, segments)


def warnings_about(photo: Photo, settings: Superpixels, segments: Segments) -> list[str]:
    if not (wanted := settings.count or segments.settings.count):
        return photo.warnings
    specks = photo.specks(wanted)
    notes = list(photo.warnings)
    if specks:
        notes.append(f"each of {specks:,} specks in the mask is a superpixel beyond the count")
    found = segments.count - specks
    tolerance = COUNT_TOLERANCE if settings.method == "bass" else 0
    if abs(found - wanted) > tolerance * wanted:
        why = "the image has no more pixels" if found < wanted else "the mask has so many pieces"
        why = 'the method "merge" is exact' if settings.method == "bass" else why
        notes.append(f"there are {found:,} superpixels, not {wanted:,}; {why}")
    return notes


def suits_gpu(photo: Photo, settings: Superpixels) -> bool:
    """Return whether the method is BASS, on an image large enough to pay for its launches."""
    return settings.method == "bass" and math.prod(photo.shape) >= _FEWEST_FOR_GPU


def segment_on(photo: Photo, settings: Superpixels, backend: Backend) -> Segments:
    check_method(photo, settings)
    steps: Iterator[float | Segments]
    match settings.method:
        case "bass":
            steps = bass_steps(photo, settings, backend, in_one_go=True)
        case "merge":
            steps = merging_of(photo, settings).steps(wanted_count(photo, settings))
        case _:
            assert_never(settings.method)
    return next(step for step in steps if isinstance(step, Segments))


def preview(
    photo: Photo, settings: Superpixels, backend: Backend, effort: PreviewBudget
) -> tuple[Segments, int]:
    """Return a rough result from every n-th pixel, and that n.

    BASS takes only a few rounds. `merge` halves the image, and so can afford more of its pixels.
    """
    stride = _stride_for(photo, effort.pixels)
    if settings.method == "bass":
        whole = first_guess(photo.pixels, settings)
        rounds = min(rounds_of(whole), effort.rounds)
        small = replace(whole, side=allowed_side(whole.side / stride), rounds=rounds)
    else:
        count = wanted_count(photo, settings)
        small = replace(settings, count=count, halving=True)
        finer = _stride_for(photo, _GAIN_OF_HALVING * effort.pixels)
        if not photo.guidance and halvings(photo.thinned(finer), count):
            stride = finer
    return segment_on(photo.thinned(stride), small, backend), stride


def _stride_for(photo: Photo, pixels: int) -> int:
    """Return the least n for which every n-th pixel of an image makes no more than so many."""
    stride = math.ceil((math.prod(photo.shape) / pixels) ** (1 / len(photo.shape)))
    while math.prod(length // stride or 1 for length in photo.shape) > pixels:
        stride += 1  # An axis that is shorter than the stride cannot be thinned by as much.
    return stride
