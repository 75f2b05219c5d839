"""One layer of a network, with its real input and parameters, in the lab that shows one array."""

from dataclasses import replace
from typing import Any

from normscope.arrays import as_floats
from normscope.files.writers import encoded_together
from normscope.loading.choices import with_usual_reading
from normscope.loading.spec import Parameters, Preprocessing
from normscope.models.facts.calls import Call
from normscope_app.jobs.scratch import ScratchFiles
from normscope_app.state.labs import lab_using
from normscope_app.state.state import State


def showing_layer(state: State, call: Call, name: str, scratch: ScratchFiles) -> State:
    """Return the state that shows one call of a layer. Its arrays go to a scratch file."""
    arrays = {"input": call.x, **call.parameters}
    floats = {role: as_floats(x).reshape(x.shape) for role, x in arrays.items()}
    file = scratch.keep(f"{name.strip('/') or 'layer'}.npz", encoded_together(floats))
    given: dict[str, Any] = {role: replace(file, name=role) for role in call.parameters}
    shown = replace(
        state.leaving_data_set,
        source=replace(file, name="input"),
        edits=(),
        parameters=Parameters(**given),
        lab=lab_using("layer"),
        device_output=None,
        truth=None,
        mask=None,
        pinned=None,
        view=replace(state.view.for_another_shape(), patches=False),
    )
    shown = shown.with_spec(with_usual_reading(shown.spec))
    return shown.with_settings(normalization=call.settings, preprocessing=Preprocessing())
