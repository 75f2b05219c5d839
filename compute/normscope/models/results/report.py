"""The printed report of a scan. In its short form it fits in about 15 lines."""

from normscope.formats.numerals import aligned, plural
from normscope.formats.prose import sentence
from normscope.models.facts.operations import Target
from normscope.models.results import cause_words, fix_words, layer_table, loss_words, summary
from normscope.models.results.findings import Findings

_CAUSES = 3
"""The short report lists so many causes for each target."""
_UNCHECKED = 2
"""The short report lists so many parts that were not checked."""
_LAYERS = 10
"""The short report has so many rows of layers."""
_HOW_TO_SEE_ALL = "--full, or report(full=True), lists"


def report(scan: Findings, full: bool = False, is_fix_written: bool = False) -> str:
    """Return the verdicts, their causes, the fix, the layers, and what to do next."""
    verdicts = [line for target in scan.verdicts for line in _verdict(scan, target, full)]
    blocks = [
        [summary.MADE_UP.upper() if scan.is_made_up else "", *verdicts],
        _fix(scan),
        _layers(scan, full),
        [*_not_checked(scan, full), _next_step(scan, is_fix_written)],
    ]
    if not full:
        blocks[2:] = [blocks[2] + blocks[3]]
    return "\n\n".join("\n".join(part for part in lines if part) for lines in blocks if any(lines))


def _verdict(scan: Findings, target: Target, full: bool) -> list[str]:
    verdict = scan.verdicts[target]
    details = [" ".join(summary.about_the_worst(scan, verdict))]
    causes = [cause_words.sentences(scan, each) for each in verdict.causes]
    details += causes if full else _shortened(causes, _CAUSES, "more cause")
    if verdict.fails and not verdict.has_sought_causes:
        details.append("No causes were sought; scan the model itself with these settings.")
    elif verdict.fails and not causes:
        details.append("The loss cannot be traced to a few places.")
    if target == "strict":
        details.append(_about_devices(scan))
    return [summary.about_verdict(scan, target), *(f"  {line}" for line in details if line)]


def _about_devices(scan: Findings) -> str:
    if scan.precision.input != "fp16" or not scan.has_narrow_sums:
        return ""
    return "The verdict is the worst of the known devices, such as OpenVINO or ONNX Runtime on Arm."


def _fix(scan: Findings) -> list[str]:
    if scan.fails:
        return fix_words.about_fix(scan)
    if not scan.verdicts:
        return []
    if scan.is_complete:
        return ["This model needs no fix for these inputs."]
    return ["Nothing that was checked needs a fix."]


def _layers(scan: Findings, full: bool) -> list[str]:
    layers = layer_table.worst_first(scan.layers)
    broken = [layer for layer in layers if layer.report.broken]
    if not scan.verdicts:
        lines = [summary.headline(scan)]
    elif layers:
        where = fix_words.setting_of(scan, "strict")
        lines = [sentence(f"{where}, {summary.about_layers(scan)}")]
    else:
        return []
    shown = layers if full else [] if scan.verdicts else broken[:_LAYERS]
    if broken and not shown:
        names = [layer.name or "the model itself" for layer in broken]
        lines[0] = f"{lines[0].removesuffix('.')}: {fix_words.listed(names)}."
    if broken and len(shown) < len(layers):
        lines[0] += f" {_healthy(len(layers) - len(broken))}{_HOW_TO_SEE_ALL} them all."
    if shown:
        rows = [layer_table.row(layer, scan) for layer in shown]
        lines += [*aligned([layer_table.HEADINGS, *rows]), _about_figures(scan, rows)]
    return lines


def _healthy(count: int) -> str:
    return f"{plural(count, 'layer')} {'is' if count == 1 else 'are'} healthy; " if count else ""


def _about_figures(scan: Findings, rows: list[layer_table.LayerRow]) -> str:
    said = []
    if any(row.effect for row in rows):
        unit = loss_words.METRICS[scan.metric]
        said.append(f"Effect is what the output loses when only that layer is narrow: {unit}.")
    if scan.layer_batches < scan.batches:
        said.append(
            f"These figures are from {scan.layer_batches:,} of the inputs, which between them "
            "break every layer that any input breaks."
        )
    return " ".join(said)


def _not_checked(scan: Findings, full: bool) -> list[str]:
    lines = summary.not_checked(scan)
    parts = summary.unchecked_parts(scan)
    if full or not parts:
        return lines
    start = lines.index(parts[0])
    lines[start : start + len(parts)] = _shortened(parts, _UNCHECKED, "more unchecked part")
    return lines


def _shortened(lines: list[str], most: int, noun: str) -> list[str]:
    if len(lines) <= most + 1:
        return lines
    return [*lines[:most], f"{_HOW_TO_SEE_ALL} {plural(len(lines) - most, noun)}."]


def _next_step(scan: Findings, is_fix_written: bool) -> str:
    if scan.is_made_up:
        return "Next, scan it on your own inputs."
    failing = [verdict for verdict in scan.verdicts.values() if verdict.fails]
    if any(not verdict.is_cured for verdict in failing) and scan.fix:
        other = "try bf16, " if scan.precision.input == "fp16" else ""
        is_partly_cured = any(verdict.is_cured for verdict in failing) and not is_fix_written
        written = f" For the other target, {_writing(scan)}." if is_partly_cured else ""
        return f"Next, change the model's code, {other}or keep it in fp32.{written}"
    if scan.fails and scan.fix and not is_fix_written:
        return f"Next, {_writing(scan)}."
    if scan.verdicts and scan.batches == 1:
        return "Next, scan a data set, such as a folder or a file with a text on each line."
    return ""


def _writing(scan: Findings) -> str:
    name = "fixed.onnx" if scan.framework == "onnx" else "fix.py"
    return f'write the fix with --fix {name}, or write_fixed("{name}")'
