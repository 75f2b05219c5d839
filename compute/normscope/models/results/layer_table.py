"""The table of a scan's layers, the same in print, in the window and in a CSV file."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from normscope.diagnosis import report_words
from normscope.files.writers import table_text
from normscope.formats.numerals import number
from normscope.formats.prose import spoken
from normscope.models.results.findings import Findings, ScannedLayer
from normscope.normalization.precision import STAGES


class LayerRow(NamedTuple):
    """A layer's line in the table."""

    layer: str
    operator: str
    largest_input: str
    failure: str
    effect: str
    fix: str


HEADINGS = tuple(name.replace("_", " ").capitalize() for name in LayerRow._fields)


def severity(layer: ScannedLayer) -> tuple[float, ...]:
    """Return a sort key in which higher is worse: by effect, failing stage, then headroom."""
    report = layer.report
    stage = len(STAGES) - STAGES.index(report.gravest.stage) if report.gravest else 0
    effect = -1 if layer.effect is None else layer.effect
    return bool(stage), effect, stage, report.broken / report.sets, -min(report.headroom.values())


def worst_first(layers: Iterable[ScannedLayer]) -> list[ScannedLayer]:
    return sorted(layers, key=severity, reverse=True)


def row(layer: ScannedLayer, scan: Findings) -> LayerRow:
    report = layer.report
    failure = "none"
    fix = ""
    if report.gravest:
        is_last_axis = layer.settings.axes == (-1,) and layer.settings.groups == 1
        failure = report_words.verdict(report, "row" if is_last_axis else "set")
        fix = "none" if scan.fix else report_words.fix(report, layer.settings, "code", scan.widen)
    if scan.fix and layer.name in scan.fix.guards:
        fix = "guard"
    return LayerRow(
        layer.name or "(the model itself)",
        spoken(layer.settings.operator),
        number(layer.largest_input, 6 if 1e4 <= layer.largest_input < 1e6 else 4),
        failure,
        "" if layer.effect is None else number(layer.effect, 3),
        fix,
    )


def rows(scan: Findings) -> list[LayerRow]:
    """Return a row for each layer, the worst first."""
    return [row(layer, scan) for layer in worst_first(scan.layers)]


def as_csv(scan: Findings) -> str:
    """Return the table as CSV, with unrounded numbers and a line for each unchecked candidate."""
    counts = "Broken sets", "Sets", *(f"Headroom of {stage}" for stage in STAGES)
    lines: list[tuple[object, ...]] = [(*HEADINGS, *counts)]
    for layer in worst_first(scan.layers):
        name, operator, _, failure, _, fix = row(layer, scan)
        report = layer.report
        figures = layer.largest_input, failure, layer.effect, fix
        room = (report.headroom.get(stage, math.inf) for stage in STAGES)
        lines.append((name, operator, *figures, report.broken, report.sets, *room))
    for name, why in scan.unrecognised.items():
        lines.append((name, "", "", f"not checked: {why}", *[""] * (2 + len(counts))))
    return table_text(lines)
