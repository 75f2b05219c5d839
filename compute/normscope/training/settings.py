"""What the networks of a training run share."""

from dataclasses import dataclass
from typing import Literal

from normscope.normalization.settings import Normalization, Precision
from normscope.settings import check_fields, setting, settings_of

WIDTH, MOMENTUM, MOST_STEPS = 32, 0.9, 5000
_OF_LAYERS = settings_of(Normalization)


@dataclass(frozen=True, kw_only=True)
class TrainingSettings:
    """The settings of a training run. Equal settings give equal runs."""

    data: Literal["spirals", "rings", "checkers"] = setting(
        "spirals", label="Data", help="The two classes of points to tell apart."
    )
    depth: int = setting(
        8,
        low=1,
        high=24,
        slider=(1, 24),
        label="Depth",
        help="Hidden layers. Higher compounds each layer's gain more often.",
    )
    weight_scale: float = setting(
        1.0,
        low=1e-6,
        high=1e6,
        slider=(0.03, 300.0),
        scale="log",
        label="First weights",
        help="Their size as a multiple of He's, which keeps a signal level. Higher makes it grow.",
    )
    learning_rate: float = setting(
        0.02,
        low=0.0,
        high=1e3,
        slider=(0.001, 3.0),
        scale="log",
        label="Learning rate",
        help="Higher takes longer steps, which may overshoot.",
    )
    batch_size: int = setting(
        64,
        low=2,
        high=256,
        slider=(2, 256),
        scale="log",
        label="Batch size",
        help="Points in a step. Higher gives steadier gradients, and steadier batch statistics.",
    )
    eps: float = setting(
        1e-5,
        low=0.0,
        slider=(1e-12, 10.0),
        scale="log",
        label="Epsilon",
        help=_OF_LAYERS["eps"].help,
    )
    precision: Precision = setting(
        Precision(),
        parse=Precision.of,
        choices=_OF_LAYERS["precision"].choices,
        label="Precision",
        help="That of the normalization layers' forward pass. All else is in float64.",
    )
    activation: Literal["relu", "gelu", "silu"] = setting(
        "relu", label="Activation", help="Follows each hidden layer and its normalization."
    )
    seed: int = setting(
        0, low=0, high=2**32, label="Seed", help="Another gives other points, weights and batches."
    )

    def __post_init__(self) -> None:
        check_fields(self)
