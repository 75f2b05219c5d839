"""A problem as people give it: the names of its arrays, and its settings."""

from dataclasses import dataclass, field, replace
from typing import Any

from normscope.loading.sources import Source
from normscope.normalization.operators import OPERATORS
from normscope.normalization.problem import PARAMETERS
from normscope.normalization.settings import Normalization
from normscope.settings import CheckedSettings, setting
from normscope.superpixels.images.selection import Selection
from normscope.superpixels.settings import Superpixels


@dataclass(frozen=True, kw_only=True)
class Preprocessing(CheckedSettings):
    """What is done to the input before it is normalized, and what stands in for parameters."""

    per_superpixel: bool = setting(
        False,
        label="Per superpixel",
        help="Normalize each superpixel on its own, with the labels of the other lab.",
    )
    gain: float = setting(
        1.0,
        slider=(1e-6, 1e6),
        ends=("faint", "loud"),
        scale="log",
        label="Input gain",
        help="Multiplies the input. Higher brings overflow nearer, lower lets epsilon take over.",
    )
    offset: float = setting(
        0.0,
        slider=(0.1, 1e7),
        ends=("near 0", "far from 0"),
        scale="log",
        label="Input offset",
        help="Is added to the input. Higher leaves fewer bits for the spread.",
    )
    uniform_weight: float = setting(
        1.0,
        slider=(-2.0, 3.0),
        advanced=True,
        label="Weight \N{GREEK SMALL LETTER GAMMA}",
        help="One weight for all values, where no tensor gives one. Higher spreads the output.",
    )
    uniform_bias: float = setting(
        0.0,
        slider=(-3.0, 3.0),
        advanced=True,
        label="Bias \N{GREEK SMALL LETTER BETA}",
        help="One bias for all values, where no tensor gives one. Higher lifts the output.",
    )


@dataclass(frozen=True, kw_only=True)
class Parameters:
    """The other tensors of a layer. Vectors lie along `axis`; `joined` tensors form a group."""

    weight: Source | None = None
    bias: Source | None = None
    mean: Source | None = None
    var: Source | None = None
    axis: int = -1
    joined: tuple[Source, ...] = ()

    @property
    def given(self) -> dict[str, Source]:
        return {role: source for role in PARAMETERS if (source := getattr(self, role))}


@dataclass(frozen=True)
class Edit:
    """A number that the user has typed in place of the input's value at a row-major position."""

    position: int
    value: float


@dataclass(frozen=True, kw_only=True)
class ProblemSpec:
    """All that decides a result, without any of the data."""

    source: Source
    parameters: Parameters = Parameters()
    normalization: Normalization = field(default_factory=Normalization)
    preprocessing: Preprocessing = field(default_factory=Preprocessing)
    superpixels: Superpixels = field(default_factory=Superpixels)
    selection: Selection = field(default_factory=Selection)
    mask: Source | None = None
    guide: Source | None = None
    edits: tuple[Edit, ...] = ()

    @property
    def guide_in_use(self) -> Source | None:
        """The guide, if the method is the one that a guide steers."""
        return self.guide if self.superpixels.method == "merge" else None

    @property
    def lacks_moments(self) -> bool:
        """Whether an operator that takes moments has to fall back on the input's own."""
        given = self.parameters.mean and self.parameters.var
        return OPERATORS[self.normalization.operator].takes_moments and not given

    @property
    def uniform_parameters(self) -> dict[str, float]:
        """The weight and the bias that are one number each, as far as they change anything."""
        weight = self.preprocessing.uniform_weight
        bias = self.preprocessing.uniform_bias
        values = ({"weight": weight} if weight != 1 else {}) | ({"bias": bias} if bias else {})
        return {role: each for role, each in values.items() if role not in self.parameters.given}

    def tuned(self, group: str, **fields: Any) -> "ProblemSpec":
        """Return the spec with some fields of the parameters or of a group of settings changed."""
        return replace(self, **{group: replace(getattr(self, group), **fields)})
