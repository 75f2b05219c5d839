"""Each score against the count, as a figure for a paper. Matplotlib draws it, without Qt."""

import io
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, Literal

from normscope.superpixels.scoring.scores import TITLES

_COLORS = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"
"""The colours of Okabe and Ito, which stay apart for the colour-blind."""
_COLUMNS = 3
_PANEL_INCHES = 3.5, 2.9
_STYLE: Any = {
    "axes.grid": True,
    "axes.titlelocation": "left",
    "grid.color": "#dddfe4",
    "svg.fonttype": "none",
    "svg.hashsalt": "normscope",  # Equal figures then give equal files.
    "text.parse_math": False,  # A program's name may hold dollar signs.
}


def curves_file(rows: Sequence[dict[str, Any]], kind: Literal["svg", "png"]) -> bytes:
    """Return a figure with a panel for each score, and bars of one standard error either way.

    NAME/300 and NAME/600 make one curve.
    """
    import matplotlib
    from matplotlib.figure import Figure

    curves = defaultdict(list)
    for row in sorted(rows, key=lambda row: row["K"]):
        curves[" ".join(row["method"].partition("/")[0].split())].append(row)
    names = [name for name in rows[0] if name in TITLES.keys() - {"K", "disconnected", "pieces"}]
    lines = math.ceil(len(names) / _COLUMNS)
    with matplotlib.rc_context(_STYLE):
        inches = _COLUMNS * _PANEL_INCHES[0], lines * _PANEL_INCHES[1]
        figure = Figure(inches, layout="constrained")
        for place, name in enumerate(names, 1):
            axes = figure.add_subplot(lines, _COLUMNS, place)
            axes.set(title=TITLES[name], xlabel=TITLES["K"])
            axes.set_prop_cycle(color=_COLORS)
            for curve in curves.values():
                counts = [row["K"] for row in curve]
                means = [row[name] for row in curve]
                errors = [row[f"{name}_se"] for row in curve]
                axes.errorbar(counts, means, errors, fmt="o-", capsize=3)
        markers = [each[0] for each in axes.containers]
        figure.legend(markers, list(curves), loc="outside lower left", ncols=_COLUMNS)
        figure.savefig(memory := io.BytesIO(), format=kind, dpi=200, metadata={"Date": None})
    return memory.getvalue()
