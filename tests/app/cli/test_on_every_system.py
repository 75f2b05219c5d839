"""What goes wrong on Windows or on a Mac if it is done as on Linux."""

import os
import subprocess
import sys
import threading
import zipfile
from _thread import interrupt_main
from concurrent.futures import Executor, Future
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import normscope as ns
from normscope.files import overwriting
from normscope.files.stamps import stamps_of
from normscope.kernels.kernel_folder import kernel_folder
from normscope_app.jobs.scratch import ScratchFiles
from normscope_app.state.shell import command_line
from systems import only_on_windows, words_of

COMMAND = [sys.executable, "-m", "normscope_app"]
MERGE = ns.Superpixels(method="merge", count=4)


def save_image(path):
    Path(path).parent.mkdir(exist_ok=True)
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (20, 20), np.uint8)).save(path)


@pytest.mark.parametrize("words", ["'in[1]/*.png'", "'in[1]/a.png' 'in[1]/b.png'"])
def test_superpixels_takes_a_pattern_whether_or_not_a_shell_expands_it(normscope, words):
    for name in "a.png", "b.png", "c.jpg":
        save_image(f"in[1]/{name}")
    assert normscope(f"superpixels {words} --method merge --count 4 -o out").status == 0
    assert sorted(path.name for path in Path("out").glob("*.npy")) == ["a.npy", "b.npy"]


def test_a_pattern_that_matches_nothing_says_so(normscope):
    assert "no file matches *.png" in normscope("superpixels '*.png'").err


@only_on_windows
def test_a_stray_quote_is_not_called_a_damaged_file(normscope):
    assert "has a quote" in normscope("""diagnose 'photos" -o out'""").err


@pytest.mark.parametrize(
    "word",
    [
        r"C:\my data\a.png",
        "C:\\my data\\",
        "R&D (old)^2.npy",
        'say "so" & go',
        "100%",
        "%PATH%",
        "",
    ],
)
def test_a_copied_command_gives_each_word_back(word):
    words = ["scan", word, "--axes=0,1"]
    assert words_of(command_line(["normscope", *words])) == words


def test_ctrl_c_ends_the_wait_for_an_image(in_an_empty_folder):
    class NeverDone(Executor):
        def submit(self, *_):
            threading.Timer(0.05, interrupt_main).start()
            return Future()

    save_image("a.png")
    with pytest.raises(KeyboardInterrupt):
        ns.segment_files("a.png", "out", MERGE, executor=NeverDone())


def test_piped_output_is_utf_8():
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONIOENCODING"}
    done = subprocess.run(
        [*COMMAND, "diagnose", "\u03b3.npy"], capture_output=True, env=environment, check=False
    )
    assert "\u03b3.npy".encode() in done.stderr


def test_a_kernel_folder_that_cannot_be_written_is_tried_once(tmp_path, monkeypatch):
    tries = []

    def refuse(path, *_, **__):
        tries.append(path)
        raise PermissionError(13, "Permission denied")

    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    with monkeypatch.context() as patch:
        patch.setattr(os, "open", refuse)
        assert kernel_folder.__wrapped__() is None
    assert len(tries) == 1


def test_a_damaged_npz_is_closed_while_its_error_lives(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.writestr("x.npy", b"\x93NUMPY\x01\x00 broken")
    members = []
    plain_open = zipfile.ZipFile.open

    def noting_open(*arguments):
        members.append(plain_open(*arguments))
        return members[-1]

    monkeypatch.setattr(zipfile.ZipFile, "open", noting_open)
    with pytest.raises(ns.InputError):
        ns.load(tmp_path / "a.npz")
    assert {member.closed for member in members} == {True}
    (tmp_path / "a.npz").unlink()


@pytest.mark.parametrize("name", ["aux.npy", "CON.0.weight.npy", "com1.npy"])
def test_a_layer_never_gets_the_name_of_a_device(name):
    scratch = ScratchFiles()
    file = scratch.keep_array(name, np.arange(3)).file
    assert (file.name, ns.load(file).tolist()) == (f"_{name}", [0, 1, 2])
    scratch.remove()


@pytest.mark.skipif("SECOND_DRIVE" not in os.environ, reason="SECOND_DRIVE names no other drive")
def test_a_folder_run_takes_images_from_two_drives(tmp_path):
    other = Path(os.environ["SECOND_DRIVE"], "normscope-test")
    save_image(tmp_path / "in/a.png")
    save_image(other / "a.png")
    outcomes = ns.segment_files([tmp_path / "in", other], tmp_path / "out", MERGE, recursive=True)
    assert [each.count for each in outcomes] == [4, 4]
    assert (tmp_path / "out" / other.drive[0] / "normscope-test/a.npy").exists()


def test_a_stamp_changes_although_size_and_date_are_kept(tmp_path):
    file = tmp_path / "a.bin"
    file.write_bytes(b"old")
    status = file.stat()
    before = stamps_of([file])
    threading.Event().wait(0.05)  # The clock of a file system ticks slowly.
    file.write_bytes(b"new")
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert stamps_of([file]) != before


@pytest.mark.parametrize("names", [("out.npy", "OUT.npy"), ("\u00e9.npy", "e\u0301.npy")])
def test_outputs_that_are_one_file_on_a_mac_are_refused(tmp_path, monkeypatch, names):
    monkeypatch.setattr(overwriting, "_IGNORES_CASE", True)
    with overwriting.protecting([]), pytest.raises(ns.InputError, match="two outputs"):
        overwriting.check_outputs(tmp_path / name for name in names)
