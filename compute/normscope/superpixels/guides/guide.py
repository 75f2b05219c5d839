"""A guide, and its file."""

import hashlib
import os
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from normscope import files
from normscope.errors import InputError
from normscope.files.entry import Contents
from normscope.files.overwriting import protecting
from normscope.files.writers import encoded_together, write_bytes
from normscope.formats import Array
from normscope.formats.numerals import plural
from normscope.kernels.guide_model import Guidance
from normscope.superpixels.guides import border_net, pixel_net
from normscope.superpixels.guides.planes import ConvLayer
from normscope.superpixels.guides.trial import Trial
from normscope.superpixels.images.photo import Photo

VERSION = 1
_MARK = "normscope_guide"
"""The array that holds the version, and by which a guide is told from other .npz files."""
_NUMBERS = "bands", "is_bands", "count"
_NETS = {"pixel": pixel_net.SHAPES, "border": border_net.SHAPES}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Guide:
    """What `learn` has fitted: two small networks that steer the method `merge`.

    Printed, a guide says how much it helped on the images that were kept aside.

    Attributes:
        bands: The number of channels of the images that it was fitted on.
        is_bands: Whether those were read as bands, and not as grey or colours.
        count: The number of superpixels that it was fitted for. Other counts work too.
        trial: The scores of the images that were kept aside. A guide from a file has none.
        pixel: The layers of the network that looks at pixels.
        border: The layers of the network that prices borders.
    """

    bands: int
    is_bands: bool
    count: int
    trial: Trial | None = None
    pixel: tuple[ConvLayer, ...] = field(repr=False)
    border: tuple[ConvLayer, ...] = field(repr=False)
    _inputs: tuple[Path, ...] = ()
    """The files that the guide was learned from, which `save` must not replace."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write an .npz file of about 50 kB, with the weights and no path or pixel."""
        check_name(Path(path))
        with protecting(self._inputs):
            write_bytes(Path(path), self.encoded())

    def encoded(self) -> bytes:
        """Return what `save` writes."""
        return encoded_together(self._arrays)

    @cached_property
    def digest(self) -> str:
        """A text that is equal only for guides that give the same labels."""
        return hashlib.sha256(
            b"".join(each.tobytes() for each in self._arrays.values())
        ).hexdigest()

    def misfit(self, photo: Photo) -> str:
        """Return why the guide cannot be used on an image; nothing if it can."""
        if photo.is_volume:
            return "a guide looks at flat images, and this is a volume; choose one slice of it"
        own = self._channels
        other = channels_of(photo.stored.shape[-1], photo.is_bands)
        return "" if own == other else f"the guide was fitted on {own}, and this image has {other}"

    def applied_to(self, photo: Photo) -> Photo:
        """Return an image with what the guide makes of it."""
        if why := self.misfit(photo):
            raise InputError(why)
        maps = pixel_net.maps_of(self.pixel, photo.colors, photo.inside)
        return replace(photo, guidance=Guidance(maps, partial(border_net.judged, self.border)))

    def __str__(self) -> str:
        return str(self.trial) if self.trial else repr(self)

    def __repr__(self) -> str:
        return f"Guide(for {self._channels}, at {plural(self.count, 'superpixel')})"

    @property
    def _channels(self) -> str:
        return channels_of(self.bands, self.is_bands)

    @property
    def _arrays(self) -> dict[str, Array]:
        arrays = {_MARK: np.array(VERSION)} | {n: np.array(int(getattr(self, n))) for n in _NUMBERS}
        for net in _NETS:
            for number, layer in enumerate(getattr(self, net)):
                arrays |= {f"{net}_{number}_{part}": a for part, a in layer._asdict().items()}
        return arrays


GuideArgument = Guide | str | os.PathLike[str] | None


def channels_of(bands: int, is_bands: bool) -> str:
    """Return words for an image's channels."""
    return plural(bands, "band") if is_bands else "grey" if bands == 1 else "RGB"


def check_name(path: Path) -> None:
    if path.suffix.lower() != ".npz":
        raise InputError(f"cannot write {path.name}: end the name in .npz")


def is_guide(entries: Contents) -> bool:
    return _MARK in entries


def guide_of(given: GuideArgument) -> Guide | None:
    """Return a guide that is given as such, or by its path."""
    if given is None or isinstance(given, Guide):
        return given
    if not isinstance(given, str | os.PathLike):
        raise InputError(f"guide must be a Guide or its path, not {type(given).__name__}")
    return load_guide(Path(given))


def load_guide(path: Path) -> Guide:
    """Read a guide. Only arrays of the shapes that a guide has are read."""
    entries = files.contents(path)
    if not is_guide(entries):
        raise InputError(f"{path.name} is no guide; `normscope learn` makes one")

    def read(name: str, shape: tuple[int, ...]) -> Array:
        if name in entries and entries[name].shape == shape:
            with np.errstate(over="ignore"):
                array = np.array(files.read(path, entries[name]), np.float32, order="C")
            if np.isfinite(array).all():
                return array
        raise InputError(f"{path.name} is damaged: its {name} is missing or not as it should be")

    def layers(net: str) -> tuple[ConvLayer, ...]:
        return tuple(
            ConvLayer(
                read(f"{net}_{number}_weights", shape), read(f"{net}_{number}_bias", shape[:1])
            )
            for number, shape in enumerate(_NETS[net])
        )

    if (version := int(read(_MARK, ()))) != VERSION:
        raise InputError(f"{path.name} has version {version}, and this normscope reads {VERSION}")
    bands, is_bands, count = (int(read(name, ())) for name in _NUMBERS)
    return Guide(
        bands=bands,
        is_bands=bool(is_bands),
        count=max(count, 1),
        pixel=layers("pixel"),
        border=layers("border"),
    )
