"""What the commands print."""

import dataclasses
import json
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from normscope import Normalization
from normscope.diagnosis import explanation_words, report_words
from normscope.diagnosis.explain import Explanation
from normscope.diagnosis.report import Report
from normscope.formats.prose import sentence
from normscope.normalization import setting_words


def as_json(value: Any) -> str:
    """Return strict JSON, in which numbers that are not finite are null."""
    return json.dumps(_built_in(value), indent=2, allow_nan=False)


def public_fields(result: Any) -> dict[str, Any]:
    return {name: value for name, value in vars(result).items() if not name.startswith("_")}


def _built_in(value: Any) -> Any:
    """Return a value in built-in types, with None for NaN and infinity.

    `json` has no hook for floats, and would write NaN.
    """
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if dataclasses.is_dataclass(value):
        value = public_fields(value)
    if isinstance(value, dict):
        return {name: _built_in(entry) for name, entry in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_built_in, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def diagnosis(report: Report, settings: Normalization, widen: bool) -> str:
    rows = {}
    if failure := report.first_failure:
        rows["stage"] = failure.stage
        rows["cause"] = failure.cause
        rows["first at"] = str(list(failure.index))
        if report.gravest and report.gravest != failure:
            rows["gravest"] = f"{report.gravest}, first at {list(report.gravest.index)}"
        rows["fix"] = report_words.fix(report, settings, "code", widen)
        if report.fix and (lines := setting_words.in_the_model(report.fix)):
            rows["in code"] = lines
    rows["error"] = report_words.errors(report)
    rows["headroom"] = ", ".join(f"{stage} {room:.3g}x" for stage, room in report.headroom.items())
    return "\n".join([sentence(str(report)), *(f"  {k:<9} {v}" for k, v in rows.items())])


def explanations(found: Sequence[Explanation]) -> str:
    lines = []
    for rank, each in enumerate(found, 1):
        lines.append(f"{rank}. {setting_words.recipe(each.settings, 'code')}")
        lines += (
            f"   {words}"
            for words in (explanation_words.fit(each, "code"), *explanation_words.findings(each))
        )
    return "\n".join(lines) or explanation_words.NOTHING_FITS
