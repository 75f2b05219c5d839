"""The jobs that open files."""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from normscope import InputError, files
from normscope.arrays import describe_shape
from normscope.formats import Array
from normscope.loading.choices import with_onnx_layer, with_parameter
from normscope.loading.inputs import Inputs
from normscope.loading.layers import OnnxLayer, parameters_by_name
from normscope.loading.sources import Source
from normscope.models.opening import is_model, kind_of, onnx_layers
from normscope.normalization.layouts import Layout
from normscope.normalization.problem import PARAMETERS
from normscope.superpixels.guides.guide import is_guide
from normscope.superpixels.images.selection import is_measured_volume
from normscope_app.jobs.context import JobContext
from normscope_app.jobs.data_sets import open_folder
from normscope_app.jobs.job import Channel, job
from normscope_app.jobs.scratch import PASTED
from normscope_app.state import documents
from normscope_app.state.choices import Change, with_input
from normscope_app.state.gallery import GalleryCard
from normscope_app.state.labs import lab_using, shows_input
from normscope_app.state.model_choice import ModelChoice
from normscope_app.state.start import Start
from normscope_app.state.state import DETAILS, PICTURES_FIRST, Settings, State

_USUAL_NAMES = {"input": "input", "device_output": "output", "truth": "truth"}
_UNKNOWN_LENGTH = 4


class Listing(NamedTuple):
    """A file, and a line of text for each of its layers and arrays."""

    file: Source
    items: list[tuple[str, Source | OnnxLayer]]

    @property
    def has_layers(self) -> bool:
        return isinstance(self.items[0][1], OnnxLayer)


@job(Channel.FILES)
def open_file(context: JobContext, purpose: str, source: Source) -> Iterator[Listing | Change]:
    """List a file, if there is a choice in it, and use its array, if it is clear which."""
    inputs = context.inputs
    if purpose == "model_inputs":
        yield Change(replace(context.latest.with_model_inputs(source), lab=lab_using(purpose)))
        return
    if purpose == "model" or (purpose == "input" and not source.name and is_model(source.file)):
        yield from _open_model(context, source)
        return
    if purpose == "input" and source.file.is_dir() and not files.is_series(source.file):
        yield from open_folder(source).steps(context)
        return
    before = inputs.files.last_layout(context.latest.source)
    if purpose == "guide" or (purpose == "input" and _holds_guide(source)):
        yield _guided(context, source)
        return
    with inputs.files.rereading([source.path]):
        listing = _listing(replace(source, name=None), inputs)
        chosen = _obvious(purpose, source, inputs)
        change = chosen and _used(context, purpose, chosen, before)
    if len(listing.items) > 1 or not change:
        yield listing
    if change:
        yield change


@job(Channel.FILES)
def open_images(context: JobContext, folder: Source) -> Iterator[Change]:
    """Open a folder of DICOM slices as one volume, and any other as a data set."""
    if not files.is_series(folder.file):
        yield from open_folder(folder).steps(context)
        return
    before = context.inputs.files.last_layout(context.latest.source)
    with context.inputs.files.rereading([folder.path]):
        entries = context.inputs.files.contents(folder)
        name = max(entries, key=lambda name: math.prod(entries[name].shape))
        state, note = _used(context, "input", replace(folder, name=name or None), before)
    others = f"The folder holds {len(entries)} series, and {name} is the largest. " if name else ""
    yield Change(replace(state, data_set=None), f"{others}{note}".strip())


@job(Channel.FILES)
def use_model(context: JobContext, model: ModelChoice) -> Iterator[Change]:
    """Scan a model that the user has chosen, and so has allowed to be loaded."""
    kind_of(model.argument)
    context.allowed.add(model.argument)
    yield Change(replace(context.latest, model=model, lab=lab_using("model")))


def _open_model(context: JobContext, source: Source) -> Iterator[Listing | Change]:
    """Open a model. An ONNX graph's nodes and weights are listed too, for the other labs."""
    if source.suffix == ".onnx":
        with context.inputs.files.rereading([source.path]):
            items = _items(source, context.inputs)
        yield from ([Listing(source, items)] if items else [])
    yield from use_model(ModelChoice(source=source)).steps(context)


