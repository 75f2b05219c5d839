"""Replaying the presets, which also finds kernels whose outputs lie on no straight lines."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from normscope.diagnosis.explain.observation import Observation
from normscope.diagnosis.explain.replay import EXACT_SHARE, differing, output_of
from normscope.diagnosis.explain.residuals import Residuals, residuals_of_all
from normscope.diagnosis.explain.structures import Structure, few_sets
from normscope.errors import SettingsError
from normscope.normalization.operators import OPERATORS
from normscope.normalization.problem import axis_sets
from normscope.normalization.resolved_formats import without_native
from normscope.normalization.settings import Normalization
from normscope.preset_table import PRESETS
from normscope.running.cancelling import cancellable

_SCREENED_SETS = 4
_LEAST_IN_SCREENING = 0.7
_KEPT_FROM_RECIPE = "eps", "activation", "upper", "lower"


class Match(NamedTuple):
    """A preset, as settings for sets that are rows, that gives nearly every observed bit."""

    name: str
    settings: Normalization
    structure: Structure
    residuals: Residuals


def matching_presets(seen: Observation, found: Normalization | None) -> list[Match]:
    """Return the presets that give the observed bits, the best first.

    Each is tried with its own epsilon and with that of a recipe that was `found`. The sets are
    those of that recipe or, without one, the preset's own.
    """
    matches = []
    for name, settings, structure in cancellable(_trials(seen, found)):
        few = few_sets(seen, structure, _SCREENED_SETS)
        if 1 - differing(output_of(few, settings), few.y).mean() >= _LEAST_IN_SCREENING:
            residuals = residuals_of_all(seen, structure, settings)
            if residuals.equal.mean() >= EXACT_SHARE:
                matches.append(Match(name, settings, structure, residuals))
    return sorted(matches, key=lambda match: -match.residuals.equal.mean())


def _trials(
    seen: Observation, found: Normalization | None
) -> Iterator[tuple[str, Normalization, Structure]]:
    for name, preset in _presets_for(seen):
        structure = _sets_of(found or preset, seen.x.shape)
        if not structure or (seen.mean is not None and not found):
            continue
        own = replace(without_native(preset, seen.output_format.name), axes=(-1,), groups=1)
        variants = [own]
        if found:
            adapted = replace(own, **{each: getattr(found, each) for each in _KEPT_FROM_RECIPE})
            variants = [adapted, replace(adapted, eps=own.eps)]
        yield from ((name, each, structure) for each in dict.fromkeys(variants))


def _presets_for(seen: Observation) -> Iterable[tuple[str, Normalization]]:
    """Yield the presets that could have stored this output from these arguments."""
    for name, row in PRESETS.items():
        if isinstance(settings := row.settings, Normalization):
            operator = OPERATORS[settings.operator]
            stored = without_native(settings, seen.output_format.name).precision.output
            # A blank output does not show its format.
            may_store = stored == seen.output_format.name or seen.is_blank
            is_possible = operator.takes_moments == (seen.mean is not None)
            if may_store and is_possible and not operator.is_for_weights:
                yield name, settings


def _sets_of(settings: Normalization, shape: tuple[int, ...]) -> Structure | None:
    try:
        axis_sets(shape, settings.axes, settings.groups)
    except SettingsError:
        return None
    return Structure(tuple(axis % len(shape) for axis in settings.axes), settings.groups)
