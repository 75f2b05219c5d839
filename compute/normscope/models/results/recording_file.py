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
from normscope.files.entry import Contents, Entry, dtype_named, unreadable
from normscope.files.writers import replacing
from normscope.formats import Array
from normscope.models.facts.assessment import Assessment, Conditions
from normscope.models.facts.calls import Call
from normscope.models.facts.recording import (
    NO_TENSORS,
    Adjustability,
    Emulation,
    InputSummary,
    LayerConditions,
    LayerFigures,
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

FORMAT = "normscope-recording"
VERSION = 4
_Assessments = list[tuple[Conditions, Assessment]]
_Figures = list[tuple[LayerConditions, dict[str, LayerFigures]]]
_MANIFEST = "recording.json"
_LARGEST_MANIFEST = 1 << 26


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
        recording = _without_words(recording)
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        layers = [_write_layer(archive, layer, recording.has_tensors) for layer in recording.layers]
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
            "figures": _converter().unstructure(list(recording.figures.items()), _Figures),
        }
        manifest = json.dumps(
            {"format": FORMAT, "version": VERSION, **fields}, indent=1, default=np.generic.item
        )
        archive.writestr(zipfile.ZipInfo(_MANIFEST), manifest, zipfile.ZIP_DEFLATED)


def _without_words(recording: Recording) -> Recording:
    assessments = {key: each.without_words() for key, each in recording.assessments.items()}
    return replace(recording, inputs=replace(recording.inputs, excerpt=""), assessments=assessments)


@functools.cache
def _converter() -> Any:
    """Return the converter of plain facts. JSON has no infinity, so that is written as text."""
    import cattrs

    converter = cattrs.Converter()
    converter.register_unstructure_hook(float, lambda x: x if math.isfinite(x) else str(x))
    converter.register_unstructure_hook(Normalization, _settings_fields)
    converter.register_structure_hook(Normalization, lambda fields, cls: from_fields(cls, fields))
    return converter


def _write_array(archive: zipfile.ZipFile, name: str, array: Array) -> None:
    with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
        np.save(member, as_floats(array).reshape(array.shape))


def _settings_fields(settings: Normalization) -> dict[str, Any]:
    return vars(settings) | {"precision": vars(settings.precision)}


def _write_layer(
    archive: zipfile.ZipFile, layer: RecordedLayer, has_tensors: bool
) -> dict[str, Any]:
    parts = []
    for number, part in enumerate(layer.parts):
        fields: dict[str, Any] = {
            "settings": _settings_fields(part.settings),
            "dtype": part.inputs[0].dtype,
        }
        if has_tensors:
            fields["arrays"] = _write_call(archive, layer.name, number, part.read())
        else:  # Even a weight may have been computed from the input.
            fields["input_shapes"] = list(dict.fromkeys(each.shape for each in part.inputs))
            fields["shapes"] = {role: each.shape for role, each in part.parameters.items()}
        parts.append(fields)
    return vars(layer) | {"access": _converter().unstructure(layer.access), "parts": parts}


def _write_call(archive: zipfile.ZipFile, layer: str, part: int, call: Call) -> dict[str, str]:
    """Write a call's input and parameters, and return their names by role."""
    names = {}
    for role, array in {"input": call.x, **call.parameters}.items():
        name = array_name(layer, part, role)
        while f"{name}.npy" in archive.NameToInfo:
            name = f"_{name}"
        _write_array(archive, name, array)
        names[role] = name
    return names


def load_recording(path: Path, max_values: int) -> Recording:
    """Open a recording. The arrays are read when they are needed."""
    arrays = {
        name: replace(entry, read=partial(files.read, path, entry, max_values))
        for name, entry in files.contents(path).items()
    }
    with files.errors_naming(path):
        stored = _manifest(path)
        if stored["version"] < 3:
            return with_todays_guards(_recording(upgraded_manifest(stored), arrays), stored)
        recording = _recording(stored, arrays)
        _check_figures(recording)
        return recording


def _check_figures(recording: Recording) -> None:
    names = {layer.name for layer in recording.layers}
    is_whole = bool(recording.figures) and all(
        set(each) == names for each in recording.figures.values()
    )
    if not (recording.has_tensors or is_whole):
        raise InputError("it is damaged: it has neither the tensors nor the figures of its layers")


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
        is_quantized=_one_of(fields.get("is_quantized", False), False, True),
        layer_batches=structure(fields.get("layer_batches"), int | None),
        effects={_emulation(each): float(each["effect"]) for each in fields["effects"]},
        assessments=dict(structure(fields["assessments"], _Assessments)),
        tensors={str(name): arrays[name] for name in fields["tensors"]},
        has_tensors=_one_of(fields.get("has_tensors", True), False, True),
        figures=dict(structure(fields.get("figures", []), _Figures)),
    )


def _emulation(fields: dict[str, Any]) -> Emulation:
    precision = Precision.of(fields["precision"])
    flushes = fields.get("flushes", False)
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
    settings = from_fields(Normalization, fields["settings"])
    dtype = fields["dtype"]
    if names := fields.get("arrays"):
        parameters = {role: arrays[names[role]] for role in PARAMETERS if role in names}
        return StoredCalls(settings, [_as_type(arrays[names["input"]], dtype)], parameters)

    def absent(shape: list[int]) -> Entry:
        why = f"{NO_TENSORS}; scan the model itself"
        return unreadable(tuple(map(int, shape)), str(dtype), why)

    first, *others = map(absent, fields["input_shapes"])
    parameters = {str(role): absent(shape) for role, shape in fields["shapes"].items()}
    return StoredCalls(settings, [first, *others], parameters)


def _as_type(entry: Entry, name: str) -> Entry:
    """Return an entry that reads its values in the named type.

    An .npy file cannot say bfloat16, but `native` must mean what it meant.
    """
    dtype = dtype_named(_one_of(name, "float64", "float32", "float16", "bfloat16"))
    return Entry(entry.shape, name, lambda: entry.read().astype(dtype, copy=False))
