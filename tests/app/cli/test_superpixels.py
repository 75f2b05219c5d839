import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import normscope as ns
from drawing import photograph

IMAGES = {"a": photograph()[:60, :80], "b": photograph("camera")[200:250, 200:270]}


@pytest.fixture(autouse=True)
def _folder(normscope):
    Path("in").mkdir()
    for name, image in IMAGES.items():
        Image.fromarray(image).save(f"in/{name}.png")
    Path("in/notes.txt").write_text("not an image")


def written(folder="out"):
    return {path.name: path.stat().st_mtime_ns for path in Path(folder).iterdir() if path.is_file()}


def assert_labels(suffix="npy", settings=None):
    for name, image in IMAGES.items():
        np.testing.assert_array_equal(
            ns.load(f"out/{name}.{suffix}"), ns.segment(image, settings).labels
        )


@pytest.mark.parametrize("suffix", ["npy", "png", "csv"])
def test_a_folder_gets_labels_borders_and_means(normscope, suffix):
    assert normscope(f"superpixels in -o out --format {suffix}").status == 0
    assert written().keys() == {
        f"{kind}_{name}.png" for kind in ("mean", "border") for name in "ab"
    } | {f"a.{suffix}", f"b.{suffix}"}
    assert_labels(suffix)


def test_the_pictures_show_the_labels(normscope):
    normscope("superpixels in/a.png -o out")
    labels, mean, border = (
        ns.load(f"out/{name}") for name in ("a.npy", "mean_a.png", "border_a.png")
    )
    np.testing.assert_allclose(mean[labels == 3][0], IMAGES["a"][labels == 3].mean(0), atol=2)
    assert (border[1:][labels[:-1] < labels[1:]] == [255, 0, 0]).all()
    assert (border == IMAGES["a"]).all(-1).mean() > 0.6


def test_the_published_programs_flags(normscope):
    normscope("superpixels -d in -n 9 --i_std 0.03 --beta 2 --alpha 4 --im_size 0 -o out")
    assert_labels(settings=ns.Superpixels(side=9, color_std=0.03, beta=2, alpha=4))
    normscope("superpixels -d in --im_size 32 -o out")
    assert np.load("out/a.npy").shape == (32, 32)


def test_a_bad_file_is_reported_and_the_rest_go_on(normscope):
    Path("in/0broken.jpg").write_bytes(Path("in/a.png").read_bytes()[:99])
    done = normscope("superpixels in -o out")
    assert (done.status, done.out) == (1, "2 written, 0 skipped, 1 failed in out\n")
    assert "0broken.jpg" in done.err
    assert_labels()


def test_a_rerun_skips_only_what_is_finished_and_unchanged(normscope):
    normscope("superpixels in -o out")
    first = written()
    assert normscope("superpixels in -o out").out.startswith("0 written, 2 skipped")
    assert written() == first
    Path("out/mean_a.png").unlink()
    assert normscope("superpixels in -o out").out.startswith("1 written, 1 skipped")
    Image.fromarray(IMAGES["a"]).save("in/b.png")
    assert normscope("superpixels in -o out").out.startswith("1 written, 1 skipped")
    assert normscope("superpixels in -o out --beta 3").out.startswith("2 written")


def test_images_are_never_overwritten_or_mixed_up(normscope):
    Image.fromarray(IMAGES["b"]).save("in/a.bmp")
    assert "would be overwritten" in normscope("superpixels in -o in --format png").err
    normscope("superpixels in -o in")
    assert {"a.png.npy", "a.bmp.npy", "b.npy"} < written("in").keys()
    assert normscope("superpixels in -o in").out.startswith("0 written, 3 skipped")


def test_any_executor_will_do():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        outcomes = list(ns.segment_files(["in/a.png", "in/b.png"], "out", executor=executor))
    assert [outcome.error for outcome in outcomes] == [None, None]
    assert_labels()


def test_a_dask_cluster(normscope):
    distributed = pytest.importorskip("distributed")
    options = {
        "n_workers": 1,
        "threads_per_worker": 2,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with distributed.LocalCluster(**options) as cluster:
        assert normscope(f"superpixels in -o out --cluster {cluster.scheduler_address}").status == 0
    assert_labels()
