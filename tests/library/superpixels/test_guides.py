"""Guides: their kernels, their file, and learning them."""

import pickle
import tracemalloc
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

import normscope as ns
from data_sets import mosaic, write_mosaics
from drawing import draw_mask
from normscope.kernels import cpu_backend
from normscope.kernels.guide_model import Guidance
from normscope.kernels.merge_model import MergeWeights
from normscope.superpixels.guides import border_net, pixel_net, planes
from normscope.superpixels.guides.guide import load_guide
from normscope.superpixels.images.photo import read_photo
from normscope.superpixels.learning.adam import random_layers
from normscope.superpixels.learning.pixel_fitting import loss_gradient
from normscope.superpixels.methods.guided_reference import ReferenceGuidedMerger
from normscope.superpixels.methods.tiling import starting_tiling
from normscope_resources import SAMPLES

pytestmark = pytest.mark.usefixtures("in_an_empty_folder")
GUIDE = SAMPLES["texture-guide"].path
CLOTH = SAMPLES["textures"].path
IMAGE, TRUTH = (ns.load(CLOTH, name) for name in ("input", "truth"))
MERGE = ns.Superpixels(method="merge", count=40)
STORED = Path(__file__).with_name("stored")


def stripes(seed, size=64):
    """Four regions of equal mean brightness, whose stripes run in turn across and down."""
    rng = np.random.default_rng(seed)
    y, x = np.indices((size, size))
    truth = (x > rng.uniform(20, 44) + (y - 32) / 4) + 2 * (y > rng.uniform(20, 44) + (x - 32) / 5)
    grey = 128 + 60 * np.sin(np.where(truth % 3, x, y) * 1.1) + rng.normal(0, 4, x.shape)
    return grey.astype(np.uint8), truth


def write_stripes(seeds, convert=lambda image: image, mark=lambda truth: truth):
    for folder in "images", "truths":
        Path(folder).mkdir(exist_ok=True)
    for seed in seeds:
        image, truth = stripes(seed)
        np.save(f"images/{seed}.npy", convert(image))
        np.save(f"truths/{seed}.npy", mark(truth))


@pytest.mark.parametrize("seed", range(4))
def test_guided_kernels_equal_their_twin(seed):
    rng = np.random.default_rng(seed)
    features = rng.normal(0, [30, 300][seed % 2], (15, 18, 4)).astype(np.int16)
    maps = np.dstack(
        [rng.normal(0, [200] * 4 + [40] * 2, (15, 18, 6)), 256 * rng.random((15, 18, 2))]
    )
    judge = partial(border_net.judged, random_layers(border_net.SHAPES, rng))
    guidance = Guidance(maps.astype(np.int16), lambda inputs: judge(inputs / 8))
    tiling = starting_tiling((15, 18), 2, "square", draw_mask(seed, features))
    arguments = features, *tiling, MergeWeights(rng.uniform(0, 2), rng.uniform(0, 1)), guidance
    both = cpu_backend().guided_merger(*arguments), ReferenceGuidedMerger(*arguments)
    for step, number in ("sweep", 1), ("join", 25), ("sweep", 3), ("join", 7), ("sweep", 2):
        for merger in both:
            getattr(merger, step)(number)
        np.testing.assert_array_equal(*(merger.labels() for merger in both))
    ours, right = (inputs[:, np.lexsort(p.T)] for p, inputs in (m.describe_borders() for m in both))
    np.testing.assert_allclose(ours, right, atol=1e-3)


