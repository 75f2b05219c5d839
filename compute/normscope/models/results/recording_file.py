"""A recording as a file: an .npz of its arrays, with one member of JSON that describes them."""

import functools
import json
import math
import re
import zipfile
from dataclasses import replace
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from normscope import files
from normscope.arrays import as_floats
from normscope.errors import InputError
from normscope.files.entry import Contents, Entry, dtype_named
from normscope.files.writers import replacing
from normscope.formats import Array
from normscope.models.facts.assessment import Assessment, Conditions
from normscope.models.facts.recording import (
    Adjustability,
    Emulation,
    InputSummary,
    RecordedLayer,
    Recording,
    StoredCalls,
    Unrecognised,
)
from normscope.models.results.old_recordings import upgraded_manifest, with_todays_guards
from normscope.normalization.precision import Precision
from normscope.normalization.problem import PARAMETERS
from normscope.normalization.settings import Normalization
from normscope.settings import from_fields

FORMAT, VERSION = "normscope-recording", 3
_Assessments = list[tuple[Conditions, Assessment]]
_MANIFEST, _LARGEST_MANIFEST = "recording.json", 1 << 26


def is_recording(path: Path) -> bool:
    """Return whether a file is a recording, whatever its name is."""
    try:
        with zipfile.ZipFile(path) as archive:
            return _MANIFEST in archive.namelist()
    except (OSError, zipfile.BadZipFile, ValueError, NotImplementedError):
        return False


def array_name(layer: str, part: int, role: str) -> str:
    """Return the name in the file of "input" or a parameter.

    Any reader of .npz files can open it.
    """
    return f"{layer.strip('/') or 'model'}{f'#{part + 1}' if part else ''}/{role}"


def save_recording(path: Path, recording: Recording, keep_text: bool) -> None:
    """Write a recording. It names no folder, and holds the user's words only with `keep_text`."""
    if not (keep_text or recording.is_made_up):
        recording = replace(recording, inputs=replace(recording.inputs, excerpt=""))
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        layers = [_write_layer(archive, layer) for layer in recording.layers]
        effects = [
            key._asdict() | {"precision": vars(key.precision), "effect": repr(effect)}
            for key, effect in recording.effects.items()
        ]
        for name, entry in recording.tensors.items():
            _write_array(archive, name, entry.read())
        assessments = list(recording.assessments.items())
        fields = vars(recording) | {
            "inputs": vars(recording.inputs),
            "layers": layers,
            "unrecognised": {name: vars(why) for name, why in recording.unrecognised.items()},
            "effects": effects,
            "assessments": _converter().unstructure(assessments, _Assessments),
            "tensors": list(recording.tensors),
        }
        manifest = json.dumps({"format": FORMAT, "version": VERSION, **fields}, indent=1)
        archive.writestr(zipfile.ZipInfo(_MANIFEST), manifest, zipfile.ZIP_DEFLATED)


@functools.cache
def _converter() -> Any:
    """Return the converter of plain facts. JSON has no infinity, so that is written as text."""
    import cattrs

    converter = cattrs.Converter()
    converter.register_unstructure_hook(float, lambda x: x if math.isfinite(x) else repr(x))
    return converter


def _write_array(archive: zipfile.ZipFile, name: str, array: Array) -> None:
    with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
        np.save(member, as_floats(array).reshape(array.shape))


def _write_layer(archive: zipfile.ZipFile, layer: RecordedLayer) -> dict[str, Any]:
    parts = []
    for number, part in enumerate(layer.parts):
        call, names = part.read(), {}
        for role, array in {"input": call.x, **call.parameters}.items():
            name = array_name(layer.name, number, role)
            while f"{name}.npy" in archive.NameToInfo:
                name = f"_{name}"
            _write_array(archive, name, array)
            names[role] = name
        settings = vars(part.settings) | {"precision": vars(part.settings.precision)}
        parts.append({"settings": settings, "dtype": call.x.dtype.name, "arrays": names})
    return vars(layer) | {"access": _converter().unstructure(layer.access), "parts": parts}


def load_recording(path: Path, max_values: int) -> Recording:
    """Open a recording. The arrays are read when they are needed."""
    arrays = {
        name: replace(entry, read=partial(files.read, path, entry, max_values))
        for name, entry in files.contents(path).items()
    }
    with files.errors_naming(path):
        stored = _manifest(path)
        if stored["version"] == VERSION:
            return _recording(stored, arrays)
        return with_todays_guards(_recording(upgraded_manifest(stored), arrays), stored)


def _recording(fields: dict[str, Any], arrays: Contents) -> Recording:
    structure = _converter().structure
    return Recording(
        model=_without_folders(str(fields["model"])),
        framework=_one_of(fields["framework"], "pytorch", "onnx"),
        inputs=structure(fields["inputs"], InputSummary),
        is_made_up=_one_of(fields["is_made_up"], False, True),
        layers=[_layer(each, arrays) for each in fields["layers"]],
        unrecognised=structure(fields["unrecognised"], dict[str, Unrecognised]),
        metric=_one_of(fields["metric"], "kl", "rms", "share"),
        effects={_emulation(each): float(each["effect"]) for each in fields["effects"]},
        assessments=dict(structure(fields["assessments"], _Assessments)),
        tensors={str(name): arrays[name] for name in fields["tensors"]},
    )


def _emulation(fields: dict[str, Any]) -> Emulation:
    precision, flushes = Precision.of(fields["precision"]), fields.get("flushes", False)
    return Emulation(precision, fields["layer"], fields["fix"], flushes)


def _manifest(path: Path) -> dict[str, Any]:
    with zipfile.ZipFile(path) as archive:
        if archive.getinfo(_MANIFEST).file_size > _LARGEST_MANIFEST:
            raise InputError("its list of layers is too large")
        fields = json.loads(archive.read(_MANIFEST))
    if fields["format"] != FORMAT or fields["version"] not in range(1, VERSION + 1):
        raise InputError(
            f"it has version {fields['version']!r} of {fields['format']!r}, "
            f"and this normscope reads versions 1 to {VERSION} of {FORMAT}"
        )
    return fields


def _without_folders(model: str) -> str:
    """Return a model's name without any folders.

    Older recordings name a Hugging Face folder by its whole path.
    """
    is_hub_name = re.fullmatch(r"\w[\w.-]*/[\w.-]+", model)
    return model if is_hub_name else PureWindowsPath(model).name


def _one_of(value: Any, *choices: object) -> Any:
    return choices[choices.index(value)]


def _layer(fields: dict[str, Any], arrays: Contents) -> RecordedLayer:
    first, *others = (_part(each, arrays) for each in fields["parts"])
    return RecordedLayer(
        str(fields["name"]),
        tuple(map(str, fields["nodes"])),
        _converter().structure(fields["access"], Adjustability),
        [first, *others],
    )


def _part(fields: dict[str, Any], arrays: Contents) -> StoredCalls:
    names = fields["arrays"]
    return StoredCalls(
        from_fields(Normalization, fields["settings"]),
        [_as_type(arrays[names["input"]], fields["dtype"])],
        {role: arrays[names[role]] for role in PARAMETERS if role in names},
    )


def _as_type(entry: Entry, name: str) -> Entry:
    """Return an entry that reads its values in the named type.

    An .npy file cannot say bfloat16, but `native` must mean what it meant.
    """
    dtype = dtype_named(_one_of(name, "float64", "float32", "float16", "bfloat16"))
    return Entry(entry.shape, name, lambda: entry.read().astype(dtype, copy=False))
