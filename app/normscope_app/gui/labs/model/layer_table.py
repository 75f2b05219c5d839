"""The rows of the table of layers."""

import math
from collections.abc import Sequence

from normscope.models import summary
from normscope.models.findings import Findings
from normscope_app.gui.theme import Colors
from normscope_app.gui.views.table import TableCell


def layer_rows(scan: Findings, colors: Colors) -> dict[int, Sequence[TableCell]]:
    """Return the table's rows, keyed by place along the depth. Unchecked candidates come last."""
    places = range(len(scan.layers))
    by_harm = sorted(places, key=lambda place: summary.severity(scan.layers[place]))
    rows: dict[int, Sequence[TableCell]] = {}
    for rank, place in enumerate(by_harm):
        layer = scan.layers[place]
        row, report = summary.row(layer, scan.widen), layer.report
        rows[place] = (
            TableCell(row.layer, place),
            TableCell(row.operator, row.operator),
            TableCell(
                row.largest_input,
                math.inf if math.isnan(layer.largest_input) else layer.largest_input,
            ),
            TableCell(
                row.failure,
                report.broken / report.sets,
                colors.bad if report.broken else colors.muted,
            ),
            TableCell(row.effect, rank),
            TableCell(row.fix, row.fix),
        )
    for place, (name, why) in enumerate(scan.unrecognised.items(), len(places)):
        nothing, unchecked = TableCell("", -1), TableCell("not checked", -1, colors.marker)
        rows[place] = (
            TableCell(name, place),
            TableCell("", ""),
            nothing,
            unchecked,
            nothing,
            TableCell(why, why),
        )
    return rows
