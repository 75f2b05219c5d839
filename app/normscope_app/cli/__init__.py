"""The `normscope` command. Only the window imports Qt.

Each `add_*` declares the flags of a command, and sets `run`.
"""

import argparse
import io
import sys
from collections.abc import Sequence

import normscope
from normscope_app.cli import listings, normalization, superpixels, window
from normscope_app.cli.parser import Parser

COMMANDS = {
    "normalize": normalization.add_normalize,
    "diagnose": normalization.add_diagnose,
    "explain": normalization.add_explain,
    "superpixels": superpixels.add_superpixels,
    "backends": listings.add_backends,
    "presets": listings.add_presets,
    "lessons": listings.add_lessons,
}
MISTAKE, INTERRUPTED = 2, 130


def parser_for(command: str | None) -> Parser:
    """The parser of a command, or of the window."""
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
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        arguments = parser_for(command).parse(words)
        if getattr(arguments, "threads", None) is not None:
            normscope.set_threads(arguments.threads)
        return int(arguments.run(arguments) or 0)
    except (normscope.InputError, normscope.SettingsError, MemoryError) as error:
        print(f"normscope: {' '.join(str(error).splitlines()) or 'out of memory'}", file=sys.stderr)
        return MISTAKE
    except KeyboardInterrupt:
        return INTERRUPTED
