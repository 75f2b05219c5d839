"""The user's own function of the right and the narrow output, as a loss."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from normscope.errors import SettingsError
from normscope.models.facts.losses import Loss, worst_of
from normscope.models.facts.outputs import WHOLE

OwnMetric = Callable[[Any, Any], Any]
"""Takes the right and the narrow output of one batch, and returns a number. Higher is worse."""


def own_loss(metric: OwnMetric, right: Any, narrow: Any, usual: list[Loss], batch: int) -> Loss:
    """Return the loss that a metric gives. `usual` has the losses by normscope's own rules."""
    try:
        effect = float(metric(right, narrow))
    except Exception as error:
        broken = worst_of(usual, None) if usual else None
        if broken and math.isinf(broken.effect):  # No metric need cope with NaN or a new shape.
            return replace(broken, metric="own")
        raise SettingsError(
            f"metric: it must take the right and the narrow output and return one number, but "
            f"that gave {type(error).__name__}: {error}"
        ) from error
    effect = math.inf if math.isnan(effect) else effect
    return Loss(output=WHOLE, metric="own", batch=batch, effect=effect)
