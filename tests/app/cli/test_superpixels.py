import functools
import json
import multiprocessing
import sys
import threading
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import normscope as ns
from drawing import photograph
from systems import needs_links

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


def test_a_users_own_file_is_replaced_only_by_force(normscope):
    np.save("in/a.npy", [1, 2, 3])
    done = normscope("superpixels in -o in")
    assert (done.status, np.load("in/a.npy").tolist()) == (1, [1, 2, 3])
    assert "a.npy would be overwritten" in done.err
    assert normscope("superpixels in -o in --force").out.startswith("1 written, 1 skipped")
    assert np.load("in/a.npy").shape == (60, 80)


def test_an_output_that_was_edited_is_the_users_own():
    list(ns.segment_files(["in/a.png"], "out"))
    np.save("out/a.npy", np.load("out/a.npy") + 1)
    (refused,) = ns.segment_files(["in/a.png"], "out", ns.Superpixels(beta=3))
    assert ("force=True" in refused.error, np.load("out/a.npy").min()) == (True, 1)
    (forced,) = ns.segment_files(["in/a.png"], "out", force=True)
    assert (forced.error, np.load("out/a.npy").min()) == (None, 0)


def test_a_rerun_in_place_does_not_segment_its_own_outputs(normscope):
    Path("photos").mkdir()
    Image.fromarray(IMAGES["a"]).save("photos/a.bmp")
    for flags in "--format png", "--format png --beta 3", "--format npy", "--format png":
        assert normscope(f"superpixels photos -o photos {flags}").out.startswith("1 written, 0 sk")
    images = [*Path("photos").glob("*.bmp"), *Path("photos").glob("*.png")]
    assert [each.skipped for each in ns.segment_files(images, "photos", labels="png")] == [True]
    assert written("photos").keys() == {"a.bmp", "a.png", "a.npy", "mean_a.png", "border_a.png"}


def test_a_run_that_fails_halfway_writes_none_of_an_images_outputs(normscope, file_size_limit):
    with file_size_limit(5000):  # Room for the labels and the means, but not for the photograph.
        assert normscope("superpixels in/a.png -o out --format png").status == 2
    assert written() == {}
    assert normscope("superpixels in/a.png -o out --format png").status == 0


def test_a_folder_from_the_first_release_is_taken_up(normscope):
    normscope("superpixels in -o out")
    for record in Path("out/.finished").iterdir():
        image = Path("in", f"{record.stem}.png").stat()
        record.write_text(
            json.dumps([[{}, "npy", None, None, image.st_size, image.st_mtime_ns], 9])
        )
    assert normscope("superpixels in -o out").out.startswith("2 written")
    assert normscope("superpixels in -o out").out.startswith("0 written, 2 skipped")


@needs_links
def test_outputs_may_not_lead_to_an_input(normscope):
    Path("out").mkdir()
    Path("out/mean_a.png").symlink_to(Path("in/b.png").absolute())
    assert "mean_a.png is an input" in normscope("superpixels in -o out --force").err


def test_outputs_may_not_collide(normscope):
    Image.fromarray(IMAGES["a"]).save("in/mean_b.png")
    assert "two outputs" in normscope("superpixels in -o other --format png").err


def test_threads_probe_for_a_gpu_once_and_leave_the_process_as_it_was(monkeypatch):
    probes = []

    @functools.cache
    def probe(_):
        probes.append(threading.current_thread())
        return "there is none"

    monkeypatch.setattr(sys.modules["normscope.kernels"], "_cuda_or_why_not", probe)
    paths = [f"in/{number}.png" for number in range(6)]
    for path in paths:
        Image.fromarray(photograph()).save(path)
    ns.set_threads(4)
    before = list(warnings.filters), Image.MAX_IMAGE_PIXELS
    assert [outcome.error for outcome in ns.segment_files(paths, "out")] == [None] * 6
    assert (probes, (warnings.filters, Image.MAX_IMAGE_PIXELS)) == (
        [threading.main_thread()],
        before,
    )


def test_giving_up_a_run_cancels_the_images_in_progress():
    Image.fromarray(np.tile(photograph(), (3, 3, 1))).save("in/large.png")
    ns.set_threads(2)
    endless = ns.Superpixels(rounds=10_000)
    before = set(threading.enumerate())
    outcomes = ns.segment_files(["in/large.png", "in/gone.png"], "out", endless, lazy=True)
    assert "no such file" in next(outcomes).error
    outcomes.close()
    for thread in set(threading.enumerate()) - before:
        thread.join(thread.name.startswith("ThreadPoolExecutor") * 60)
    assert written() == {}


def test_a_lost_scheduler_is_one_line(normscope):
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as cluster:

        def close_once_busy():
            while not cluster.scheduler.tasks:
                time.sleep(0.01)
            cluster.close()

        threading.Thread(target=close_once_busy, daemon=True).start()
        with pytest.importorskip("dask").config.set({"distributed.comm.timeouts.connect": "1s"}):
            done = normscope(f"superpixels in -o out --cluster {cluster.scheduler_address}")
    assert (done.status, done.err.count("\n")) == (2, 1), done.err
    assert "lost the scheduler" in done.err
