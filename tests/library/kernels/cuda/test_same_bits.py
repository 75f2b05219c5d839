"""The CUDA kernels and their launch code against the CPU, both simulated and on any GPU."""

from dataclasses import replace

import numpy as np
import pytest

import normscope as ns
from drawing import (
    assert_same_result,
    draw_mask,
    draw_problem,
    draw_segmentation,
    every_row,
    photograph,
    problems_with,
)
from normscope.kernels.cuda import CudaBackend
from normscope.kernels.cuda.device import SOURCES
from normscope.normalization.problem import Problem
from normscope.normalization.run import solve
from normscope.superpixels.images.photo import read_photo
from normscope.superpixels.methods.run import segment_on
from simulated_gpu import SimulatedGpu, build


def check_normalization(backend, x, settings, given):
    assert_same_result(
        solve(Problem.of(x, settings, **given), backend),
        ns.normalize(x, settings, **given, backend="cpu"),
    )


def check_segmentation(backend, image, settings):
    mask = draw_mask(image.size // 3, image)
    ours = segment_on(read_photo(image, mask=mask), settings, backend)
    cpu = ns.segment(image, settings, backend="cpu", mask=mask)
    np.testing.assert_array_equal(ours.labels, cpu.labels, strict=True)
    assert_same_result(ours.statistics, cpu.statistics)


def check_rows(backend, count, n, **fields):
    rng = np.random.default_rng(n)
    x = rng.normal(3, 2, (count, n)).astype(np.float32)
    x[0] *= 1e-21  # Its squares are subnormal.
    given = {"weight": rng.normal(size=n), "bias": rng.normal(size=n)} if n % 2 else {}
    check_normalization(backend, x, ns.Normalization(eps=0, **fields), given)


@pytest.mark.parametrize("first_seed", range(0, 300, 50))
def test_random_normalizations(gpu, first_seed):
    for seed in range(first_seed, first_seed + 50):
        check_normalization(gpu, *draw_problem(seed))


@pytest.mark.parametrize("fields", every_row())
def test_every_row_of_the_tables(gpu, fields):
    for problem in problems_with(fields):
        check_normalization(gpu, *problem)


@pytest.mark.parametrize(
    "n", [2, 31, 32, 33, 1023, 1024, 1025, 3072, 4096, 5000, 7169, 16384, 16385]
)
def test_rows_at_the_edges_of_warps_and_blocks(gpu, n):
    check_rows(gpu, 9 if n < 6000 else 2, n, ddof=1, activation="lu_brelu", lower=-1)
    check_rows(gpu, 1, n, operator="rms")


@pytest.mark.parametrize("variance", ["two_pass", "welford"])
def test_one_long_set_is_shared_between_many_blocks(gpu, variance):
    x = np.random.default_rng(0).normal(size=37_001)
    check_normalization(gpu, x, ns.Normalization(precision="bf16", variance=variance, block=64), {})


@pytest.mark.parametrize("seed", range(10))
def test_random_segmentations(gpu, seed):
    check_segmentation(gpu, *draw_segmentation(seed, most=(50, 60)))


def test_a_run_with_more_splits_than_were_planned_for(gpu):
    noise = np.random.default_rng(0).integers(0, 2, (24, 24, 3)).repeat(2, 0).repeat(2, 1)
    check_segmentation(
        gpu, noise * 255, ns.Superpixels(side=40, tiling="square", rounds=49, color_std=0.001)
    )


def test_another_prior_replays_the_graph_without_a_round_trip(simulated):
    image = photograph()[100:140, 150:200]
    settings = ns.Superpixels(side=8, rounds=15)
    for beta in 0.5, 9:
        check_segmentation(simulated, image, replace(settings, beta=beta))
    snapshot = 4
    assert (simulated.device.graphs, simulated.device.downloads) == (1, 2 * snapshot)


@pytest.mark.parametrize(
    ("file", "right", "wrong"),
    [
        ("normalization", "t = lane; t < body;", "t = lane; t < body - 1;"),
        ("normalization", "if (index >= size) return;", "if (index > size) return;"),
        ("rows", "slots + warp - number", "slots"),
        ("bass", "label_at(run, x - 1, y + 1)", "label_at(run, x - 1, y - 1)"),
    ],
)
def test_a_planted_indexing_bug_is_caught(libraries, tmp_path, file, right, wrong):
    source = SOURCES[file].read_text()
    assert source.count(right) == 1
    planted = build(source.replace(right, wrong), tmp_path / "planted.so")
    backend = CudaBackend(SimulatedGpu(libraries | {file: planted}))
    checks = {
        "normalization": lambda: check_rows(backend, 3, 64, precision="fp16"),
        "rows": lambda: check_rows(backend, 9, 3072),
        "bass": lambda: check_segmentation(backend, photograph()[:30, :40], ns.Superpixels(side=6)),
    }
    with pytest.raises(AssertionError):
        checks[file]()


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((16384, 4096), (1,)),
        ((1080, 1920, 3), (0, 1)),
        ((32, 64, 56, 57), (0, 2, 3)),
        ((50_000_001,), (0,)),
        ((3_000_001, 5), (1,)),
    ],
)
def test_large_tensors(real, shape, axes, precision):
    x = np.random.default_rng(0).standard_normal(shape, np.float32)
    check_normalization(real, x, ns.Normalization(axes=axes, precision=precision), {})


@pytest.mark.gpu
@pytest.mark.parametrize("tiles", [(1, 1), (7, 9)])
def test_large_images(real, tiles):
    check_segmentation(real, np.tile(photograph("astronaut"), (*tiles, 1))[1:], ns.Superpixels())


@pytest.mark.gpu
@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_arrays_on_the_gpu_are_answered_in_kind(real, library):
    module = pytest.importorskip(library)
    cupy = pytest.importorskip("cupy")
    if library == "torch" and not module.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    image = photograph()
    on_gpu = module.from_dlpack(cupy.asarray(image))
    for settings in ns.Normalization(), ns.Normalization(axes=(0, 1), precision="bf16", cutoff=0.1):
        result = ns.normalize(on_gpu, settings, weight=on_gpu[0, 0])
        assert {type(array) for array in vars(result).values()} == {type(on_gpu)}
        expected = ns.normalize(image, settings, weight=image[0, 0], backend="cpu").output
        np.testing.assert_array_equal(cupy.from_dlpack(result.output).get(), expected)
    labels = cupy.from_dlpack(ns.segment(on_gpu).labels).get()
    np.testing.assert_array_equal(labels, ns.segment(image, backend="cpu").labels)


@pytest.mark.gpu
@pytest.mark.usefixtures("real")
def test_a_tensor_on_the_last_gpu_is_answered_there_without_pinned_memory():
    cupy = pytest.importorskip("cupy")
    x = photograph()
    with (last := cupy.cuda.Device(cupy.cuda.runtime.getDeviceCount() - 1)):
        on_gpu = cupy.asarray(x, blocking=True)
    (pool := cupy.get_default_pinned_memory_pool()).free_all_blocks()
    settings = ns.Normalization(precision="fp16")
    result = ns.normalize(on_gpu, settings)
    assert {array.device.id for array in vars(result).values()} == {last.id}
    np.testing.assert_array_equal(result.output.get(), ns.normalize(x, settings).output)
    assert pool.n_free_blocks() <= 1  # That of the test's own upload may have come back late.
