"""Everything that decides what is computed and shown, as one immutable value."""

import math
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import normscope_resources
from normscope import InputError, Normalization, SettingsError, Superpixels
from normscope.files import IMAGE_SUFFIXES
from normscope.normalization.layers import PARAMETERS
from normscope.pictures.viewport import Box
from normscope.settings import changes, check_fields, setting

SAMPLE = "sample:"
Lab = Literal["normalization", "superpixels"]
LABS: tuple[Lab, ...] = ("normalization", "superpixels")
Levels = tuple[float, float]


@dataclass(frozen=True)
class Source:
    """An array in a file, or in the sample `sample:NAME`. A raw dump has a shape and a dtype."""

    path: str
    name: str | None = None
    shape: tuple[int, ...] | None = None
    dtype: str | None = None

    @classmethod
    def at(cls, path: str | Path, *more: Any) -> "Source":
        """A source that does not depend on the working directory."""
        text = str(path)
        return cls(text if text.startswith(SAMPLE) else str(Path(text).absolute()), *more)

    @property
    def file(self) -> Path:
        if not self.path.startswith(SAMPLE):
            return Path(self.path)
        samples = normscope_resources.SAMPLES
        if (name := self.path.removeprefix(SAMPLE)) not in samples:
            raise InputError(f"there is no sample {name!r}; they are {', '.join(samples)}")
        return samples[name].path

    @property
    def is_image(self) -> bool:
        return self.shape is None and self.file.suffix.lower() in IMAGE_SUFFIXES

    def __str__(self) -> str:
        file = (
            self.path.removeprefix(SAMPLE) if self.path.startswith(SAMPLE) else Path(self.path).name
        )
        return f"{file}: {self.name}" if self.name else file


@dataclass(frozen=True, kw_only=True)
class Feed:
    """What is done to the input before it is normalized."""

    per_superpixel: bool = setting(
        False,
        label="Per superpixel",
        help="Normalize each superpixel on its own, with the labels of the other lab.",
    )
    gain: float = setting(
        1.0,
        slider=(1e-6, 1e6),
        scale="log",
        label="Input gain",
        help="Multiplies the input. Higher brings overflow nearer, lower lets epsilon take over.",
    )
    offset: float = setting(
        0.0,
        slider=(0.1, 1e7),
        scale="log",
        label="Input offset",
        help="Is added to the input. Higher leaves fewer bits for the spread.",
    )

    def __post_init__(self) -> None:
        check_fields(self)


@dataclass(frozen=True, kw_only=True)
class Parameters:
    """The other tensors of a layer. Vectors lie along `axis`; `joined` tensors form a group."""

    weight: Source | None = None
    bias: Source | None = None
    mean: Source | None = None
    var: Source | None = None
    axis: int = -1
    joined: tuple[Source, ...] = ()

    @property
    def given(self) -> dict[str, Source]:
        return {role: source for role in PARAMETERS if (source := getattr(self, role))}


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What a settings file holds: nothing in it refers to a file."""

    normalization: Normalization = field(default_factory=Normalization)
    superpixels: Superpixels = field(default_factory=Superpixels)
    feed: Feed = field(default_factory=Feed)

    def differences(self, other: "Settings") -> dict[str, tuple[Any, Any]]:
        """Each setting that differs, with the value here and the value there."""
        return {
            name: (getattr(own, name), value)
            for group, own in vars(self).items()
            for name, value in changes(own, getattr(other, group)).items()
        }


@dataclass(frozen=True, kw_only=True)
class View:
    """How the result is shown.

    Attributes:
        axes: The axes that run down and across; None for the usual ones.
        index: Where the other axes stand.
        levels: Locked levels of input and output.
        round: How many rounds of BASS to show; None for all.
        selected: The pixel (x, y) whose superpixel is inspected.
    """

    axes: tuple[int, int] | None = None
    index: tuple[int, ...] = ()
    color: bool = True
    patches: bool = False
    zoom: Box | None = None
    error: Literal["absolute", "relative", "ulp"] = "absolute"
    levels: tuple[Levels, Levels] | None = None
    compare: Literal["flip", "wipe", "difference"] = "flip"
    borders: bool = True
    ellipses: bool = False
    fill: Literal["mean", "size", "truth"] = "mean"
    round: int | None = None
    selected: tuple[int, int] | None = None

    def __post_init__(self) -> None:
        spans = {
            "zoom": (self.zoom[::2], self.zoom[1::2]) if self.zoom else (),
            "levels": self.levels or (),
        }
        for name, pairs in spans.items():
            if not all(0 < high - low < math.inf for low, high in pairs):
                raise SettingsError(f"{name}: each range must be finite and rise")

    def for_another_shape(self) -> "View":
        """Keep the preferences and drop what points into the tensor."""
        return replace(self, axes=None, index=(), zoom=None, levels=None, round=None, selected=None)


@dataclass(frozen=True, kw_only=True)
class State:
    """A whole session."""

    source: Source = Source(f"{SAMPLE}coffee")
    lab: Lab = "normalization"
    settings: Settings = field(default_factory=Settings)
    parameters: Parameters = Parameters()
    pinned: Settings | None = None
    device_output: Source | None = None
    truth: Source | None = None
    backend: Literal["auto", "cpu", "cuda"] = "auto"
    view: View = View()

    def tuned(self, group: str, **fields: Any) -> "State":
        """With some fields of the normalization, superpixels or feed changed."""
        return self.with_settings(**{group: replace(getattr(self.settings, group), **fields)})

    def with_settings(self, **groups: Any) -> "State":
        return replace(self, settings=replace(self.settings, **groups))

    def viewed(self, **fields: Any) -> "State":
        return replace(self, view=replace(self.view, **fields))

    @property
    def unviewed(self) -> "State":
        """What is left when the view is ignored; equal if two states compute the same."""
        return replace(self, view=View())

    @property
    def as_pinned(self) -> "State | None":
        """The same under the pinned settings."""
        return replace(self, settings=self.pinned) if self.pinned else None

    @property
    def sources(self) -> list[Source]:
        others = (*self.parameters.given.values(), *self.parameters.joined)
        return [each for each in (self.source, *others, self.device_output, self.truth) if each]

    def with_paths(self, moved: dict[str, str]) -> "State":
        """With each file that has moved replaced by its new place."""

        def at(source: Source) -> Source:
            return replace(source, path=moved.get(source.path, source.path))

        given: dict[str, Any] = {role: at(each) for role, each in self.parameters.given.items()}
        joined = tuple(map(at, self.parameters.joined))
        return replace(
            self,
            source=at(self.source),
            parameters=replace(self.parameters, joined=joined, **given),
            device_output=self.device_output and at(self.device_output),
            truth=self.truth and at(self.truth),
        )