def test_the_pixel_net_and_its_gradients_are_those_of_pytorch():
    torch = pytest.importorskip("torch")
    functional = torch.nn.functional
    rng = np.random.default_rng(0)
    layers = random_layers(pixel_net.SHAPES, rng)
    inputs = pixel_net.input_planes(rng.normal(size=(3, 2, 64, 64)), np.ones((2, 64, 64), bool))
    truths = rng.integers(-1, 3, (3, 2, 64, 64), np.int32)
    offset = 3, -2
    run = pixel_net.Pass(layers, inputs)
    ours = run.gradients(loss_gradient(run.output, truths, [offset]))

    leaves = [[torch.tensor(a, dtype=float, requires_grad=True) for a in each] for each in layers]
    steps = iter(leaves)

    def convolved(x):
        weights, bias = next(steps)
        return functional.conv2d(x, weights.unflatten(-1, (3, 3)), bias, padding=1)

    given = torch.tensor(planes.within(inputs).swapaxes(0, 1), dtype=float)
    levels = [convolved(given).relu()]
    for _ in range(3):
        levels.append(convolved(functional.avg_pool2d(levels[-1], 2)).relu())
    x = levels.pop()
    while levels:
        x = convolved(functional.interpolate(x, scale_factor=2) + levels.pop()).relu()
    out = convolved(x) + functional.pad(given[:, :3] / 2, (0, 0, 0, 0, 0, 3))
    np.testing.assert_allclose(planes.within(run.output).swapaxes(0, 1), out.detach(), atol=1e-3)

    def entropy(logits, own, other, weight):
        known = (truths[own] >= 0) & (truths[other] >= 0)
        counted = known.any(0)
        shares = (known & (truths[own] != truths[other])).sum(0)[counted] / known.sum(0)[counted]
        return functional.binary_cross_entropy_with_logits(
            logits[counted], torch.tensor(shares), pos_weight=torch.tensor(weight)
        )

    own = np.s_[..., :-3, 2:]
    other = np.s_[..., 3:, :-2]
    gaps = (out[:, :4][own] - out[:, :4][other]).square().sum(1) + 0.003
    loss = 0.5 * entropy(gaps.log(), own, other, 1)
    loss += 1.25 * entropy(out[:, 4, :, :-1], np.s_[..., :-1], np.s_[..., 1:], 3)
    loss += 1.25 * entropy(out[:, 5, :-1], np.s_[..., :-1, :], np.s_[..., 1:, :], 3)
    loss.backward()
    for found, leaf in zip(ours, leaves, strict=True):
        for array, tensor in zip(found, leaf, strict=True):
            np.testing.assert_allclose(array, tensor.grad, atol=1e-3 * tensor.grad.abs().max())


def test_tiles_leave_no_seam_and_bound_the_memory(monkeypatch):
    layers = load_guide(GUIDE).pixel
    colors = read_photo(np.tile(IMAGE, (2, 2, 1))[:-3, :-5]).colors
    peaks = []
    maps = []
    for side in 512, 64:
        monkeypatch.setattr(pixel_net, "_TILE", side)
        tracemalloc.start()
        maps.append(pixel_net.maps_of(layers, colors, None))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    np.testing.assert_array_equal(*maps)
    assert peaks[1] < peaks[0] / 4


def test_a_guide_of_version_1_cures_a_texture_with_the_same_labels_on_any_threads(many_threads):
    found = []
    for threads in 1, 3:
        many_threads(threads)
        found.append(ns.segment(IMAGE, MERGE, guide=STORED / "guide-1.npz").labels)
    np.testing.assert_array_equal(*found)
    assert [ndimage.label(found[0] == label)[1] for label in range(40)] == [1] * 40
    unguided = ns.segment(IMAGE, MERGE).labels
    assert (
        ns.score(unguided, IMAGE, TRUTH)["asa"]
        < 0.6
        < 0.95
        < ns.score(found[0], IMAGE, TRUTH)["asa"]
    )


@pytest.mark.parametrize("shape", [(1, 1), (1, 30), (5, 7), (70, 9)])
def test_small_and_masked_images_get_an_exact_count(shape):
    image = IMAGE[: shape[0], : shape[1]]
    mask = np.ones(shape, bool)
    mask[1:2, 0] = False
    count = min(5, mask.sum())
    labels = ns.segment(image, replace(MERGE, count=count), mask=mask, guide=GUIDE).labels
    assert (labels.max() + 1, (labels >= 0).tolist()) == (count, mask.tolist())


def test_learning_finds_what_colour_cannot_tell_and_reports_it_on_unseen_images():
    write_stripes(range(4), mark=lambda truth: np.where(np.eye(64), -1, truth))
    guide = ns.learn("images", "truths", count=12, steps=250)
    trial = guide.trial
    image, truth = stripes(99)
    assert (trial.held_out, len(trial.fitted_on), trial.helps) == (["2.npy"], 4, True)
    aside = ns.score(
        ns.segment(stripes(2)[0], replace(MERGE, count=12)).labels, image, np.load("truths/2.npy")
    )
    assert trial.before["asa"] == aside["asa"]
    assert ns.score(ns.segment(image, guide=guide).labels, image, truth)["asa"] > 0.9 > aside["asa"]