@job(Channel.FILES)
def use_array(context: JobContext, purpose: str, source: Source) -> Iterator[Change]:
    yield _used(context, purpose, source, context.inputs.files.last_layout(context.latest.source))


@job(Channel.FILES)
def use_layer(context: JobContext, model: Source, layer: OnnxLayer) -> Iterator[Change]:
    """Run a node on the current input or, if that does not fit it, on noise."""
    inputs = context.inputs
    state = context.latest
    about_input = ""
    before = inputs.files.last_layout(state.source)
    wanted = layer.input_shape
    if wanted and not (before and _could_be(before.shape, wanted)):
        shape = tuple(length or _UNKNOWN_LENGTH for length in wanted)
        if np.prod(shape, dtype=float) > inputs.files.max_values:
            raise InputError(
                f"the input of {layer.name} is over the limit of {inputs.files.max_values:,} values"
            )
        noise = np.random.default_rng(0).standard_normal(shape, np.float32)
        source = context.scratch.keep_array(f"noise-{'x'.join(map(str, shape))}.npy", noise)
        state = with_input(state, source, inputs, before).state
        about_input = (
            " A model holds no input, so this is noise of the right shape until you open one."
        )
    spec, note = with_onnx_layer(state.spec, model, layer, inputs)
    yield Change(replace(state.with_spec(spec), lab=lab_using("layer")), note + about_input)


@job(Channel.FILES)
def reload_files(context: JobContext) -> Iterator[Change]:
    inputs = context.inputs
    state = context.latest
    before = inputs.files.last_layout(state.source)
    with inputs.files.rereading([source.path for source in state.sources]):
        tensor = inputs.files.input(state.source)
        for source in (*state.parameters.given.values(), *state.parameters.joined):
            inputs.files.other(source)
    latest = context.latest
    note = ""
    if before and before.shape != tensor.layout.shape:
        latest, note = with_input(latest, state.source, inputs, before)
    yield Change(latest, f"{tensor.note} {note}".strip())


@job(Channel.FILES)
def open_document(_: JobContext, path: Path) -> Iterator[State | Settings]:
    from normscope_app.state import documents  # cattrs is slow to import.

    yield documents.load(path)


@job(Channel.FILES)
def keep_image(context: JobContext, pixels: Array) -> Iterator[Source]:
    """Give a pasted image a file, so that a state can refer to it."""
    suffix = ".png" if pixels.itemsize == 1 else ".tif"
    yield context.scratch.keep_array(PASTED + suffix, pixels)


@job(Channel.FILES)
def keep_text(context: JobContext, text: str) -> Iterator[Source]:
    """Give a pasted table or array a file, so that a state can refer to it."""
    yield context.scratch.keep(f"{PASTED}.txt", text.encode(errors="backslashreplace"))


@job(Channel.FILES)
def open_at_start(context: JobContext, start: Start) -> Iterator[Listing | Change]:
    """Open what the command line names.

    If the file holds a choice of arrays, the sample is shown beside their list.
    """
    inputs = context.inputs
    change = None
    if start.source.is_document:
        document = next(open_document(start.source.file).steps(context))
        change = Change(document if isinstance(document, State) else State(settings=document))
    else:
        for result in open_file("input", start.source).steps(context):
            if isinstance(result, Change):
                change = result
            else:
                yield result
        if change and not shows_input(change.state.lab):
            change = Change(
                replace(_sample(context), model=change.state.model, lab=change.state.lab)
            )
    state, note = change or (_sample(context), f"Choose from {start.source} on the left.")
    yield Change(start.applied_to(state, inputs), note)


@job(Channel.FILES)
def open_sample(context: JobContext) -> Iterator[State]:
    yield _sample(context)


@job(Channel.FILES)
def open_card(context: JobContext, card: GalleryCard) -> Iterator[State]:
    yield replace(card.state(context.inputs), backend=context.latest.backend)


@job(Channel.FILES)
def open_last(context: JobContext, text: str) -> Iterator[State]:
    """Yield the state in which the window was left, if its input is still there."""
    with files.errors_naming(Path("the last session")):
        state = documents.session_from(text)
    context.inputs.files.input(state.source)
    yield state


