"""What the networks of a training run share."""

from dataclasses import dataclass, replace
from typing import Literal

from normscope.normalization.precision import Precision
from normscope.normalization.settings import Normalization
from normscope.settings import CheckedSettings, setting, settings_of

WIDTH = 32
MOMENTUM = 0.9
MOST_STEPS = 5000
TEST_POINTS = 400
_OF_LAYERS = settings_of(Normalization)


def _is_plain(settings: "TrainingSettings") -> bool:
    return settings.network == "plain"


@dataclass(frozen=True, kw_only=True)
class TrainingSettings(CheckedSettings):
    """The settings of a training run. Equal settings give equal runs."""

    network: Literal["plain", "residual"] = setting(
        "plain",
        label="Network",
        titles={"plain": "Plain layers", "residual": "Residual blocks"},
        help="Plain layers compare the kinds of norm. Residual blocks, as in a transformer, "
        "compare where a layer norm stands.",
    )
    data: Literal["spirals", "rings", "checkers"] = setting(
        "spirals", label="Data", help="The two classes of points to tell apart."
    )
    depth: int = setting(
        8,
        low=1,
        high=24,
        slider=(1, 24),
        ends=("shallow", "deep"),
        label="Depth",
        help="Hidden layers, or blocks of two. Higher compounds each layer's gain more often.",
    )
    weight_scale: float = setting(
        1.0,
        low=1e-6,
        high=1e6,
        slider=(0.03, 300.0),
        ends=("the signal fades", "it explodes"),
        scale="log",
        label="First weights",
        help="Their size as a multiple of He's, which keeps a signal level. Higher makes it grow.",
    )
    learning_rate: float = setting(
        0.02,
        low=0.0,
        high=1e3,
        slider=(0.001, 3.0),
        ends=("slow", "may diverge"),
        scale="log",
        label="Learning rate",
        help="Higher takes longer steps, which may overshoot.",
    )
    batch_size: int = setting(
        64,
        low=2,
        high=256,
        slider=(2, 256),
        ends=("noisy", "steady"),
        scale="log",
        label="Batch size",
        help="Points in a step. Higher gives steadier gradients, and steadier batch statistics.",
    )
    eps: float = setting(
        1e-5,
        low=0.0,
        slider=(1e-12, 10.0),
        ends=("exact", "weakens the norm"),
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
        "relu",
        label="Activation",
        titles=_OF_LAYERS["activation"].titles,
        help="Follows each hidden layer and its normalization.",
    )
    seed: int = setting(
        0, low=0, high=2**32, label="Seed", help="Another gives other points, weights and batches."
    )

    optimizer: Literal["momentum", "adam"] = setting(
        "momentum",
        advanced=True,
        label="Optimizer",
        help="Momentum steps along the recent gradients. Adam also divides each weight's step by "
        "the usual size of its gradient.",
    )
    warm_up: int = setting(
        0,
        low=0,
        high=MOST_STEPS,
        slider=(0, 1000),
        advanced=True,
        label="Warm-up",
        help="The learning rate rises evenly over this many steps. Higher starts more gently.",
    )
    test_batch_size: int = setting(
        TEST_POINTS,
        low=2,
        high=TEST_POINTS,
        slider=(2, TEST_POINTS),
        scale="log",
        applies=_is_plain,
        advanced=True,
        label="Test batch",
        help="How many test points batch norm sees at once if it is left in training mode. Higher "
        "gives steadier statistics.",
    )
    test_shift: float = setting(
        0.0,
        low=-100.0,
        high=100.0,
        slider=(0.0, 1.0),
        advanced=True,
        label="Test shift",
        help="Moves the test points to the right of those that the networks learned from.",
    )
    gradient_format: Literal["fp64", "fp16"] = setting(
        "fp64",
        advanced=True,
        label="Gradients in",
        titles={"fp64": "fp64", "fp16": "fp16"},
        help="The format in which each layer hands its gradient back. fp16 turns tiny ones into 0.",
    )
    loss_scale: float = setting(
        1.0,
        low=1e-30,
        high=1e30,
        slider=(1.0, 1e9),
        scale="log",
        applies=lambda settings: settings.gradient_format == "fp16",
        advanced=True,
        label="Loss scale",
        help="Multiplies the loss before the backward pass, and divides the step again. Higher "
        "saves tiny gradients, until large ones overflow and the step is skipped.",
    )

    @property
    def for_learning(self) -> "TrainingSettings":
        """A copy in which the settings that only affect testing have their defaults."""
        return replace(self, test_batch_size=TEST_POINTS, test_shift=0.0)
