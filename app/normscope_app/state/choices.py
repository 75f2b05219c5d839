"""How the view and the rest of a state follow a newly chosen input or preset."""

from dataclasses import replace
from typing import NamedTuple

from normscope import Normalization
from normscope.formats.numerals import number
from normscope.loading import choices
from normscope.loading.inputs import Inputs
from normscope.loading.sources import Source
from normscope.normalization.layouts import Layout
from normscope.normalization.operators import OPERATORS
from normscope.pictures.appearance import Appearance
from normscope.preset_table import Preset
from normscope_app.state.state import Settings, State


class Change(NamedTuple):
    """A new state, and what the user should be told about it."""

    state: State
    note: str = ""


def with_input(
    state: State,
    source: Source,
    inputs: Inputs,
    before: Layout | None = None,
    *,
    by_column: bool = True,
) -> Change:
    """Open an input. Choices that point into the old one are dropped if the shape differs.

    Ground truth, a prescale and the shown bands are those of one input, whatever the shape.
    """
    tensor = inputs.files.input(source)
    is_another = source != state.source
    notes = []
    if is_another:
        state, note = _without_prescale(replace(state.leaving_data_set, truth=None))
        notes.append(note)
        state = state.viewed(appearance=Appearance())
    spec, note = choices.with_input(state.spec, source, inputs, before)
    if by_column and tensor.headings and tensor.stored.ndim == 2 and is_another:
        spec = spec.tuned("normalization", axes=(0,), groups=1)
        notes.append("The table has headings, so each column is normalized on its own.")
    if before is None or before.shape != tensor.layout.shape:
        state = replace(state, device_output=None, truth=None, view=state.view.for_another_shape())
    if is_another and state.pinned:
        state = replace(state, pinned=_pinned_for_another_input(state.pinned))
    return Change(state.with_spec(spec), " ".join([*notes, note]).strip())


def with_fix(state: State, fix: Normalization) -> State:
    """Adopt a fix, and note an epsilon that it has raised only for the sake of its prescale."""
    own = state.settings.normalization.eps
    if fix.prescale and fix.eps != own:
        state = replace(state, eps_of_prescale=(own, fix.eps))
    return state.with_settings(normalization=fix)


def _without_prescale(state: State) -> Change:
    settings = state.settings.normalization
    own, raised = state.eps_of_prescale or (settings.eps, settings.eps)
    state = replace(state, eps_of_prescale=None)
    if not settings.prescale:
        return Change(state)
    eps = own if settings.eps == raised else settings.eps
    restored = f", and epsilon is {number(eps)} again" if eps != settings.eps else ""
    note = f"The prescale was chosen for the last input, so it is off now{restored}."
    return Change(state.tuned("normalization", prescale=0, eps=eps), note)


def _pinned_for_another_input(pinned: Settings) -> Settings:
    """Drop what pinned settings say about the size of one input's values."""
    return replace(
        pinned,
        normalization=replace(pinned.normalization, prescale=0),
        superpixels=replace(pinned.superpixels, channels="auto", value_range=None),
    )


def with_preset(state: State, preset: Preset, layout: Layout) -> State:
    """Adopt a preset. A preset for weights also shows them as patches."""
    if isinstance(preset.settings, Normalization):
        patches = OPERATORS[preset.settings.operator].is_for_weights and not layout.is_picture
        state = state if patches == state.view.patches else state.viewed(patches=patches, zoom=None)
    return state.with_spec(choices.with_preset(state.spec, preset, layout))
