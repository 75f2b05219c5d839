"""Running a decoder in another process, because one damaged byte can crash or hang it.

The process is started on first use and kept. `multiprocessing` would import the caller's main
script again, and cannot be used in a Dask worker.
"""

import atexit
import contextlib
import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from normscope.errors import InputError
from normscope.running.cancelling import check_cancelled

T = TypeVar("T")

PATIENCE = 30.0
"""The seconds after which a decoder is taken to hang, plus one for each megabyte of the file."""


class _DecoderProcess:
    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()

    def call(self, request: tuple[Any, ...], seconds: float) -> Any:
        with self._lock:
            if self._process is None or self._process.poll() is not None:
                self._process = _start()
            try:
                return _answer(self._process, request, seconds)
            except BaseException:
                self.stop()
                raise

    def stop(self) -> None:
        process = self._process
        self._process = None
        if process:
            with contextlib.suppress(OSError), process:
                process.kill()


def _forget_process() -> None:
    global _decoder
    _decoder = _DecoderProcess()


_decoder = _DecoderProcess()
atexit.register(lambda: _decoder.stop())
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_process)


def isolated(decode: Callable[..., T], path: Path, *arguments: Any) -> T:
    """Run `decode(path, *arguments)` in a helper process.

    `decode` must be a module-level function.
    """
    seconds = PATIENCE + path.stat().st_size / 1e6
    result, error = _decoder.call((decode, path.absolute(), *arguments), seconds)
    if error:
        raise error
    return result


def _start() -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,  # Ctrl-C is for the caller to handle.
    )


def _answer(process: Any, request: tuple[Any, ...], seconds: float) -> Any:
    answers: list[Any] = []

    def ask() -> None:
        with contextlib.suppress(Exception):
            pickle.dump(request, process.stdin)
            process.stdin.flush()
            answers.append(pickle.load(process.stdout))

    asking = threading.Thread(target=ask, daemon=True)
    deadline = time.monotonic() + seconds
    asking.start()
    while asking.is_alive():
        check_cancelled()
        if time.monotonic() > deadline:
            raise InputError(f"it may be damaged: its decoder gave no answer in {seconds:.0f} s")
        asking.join(0.05)
    if not answers:
        raise InputError("it is damaged: its decoder crashed")
    return answers[0]


def _serve() -> None:
    with os.fdopen(os.dup(1), "wb") as answers, contextlib.suppress(EOFError):
        os.dup2(2, 1)  # What a library prints must not mix with the answers.
        while True:
            decode, *arguments = pickle.load(sys.stdin.buffer)
            pickle.dump(_outcome(decode, arguments), answers, pickle.HIGHEST_PROTOCOL)
            answers.flush()


def _outcome(decode: Callable[..., Any], arguments: list[Any]) -> tuple[Any, Exception | None]:
    try:
        return decode(*arguments), None
    except Exception as error:
        return None, error


if __name__ == "__main__":
    _serve()
