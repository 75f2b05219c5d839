"""The command without a name, which opens the window."""

import argparse
from pathlib import Path

from normscope_app.commands import flags
from normscope_app.state import LABS


def add_window(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", nargs="?", help="an image, a tensor, a session or sample:NAME")
    add("--lab", choices=LABS, help="the lab to start in")
    add("--lesson", metavar="NAME", help="a lesson's name or file; `normscope lessons` lists them")
    add("--theme", choices=("system", "light", "dark"), default="system")
    add("--screenshot", type=Path, metavar="OUT.png", help="save the window and exit")
    flags.add_starting_point(parser)
    flags.add_common(parser)
    parser.set_defaults(run=_run)


def _run(arguments: argparse.Namespace) -> int:
    from normscope_app.launch import launch

    return launch(arguments)
