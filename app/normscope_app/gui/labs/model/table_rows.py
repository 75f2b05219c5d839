"""The rows of the tables of causes and of layers."""

import math
from collections.abc import Sequence

from normscope.models.facts.assessment import Cause
from normscope.models.facts.operations import Target
from normscope.models.results import cause_words, fix_words, layer_table
from normscope.models.results.findings import Findings
from normscope_app.gui.theme import Colors
from normscope_app.gui.views.table import TableCell

CAUSE_HEADINGS = "Where", "Fails", "Cause"


def cause_rows(scan: Findings) -> dict[int, Sequence[TableCell]]:
    """Return a row for each of `causes_of`, keyed by its place there."""
    rows: dict[int, Sequence[TableCell]] = {}
    for place, (target, cause) in enumerate(causes_of(scan)):
        why = cause_words.sentences(scan, cause)
        texts = cause.name, fix_words.setting_of(scan, target), why
        rows[place] = [TableCell(text, place) for text in texts]
    return rows


def causes_of(scan: Findings) -> list[tuple[Target, Cause]]:
    return [(target, cause) for target, each in scan.verdicts.items() for cause in each.causes]


def layer_rows(scan: Findings, colors: Colors) -> dict[int, Sequence[TableCell]]:
    """Return the table's rows, keyed by place along the depth. Unchecked candidates come last."""
    places = range(len(scan.layers))
    by_harm = sorted(places, key=lambda place: layer_table.severity(scan.layers[place]))
    rows: dict[int, Sequence[TableCell]] = {}
    for rank, place in enumerate(by_harm):
        layer = scan.layers[place]
        row = layer_table.row(layer, scan)
        report = layer.report
        largest = math.inf if math.isnan(layer.largest_input) else layer.largest_input
        ink = colors.bad if report.broken else colors.muted
        rows[place] = (
            TableCell(row.layer, place),
            TableCell(row.operator, row.operator),
            TableCell(row.largest_input, largest),
            TableCell(row.failure, report.broken / report.sets, ink),
            TableCell(row.effect, rank),
            TableCell(row.fix, row.fix),
        )
    for place, (name, why) in enumerate(scan.unrecognised.items(), len(places)):
        nothing = TableCell("", -1)
        unchecked = TableCell("not checked", -1, colors.marker)
        start = TableCell(name, place), TableCell("", "")
        rows[place] = *start, nothing, unchecked, nothing, TableCell(why, why)
    return rows
