"""A scan in words and as a table, the same in print, in the window and in a CSV file."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from normscope.diagnosis import wording
from normscope.files.writers import table_text
from normscope.formats.numerals import aligned, number, plural
from normscope.models.findings import Findings, ScannedLayer
from normscope.normalization.settings import STAGES

ONLY_THESE = "Only the normalization layers are emulated; the rest of the model runs as it is."
MADE_UP = "The inputs are made up. Failures depend on the data, so give real ones."
METRICS = {
    "kl": "the KL divergence of the logits, in nats",
    "rms": "the RMS change of the output, as a share of its RMS",
}


class LayerRow(NamedTuple):
    """A layer's line in the table."""

    layer: str
    operator: str
    largest_input: str
    failure: str
    effect: str
    fix: str


HEADINGS = tuple(name.replace("_", " ").capitalize() for name in LayerRow._fields)


def headline(scan: Findings) -> str:
    return wording.sentence(verdict(scan))


def verdict(scan: Findings) -> str:
    """Return the failures of the layers as a sentence, the gravest kind first."""
    count, missed = len(scan.layers), len(scan.unrecognised)
    layers = plural(count, "layer")
    kinds: dict[tuple[int, str], int] = {}
    for failure in filter(None, (layer.report.gravest for layer in scan.layers)):
        kind = STAGES.index(failure.stage), str(failure)
        kinds[kind] = kinds.get(kind, 0) + 1
    parts = [f"{story} in {kinds[stage, story]:,}" for stage, story in sorted(kinds)]
    if parts:
        parts[0] += f" of {layers}"
    elif count:
        parts = [f"no layer of {count:,} is broken in {wording.value_text(scan.precision)}"]
    else:
        parts = ["no normalization layer was recognised, so nothing was checked"]
    if missed:
        parts.append(f"{missed:,} candidate{'s were' if missed > 1 else ' was'} not checked")
    return "; ".join(parts)


def effects(scan: Findings) -> str:
    """Return the harm of all layers together; nothing if it is not known."""
    if scan.effect is None:
        return ""
    text = f"Effect of all layers: {number(scan.effect, 3)}"
    if scan.effect_when_fixed is not None and any(layer.report.fix for layer in scan.layers):
        text += f"; with their fixes: {number(scan.effect_when_fixed, 2)}"
    return f"{text}. That is {METRICS[scan.metric]}."


def mended(scan: Findings, path: Path, unfixed: list[str]) -> str:
    """Return words for what `write_fixed` has done."""
    broken = sum(bool(layer.report.broken) for layer in scan.layers)
    said = f"{path} mends {broken - len(unfixed):,} of {broken:,} broken layers."
    return f"{said} No prescale or epsilon mends {', '.join(unfixed)}." if unfixed else said


def severity(layer: ScannedLayer) -> tuple[float, ...]:
    """Return a sort key in which higher is worse: by effect, failing stage, then headroom."""
    report = layer.report
    stage = len(STAGES) - STAGES.index(report.gravest.stage) if report.gravest else 0
    effect = -1 if layer.effect is None else layer.effect
    return bool(stage), effect, stage, report.broken / report.sets, -min(report.headroom.values())


def worst_first(layers: Iterable[ScannedLayer]) -> list[ScannedLayer]:
    return sorted(layers, key=severity, reverse=True)


def row(layer: ScannedLayer, widen: bool) -> LayerRow:
    report, failure, fix = layer.report, "", ""
    if report.gravest:
        failure = f"{report.broken:,} of {report.sets:,} sets: {report.gravest}"
        if report.gravest.count < report.broken:
            failure += f" in {report.gravest.count:,}"
        fix = wording.fix(report, layer.settings, widen)
    return LayerRow(
        layer.name or "(the model itself)",
        layer.settings.operator,
        number(layer.largest_input, 6 if 1e4 <= layer.largest_input < 1e6 else 4),
        failure or "none",
        "" if layer.effect is None else number(layer.effect, 3),
        fix,
    )


def text(scan: Findings) -> str:
    """Return the headline, the table with the worst layer first, and all that qualifies them."""
    rows = [row(layer, scan.widen) for layer in worst_first(scan.layers)]
    missed = [f"Not checked: {name}: {why}." for name, why in scan.unrecognised.items()]
    blocks = [
        [MADE_UP.upper() * scan.is_made_up, headline(scan), effects(scan)],
        aligned([HEADINGS, *rows]) if rows else [],
        [*missed, f"{scan.model} ran on {scan.inputs}.", ONLY_THESE],
    ]
    return "\n\n".join("\n".join(filter(None, lines)) for lines in blocks if lines)


def as_csv(scan: Findings) -> str:
    """Return the table as CSV, with unrounded numbers and a line for each unchecked candidate."""
    counts = "Broken sets", "Sets", *(f"Headroom of {stage}" for stage in STAGES)
    rows: list[tuple[object, ...]] = [(*HEADINGS, *counts)]
    for layer in worst_first(scan.layers):
        name, operator, _, failure, _, fix = row(layer, scan.widen)
        report, figures = layer.report, (layer.largest_input, failure, layer.effect, fix)
        room = (report.headroom.get(stage, math.inf) for stage in STAGES)
        rows.append((name, operator, *figures, report.broken, report.sets, *room))
    for name, why in scan.unrecognised.items():
        rows.append((name, "", "", f"not checked: {why}", *[""] * (2 + len(counts))))
    return table_text(rows)
