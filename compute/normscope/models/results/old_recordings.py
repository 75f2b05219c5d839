"""The manifests of earlier versions of a recording, brought up to today's."""

import re
from dataclasses import asdict, replace
from typing import Any

from normscope.files import IMAGE_SUFFIXES
from normscope.formats import FLOATING
from normscope.models.facts.assessment import Assessment
from normscope.models.facts.fix import Fix, ModuleLayout, Parameter
from normscope.models.facts.recording import InputSummary, RecordedLayer, Recording
from normscope.models.fixing.plans import guards_of, to_clamp


def upgraded_manifest(fields: dict[str, Any]) -> dict[str, Any]:
    """Return the manifest of version 1 or 2 in the form of version 3, as yet without guards."""
    assessments = fields.get("assessments", [])
    return fields | {
        "inputs": asdict(_input_summary(fields["inputs"])),
        "layers": [each | {"access": _access(each["access"])} for each in fields["layers"]],
        "unrecognised": {name: {"reason": why} for name, why in fields["unrecognised"].items()},
        "assessments": [[key, _assessment(each, fields["metric"])] for key, each in assessments],
        "tensors": fields.get("tensors", []),
    }


def with_todays_guards(recording: Recording, fields: dict[str, Any]) -> Recording:
    """Return a recording from an old manifest, with what today's guard needs of each layer.

    Old versions did not note the names of a layer's parameters. The usual ones are assumed, and
    `apply` refuses a layer for which they are wrong.
    """
    layers = recording.layers
    if recording.framework == "pytorch":
        accesses = (each["access"] for each in fields["layers"])
        layers = list(map(_with_layout, layers, accesses))

    def renewed(found: Assessment) -> Assessment:
        if not (found.fix and found.fix.is_outdated):
            return found
        guards = guards_of(layers, found.fix.layer_exponents)
        return replace(found, fix=replace(found.fix, guards=guards))

    assessments = {key: renewed(each) for key, each in recording.assessments.items()}
    return replace(recording, layers=layers, assessments=assessments)


def _with_layout(layer: RecordedLayer, old_access: dict[str, Any]) -> RecordedLayer:
    part = layer.parts[0]
    attribute = old_access["eps_attribute"]
    layout = ModuleLayout(
        parameters={role: Parameter(role, each.shape) for role, each in part.parameters.items()},
        example_shape=part.inputs[0].shape,
        eps_attribute=attribute and str(attribute),
    )
    return replace(layer, access=replace(layer.access, module=layout))


def _access(old: dict[str, Any]) -> dict[str, Any]:
    return {"shares_moments": old["is_closed"]}


def _input_summary(words: str) -> InputSummary:
    if found := re.fullmatch(r'a text|the text "(.*)"', words, re.S):
        return InputSummary("text", found[1] or "")
    if found := re.fullmatch(r"an image|the image (.*)", words, re.S):
        return InputSummary("image", found[1] or "")
    if found := re.fullmatch(r"a sound|the sound (.*)", words, re.S):
        return InputSummary("sound", found[1] or "")
    if found := re.fullmatch(r"([\d,]+) batches", words):
        return InputSummary("batches", batches=int(found[1].replace(",", "")))
    if words.endswith(IMAGE_SUFFIXES):
        return InputSummary("image", words)
    return InputSummary("arrays", shapes=words)


def _assessment(old: dict[str, Any], metric: str) -> dict[str, Any]:
    verdicts = old["verdicts"]
    targets = {
        target: _target(verdict, metric, target in old["explained"])
        for target, verdict in verdicts.items()
    }
    causes = [cause for verdict in verdicts.values() for cause in verdict["causes"]]
    fix = old["fix"] and _fix(old["fix"], causes)
    return {
        "operations": old["operations"],
        "unseen": old["unseen"],
        "targets": targets,
        "fix": fix,
    }


def _target(verdict: dict[str, Any], metric: str, is_explained: bool) -> dict[str, Any]:
    loss = {"metric": metric, "effect": verdict["effect"], **_breakdown(verdict["breakdown"])}
    when_fixed = verdict["effect_when_fixed"]
    return {
        "losses": [loss],
        "is_failure": verdict["fails"],
        "headroom": verdict["headroom"],
        "tightest": verdict["tightest"],
        "causes": verdict["causes"] if is_explained and verdict["fails"] else None,
        "losses_when_fixed": None
        if when_fixed is None
        else [{"metric": metric, "effect": when_fixed}],
        "uncured": verdict["uncured"],
    }


def _breakdown(words: str) -> dict[str, Any]:
    if found := re.fullmatch(r"its output changes shape, from (.*) to (.*)", words):
        lengths = (re.findall(r"\d+", each.replace(",", "")) for each in found.groups())
        return {"shapes": list(lengths)}
    return {"error": words.removeprefix("it stops with the error ")[1:-1]}


def _fix(old: dict[str, Any], causes: list[dict[str, Any]]) -> dict[str, Any]:
    """Return a fix without its guards. Version 2 clamped every large number of a module."""
    peaks = {float(each["peak"]) for each in causes if each["kind"] == "constant"}
    numbers = to_clamp({*peaks, FLOATING["fp32"].largest}, old["format"])
    kept = {name: value for name, value in old.items() if name in vars(Fix(format=""))}
    return kept | {
        "clamped_in_code": dict.fromkeys(old["clamped_in_code"], numbers),
        "guards": {},
        "narrow_share": 0.0 if "" in old["wide"] else 1.0,
        "is_outdated": bool(old["guards"] or old["clamped_in_code"]),
    }
