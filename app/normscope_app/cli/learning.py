"""The command learn."""

import argparse
import sys
from pathlib import Path

import normscope as ns
from normscope.files.overwriting import check_outputs, note_inputs
from normscope.settings import settings_of
from normscope.superpixels.guides.guide import check_name
from normscope.superpixels.learning.learn import Learning
from normscope.superpixels.scoring.evaluation import open_data_set
from normscope.superpixels.scoring.scores import Matching
from normscope_app.cli import flags
from normscope_app.cli.superpixels import SOME_FAILED, settings_of_flags

_OF_NO_USE = "method", "halving", "color_std", "beta", "alpha", "tiling", "rounds"


def add_learn(parser: argparse.ArgumentParser) -> None:
    """Fit a guide for superpixels to a folder of images with ground truth, in about a minute."""
    flags.add_data_set(parser, needs_truth=True)
    add = parser.add_argument
    written = "the file to write, which --guide then takes"
    add("-o", "--output", type=Path, default="guide.npz", metavar="GUIDE.npz", help=written)
    add("--ignore", type=int, help=settings_of(Matching)["ignore"].help)
    add("--recursive", action="store_true", help="enter the folders within")
    flags.add_settings(parser, "learning", Learning)
    flags.add_starting_point(parser)
    flags.add_common(parser, raw=False, has_backend=False)
    flags.add_settings(parser, "priors", ns.Superpixels, without=_OF_NO_USE)
    flags.add_selection(parser, "FILE|FOLDER")
    parser.set_defaults(run=_run)


def _run(arguments: argparse.Namespace) -> int:
    learning = flags.with_flags(Learning(), arguments)
    reading = flags.selection_of(arguments) | {"name": arguments.tensor}
    reading |= {"recursive": arguments.recursive, "max_values": arguments.max_values}
    _check_output(
        arguments.output, open_data_set(arguments.images, arguments.truth, **reading).files
    )
    settings = settings_of_flags(arguments)
    options = vars(learning) | reading | {"ignore": arguments.ignore}
    guide = ns.learn(arguments.images, arguments.truth, settings, **options)
    guide.save(arguments.output)
    assert guide.trial is not None
    for failure in guide.trial.failures.values():
        print(failure, file=sys.stderr)
    print(f"{guide}\nSaved {arguments.output}.")
    return SOME_FAILED if guide.trial.failures else 0


def _check_output(path: Path, inputs: list[Path]) -> None:
    """Refuse a path that cannot be written now, and not after a minute of learning."""
    check_name(path)
    note_inputs(inputs)
    check_outputs([path])
    if not path.absolute().parent.is_dir():
        raise ns.InputError(f"cannot write {path}: its folder does not exist")