def test_a_seed_gives_the_same_file_on_any_threads_with_no_path_or_pixel(many_threads):
    write_mosaics("ab")
    files = []
    for threads, seed in (1, 5), (3, 5), (3, 6):
        many_threads(threads)
        guide = ns.learn("images", "truths", count=20, seed=seed, steps=6)
        guide.save("g.npz")
        files.append({name: each.tobytes() for name, each in np.load("g.npz").items()})
    assert files[0] == files[1] != files[2]
    assert Path("g.npz").stat().st_size < 60_000
    assert b"images" not in Path("g.npz").read_bytes()
    image = mosaic(9)[0]
    for each in "g.npz", pickle.loads(pickle.dumps(guide)):
        np.testing.assert_array_equal(
            ns.segment(image, guide=each).labels, ns.segment(image, guide=guide).labels
        )


def test_a_guide_that_does_not_help_says_so():
    """Flat colours leave nothing to gain."""
    write_stripes(range(2))
    for seed in range(2):
        np.save(f"images/{seed}.npy", np.uint8(60 * stripes(seed)[1]))
    guide = ns.learn("images", "truths", count=12, steps=4)
    assert str(guide).startswith("The guide does not help. On 1 image kept aside")
    Path("images/1.npy").unlink()
    assert "unknown whether" in str(ns.learn("images", "truths", count=12, steps=4))


def test_bands_are_learned_and_other_channels_are_refused():
    write_stripes(range(2), lambda image: np.dstack([image * gain for gain in (1.0, 2, 3, 4, 5)]))
    write_stripes([7])
    guide = ns.learn("images", "truths", count=12, steps=4, channel_axis=-1)
    assert guide.trial.failures == {"7.npy": "7.npy: it has grey, and the images before it 5 bands"}
    assert ns.segment(np.load("images/0.npy"), guide=guide, channel_axis=-1).count == 12
    with pytest.raises(ns.InputError, match="fitted on 5 bands, and this image has RGB"):
        ns.segment(IMAGE, guide=guide)
    with pytest.raises(ns.InputError, match="this is a volume"):
        ns.segment(np.zeros((9, 9, 9)), guide=guide, channel_axis=None)
    with pytest.raises(ns.SettingsError, match='only the method "merge"'):
        ns.segment(IMAGE, ns.Superpixels(), guide=GUIDE)


def test_truths_without_a_border_are_refused():
    write_stripes(range(2), mark=np.zeros_like)
    with pytest.raises(ns.InputError, match="no ground truth has a border"):
        ns.learn("images", "truths")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"normscope_guide": 2}, "has version 2"),
        ({"normscope_guide": None}, "is no guide"),
        ({"pixel_3_bias": None}, "pixel_3_bias is missing"),
        ({"pixel_0_weights": np.zeros((9, 8, 9))}, "pixel_0_weights"),
        ({"border_1_bias": [np.nan]}, "border_1_bias"),
        ({"border_1_bias": np.array([print], object)}, "bad.npz"),
    ],
)
def test_a_faulty_file_is_refused_with_the_reason(change, message):
    arrays = {**np.load(GUIDE)} | change
    np.savez("bad.npz", **{name: each for name, each in arrays.items() if each is not None})
    with pytest.raises(ns.InputError, match=message):
        ns.segment(IMAGE, guide="bad.npz")


def test_folder_runs_and_scores_follow_the_guide():
    for folder, array in ("images", IMAGE), ("truths", TRUTH):
        Path(folder).mkdir()
        Image.fromarray(array).save(f"{folder}/a.png")
    right = ns.segment(IMAGE, MERGE, guide=GUIDE).labels
    runs = [next(ns.segment_files("images", "out", MERGE, guide=g)) for g in (None, GUIDE, GUIDE)]
    assert [each.skipped for each in runs] == [False, False, True]
    np.testing.assert_array_equal(np.load("out/a.npy"), right)
    means = ns.evaluate("images", "truths", MERGE, guide=GUIDE).means
    assert means["asa"] == ns.score(right, IMAGE, TRUTH)["asa"]


def test_a_guide_is_never_saved_over_a_file_that_it_was_learned_from(tmp_path):
    truth = np.indices((40, 40))[1] // 20
    for folder in "images", "truths":
        (tmp_path / folder).mkdir()
    np.save(tmp_path / "images/a.npy", (200 * truth).astype(np.uint8))
    np.savez(tmp_path / "truths/a.npz", labels=truth)
    guide = ns.learn(tmp_path / "images", tmp_path / "truths", count=4, steps=2)
    with pytest.raises(ns.InputError, match="is an input"):
        guide.save(tmp_path / "truths/a.npz")
