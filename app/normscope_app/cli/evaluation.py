"""The command evaluate."""

import argparse
import sys
from concurrent.futures import Executor
from dataclasses import replace
from pathlib import Path
from typing import Any

import normscope as ns
from normscope.settings import settings_of, whole_numbers
from normscope.superpixels.scoring.evaluation import OUTPUTS, record_for
from normscope.superpixels.scoring.scores import Matching
from normscope.superpixels.scoring.tuning import GOALS, Tuning, check_goal
from normscope_app.cli import flags, reports
from normscope_app.cli.cluster import executor_at
from normscope_app.cli.superpixels import (
    SOME_FAILED,
    add_folder_flags,
    folder_options,
    settings_of_flags,
)
from normscope_app.state.state import Settings

_TUNED = "tuned.json"


def add_evaluate(parser: argparse.ArgumentParser) -> None:
    """Score superpixels on a folder of images against ground truth, and tune their priors."""
    flags.add_data_set(parser, needs_truth=False)
    add = parser.add_argument
    others = "another program's labels, to score as well; may be repeated"
    add("--labels", metavar="FOLDER", type=Path, action="append", default=[], help=others)
    counts = "score at each of these counts"
    add("--count", dest="counts", type=whole_numbers, default=(), metavar="300,600", help=counts)
    for name, declared in settings_of(Matching).items():
        add(f"--{name}", type=declared.kind, default=declared.default, help=declared.help)
    add("--tune", action="store_true", help="tune on half of the images, at the first count")
    add("--goal", choices=GOALS, default="boundary_recall", help="the score to tune for")
    add("--max-density", type=float, metavar="D", help="the limit on contour density in tuning")
    written = f"write {', '.join(OUTPUTS)} and any {_TUNED} here"
    add("-o", "--output", type=Path, metavar="FOLDER", help=written)
    add("--json", action="store_true", help="print the rows and the means as JSON")
    add_folder_flags(parser, without=("count",))
    parser.set_defaults(run=_run)


def _run(arguments: argparse.Namespace) -> int:
    """Score the given settings, and tune if asked.

    Tuned settings are not scored on all images, since half of those chose them.
    """
    folders = arguments.images, arguments.truth
    settings = settings_of_flags(arguments)
    if arguments.tune:
        check_goal(arguments.goal, arguments.max_density, arguments.truth is not None)
    if arguments.output:
        names = [*OUTPUTS, _TUNED] if arguments.tune else OUTPUTS
        record_for(arguments.output, names, arguments.force)
    with executor_at(arguments.cluster) as executor:
        options = _options(arguments, executor)
        labels = _labels_by_name(arguments.labels)
        found = ns.evaluate(*folders, settings, counts=arguments.counts, labels=labels, **options)
        for message in *found.failures.values(), *found.warnings:
            print(message, file=sys.stderr)
        if not arguments.json:
            print(found, flush=True)
        if arguments.output:
            found.save(arguments.output, force=arguments.force)
        tuning = _tuned(arguments, settings, options) if arguments.tune else None
    if arguments.json:
        fields = {"means": found.means, **reports.public_fields(found), "tuning": tuning}
        print(reports.as_json(fields))
    elif tuning:
        print(f"\n{tuning}")
    return SOME_FAILED if found.failures else 0


def _options(arguments: argparse.Namespace, executor: Executor | None) -> dict[str, Any]:
    matching = {name: getattr(arguments, name) for name in settings_of(Matching)}
    return folder_options(arguments, executor) | matching


def _tuned(
    arguments: argparse.Namespace, settings: ns.Superpixels, options: dict[str, Any]
) -> Tuning:
    """Tune at the first count, and save the settings if there is an output folder."""
    start = replace(settings, count=arguments.counts[0]) if arguments.counts else settings
    folders = arguments.images, arguments.truth
    tuning = ns.tune(*folders, start, arguments.goal, max_density=arguments.max_density, **options)
    if arguments.output:
        from normscope_app.state.documents import settings_text  # cattrs is slow to import.

        text = settings_text(Settings(superpixels=tuning.settings))
        record_for(arguments.output, [_TUNED], arguments.force).write({_TUNED: text.encode()})
    return tuning


def _labels_by_name(folders: list[Path]) -> dict[str, Path]:
    labels = {_name_of(folder): folder for folder in folders}
    if len(labels) < len(folders):
        raise ns.SettingsError("labels: two of the folders have the same name")
    return labels


def _name_of(folder: Path) -> str:
    """Return the name of the program whose labels a folder holds.

    A folder that is named by a count gets its parent's name too.
    """
    path = folder.resolve()
    return f"{path.parent.name}/{path.name}" if path.name.isdigit() else path.name
