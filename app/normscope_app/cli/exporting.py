"""The command export."""

import argparse
import sys
from pathlib import Path

from normscope import InputError, files
from normscope.files.overwriting import note_inputs
from normscope.superpixels.labelling.export import FORMATS, export_steps
from normscope.superpixels.scoring.evaluation import run_with_progress
from normscope_app.cli.superpixels import SOME_FAILED
from normscope_app.state.labelling import classes_of, labelled_images
from normscope_app.state.state import State


def add_export(parser: argparse.ArgumentParser) -> None:
    """Write the labels that were painted in a session as masks, COCO and GeoJSON."""
    add = parser.add_argument
    add("session", metavar="SESSION.json", type=Path, help="saved by File > Save session")
    add("-o", "--output", type=Path, default="labels", metavar="FOLDER", help="where to write")
    only = "write only this, and not all three; may be repeated"
    add("--format", choices=FORMATS, action="append", help=only)
    add("--force", action="store_true", help="replace files that normscope did not write")
    limit = "refuse larger images"
    add("--max-values", type=int, default=files.MAX_VALUES, metavar="N", help=limit)
    parser.set_defaults(run=_run)


def _run(arguments: argparse.Namespace) -> int:
    from normscope_app.state import documents  # cattrs is slow to import.

    if not isinstance(state := documents.load(arguments.session), State):
        raise InputError(f"{arguments.session} holds only settings; labels are in a session")
    note_inputs(map(Path, state.files))
    steps = export_steps(
        labelled_images(state, arguments.max_values),
        list(classes_of(state).values()),
        arguments.output,
        arguments.format or FORMATS,
        arguments.force,
    )
    exported = run_with_progress("Exporting", steps)
    for failure in exported.failures:
        print(failure, file=sys.stderr)
    print(exported.summary(arguments.output))
    return SOME_FAILED if exported.failures else 0
