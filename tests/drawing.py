"""Seeded random problems, shared by the tests of every back end."""

from dataclasses import replace

import numpy as np
import pytest

import normscope as ns
from normscope.formats import FLOATING, SCALED
from normscope.normalization.activations import ACTIVATIONS
from normscope.normalization.operators import OPERATORS
from normscope.normalization.precision import STAGES
from normscope.normalization.settings import OPTIONAL_FORMATS
from normscope_resources import SAMPLES

FORMATS = [*FLOATING, "e4m3", "e6m9", "e3m20", "q3.4", "q7.8", "q15.16"]


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def draw_shape(rng, most=6000):
    while True:
        lengths = [1, 2, 3, 4, 6, 7, 12, 31, 32, 33, 64, 130, 300, 1025, 2500]
        shape = tuple(pick(rng, lengths) for _ in range(rng.integers(1, 7)))
        if np.prod(shape, dtype=float) <= most:
            return shape


def draw_tensor(rng, shape):
    x = rng.normal(pick(rng, [0, 0, 3, 500]), pick(rng, [1e-6, 0.1, 1, 1, 40]), shape)
    if rng.random() < 0.15:
        x.flat[rng.integers(x.size)] = pick(rng, [np.nan, np.inf, -np.inf, 1e30, 1e-42])
    return x.astype(pick(rng, [np.float32, np.float32, np.float64]))


def draw_precision(rng):
    by_stage = {stage: pick(rng, FORMATS) for stage in STAGES}
    for stage in "input", "output":
        by_stage[stage] = pick(rng, [by_stage[stage]] * 2 + [pick(rng, [*SCALED])])
    return pick(rng, ["fp32", "fp32", pick(rng, FORMATS), by_stage])


def draw_settings(rng, shape):
    axes = [int(axis) for axis in rng.permutation(len(shape))[: rng.integers(1, len(shape) + 1)]]
    groups = pick(rng, [g for g in (1, 1, 2, 3) if shape[axes[0]] % g == 0])
    n = np.prod([shape[axis] for axis in axes]) // groups
    lanes = pick(rng, [1, 2, 4, 8, 16, 32, 32, 32, 64, 256, 1024])
    settings = ns.Normalization(
        operator=pick(rng, ["standardize"] * 3 + [*OPERATORS]),
        axes=[axis - pick(rng, [0, len(shape)]) for axis in axes],
        groups=groups,
        eps=pick(rng, [0, 1e-12, 1e-5, 0.3]),
        eps_at=pick(rng, ["inside", "inside", "outside", "floor"]),
        eps_format=pick(rng, [None] * 5 + [pick(rng, FORMATS)]),
        eps_over_root_n=rng.random() < 0.15,
        variance=pick(rng, ["two_pass", "one_pass", "welford"]),
        clamp_variance=rng.random() < 0.3,
        ddof=int(n > 1 and rng.random() < 0.3),
        precision=draw_precision(rng),
        lanes=lanes,
        block=pick(rng, [0, lanes, 4 * lanes, max(lanes, 1024)]),
        flush_to_zero=rng.random() < 0.15,
        activation=pick(rng, ["none", *ACTIVATIONS]),
        upper=pick(rng, [0.7, 6, 500]),
        lower=-0.3,
        strength=pick(rng, [1, -0.3, 2]),
        min_sum=pick(rng, [0, 1]),
        cutoff=pick(rng, [0, 0, 0, 0.2]),
        prescale=pick(rng, [0, 0, 0, 3, -2, 20]),
        weight_offset=pick(rng, [0, 0, 1, 0.3]),
        round_before_weight=rng.random() < 0.3,
        follow_float64=rng.random() < 0.15,
    )
    return with_kernel_details(rng.spawn(1)[0], settings)


def with_kernel_details(rng, settings):
    if rng.random() < 0.6:
        return settings
    return replace(
        settings,
        **{name: pick(rng, [None, "input", pick(rng, FORMATS)]) for name in OPTIONAL_FORMATS},
        square_lanes=pick(rng, [0, 1, 4, 64]),
        lane_order=pick(rng, ["in_pairs", "left_to_right"]),
        fuse_square=rng.random() < 0.5,
        round_root=rng.random() < 0.5,
        folding=pick(rng, ["none", "mean_if_narrow", "all"]),
    )


def draw_parameter(rng, shape):
    kept = [length if rng.random() < 0.5 else 1 for length in shape]
    return rng.normal(1, 0.5, kept[rng.integers(len(shape) + 1) :])


def draw_problem(seed):
    """A tensor, its settings, and the keywords for `normalize`."""
    rng = np.random.default_rng(seed)
    shape = draw_shape(rng)
    settings = draw_settings(rng, shape)
    names = [name for name in ("weight", "bias") if rng.random() < 0.5]
    if OPERATORS[settings.operator].takes_moments:
        names += ["mean", "var"]
    keywords = {name: draw_parameter(rng, shape) for name in names}
    if len(shape) in (2, 3) and rng.random() < 0.25:
        keywords["labels"] = rng.integers(-2, pick(rng, [1, 4, 40]), shape[:2]) * 3
    return draw_tensor(rng, shape), settings, keywords


def every_row():
    """For each operator, activation and format of the tables: its name, and settings with it."""
    rows = {name: {"operator": name} for name in OPERATORS}
    rows |= {name: {"activation": name} for name in ACTIVATIONS}
    rows |= {name: {"precision": name} for name in FORMATS}
    rows |= {name: {"precision": f"input={name},output={name}"} for name in SCALED}
    return [pytest.param(fields, id=name) for name, fields in rows.items()]


def problems_with(fields, count=6):
    """Some random problems, with these settings in place of the drawn ones."""
    for seed in range(count):
        x, settings, given = draw_problem(1000 + seed)
        given = {"mean": 0.3, "var": 1.7} | given
        yield x, replace(settings, ddof=0, **fields), given


def assert_same_result(ours, theirs):
    """Every array of two results is equal in dtype, shape and bits, but for NaN's and 0's sign."""
    for name, expected in vars(theirs).items():
        if expected is None:
            assert getattr(ours, name) is None, name
        else:
            np.testing.assert_array_equal(getattr(ours, name), expected, name, strict=True)


def photograph(name="chelsea"):
    return ns.load(SAMPLES[name].path)


def draw_segmentation(seed, most=(110, 60)):
    """A crop of a photograph, and priors for it."""
    rng = np.random.default_rng(seed)
    height, width = (int(rng.integers(1, limit + 1)) for limit in most)
    top, left = rng.integers(0, 380, 2)
    settings = ns.Superpixels(
        side=rng.uniform(3, 14),
        color_std=pick(rng, [0.01, 0.018, 0.05]),
        beta=pick(rng, [0, 0.5, 15]),
        alpha=pick(rng, [0.01, 0.5, 100]),
        tiling=pick(rng, ["hexagonal", "square"]),
        rounds=pick(rng, [1, 5, 9, 11]),
    )
    return photograph("astronaut")[top : top + height, left : left + width], settings


def draw_mask(seed, image):
    """For every second seed: blobs, with stray pixels on both sides of their borders."""
    if seed % 2 == 0:
        return None
    rng = np.random.default_rng(seed)
    y, x = np.indices(image.shape[:2])
    mask = np.sin(x / 5 + seed) + np.sin(y / 7) + rng.normal(0, 0.4, x.shape) > -0.5
    mask[0, 0] = True
    return mask
