"""Batch, layer, instance, group and RMS norm, as settings for a tensor's layout."""

from dataclasses import replace
from typing import Any

from normscope.normalization.layouts import Layout
from normscope.normalization.settings import Normalization

KIND_TITLES = {
    "batch": "Batch norm",
    "layer": "Layer norm",
    "instance": "Instance norm",
    "group": "Group norm",
    "rms": "RMS norm",
}
_USUAL_GROUPS = 4, 2, 3, 5, 7


def kinds_for(layout: Layout, settings: Normalization) -> dict[str, Normalization]:
    """Return the settings turned into each kind of norm that means something for this layout.

    Without roles, the last axis holds the features and all others the batch.
    """
    last = len(layout.shape) - 1
    batch = tuple(range(last))
    features: tuple[int, ...] = (last,)
    instance: tuple[int, ...] = ()
    if layout.has_roles:
        batch = layout.axes_of("NHW") if "N" in layout.roles else ()
        features = layout.axes_of("CHW")
        instance = layout.axes_of("HW")
    channels = layout.shape[features[0]] if "C" in layout.roles or not layout.has_roles else 1
    groups = next((g for g in (settings.groups, *_USUAL_GROUPS) if _cuts(g, channels)), None)
    fields: dict[str, dict[str, Any]] = {
        "batch": {"axes": batch},
        "layer": {"axes": features},
        "instance": {"axes": instance if instance != features else ()},
        "group": {"axes": features if groups else (), "groups": groups},
        "rms": {"axes": features, "operator": "rms"},
    }
    plain = replace(settings, operator="standardize", groups=1)
    return {kind: replace(plain, **own) for kind, own in fields.items() if own["axes"]}


def kind_of(layout: Layout, settings: Normalization) -> str | None:
    """Return the kind of norm that these settings are, or None if they are none of the five."""

    def essence(each: Normalization) -> object:
        return each.operator, _axes_of(layout, each), each.groups

    kinds = kinds_for(layout, settings)
    return next((kind for kind, each in kinds.items() if essence(each) == essence(settings)), None)


def set_noun(layout: Layout, settings: Normalization) -> str:
    """Return what the values that share a mean are, such as "row" or "channel"."""
    axes = _axes_of(layout, settings)
    rank = len(layout.shape)
    if settings.groups > 1:
        return "group"
    if not layout.has_roles:
        return "row" if axes == {rank - 1} else "column" if (rank, axes) == (2, {0}) else "set"
    nouns = {"NHW": "channel", "HW": "feature map", "CHW": "image", "W": "row", "C": "pixel"}
    return next((nouns[roles] for roles in nouns if axes == set(layout.axes_of(roles))), "set")


def _axes_of(layout: Layout, settings: Normalization) -> set[int]:
    return {axis % len(layout.shape) for axis in settings.axes}


def _cuts(groups: int, channels: int) -> bool:
    return 1 < groups < channels and channels % groups == 0
