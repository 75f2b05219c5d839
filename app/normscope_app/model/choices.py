"""How the view and the rest of a state follow a newly chosen input or preset."""

from dataclasses import replace
from typing import NamedTuple

from normscope import Normalization
from normscope.loading import choices
from normscope.loading.inputs import Inputs
from normscope.loading.sources import Source
from normscope.normalization.layouts import Layout
from normscope.normalization.operators import OPERATORS
from normscope.preset_table import Preset
from normscope_app.model.state import State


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

    Ground truth is that of one image, whatever the shape.
    """
    spec, note = choices.with_input(state.spec, source, inputs, before)
    tensor = inputs.input(source)
    if by_column and tensor.headings and tensor.stored.ndim == 2 and source != state.source:
        spec = spec.tuned("normalization", axes=(0,), groups=1)
        note = f"The table has headings, so each column is normalized on its own. {note}".strip()
    if source != state.source:
        state = replace(state, truth=None)
    if before is None or before.shape != tensor.layout.shape:
        state = replace(state, device_output=None, truth=None, view=state.view.for_another_shape())
    return Change(state.with_spec(spec), note)


def with_preset(state: State, preset: Preset, layout: Layout) -> State:
    """Adopt a preset. A preset for weights also shows them as patches."""
    if isinstance(preset.settings, Normalization):
        patches = OPERATORS[preset.settings.operator].is_for_weights and not layout.is_picture
        state = state if patches == state.view.patches else state.viewed(patches=patches, zoom=None)
    return state.with_spec(choices.with_preset(state.spec, preset, layout))
