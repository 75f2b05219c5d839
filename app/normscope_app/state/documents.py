"""Sessions, settings and handed-in work as versioned JSON."""

import json
import os
from pathlib import Path
from typing import Any, TypeVar, get_args

import cattrs
from cattrs.gen import make_dict_structure_fn, make_dict_unstructure_fn
from cattrs.literals import is_literal

from normscope import InputError, Normalization, SettingsError, Superpixels
from normscope.files import errors_naming
from normscope.files.overwriting import note_inputs
from normscope.files.writers import relative_path, write_text
from normscope.loading.sources import Source
from normscope.loading.spec import Preprocessing
from normscope.models.scan_settings import ScanSettings
from normscope.pictures.appearance import Appearance
from normscope.settings import PLAIN_TYPES, from_fields
from normscope.superpixels.images.selection import Selection
from normscope.training.settings import TrainingSettings
from normscope_app.state.exercises import HandIn
from normscope_app.state.labs import LAB_NAMES, LabName
from normscope_app.state.state import STORED_KEYS, Settings, State, View

VERSION = 1
SESSION = "normscope-session"
SETTINGS = "normscope-settings"
HAND_IN = "normscope-hand-in"
_HEAD = "format", "version"
_LARGEST = 1 << 28
_SETTINGS_CLASSES = (
    Normalization,
    Superpixels,
    Preprocessing,
    ScanSettings,
    Selection,
    TrainingSettings,
    Appearance,
)
T = TypeVar("T")


def _chosen(value: Any, choices: tuple[Any, ...]) -> Any:
    if value not in choices:
        raise SettingsError(f"{value!r} is not one of {', '.join(choices)}")
    return value


_converter = cattrs.Converter(forbid_extra_keys=True)
_converter.register_structure_hook_func(
    is_literal, lambda value, kind: _chosen(value, get_args(kind))
)
for _kind in PLAIN_TYPES:  # cattrs alone would make True of "false".
    _converter.register_structure_hook(_kind, lambda value, kind: PLAIN_TYPES[kind](value))
_converter.register_structure_hook(LabName, lambda value, _: _chosen(value, LAB_NAMES))
for _cls in _SETTINGS_CLASSES:
    _converter.register_structure_hook(_cls, lambda fields, cls: from_fields(cls, fields))
_view_of_fields = make_dict_structure_fn(View, _converter)


@_converter.register_structure_hook
def _view(fields: Any, _: type) -> View:
    """Read a view. Earlier releases also stored `touched`, a drag in progress, which is no work."""
    if isinstance(fields, dict):
        fields = {key: value for key, value in fields.items() if key != "touched"}
    return _view_of_fields(fields, View)


_renamed: Any = {name: cattrs.override(rename=key) for name, key in STORED_KEYS.items()}
_converter.register_structure_hook(
    Settings, make_dict_structure_fn(Settings, _converter, **_renamed)
)
_converter.register_unstructure_hook(
    Settings, make_dict_unstructure_fn(Settings, _converter, **_renamed)
)


def settings_text(settings: Settings) -> str:
    return _text(SETTINGS, settings)


def save_session(path: Path, state: State) -> None:
    """Write a session.

    Files are named relative to the session, so that both can move and no home folder shows.
    """
    folder = path.absolute().parent
    relative = {file: relative_path(Path(file), folder) for file in state.files}
    write_text(path, _text(SESSION, state.with_paths(relative)))


def session_text(state: State) -> str:
    """Return a session that names its files by their whole paths, for this computer alone."""
    return _text(SESSION, state)


def session_from(text: str) -> State:
    """Return the state that `session_text` has written."""
    fields = {key: value for key, value in json.loads(text).items() if key not in _HEAD}
    return _structured(fields, State)


def load(path: Path) -> State | Settings:
    """Read a session or a settings file, whichever the file is."""
    note_inputs([path])
    with errors_naming(path):
        fields = _parsed(path)
        kind = fields.pop("format", None)
        version = fields.pop("version", None)
        if kind == HAND_IN:
            raise InputError("it is a student's work, which `normscope grade` checks")
        if kind not in (SESSION, SETTINGS):
            raise InputError(f'its "format" is neither {SESSION} nor {SETTINGS}')
        _check_version(version)
        if kind == SETTINGS:
            return _structured(fields, Settings)
        state = _structured(fields, State)
        folder = path.absolute().parent
        return state.with_paths({file: _absolute(file, folder) for file in state.files})


def hand_in_text(work: HandIn) -> str:
    return _text(HAND_IN, work)


def hand_in_from(text: str) -> HandIn:
    """Return the work that `hand_in_text` has written."""
    return _hand_in(json.loads(text))


def load_hand_in(path: Path) -> HandIn:
    with errors_naming(path):
        return _hand_in(_parsed(path))


def _hand_in(fields: dict[str, Any]) -> HandIn:
    if fields.pop("format", None) != HAND_IN:
        raise InputError("it was not made by Lessons > Hand in your work")
    _check_version(fields.pop("version", None))
    return _structured(fields, HandIn)


def _check_version(version: object) -> None:
    if version != VERSION:
        raise InputError(f"it has version {version!r}, and this normscope reads {VERSION}")


def is_session(source: Source) -> bool:
    """Return whether a file that has opened is a session, and no settings file or array."""
    return source.is_document and _parsed(source.file).get("format") == SESSION


def _absolute(file: str, folder: Path) -> str:
    goes_up = ".." in Path(file).parts
    return os.path.normpath((folder.resolve() if goes_up else folder) / file)


def load_settings(path: Path) -> Settings:
    """Return the settings in either kind of file."""
    document = load(path)
    return document.settings if isinstance(document, State) else document


def view_with(view: View, fields: dict[str, Any]) -> View:
    """Return a view with some fields changed as someone wrote them."""
    return _structured(_converter.unstructure(view) | fields, View)


def _text(kind: str, value: object) -> str:
    fields = {"format": kind, "version": VERSION, **_converter.unstructure(value)}
    return json.dumps(fields, indent=2) + "\n"


def _parsed(path: Path) -> dict[str, Any]:
    if path.stat().st_size > _LARGEST:
        raise InputError("it is too large to be a session, a settings file or handed-in work")
    try:
        fields = json.loads(path.read_bytes())
    except json.JSONDecodeError as error:
        raise InputError(f"it is not valid JSON: {error}") from None
    return fields if isinstance(fields, dict) else {}


def _structured(fields: dict[str, Any], cls: type[T]) -> T:
    def describe(error: BaseException, kind: type | None) -> str:
        is_ours = isinstance(error, SettingsError)
        return str(error) if is_ours else cattrs.v.format_exception(error, kind)

    try:
        return _converter.structure(fields, cls)
    except cattrs.BaseValidationError as error:
        first = cattrs.transform_error(error, format_exception=describe)[0]
        raise InputError(first.replace("@ $.", "in ").removesuffix(" @ $")) from None
