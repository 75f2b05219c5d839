"""From the names in the settings to real formats, once the type of the input is known."""

import functools
from dataclasses import replace
from typing import Any

from normscope.formats import (
    FP32,
    FP64,
    NATIVE,
    Format,
    StageFormats,
    native_name,
    parse_format,
)
from normscope.normalization.precision import STAGES, Precision
from normscope.normalization.settings import AS_INPUT, OPTIONAL_FORMATS, Normalization, applies


def without_native(settings: Normalization, dtype_name: str) -> Normalization:
    """Return the settings with whatever depends on the input's dtype spelt out."""
    formats = stage_formats(settings, dtype_name)
    optional: dict[str, Any] = {
        name: found.name
        for name, field in OPTIONAL_FORMATS.items()
        if (found := getattr(formats, field)) and getattr(settings, name) != AS_INPUT
    }
    return replace(
        settings,
        precision=Precision(*(getattr(formats, stage).name for stage in STAGES)),
        eps_format=settings.eps_format and formats.eps.name,
        follow_float64=False,
        **optional,
    )


def stage_formats(settings: Normalization, dtype_name: str) -> StageFormats:
    """Return the formats that these settings mean for an input of this dtype."""
    native = native_name(dtype_name)
    widen = settings.follow_float64 and native == FP64.name
    precision = settings.precision
    names = vars(precision) | {"eps": settings.eps_format or precision.variance}
    for name, field in OPTIONAL_FORMATS.items():
        if getattr(settings, name) and applies(name, settings):
            names[field] = getattr(settings, name)
    return _resolved(tuple(names.items()), settings.flush_to_zero, native, widen)


@functools.lru_cache(256)
def _resolved(
    names: tuple[tuple[str, str], ...], flush: bool, native: str, widen: bool
) -> StageFormats:
    def resolve(name: str) -> Format:
        if name == AS_INPUT:
            return FP32 if (loaded := resolve(dict(names)["input"])).scaled else loaded
        found = parse_format(native if name == NATIVE else name)
        found = FP64 if widen and found is FP32 else found
        return found.flushing() if flush else found

    return StageFormats(**{stage: resolve(name) for stage, name in names})
