"""The command without a name, which opens the window."""

import argparse
import os
import sys
from pathlib import Path

from normscope import SettingsError
from normscope.files.overwriting import check_outputs, note_inputs
from normscope.loading.sources import Source
from normscope.preset_table import preset_row
from normscope.warmup import gc_frozen
from normscope_app.cli import flags
from normscope_app.state.labs import LAB_NAMES
from normscope_app.state.lessons import find_lesson
from normscope_app.state.start import Start


def add_window(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "file",
        metavar="FILE",
        nargs="?",
        help="an image, a scan, a tensor, a model, a session or sample:NAME",
    )
    add("--lab", choices=LAB_NAMES, help="the lab to start in")
    add("--lesson", metavar="NAME", help="a lesson's name or file; `normscope lessons` lists them")
    add("--present", action="store_true", help="fill the screen, and show a lesson as slides")
    add("--theme", choices=("system", "light", "dark"), help="the colours; by default as last time")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--screenshot", type=Path, metavar="OUT.png", help="save the window and exit")
    add(
        "--slides",
        type=Path,
        metavar="OUT.pdf",
        help="save a page for each step of the lesson, and exit",
    )
    flags.add_starting_point(parser)
    flags.add_common(parser)
    parser.set_defaults(run=_run)


def start_of(arguments: argparse.Namespace) -> Start:
    """Return what the command line asks for. Mistakes are found here, before a window opens."""
    file = arguments.file or Start.source.path
    source = Source.at(file, arguments.tensor, arguments.shape, arguments.dtype)
    lesson = file if source.suffix == ".toml" else arguments.lesson
    return Start(
        source=source,
        preset=preset_row(arguments.preset) if arguments.preset else None,
        settings=flags.settings_file(arguments),
        lesson=find_lesson(lesson) if lesson else None,
        lab=arguments.lab,
        backend=arguments.backend,
    )


def _run(arguments: argparse.Namespace) -> int:
    start = start_of(arguments)
    note_inputs([] if start.source.is_sample else [start.source.file])
    output = arguments.screenshot or arguments.slides
    if arguments.slides and not start.lesson:
        raise SettingsError("--slides needs a lesson; name one with --lesson")
    if arguments.slides and arguments.slides.suffix.lower() != ".pdf":
        raise SettingsError(f"cannot write {arguments.slides.name}: end the name in .pdf")
    check_outputs(each for each in [output] if each)
    _choose_platform(is_screenshot=output is not None)
    try:
        with gc_frozen():
            from normscope_app.gui.launch import launch, write_slides
    except ImportError as error:
        raise SettingsError(
            f"Qt cannot be loaded ({error}); the README lists what it needs"
        ) from None
    if start.lesson and arguments.slides:
        write_slides(start.lesson, arguments.theme, arguments.max_values, arguments.slides)
        return 0
    options = arguments.theme, arguments.max_values, arguments.screenshot, arguments.present
    return launch(start, *options)


def _choose_platform(is_screenshot: bool) -> None:
    """Choose Qt's off-screen platform for a screenshot, or refuse to start, if there is no screen.

    Without a screen Qt would abort the process.
    """
    told = any(os.environ.get(name) for name in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"))
    if sys.platform == "linux" and not told:
        if not is_screenshot:
            raise SettingsError(
                "there is no screen; use --screenshot, or a command that needs no window"
            )
        os.environ["QT_QPA_PLATFORM"] = "offscreen"
