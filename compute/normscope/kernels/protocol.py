"""What a back end must do: the work that touches every value, and nothing else."""

import enum
import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from normscope.formats import Array, Format, StageFormats
from normscope.kernels.guide_model import Guidance
from normscope.kernels.merge_model import MergeWeights


@dataclass(frozen=True)
class Summation:
    """The order in which the terms of a set are added, and the formats that they pass through.

    The terms that do not fill a row of `lanes` are the tail, however many lanes the squares use.
    """

    lanes: int
    block: int
    formats: StageFormats
    square_lanes: int = 0
    left_to_right: bool = False
    fuse_square: bool = False

    def lanes_of(self, squares: bool) -> int:
        """Return how many partial sums the values, or their squares, are spread over."""
        return self.square_lanes if squares and self.square_lanes else self.lanes


class Folding(enum.IntEnum):
    """What joins the factor in one multiply-add: nothing, the centre, or weight and bias too."""

    NONE = 0
    MEAN = 1
    ALL = 2


class Curve(enum.IntEnum):
    """The smooth activations."""

    NONE = 0
    GELU = 1
    GELU_TANH = 2
    SILU = 3


@dataclass(frozen=True, eq=False)
class Transform:
    """The steps from an input value to its output. An operand that is None skips its step.

    Operands are float64, already rounded, and broadcast against the values. With a `lookup`,
    which gives the set of every value, `centre`, `factor` and `skip` are indexed through it.
    """

    formats: StageFormats
    centre: Array | None = None
    factor: Array | None = None
    divides: bool = False
    skip: Array | None = None
    weight: Array | None = None
    bias: Array | None = None
    lower: float = -math.inf
    upper: float = math.inf
    lookup: Array | None = None
    round_before_weight: bool = False
    curve: Curve = Curve.NONE
    folding: Folding = Folding.NONE

    @classmethod
    def loading(cls, formats: StageFormats, factor: float = 1.0) -> "Transform":
        """Return steps that only round the input, scale it by a power of two, and round again."""
        only_input = replace(formats, scale=formats.input, output=formats.input)
        return cls(only_input, factor=None if factor == 1 else np.full(1, factor))


class LazyOutput(NamedTuple):
    """An exact output that is never written to memory: values, and the steps that they take."""

    values: Array
    steps: Transform


class FusedSettings(NamedTuple):
    """The settings of a fused kernel: float32 throughout, two passes, 32 lanes, epsilon inside."""

    centred: bool
    ddof: int
    block: int
    eps: float
    lower: float
    upper: float


class Rows(NamedTuple):
    """The work of a fused layer norm or RMS norm.

    The weight and bias have a float32 for each column.
    """

    recipe: FusedSettings
    values: Array
    weight: Array | None
    bias: Array | None


class Planes(NamedTuple):
    """The work of a fused batch, instance or group norm.

    Each row of `values` is a plane, such as a channel.

    Attributes:
        sets: The planes of each set; None if the moments are given.
        parameters: In float32, a row each for the planes' weight, bias, mean and variance.
    """

    recipe: FusedSettings
    values: Array
    sets: Array | None
    parameters: Array


class Columns(NamedTuple):
    """The work of a fused norm whose sets are the columns of a stack of matrices.

    The weight and the bias have a row for each matrix, with a float32 for each column.
    """

    recipe: FusedSettings
    values: Array
    weight: Array | None
    bias: Array | None


FusedWork = Rows | Planes | Columns


class SmallRecipe(NamedTuple):
    """A small normalization of `sets` sets of `n` terms. `gain` is that of the prescale."""

    n: int
    sets: int
    lanes: int
    block: int
    ddof: int
    centred: bool
    one_pass: bool
    clamps: bool
    eps_outside: bool
    has_weight: bool
    has_bias: bool
    round_before_weight: bool
    gain: float
    eps: float
    weight_offset: float
    lower: float
    upper: float


class SmallRow(enum.IntEnum):
    """The rows of float64 in which a small normalization is done.

    The output replaces the values.
    """

    VALUES = 0
    WEIGHT = 1
    BIAS = 2
    TERMS = 3
    MEAN = 4
    VARIANCE = 5
    FACTOR = 6


SMALL_ROOM = 64
"""How much longer than the values each `SmallRow` must be."""
SmallKernel = Callable[[Array], None]


class PreparedRows(NamedTuple):
    """A fused kernel with arrays of its own: fill in the first three, `run`, and read the rest."""

    run: Callable[[], None]
    values: Array
    weight: Array
    bias: Array
    output: Array
    mean: Array
    variance: Array


class Difference(NamedTuple):
    """An output minus what it should be; for each set, the largest true value and error."""

    error: Array
    peak: Array
    worst: Array


MEAN, ABSOLUTE, RELATIVE, STEPS = range(4)


