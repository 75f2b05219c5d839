"""One clear line for whatever a model or its framework raises."""

import contextlib
from collections.abc import Iterator

from normscope.errors import InputError, SettingsError
from normscope.running.cancelling import CancelledError

_EXTRAS = {
    "torch": "models",
    "transformers": "models",
    "onnx": "files",
    "onnxruntime": "files",
    "soundfile": "files",
}
_LONGEST = 300


@contextlib.contextmanager
def failing_as(what: str) -> Iterator[None]:
    """Turn any error in the block into an `InputError` whose message starts with `what`."""
    try:
        yield
    except (InputError, SettingsError, CancelledError):
        raise
    except Exception as error:
        raise InputError(f"{what}: {_cause(error)}") from error


def _cause(error: Exception) -> str:
    if isinstance(error, ModuleNotFoundError) and (extra := _EXTRAS.get(error.name or "")):
        return f'it needs {error.name}; install normscope with pip install ".[{extra}]"'
    words = " ".join(str(error).split())
    kind = type(error).__name__
    return f"{kind}: {words[:_LONGEST]}{'…' if len(words) > _LONGEST else ''}" if words else kind
