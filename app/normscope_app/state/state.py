"""Everything that decides what is computed and shown, as one immutable value."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal, cast

from normscope import Normalization, Precision, SettingsError, Superpixels
from normscope.kernels import BackendName
from normscope.loading.sources import SAMPLE, Source
from normscope.loading.spec import Edit, Parameters, Preprocessing, ProblemSpec
from normscope.models.scan_settings import ScanSettings
from normscope.pictures.appearance import Appearance
from normscope.pictures.viewport import Box
from normscope.settings import Setting, changes, settings_of, typed_number
from normscope.superpixels.images.selection import Selection
from normscope.superpixels.labelling.classes import LabelClass
from normscope.superpixels.strokes import MOST_CLASSES
from normscope.training.settings import MOST_STEPS, TrainingSettings
from normscope_app.state.labs import LAB_NAMES, LabName
from normscope_app.state.model_choice import SAMPLE_MODEL, ModelChoice
from normscope_app.state.strokes import PaintedImage, Stroke, StrokeIndex

Levels = tuple[float, float]
MOST_MAGNIFICATION = 64
STORED_KEYS = {"preprocessing": "feed"}
"""The groups of settings that stored files and lessons know by another key."""
_LIMITS = {
    "steps": (0, MOST_STEPS),
    "wipe": (0, 1),
    "magnification": (1, MOST_MAGNIFICATION),
    "brush": (0, MOST_CLASSES),
    "last_class": (1, MOST_CLASSES),
    "class_opacity": (0, 1),
}
"""The least and the most of each number in a view."""


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What a settings file holds: nothing in it refers to a file."""

    normalization: Normalization = field(default_factory=Normalization)
    superpixels: Superpixels = field(default_factory=Superpixels)
    preprocessing: Preprocessing = field(default_factory=Preprocessing)
    scan: ScanSettings = field(default_factory=ScanSettings)
    training: TrainingSettings = field(default_factory=TrainingSettings)

    def differences(self, other: "Settings") -> list[tuple[Setting, Any, Any]]:
        """Return the declaration and both values of each differing setting of the pictures."""
        groups = "normalization", "superpixels", "preprocessing"
        return [each for g in groups for each in _differences(getattr(self, g), getattr(other, g))]


def _differences(own: Any, other: Any) -> Iterator[tuple[Setting, Any, Any]]:
    for name, value in changes(own, other).items():
        was = getattr(own, name)
        cls = cast(type, type(own))
        if isinstance(value, Precision) and not (value.uniform and was.uniform):
            for stage, a, b in _differences(was, value):
                yield replace(stage, label=f"{stage.label} format"), a, b
        else:
            yield settings_of(cls)[name], was, value


@dataclass(frozen=True, kw_only=True)
class View:
    """How the result is shown. The defaults are what a stored file means if it does not say.

    Attributes:
        axes: The axes that run down and across; None for the usual ones.
        index: Where the other axes stand.
        levels: Locked levels of input and output.
        round: How many rounds of BASS to show; None for all.
        selected: The pixel (x, y) whose superpixel is inspected, or the cell of a worked example.
        worked: Whether a small input is worked out in tables, in place of its pictures.
        voxel: Where the three slices of a volume meet; None for its middle.
        magnification: How much those slices are enlarged around that voxel.
        brush: The class that a click gives to a superpixel. 0 erases, and None inspects it.
        only_moves: Whether a click without a brush does not inspect either.
        last_class: The class that Paint goes back to from another tool.
        class_opacity: How much the classes cover the picture, from 0 to 1.
        appearance: The bands and the range in which an image is shown under its superpixels.
        wipe: How far across the picture the pinned result reaches, from 0 to 1.
        output: What stands beside the input. "both" is the output, and the error if that shows.
        picture: Whether superpixels are shown by their borders, by their fill, or both ways.
            "edges" shows what a guide sees, and without a guide the borders.
        pane: What stands below the pictures of the normalization lab.
        details: Whether that and the histograms are shown.
        tables: Whether the other labs' details are: scores, rounds, causes and layers.
        enlarged: The part of the page that is given most of the room.
        value: The number whose bits are shown, as it was typed.
        steps: How far the networks of the training lab have learned.
    """

    axes: tuple[int, int] | None = None
    index: tuple[int, ...] = ()
    color: bool = True
    patches: bool = False
    zoom: Box | None = None
    error: Literal["absolute", "relative", "ulp", "gradient"] = "absolute"
    levels: tuple[Levels, Levels] | None = None
    compare: Literal["flip", "wipe", "difference"] = "flip"
    borders: bool = True
    ellipses: bool = False
    fill: Literal["mean", "size", "truth"] = "mean"
    round: int | None = None
    selected: tuple[int, int] | None = None
    worked: bool = False
    voxel: tuple[int, int, int] | None = None
    magnification: float = 1.0
    brush: int | None = None
    only_moves: bool = False
    last_class: int = 1
    class_opacity: float = 0.55
    hides_classes: bool = False
    appearance: Appearance = field(default_factory=Appearance)
    wipe: float = 0.5
    output: Literal["output", "error", "exact", "both"] = "both"
    picture: Literal["borders", "fill", "both", "edges"] = "both"
    pane: Literal["stages", "sweep", "device", "formats", "kinds"] = "stages"
    details: bool = True
    tables: bool = True
    enlarged: Literal["none", "pane", "losses", "regions", "bars", "chart", "table"] = "none"
    value: str = "0.1"
    steps: int = 0

    def __post_init__(self) -> None:
        for name, (low, high) in _LIMITS.items():
            if (value := getattr(self, name)) is not None and not low <= value <= high:
                raise SettingsError(f"{name} must be from {low} to {high:,}")
        typed_number(self.value)
        spans = {
            "zoom": (self.zoom[::2], self.zoom[1::2]) if self.zoom else (),
            "levels": self.levels or (),
        }
        for name, pairs in spans.items():
            if not all(0 < high - low < math.inf for low, high in pairs):
                raise SettingsError(f"{name}: each range must be finite and rise")

    def for_another_shape(self) -> "View":
        """Keep the preferences and drop what points into the tensor."""
        dropped = "axes", "index", "zoom", "levels", "round", "selected", "voxel", "magnification"
        return replace(self, worked=True, **{name: getattr(View, name) for name in dropped})