class Measure(NamedTuple):
    """What a cell shows: the mean of its values, or the largest of its errors in some unit.

    A step is `scale` times the power of two below the true value, kept within `low` and `high`.
    """

    kind: int
    low: float = 0.0
    high: float = math.inf
    scale: float = 1.0

    @classmethod
    def steps_of(cls, number_format: Format) -> "Measure":
        """Return the unit in which neighbouring values of a format are one apart."""
        step = 2.0**-number_format.fraction_bits
        if number_format.has_exponent:
            return cls(STEPS, number_format.smallest_normal, math.inf, step)
        return cls(STEPS, 1.0, 1.0, step)


class Tolerance(NamedTuple):
    """How far an output may be off.

    An output may miss the `right` one by a step, and by `gain * (base + growth * |z|)`.

    `base` and `growth` have an entry for each row. `gain` has all the rows, or one for all.
    """

    right: Array
    z: Array
    gain: Array
    base: Array
    growth: Array
    steps: Measure


MOST_STEPS = 1e9


class Agreement(NamedTuple):
    """How well two outputs agree, with an entry for each row.

    The figures hold only where the first field is true.

    Attributes:
        is_within: Whether all is finite, and each value is either equal or within the tolerance.
        worst: The largest difference.
        peak: The largest magnitude of the recipe's output.
        equal: The share of the values that are equal.
        distance: The mean of log(1 + s), for differences of s steps, and `MOST_STEPS` at most.
    """

    is_within: Array
    worst: Array
    peak: Array
    equal: Array
    distance: Array


COLOR_UNIT = 3200
"""Superpixel kernels take CIELAB / 100 as int16 multiples of one over this."""

COUNT, COLOR, COLOR_SQUARED, X, Y, XX, XY, YY, SUMS = 0, 1, 4, 7, 8, 9, 10, 11, 12
"""The columns of a superpixel's integer sums, and their number. Colours take three each."""


class BassStep(enum.Enum):
    """What BASS can do next. Each step starts by updating the parameters."""

    SWEEP = enum.auto()
    MERGE_DOWN = enum.auto()
    MERGE_LEFT = enum.auto()
    SPLIT_X = enum.auto()
    SPLIT_Y = enum.auto()


class Priors(NamedTuple):
    """The settings of BASS that its kernels see."""

    color_std: float
    beta: float
    alpha: float


class Snapshot(NamedTuple):
    """The labels, and for each label its sums and prior count. A label may have no pixels left."""

    labels: Array
    sums: Array
    prior_count: Array


class Segmenter(Protocol):
    """The state of one run of BASS."""

    def run(self, steps: Sequence[BassStep]) -> None:
        """Take these steps. A sweep step is four sweeps over the pixels."""

    def snapshot(self) -> Snapshot:
        """Return a copy of the state, in host memory."""


class Refiner(Protocol):
    """The regions of a halved image, whose means stay fixed while their borders gain detail."""

    def labels(self) -> Array:
        """Return a copy of the labels."""

    def refine(
        self,
        colors: Array,
        inside: Array | None,
        shifts: tuple[int, ...],
        gains: Array,
        weights: MergeWeights,
    ) -> None:
        """Go to the image that was `halved` with these shifts, and move each border pixel once.

        `gains` turn the three colours into features. A mask may cut a region into pieces.
        """


class Merger(Protocol):
    """The regions of the method `merge`. Each is one piece, and none ever vanishes in a sweep."""

    @property
    def count(self) -> int:
        """The number of regions."""

    def labels(self) -> Array:
        """Return a copy of the labels."""

    def copy(self) -> "Merger":
        """Return a copy that can go on without changing this one."""

    def join(self, count: int) -> None:
        """Join the cheapest neighbours, in passes, until so many are left or none touch."""

    def sweep(self, times: int) -> None:
        """Move border pixels, forwards and backwards in turn."""

    def refiner(self) -> Refiner:
        """Return the regions as they are, to be brought to a larger size of the image."""


class GuidedMerger(Merger, Protocol):
    """The regions of the method `merge` under a guide."""

    def describe_borders(self) -> tuple[Array, Array]:
        """Return each pair of touching labels as a row, and the border net's inputs as a column."""


class Backend(Protocol):
    """What runs kernels.

    Values are row-major float32 or float64, in host memory or the back end's own.

    Outputs stay in the back end's memory. Sums come to the host, with each summed axis as 1.
    """

    name: str

    @property
    def hardware(self) -> str:
        """The hardware that the back end runs on, in a few words."""

    def upload(self, array: Array) -> Array:
        """Return the array in the back end's own memory, without a copy if it is there already."""

    def download(self, array: Array) -> Array:
        """Return one of the back end's arrays in host memory."""

    def total(self, values: Array, axes: tuple[int, ...], summation: Summation) -> Array:
        """Return the sum of each set."""

    def total_squares(
        self, values: Array, axes: tuple[int, ...], summation: Summation, centre: Array | None
    ) -> Array:
        """Return the sum of the squared distances from each set's centre, or from zero."""

    def welford(
        self, values: Array, axes: tuple[int, ...], summation: Summation
    ) -> tuple[Array, Array]:
        """Return each set's mean and sum of squared deviations, by Welford's updates."""

    def extremes(
        self, values: Array, axes: tuple[int, ...], formats: StageFormats
    ) -> tuple[Array, Array]:
        """Return the least and the greatest value of each set; NaN if it has one."""

    def transform(self, values: Array, steps: Transform) -> Array:
        """Return the output of every value."""

    def fused(self, work: FusedWork) -> tuple[Array, ...] | None:
        """Return output, mean and variance from one kernel, or None if separate steps win."""

    def segmenter(self, colors: Array, labels: Array, count: int, priors: Priors) -> Segmenter:
        """Start BASS on H x W x 3 quantized colours, from a tiling with `count` labels.

        A pixel with the label -1 keeps it, and counts in nothing.
        """


