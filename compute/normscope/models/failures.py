"""One clear line for whatever a model or its framework raises."""

import contextlib
from collections.abc import Iterator

from normscope.cancelling import CancelledError
from normscope.errors import InputError, SettingsError

_EXTRAS = {"torch": "models", "transformers": "models", "onnx": "files", "onnxruntime": "files"}
_LONGEST = 300


@contextlib.contextmanager
def failing_as(what: str) -> Iterator[None]:
    """Turn any error in the block into an `InputError` that starts with `what`, as in "cannot load
    gpt2".
    """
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
    return f"{kind}: {words[:_LONGEST]}{'…' * (len(words) > _LONGEST)}" if words else kind