PICTURES_FIRST = View(worked=True, output="output", picture="borders", details=False, tables=False)
"""The view of new work."""
DETAILS = "details", "tables"
"""The fields of a view that the window remembers for new work."""


@dataclass(frozen=True)
class FolderPlace:
    """The image of a data set that was last on show, and how the set's images are read."""

    image: Source
    mask: Source | None
    selection: Selection
    priors: Superpixels


@dataclass(frozen=True)
class Folders:
    """A data set: its images, and where their ground truth is.

    Attributes:
        left_at: Where the user was, while an input from outside the set is on show.
    """

    images: Source
    truths: Source | None = None
    recursive: bool = False
    left_at: FolderPlace | None = None


@dataclass(frozen=True)
class Bookmark:
    """A step, counted from 0, of the built-in lesson `name` or of the lesson in `file`."""

    name: str = ""
    file: Source | None = None
    step: int = 0


@dataclass(frozen=True, kw_only=True)
class State:
    """A whole session.

    Attributes:
        classes: The classes that the user has set up. A stroke may give any other number too.
        done: The images that the user has finished labelling.
        scores_by_hand: Whether the hand labels take the place of any other ground truth.
        eps_of_prescale: The user's epsilon, and the larger one that a fix's prescale has needed.
        edits: The numbers that the user has typed into a small input. Its file stays as it is.
    """

    source: Source = Source(f"{SAMPLE}coffee")
    lab: LabName = LAB_NAMES[0]
    settings: Settings = field(default_factory=Settings)
    parameters: Parameters = Parameters()
    pinned: Settings | None = None
    device_output: Source | None = None
    truth: Source | None = None
    selection: Selection = field(default_factory=Selection)
    mask: Source | None = None
    guide: Source | None = None
    data_set: Folders | None = None
    model: ModelChoice = SAMPLE_MODEL
    backend: BackendName = "auto"
    view: View = View()
    lesson: Bookmark | None = None
    strokes: tuple[Stroke, ...] = ()
    classes: tuple[LabelClass, ...] = ()
    done: tuple[Source, ...] = ()
    scores_by_hand: bool = False
    eps_of_prescale: tuple[float, float] | None = None
    edits: tuple[Edit, ...] = ()

    def strokes_on(self, shape: tuple[int, ...]) -> tuple[Stroke, ...]:
        """Return the strokes on the image that is on show, which has this shape."""
        shown = PaintedImage(self.source, self.selection.slice, shape)
        return StrokeIndex.of(self.strokes).by_image.get(shown, ())

    def tuned(self, group: str, **fields: Any) -> "State":
        """Return the state with some fields of one group of settings changed."""
        return self.with_settings(**{group: replace(getattr(self.settings, group), **fields)})

    def with_settings(self, **groups: Any) -> "State":
        return replace(self, settings=replace(self.settings, **groups))

    def edited(self, position: int, value: float) -> "State":
        """Return the state with a number typed into the input at a row-major position."""
        others = (each for each in self.edits if each.position != position)
        return replace(self, edits=(*others, Edit(position, value)))

    def guided_by(self, guide: Source) -> "State":
        """Return the state with a guide, and with the method that it steers."""
        return replace(self, guide=guide).tuned("superpixels", method="merge")

    def viewed(self, **fields: Any) -> "State":
        return replace(self, view=replace(self.view, **fields))

    @property
    def spec(self) -> ProblemSpec:
        """The part of the state that the library needs to know."""
        return ProblemSpec(
            source=self.source,
            parameters=self.parameters,
            normalization=self.settings.normalization,
            preprocessing=self.settings.preprocessing,
            superpixels=self.settings.superpixels,
            selection=self.selection,
            mask=self.mask,
            guide=self.guide,
            edits=self.edits,
        )

    def with_spec(self, spec: ProblemSpec) -> "State":
        names = "source", "parameters", "selection", "mask", "guide", "edits"
        own = {name: getattr(spec, name) for name in names}
        return replace(self, **own).with_settings(
            normalization=spec.normalization,
            preprocessing=spec.preprocessing,
            superpixels=spec.superpixels,
        )

    def with_model_inputs(self, inputs: Source | None = None, text: str = "") -> "State":
        return replace(self, model=replace(self.model, inputs=inputs, text=text))

    def without(self, purpose: str) -> "State":
        """Return the state with no array put to this purpose."""
        if purpose == "model_inputs":
            return self.with_model_inputs()
        nothing: dict[str, Any] = {purpose: () if purpose == "joined" else None}
        if hasattr(self.parameters, purpose):
            nothing = {"parameters": replace(self.parameters, **nothing)}
        return replace(self, **nothing)

    @property
    def leaving_data_set(self) -> "State":
        """The state with its place in any data set noted, so that another input can be shown."""
        if self.data_set is None or self.data_set.left_at:
            return self
        place = FolderPlace(self.source, self.mask, self.selection, self.settings.superpixels)
        return replace(self, data_set=replace(self.data_set, left_at=place))

    @property
    def within_data_set(self) -> "State":
        """The state as it reads the images of its data set, whatever input is on show."""
        if self.data_set is None or (place := self.data_set.left_at) is None:
            return self
        data_set = replace(self.data_set, left_at=None)
        state = replace(self, data_set=data_set, mask=place.mask, selection=place.selection)
        reading = {"channels": place.priors.channels, "value_range": place.priors.value_range}
        return state.tuned("superpixels", **reading)

    @property
    def unviewed(self) -> "State":
        """The state without its view. Two states compute the same if these are equal."""
        return replace(self, view=View())

    @property
    def as_pinned(self) -> "State | None":
        """This state under the pinned settings, or None if nothing is pinned."""
        return replace(self, settings=self.pinned) if self.pinned else None

    @property
    def sources(self) -> list[Source]:
        others: tuple[Source | None, ...] = (
            *self.parameters.given.values(),
            *self.parameters.joined,
        )
        others += self.device_output, self.truth, self.mask, self.guide
        others += self.model.source, self.model.inputs
        others += (self.data_set.images, self.data_set.truths) if self.data_set else ()
        return [each for each in (self.source, *others) if each]

    @property
    def files_in_use(self) -> list[str]:
        """The paths of the user's own files that what is on show is made of."""
        lesson = [self.lesson.file] if self.lesson and self.lesson.file else []
        return [each.path for each in (*self.sources, *lesson) if not each.is_sample]

    @property
    def files(self) -> list[str]:
        """The paths of all the user's own files that the state names."""
        place = self.data_set and self.data_set.left_at
        left = [each for each in (place.image, place.mask) if each] if place else []
        others = *StrokeIndex.of(self.strokes).images, *self.done, *left
        paths = *self.files_in_use, *(each.path for each in others if not each.is_sample)
        return list(dict.fromkeys(paths))

    def with_paths(self, moved: dict[str, str]) -> "State":
        """Return the state with each file that has moved replaced by its new place."""

        def at(source: Any) -> Any:
            return source and replace(source, path=moved.get(source.path, source.path))

        given: dict[str, Any] = {role: at(each) for role, each in self.parameters.given.items()}
        joined = tuple(map(at, self.parameters.joined))
        folders = self.data_set
        if folders:
            place = folders.left_at
            place = place and replace(place, image=at(place.image), mask=at(place.mask))
            folders = Folders(at(folders.images), at(folders.truths), folders.recursive, place)
        return replace(
            self,
            source=at(self.source),
            parameters=replace(self.parameters, joined=joined, **given),
            device_output=at(self.device_output),
            truth=at(self.truth),
            mask=at(self.mask),
            guide=at(self.guide),
            data_set=folders,
            model=replace(self.model, source=at(self.model.source), inputs=at(self.model.inputs)),
            lesson=self.lesson and replace(self.lesson, file=at(self.lesson.file)),
            strokes=tuple(replace(each, image=at(each.image)) for each in self.strokes),
            done=tuple(map(at, self.done)),
        )