def _sample(context: JobContext) -> State:
    view = replace(PICTURES_FIRST, **{name: getattr(context.latest.view, name) for name in DETAILS})
    return with_input(State(view=view), State.source, context.inputs).state


def _used(context: JobContext, purpose: str, source: Source, before: Layout | None) -> Change:
    """Put an array to a purpose. One that does not fit it is refused, and nothing changes."""
    inputs = context.inputs
    if purpose == "input":
        left_out = (tensor := inputs.files.input(source)).note
        state, note = with_input(context.latest, source, inputs, before)
        state = state if shows_input(state.lab) else replace(state, lab=lab_using(purpose))
        if is_measured_volume(tensor.stored.shape, tensor.tags):
            state = replace(state, lab=lab_using("superpixels"))
        return Change(state, f"{left_out} {note}".strip())
    if purpose == "truth":
        inputs.images.truths(source, context.latest.spec)
        return Change(
            replace(context.latest, truth=source, scores_by_hand=False, lab=lab_using(purpose))
        )
    if purpose == "mask":
        inputs.images.photo(replace(context.latest.spec, mask=source))
        return Change(replace(context.latest, mask=source, lab=lab_using(purpose)))
    left_out = inputs.files.other(source).note
    state = replace(context.latest, lab=lab_using(purpose))
    if purpose == "device_output":
        inputs.problems.device_output(source, state.spec)
        return Change(replace(state, device_output=source), left_out)
    if purpose == "joined":
        spec = state.spec.tuned("parameters", joined=(*state.parameters.joined, source))
        inputs.problems.preprocessed(spec)
    else:
        spec = with_parameter(state.spec, purpose, source, inputs)
        inputs.problems.problem(spec)
    return Change(state.with_spec(spec), left_out)


def _holds_guide(source: Source) -> bool:
    return source.file.suffix.lower() == ".npz" and is_guide(files.contents(source.file))


def _guided(context: JobContext, source: Source) -> Change:
    """Put a guide to use. One that does not fit the input is refused, and nothing changes."""
    inputs = context.inputs
    if why := inputs.images.guide(source).misfit(
        inputs.images.photo(replace(context.latest.spec, guide=None))
    ):
        raise InputError(why)
    state = replace(context.latest.guided_by(source), lab=lab_using("guide"))
    return Change(state, f"The superpixels now follow the guide {source}.")


def _could_be(shape: tuple[int, ...], wanted: tuple[int, ...]) -> bool:
    """Return whether a shape fits a model's declared one. The batch is free, even if declared."""
    pairs = zip(shape[1:], wanted[1:], strict=False)
    return len(shape) == len(wanted) and all(other in (0, own) for own, other in pairs)


def _listing(file: Source, inputs: Inputs) -> Listing:
    if not (items := _items(file, inputs)):
        raise InputError(f"{file} holds no arrays")
    return Listing(file, items)


def _items(file: Source, inputs: Inputs) -> list[tuple[str, Source | OnnxLayer]]:
    items: list[tuple[str, Source | OnnxLayer]] = []
    if file.suffix == ".onnx":
        with files.errors_naming(file.file):
            items += [
                (f"{each.name}  {each.kind}, ε {each.eps:g}", each)
                for each in onnx_layers(file.file)
            ]
    for name, entry in inputs.files.contents(file).items():
        items.append(
            (
                f"{name}  {describe_shape(entry.shape)}  {entry.dtype}",
                replace(file, name=name or None),
            )
        )
    return items


def _obvious(purpose: str, source: Source, inputs: Inputs) -> Source | None:
    entries = inputs.files.contents(source)
    usual = (
        parameters_by_name(entries, "").get(purpose)
        if purpose in PARAMETERS
        else _USUAL_NAMES.get(purpose)
    )
    if purpose == "truth" and any(name.endswith("Segmentation") for name in entries):
        return source
    if source.name or len(entries) <= 1 or usual in entries:
        return inputs.files.named(source, usual or "")
    return None