class HostBackend(Backend, Hashable, Protocol):
    """The CPU's back end, which also does the work that always stays on the host."""

    def small_kernel(self, recipe: SmallRecipe, formats: StageFormats) -> SmallKernel | None:
        """Return a function that normalizes in one call, or None.

        Term t of set s lies at `t * sets + s` of a row.
        """

    def small_rows(self, work: Rows) -> PreparedRows | None:
        """Prepare to do work of this kind and size many times on one thread, or return None."""

    def round_values(self, values: Array, number_format: Format) -> Array:
        """Return the nearest values of the format, as float64."""

    def running_sums(self, left: Array, right: Array) -> Array:
        """Multiply two stacks of matrices, and round each sum to fp16 after every term in order.

        The operands must be fp16's values. A sum that has overflowed on the way is not finite.
        """

    def compare(
        self,
        right: LazyOutput,
        output: Array | LazyOutput,
        sets: tuple[int, ...],
        lookup: Array | None,
        keep_error: bool = False,
    ) -> Difference:
        """Subtract the right output from another.

        The per-set results have the shape `sets`, which broadcasts or is indexed by `lookup`. The
        error of each value takes as long to store as to find, so it is empty unless asked for.
        """

    def agreement(self, y: Array, output: Array, allowed: Tolerance) -> Agreement:
        """Hold the rows of an observed output against those of a recipe's."""

    def shrink(
        self, values: Array, rows: Array, columns: Array, measure: Measure, output: Array | None
    ) -> Array:
        """Reduce the cells between these edges of an H x W x C array. Errors need the `output`."""

    def colorize(self, cells: Array, low: float, high: float, table: Array) -> Array:
        """Return RGBA for cells of one or three channels.

        `table` has 256 colours, NaN's and inf's.
        """

    def to_lab(self, srgb: Array, linear: Array, matrix: Array, curve: Array) -> Array:
        """Look up quantized CIELAB for an H x W x 3 image of uint8 or uint16."""

    def nearest_cells(
        self, height: int, columns: Array, across: Array, pitch: float, used: Array
    ) -> Array:
        """Return each pixel's nearest centre in the two rows of hexagons around it.

        Rows are `pitch` apart. For even and odd ones, `columns` holds the nearest centre to each x
        and `across` the squared distance to it. `used` has a flag for each row and column of
        centres, which is set for those that get a pixel.
        """

    def merger(self, features: Array, labels: Array, count: int, weights: MergeWeights) -> Merger:
        """Start from four features a pixel or voxel, and int32 labels in one piece each, or -1."""

    def halved(
        self, colors: Array, inside: Array | None, shifts: tuple[int, ...]
    ) -> tuple[Array, Array | None]:
        """Halve quantized colours and their mask along each axis whose shift is 1.

        A new pixel has the mean of its pixels that are inside, and is inside if any of them is.
        """

    def guided_merger(
        self, features: Array, labels: Array, count: int, weights: MergeWeights, guidance: Guidance
    ) -> GuidedMerger:
        """Start as `merger` does, on a flat image.

        The smoothness is then a factor on the guide's bonds, and 1 leaves them as they are.
        """

    def convolve(
        self, planes: Array, weights: Array, bias: Array, taps: tuple[int, ...], rectify: bool
    ) -> Array:
        """Convolve rows of float32 with weights of outputs x rows x taps, and perhaps apply a ReLU.

        The taps are rising offsets, alike to either side. An output is undefined where a tap
        lies beyond the row.
        """

    def weight_gradients(self, planes: Array, upstream: Array, taps: tuple[int, ...]) -> Array:
        """Return the gradient of the weights of `convolve`, given that of its output."""

    def pieces(self, labels: Array) -> tuple[Array, int]:
        """Return a label for each piece of equal labels, and their number. -1 stays.

        The pixels of a piece are joined by their sides, and its voxels by their faces.
        """

    def voxel_sums(self, colors: Array, labels: Array, count: int) -> tuple[Array, Array]:
        """Return each label's sums of the three colours, and of the products of (1, x, y, z)."""

    def close_gaps(self, labels: Array, used: Array) -> None:
        """Renumber the used labels from 0 in rising order, in place. -1 stays."""
