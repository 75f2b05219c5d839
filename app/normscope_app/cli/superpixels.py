"""The command superpixels."""

import argparse
import glob
import os
import sys
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Executor
from pathlib import Path
from typing import Any, get_args

import normscope as ns
from normscope.loading.sources import Source
from normscope.superpixels.folders.batch import LabelFormat, Outcome
from normscope.superpixels.folders.listing import images_in
from normscope.superpixels.guides.guide import load_guide
from normscope.superpixels.methods.run import checked
from normscope_app.cli import flags
from normscope_app.cli.cluster import executor_at

SOME_FAILED = 1
_PUBLISHED_FLAGS = {"side": ("-n", "--nPixels_on_side"), "color_std": ("--i_std",)}


def add_superpixels(parser: argparse.ArgumentParser) -> None:
    """Write labels, borders and mean colours for an image or a volume, or for a folder of them."""
    where = parser.add_mutually_exclusive_group(required=True)
    about = "images, folders of them, or a pattern such as *.png"
    where.add_argument("paths", metavar="FILE_OR_FOLDER", nargs="*", default=[], help=about)
    where.add_argument("-d", "--image_direc", metavar="FOLDER", help="a folder, in BASS's spelling")
    add = parser.add_argument
    add("-o", "--output", type=Path, default="superpixels", metavar="FOLDER", help="where to write")
    about = "the labels' format; tif, geojson and nii keep the place of a map or a scan"
    add("--format", choices=get_args(LabelFormat), default="npy", help=about)
    add("--size", "--im_size", type=int, default=0, metavar="S", help="first resize to S x S")
    add("--start-label", type=int, choices=(0, 1), default=0, help="1 has 0 for outside the mask")
    add("--graph", action="store_true", help="also write the edges and each superpixel's means")
    add_folder_flags(parser)
    parser.set_defaults(run=_run)


def add_folder_flags(parser: argparse.ArgumentParser, without: tuple[str, ...] = ()) -> None:
    """Add the flags that the commands `superpixels` and `evaluate` share."""
    add = parser.add_argument
    add("--recursive", action="store_true", help="enter the folders within")
    add("--force", action="store_true", help="replace others' files, or another image's results")
    add("--cluster", metavar="ADDRESS", help="run on the Dask scheduler at this address")
    flags.add_guide(parser)
    flags.add_starting_point(parser)
    flags.add_common(parser, raw=False)
    flags.add_settings(parser, "priors", ns.Superpixels, _PUBLISHED_FLAGS, without)
    flags.add_selection(parser, "FILE|FOLDER")


def _run(arguments: argparse.Namespace) -> int:
    words = arguments.paths or [arguments.image_direc]
    given = [path for word in words for path in _paths_of(word)]
    skipped = [arguments.output, Path(arguments.mask or arguments.output)]
    paths = [image for path in given for image in _images_at(path, arguments.recursive, skipped)]
    with executor_at(arguments.cluster) as executor:
        outcomes = ns.segment_files(
            given,
            arguments.output,
            settings_of_flags(arguments),
            labels=arguments.format,
            size=arguments.size,
            force=arguments.force,
            start_label=arguments.start_label,
            graph=arguments.graph,
            lazy=True,
            **folder_options(arguments, executor),
        )
        if paths != given[:1]:
            return _follow(outcomes, len(paths), arguments.output)
        (outcome,) = outcomes
    if outcome.error:
        raise ns.InputError(outcome.error)
    if outcome.note:
        print(outcome.note, file=sys.stderr)
    print(f"{outcome.count} superpixels in {arguments.output}")
    return 0


def _paths_of(word: str) -> list[Path]:
    """Return the path that a word names, or those that it matches: Windows expands no pattern."""
    path = Source.at(word).file
    if os.path.lexists(path) or not any(wildcard in word for wildcard in "*?"):
        return [path]
    found = glob.glob(word.replace("[", "[[]"))  # noqa: PTH207 (Path.glob takes no absolute pattern)
    if not found:
        raise ns.InputError(f"no file matches {word}")
    return [Path(each).absolute() for each in sorted(found)]


def _images_at(path: Path, recursive: bool, skipped: list[Path]) -> list[Path]:
    images = images_in(path, recursive, skipped) if path.is_dir() else [path]
    if not images:
        raise ns.InputError(f"{path} holds no images")
    return images


def folder_options(arguments: argparse.Namespace, executor: Executor | None) -> dict[str, Any]:
    """Return the keyword arguments that the library's functions on folders share."""
    given = {name: getattr(arguments, name) for name in ("backend", "recursive", "max_values")}
    given["guide"] = _guide_of(arguments)
    return flags.selection_of(arguments) | given | {"name": arguments.tensor, "executor": executor}


def settings_of_flags(arguments: argparse.Namespace) -> ns.Superpixels:
    preset = flags.preset_of(arguments, ns.Superpixels)
    stored = flags.settings_file(arguments)
    start = preset.settings if preset else stored.superpixels if stored else None
    start = start or checked(None, "cpu", _guide_of(arguments))
    if "side" in arguments and "count" not in arguments:
        arguments.count = None
    settings: ns.Superpixels = flags.with_flags(start, arguments)
    return settings


def _guide_of(arguments: argparse.Namespace) -> ns.Guide | None:
    source = getattr(arguments, "guide", None)
    return source and load_guide(source.file)


def _follow(outcomes: Iterator[Outcome], total: int, folder: Path) -> int:
    from rich.console import Console
    from rich.progress import track

    tally: Counter[str] = Counter()
    if (console := Console(stderr=True)).is_terminal:
        outcomes = iter(track(outcomes, "Superpixels", total, console=console))
    for outcome in outcomes:
        tally["failed" if outcome.error else "skipped" if outcome.skipped else "written"] += 1
        if outcome.error or outcome.note:
            print(outcome.error or outcome.note, file=sys.stderr)
    print(", ".join(f"{tally[k]} {k}" for k in ("written", "skipped", "failed")), f"in {folder}")
    return SOME_FAILED if tally["failed"] else 0
