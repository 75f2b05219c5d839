"""The fixes that are worth trying, from the fullest to the one that changes nothing."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from normscope.formats import FLOATING
from normscope.models.facts.fix import Fix, Guard, Limits
from normscope.models.facts.operations import OperationTrace
from normscope.models.facts.recording import RecordedLayer, Recording, StoredCalls
from normscope.models.fixing.rescaling import rescaling
from normscope.models.fixing.splitting import ERRORS, sums_to_split
from normscope.normalization.operators import OPERATORS
from normscope.normalization.precision import Precision

_WIDE_RANGE = 1e30
"""A format that reaches this far gains nothing from clamps, rescaling or guards."""


def guards_alone(recording: Recording, precision: Precision) -> Fix:
    """Return the fix that needs no run of the model, for the stage with the least range."""
    own = (FLOATING[name] for name in vars(precision).values() if name in FLOATING)
    return _guarding(recording, min(own, key=lambda f: f.largest, default=FLOATING["fp16"]).name)


def plans(
    recording: Recording, trace: OperationTrace, name: str, harmful: Collection[str]
) -> Iterator[Fix]:
    """Yield fixes for the format `name`. `harmful` are the places whose constants do harm."""
    if FLOATING[name].largest < _WIDE_RANGE:
        guarded = replace(_guarding(recording, name), scaled_first=_tight_attention(trace, name))
        split = replace(guarded, sums=sums_to_split(trace, Limits.of(name), ERRORS[0]))
        # A part that never ran would not be rescaled with the rest.
        rescaled = split if trace.unseen else _rescaled(split, recording, trace)
        for fix in rescaled, replace(rescaled, sums=[]), split, guarded, Fix(format=name):
            yield _with_clamps(fix, trace, harmful, all_stored=True)
            yield _with_clamps(fix, trace, harmful, all_stored=False)
            yield fix
    yield Fix(format=name)


def guards_of(layers: list[RecordedLayer], exponents: Mapping[str, int]) -> dict[str, Guard]:
    """Return the layers' guards, for inputs that are rescaled by these powers of two."""
    return {
        layer.name: _guard(layer, exponents.get(layer.name, 0))
        for layer in layers
        if layer.access.can_be_guarded
        and OPERATORS[layer.settings.operator].has_prescale
        and all(part.settings == layer.settings for part in layer.parts)
    }


def _guard(layer: RecordedLayer, exponent: int) -> Guard:
    settings = layer.settings
    part = layer.parts[0]
    power = 2 if settings.eps_at == "inside" else 1
    has_one_size = len({each.set_size for each in layer.parts}) == 1
    is_fixed = has_one_size and (layer.access.has_fixed_size or _parameters_span_a_set(part))
    return Guard(
        operator=settings.operator,
        axes=settings.axes,
        groups=settings.groups,
        ddof=settings.ddof,
        eps=settings.eps * 2.0 ** (power * exponent),
        old_eps=settings.eps,
        eps_at=settings.eps_at,
        weight_offset=settings.weight_offset,
        activation=settings.activation,
        size=part.set_size if is_fixed else None,
        module=layer.access.module,
    )


def _parameters_span_a_set(part: StoredCalls) -> bool:
    """Return whether a parameter has an entry for each value of a set, and so fixes its size."""
    rank = len(part.inputs[0].shape)
    shapes = ((1,) * (rank - len(each.shape)) + each.shape for each in part.parameters.values())
    return any(all(shape[axis] > 1 for axis in part.settings.axes) for shape in shapes)


def _guarding(recording: Recording, name: str) -> Fix:
    if FLOATING[name].largest > _WIDE_RANGE:
        return Fix(format=name)
    callers = (each.caller for each in recording.unrecognised.values() if each.caller is not None)
    guards = guards_of(recording.layers, {})
    return Fix(format=name, guards=guards, guarded_calls=list(dict.fromkeys(callers)))


def _tight_attention(trace: OperationTrace, name: str) -> list[str]:
    """Return the modules with a fused attention, if the scores of any come near the limit."""
    attention = [each for each in trace.operations if each.can_scale_first]
    is_tight = any(each.inner_peak > Limits.of(name).constant for each in attention)
    return list(dict.fromkeys(each.place for each in attention)) if is_tight else []


def _rescaled(fix: Fix, recording: Recording, trace: OperationTrace) -> Fix:
    layers = recording.layers
    sharing = {each.name for each in layers if each.access.shares_moments}
    in_parts = {each.place for each in fix.sums if each.kind != "product"}
    found = rescaling(trace, Limits.of(fix.format), fix.guards.keys() - sharing, in_parts)
    return replace(
        fix,
        exponents=found.weights,
        offsets=_offsets(trace, layers, found.weights),
        layer_exponents=found.layers,
        guards=guards_of(layers, found.layers),
    )


def _offsets(
    trace: OperationTrace, layers: list[RecordedLayer], exponents: Mapping[str, int]
) -> dict[str, float]:
    offsets = {layer.name: layer.settings.weight_offset for layer in layers}
    calls = (call for call in trace.layer_calls if "weight" in call.parameters)
    named = ((trace.values[call.parameters["weight"]].weight, offsets[call.name]) for call in calls)
    return {weight: offset for weight, offset in named if offset and weight and weight in exponents}


def _with_clamps(
    fix: Fix, trace: OperationTrace, harmful: Collection[str], all_stored: bool
) -> Fix:
    stored: dict[str, None] = {}
    in_code: dict[str, set[float]] = {}
    for operation in trace.operations:
        is_harmful = operation.place in harmful
        for constant in operation.constants:
            if constant.is_stored and (is_harmful or all_stored):
                stored[constant.place] = None
            elif is_harmful and not operation.name.startswith("div"):  # A divisor is no mask.
                in_code.setdefault(constant.place, set()).add(constant.peak)
    return replace(
        fix,
        clamped=[place for place in stored if place not in fix.exponents],
        clamped_in_code={place: to_clamp(each, fix.format) for place, each in in_code.items()},
    )


def to_clamp(magnitudes: Collection[float], name: str) -> tuple[float, ...]:
    """Return the numbers to clamp. Code that asks for its type's limit gets another once narrow."""
    asks_for_limit = FLOATING["fp32"].largest in magnitudes
    narrow = [FLOATING[name].largest] if asks_for_limit else []
    return tuple(sorted({*magnitudes, *narrow}))
