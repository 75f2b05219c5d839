import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import normscope as ns
from normscope.files.writers import replacing, save_array
from sample_files import FLOATS
from scans import MERGE, ct
from systems import IS_WINDOWS, not_on_windows


@pytest.mark.parametrize("suffix", [".npy", ".tif", ".csv"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
def test_exports_keep_every_bit(may_write, tmp_path, suffix, dtype):
    array = (1000 * np.random.default_rng(0).normal(size=(5, 3))).astype(dtype)
    save_array(tmp_path / f"a{suffix}", array)
    np.testing.assert_array_equal(ns.load(tmp_path / f"a{suffix}").astype(dtype), array)


def test_a_failed_write_leaves_the_old_file_and_nothing_else(may_write, tmp_path):
    def fail_halfway():
        with replacing(tmp_path / "a.txt") as temporary:
            temporary.write(b"half")
            raise OSError(28, "No space left on device")

    (tmp_path / "a.txt").write_text("old")
    with pytest.raises(ns.InputError, match="No space left"):
        fail_halfway()
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a.txt": "old"}


def test_a_first_row_of_0_1_2_is_not_written_like_a_header(may_write, tmp_path):
    array = np.float32([[0, 1, 2], [0.5, 1.5, 2.5]])
    save_array(tmp_path / "a.csv", array)
    np.testing.assert_array_equal(ns.load(tmp_path / "a.csv"), array)


@pytest.mark.parametrize("suffix", [".npy", ".tif", ".csv", ".png"])
@pytest.mark.parametrize("side", [12, 300])
def test_a_full_disk_is_an_error_wherever_it_fills(
    may_write, tmp_path, file_size_limit, suffix, side
):
    array = np.random.default_rng(0).integers(0, 60000, (side, side), np.int32)
    save_array(path := tmp_path / f"a{suffix}", array)
    good = path.read_bytes()
    for limit in 0, 130, len(good) // 2, len(good) - 1:
        with pytest.raises(ns.InputError, match="cannot write"), file_size_limit(limit):
            save_array(path, array)
        assert {each.name: each.read_bytes() for each in tmp_path.iterdir()} == {path.name: good}


@not_on_windows("such permissions")
def test_a_link_is_written_through_and_a_file_keeps_its_permissions(may_write, tmp_path):
    (target := tmp_path / "target.npy").touch(0o640)
    (link := tmp_path / "link.npy").symlink_to(target)
    save_array(link, FLOATS)
    assert (link.is_symlink(), target.stat().st_mode & 0o777) == (True, 0o640)
    np.testing.assert_array_equal(np.load(target), FLOATS)


def files_in(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}


@pytest.mark.parametrize("labels", ["npy", "png"])
def test_a_rerun_that_fails_leaves_all_old_outputs(in_an_empty_folder, file_size_limit, labels):
    np.save("a.npy", np.random.default_rng(0).random((60, 60, 3)))
    ns.segment_files("a.npy", "out", MERGE, labels="png")
    before = files_in("out")
    assert before.keys() == {"a.png", "mean_a.png", "border_a.png"}
    with file_size_limit(5000):
        (outcome,) = ns.segment_files("a.npy", "out", ns.Superpixels(count=9), labels=labels)
    assert ("cannot write" in outcome.error, files_in("out")) == (True, before)
    assert next(ns.segment_files("a.npy", "out", MERGE, labels="png")).skipped


def test_a_run_clears_the_partial_files_of_a_killed_writer_but_not_of_a_live_one(
    in_an_empty_folder,
):
    np.save("a.npy", ct()[0])
    Path("out").mkdir()
    Path("out/.mine.part").touch()
    script = (
        "from normscope.files.writers import *\n"
        "from normscope.files.overwriting import protecting\n"
        "with protecting([]), replacing(Path('out/b.npy')), new_folder(Path('out/c')):\n"
        "    print(flush=True), input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as writer:
        writer.stdout.readline()
        ns.segment_files("a.npy", "out", MERGE)
        assert len(list(Path("out").glob("*.part"))) == 3
        writer.kill()
    if IS_WINDOWS:  # There, only its age shows that a file was left behind.
        for path in Path("out").glob("*.part"):
            os.utime(path, (0, 0))
    ns.segment_files("a.npy", "out", MERGE)
    assert list(Path("out").glob("*.part")) == [Path("out/.mine.part")]


def test_a_writer_that_has_not_been_told_the_inputs_writes_nothing(tmp_path):
    with pytest.raises(RuntimeError, match="protecting"):
        save_array(tmp_path / "a.npy", np.ones(2))
    assert list(tmp_path.iterdir()) == []
