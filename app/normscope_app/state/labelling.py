"""What labelling by hand does to a state, and the labelled images that a state holds."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Literal

from normscope import SettingsError, Superpixels, files
from normscope.loading.sources import Source
from normscope.superpixels.folders.image_files import Reading
from normscope.superpixels.labelling.classes import LabelClass
from normscope.superpixels.labelling.export import LabelledImage
from normscope.superpixels.methods.count_search import allowed_side
from normscope.superpixels.strokes import MOST_CLASSES, NO_CLASS, HandLabels
from normscope_app.state.state import State, View
from normscope_app.state.strokes import PaintedImage, StrokeIndex

Tool = Literal["move", "inspect", "paint", "erase"]
ImageStatus = Literal["new", "begun", "done"]


def tool_of(view: View) -> Tool:
    if view.brush is None:
        return "move" if view.only_moves else "inspect"
    return "erase" if view.brush == NO_CLASS else "paint"


def with_tool(state: State, tool: Tool) -> State:
    number = chosen_class(state.view)
    brush = {"paint": number, "erase": NO_CLASS}.get(tool)
    return state.viewed(brush=brush, only_moves=tool == "move", last_class=number)


def chosen_class(view: View) -> int:
    """Return the class that Paint gives, whichever tool is in use."""
    return view.brush or view.last_class


def is_labelling(state: State) -> bool:
    return state.view.brush is not None or bool(state.strokes)


def classes_of(state: State) -> dict[int, LabelClass]:
    """Return the classes by number: those that the user has set up, and any others in use."""
    own = {each.number: each for each in state.classes}
    numbers = {*own, *StrokeIndex.of(state.strokes).numbers, chosen_class(state.view)}
    return {number: own.get(number) or LabelClass.numbered(number) for number in sorted(numbers)}


def with_class(state: State, changed: LabelClass) -> State:
    """Return the state with a class added, renamed or given another colour."""
    classes = classes_of(state) | {changed.number: changed}
    return replace(state, classes=tuple(classes[number] for number in sorted(classes)))


def with_new_class(state: State) -> State:
    """Add the class of the lowest free number, and paint with it."""
    taken = classes_of(state)
    number = next(each for each in itertools.count(1) if each not in taken)
    if number > MOST_CLASSES:
        raise SettingsError(f"a mask has room for {MOST_CLASSES} classes, and all are in use")
    return with_class(state, LabelClass.numbered(number)).viewed(brush=number)


def without_class(state: State, number: int) -> State:
    """Remove a class. Its pixels then have none, in every image."""
    others = [each for each in classes_of(state).values() if each.number != number]
    strokes = (replace(s, number=NO_CLASS) if s.number == number else s for s in state.strokes)
    state = replace(state, classes=tuple(others), strokes=tuple(strokes))
    following = others[0].number if others else 1
    return state.viewed(brush=state.view.brush and following, last_class=following)


def with_labels_of(state: State, other: State) -> State:
    """Return a state with all that the user has labelled in another."""
    return replace(state, strokes=other.strokes, classes=other.classes, done=other.done)


def with_done(state: State, is_done: bool) -> State:
    """Mark the image on show as done, or as not done."""
    others = tuple(each for each in state.done if each != state.source)
    return replace(state, done=(*others, state.source) if is_done else others)


def statuses(state: State) -> dict[str, ImageStatus]:
    """Return how far each image is that the user has worked on, by its path."""
    begun: dict[str, ImageStatus] = {
        each.path: "begun" for each in StrokeIndex.of(state.strokes).images
    }
    return begun | {each.path: "done" for each in state.done}


def resized_superpixels(settings: Superpixels, times: float) -> Superpixels:
    """Return settings that give about so many times the superpixels."""
    if settings.count:
        return replace(settings, count=max(round(settings.count * times), 1))
    return replace(settings, side=allowed_side(float(f"{settings.side / times**0.5:.3g}")))


def labelled_images(state: State, max_values: int = files.MAX_VALUES) -> list[LabelledImage]:
    """Return the images that have labels or are done, each with a stem of its own."""
    index = StrokeIndex.of(state.strokes)
    images = []
    taken = set()
    selection = state.within_data_set.selection
    blank = [PaintedImage(each, selection.slice, ()) for each in state.done]
    blank = [each for each in blank if each.image not in index.images]
    for painted in sorted([*index.by_image, *blank], key=lambda each: each.image.path):
        name = _name_of(painted.image, state)
        stem = next(each for each in _stems(name, painted) if str(each).casefold() not in taken)
        taken.add(str(stem).casefold())
        strokes = tuple((each.number, each.pixels) for each in index.by_image.get(painted, ()))
        reading = Reading(selection, name=painted.image.name, max_values=max_values)
        labels = HandLabels(painted.shape, strokes) if strokes else None
        reading = _reading_of(painted, reading) if labels else reading
        images.append(LabelledImage(name.as_posix(), stem, painted.image.file, reading, labels))
    return images


def _name_of(image: Source, state: State) -> Path:
    folder = state.data_set and state.data_set.images.file
    is_inside = folder and folder in image.file.parents and ".." not in image.file.parts
    return image.file.relative_to(folder) if folder and is_inside else Path(image.file.name)


def _stems(name: Path, painted: PaintedImage) -> Iterator[Path]:
    """Yield names for an image's outputs, the plainest first."""
    part = "" if painted.slice is None else f"_slice{painted.slice}"
    yield name.with_name(files.stem_of(name) + part)
    yield name.with_name(name.name + part)
    for number in itertools.count(2):
        yield name.with_name(f"{files.stem_of(name)}{part}-{number}")


def _reading_of(painted: PaintedImage, usual: Reading) -> Reading:
    """Return the reading that gives the slice or the volume which was labelled."""
    rank = len(painted.shape)
    spacing = usual.selection.spacing
    selection = replace(
        usual.selection,
        slice=painted.slice,
        volume=rank == 3,
        spacing=spacing if len(spacing or ()) == rank else None,
    )
    return replace(usual, selection=selection)
