"""The command superpixels."""

import argparse
import contextlib
import logging
import sys
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import CancelledError, Executor
from pathlib import Path

import normscope as ns
from normscope.loading.sources import Source
from normscope.superpixels.batch import Outcome, images_in
from normscope_app.cli import flags

SOME_FAILED = 1
_PUBLISHED_FLAGS = {"side": ("-n", "--nPixels_on_side"), "color_std": ("--i_std",)}


def add_superpixels(parser: argparse.ArgumentParser) -> None:
    """Write labels, borders and mean colours for an image, or for each in a folder."""
    where = parser.add_mutually_exclusive_group(required=True)
    where.add_argument("path", metavar="FILE_OR_FOLDER", nargs="?")
    where.add_argument("-d", "--image_direc", metavar="FOLDER", help="the same, as BASS spells it")
    add = parser.add_argument
    add("-o", "--output", type=Path, default="superpixels", metavar="FOLDER", help="where to write")
    add("--format", choices=("npy", "png", "csv"), default="npy", help="of the labels")
    add("--size", "--im_size", type=int, default=0, metavar="S", help="first resize to S x S")
    add("--force", action="store_true", help="replace files that normscope did not write")
    add("--cluster", metavar="ADDRESS", help="run on the Dask scheduler at this address")
    flags.add_starting_point(parser)
    flags.add_common(parser, raw=False)
    flags.add_settings(parser, "priors", ns.Superpixels, _PUBLISHED_FLAGS)
    parser.set_defaults(run=_run)


def _run(arguments: argparse.Namespace) -> int:
    path = Source.at(arguments.path or arguments.image_direc).file
    paths = images_in(path) if path.is_dir() else [path]
    if not paths:
        raise ns.InputError(f"{path} holds no images")
    with _executor(arguments.cluster) as executor:
        outcomes = ns.segment_files(
            paths,
            arguments.output,
            _settings(arguments),
            labels=arguments.format,
            size=arguments.size,
            name=arguments.tensor,
            executor=executor,
            backend=arguments.backend,
            max_values=arguments.max_values,
            force=arguments.force,
        )
        if path.is_dir():
            return _follow(outcomes, len(paths), arguments.output)
        (outcome,) = outcomes
    if outcome.error:
        raise ns.InputError(outcome.error)
    if outcome.note:
        print(outcome.note, file=sys.stderr)
    print(f"{outcome.count} superpixels in {arguments.output}")
    return 0


def _settings(arguments: argparse.Namespace) -> ns.Superpixels:
    preset, stored = flags.preset_of(arguments, ns.Superpixels), flags.settings_file(arguments)
    start = preset.settings if preset else stored.superpixels if stored else ns.Superpixels()
    if "side" in arguments and "count" not in arguments:
        arguments.count = None
    settings: ns.Superpixels = flags.with_flags(start, arguments)
    return settings


@contextlib.contextmanager
def _executor(address: str | None) -> Iterator[Executor | None]:
    if address is None:
        yield None
        return
    try:
        from distributed import Client

        client = Client(address, set_as_default=False)
    except ModuleNotFoundError:
        raise ns.SettingsError('cluster: it needs Dask; pip install ".[cluster]"') from None
    except (OSError, ValueError) as error:
        raise ns.SettingsError(f"cluster: cannot reach {address}: {error}") from None
    with _without_logging(), client:
        try:
            yield client.get_executor(pure=False)
        except Exception as error:
            if client.status == "running" and not isinstance(error, CancelledError):
                raise
            raise ns.SettingsError(
                f"cluster: lost the scheduler at {address}; a rerun goes on from what is finished"
            ) from None


@contextlib.contextmanager
def _without_logging() -> Iterator[None]:
    """Dask logs a traceback for each attempt to reconnect."""
    logging.disable()
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)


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
