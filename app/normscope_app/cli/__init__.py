"""The `normscope` command. Only the window imports Qt.

Each `add_*` declares the flags of a command, and sets `run`.
"""

import argparse
import errno
import io
import logging
import os
import sys
import threading
import time
from collections.abc import Sequence
from typing import NoReturn

import normscope
from normscope.files.overwriting import protecting
from normscope_app.cli import (
    evaluation,
    exporting,
    grading,
    learning,
    listings,
    models,
    normalization,
    superpixels,
    window,
)
from normscope_app.cli.parser import Parser

COMMANDS = {
    "normalize": normalization.add_normalize,
    "diagnose": normalization.add_diagnose,
    "explain": normalization.add_explain,
    "scan": models.add_scan,
    "superpixels": superpixels.add_superpixels,
    "evaluate": evaluation.add_evaluate,
    "learn": learning.add_learn,
    "export": exporting.add_export,
    "grade": grading.add_grade,
    "backends": listings.add_backends,
    "presets": listings.add_presets,
    "lessons": listings.add_lessons,
}
MISTAKE = 2
INTERRUPTED = 130
PIPE_CLOSED = 141
_GRACE = 0.4
"""The seconds that threads get after Ctrl-C to remove what they were writing."""


def parser_for(command: str | None) -> Parser:
    """Return the parser of a command, or of the window."""
    if command:
        parser = Parser(prog=f"normscope {command}", description=COMMANDS[command].__doc__)
        COMMANDS[command](parser)
        return parser
    listed = "\n".join(f"  {name:<12} {add.__doc__}" for name, add in COMMANDS.items())
    parser = Parser(
        prog="normscope",
        description="See what normalization does to your data, and where it breaks.",
        epilog=f"commands that need no window, each with its own --help:\n{listed}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=normscope.__version__)
    window.add_window(parser)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command line and return its exit status."""
    words = list(sys.argv[1:] if argv is None else argv)
    command = words.pop(0) if words and words[0] in COMMANDS else None
    _prepare_streams()
    try:
        return _run(command, words)
    except (normscope.InputError, normscope.SettingsError, MemoryError, OSError) as error:
        if _is_closed_pipe(error):
            return PIPE_CLOSED
        print(f"normscope: {' '.join(str(error).splitlines()) or 'out of memory'}", file=sys.stderr)
        return MISTAKE
    except KeyboardInterrupt:
        return INTERRUPTED


def _prepare_streams() -> None:
    """Let no character stop the output. On Windows, a pipe or a file gets UTF-8 as elsewhere."""
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            has_old_encoding = sys.platform == "win32" and "PYTHONIOENCODING" not in os.environ
            encoding = "utf-8" if has_old_encoding and not stream.isatty() else None
            stream.reconfigure(encoding=encoding, errors="backslashreplace")


def _is_closed_pipe(error: Exception) -> bool:
    """Return whether the reader of the output has gone. Windows calls that an invalid argument."""
    is_invalid = isinstance(error, OSError) and error.errno == errno.EINVAL and not error.filename
    return isinstance(error, BrokenPipeError) or (is_invalid and sys.platform == "win32")


def _run(command: str | None, words: list[str]) -> int:
    try:
        arguments = parser_for(command).parse(words)
        if getattr(arguments, "threads", None) is not None:
            normscope.set_threads(arguments.threads)
        with protecting([]):
            return int(arguments.run(arguments) or 0)
    finally:
        print(end="", flush=True)


def run() -> NoReturn:
    """Run the process's command line, and exit with its status."""
    logging.getLogger("tifffile").disabled = True  # A damaged file gets one line, and that is ours.
    status = main()
    if status == INTERRUPTED:  # Python would wait for a thread that is decoding or compiling.
        deadline = time.monotonic() + _GRACE
        for thread in set(threading.enumerate()) - {threading.current_thread()}:
            thread.join(max(0, deadline - time.monotonic()))
        os._exit(status)
    if status in (MISTAKE, PIPE_CLOSED):  # What could not be written would be tried again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    sys.exit(status)
