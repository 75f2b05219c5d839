"""One layer of a network, with its real input and parameters, in the lab that shows one array."""

import hashlib
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from normscope import files
from normscope.arrays import as_floats
from normscope.files.writers import encoded_together, write_bytes
from normscope.loading.sources import Source
from normscope.loading.spec import Parameters, Preprocessing
from normscope.models.calls import Call
from normscope_app.model.labs import lab_using
from normscope_app.model.state import State


def showing_layer(state: State, call: Call, name: str, folder: Path) -> State:
    """Its arrays are kept in `folder`, for sessions to refer to."""
    file = _kept(call, folder, name)
    given: dict[str, Any] = {role: replace(file, name=role) for role in call.parameters}
    shown = replace(
        state,
        source=replace(file, name="input"),
        parameters=Parameters(**given),
        lab=lab_using("layer"),
        device_output=None,
        truth=None,
        mask=None,
        pinned=None,
        view=replace(state.view.for_another_shape(), patches=False),
    )
    return shown.with_settings(normalization=call.settings, feed=Preprocessing())


def _kept(call: Call, folder: Path, name: str) -> Source:
    given = {"input": call.x, **call.parameters}
    arrays: dict[str, Any] = {role: as_floats(x).reshape(x.shape) for role, x in given.items()}
    digest = hashlib.sha256()
    for role, array in arrays.items():
        digest.update(f"{role}{array.shape}".encode() + array.tobytes())
    stem = re.sub(r"[^\w.-]+", ".", name).strip(".")[-100:] or "layer"
    path = folder / "layers" / digest.hexdigest()[:12] / f"{stem}.npz"
    if not path.exists():
        with files.errors_naming(path.parent):
            path.parent.mkdir(parents=True, exist_ok=True)
        write_bytes(path, encoded_together(arrays))
    return Source.at(path)
