"""The command as a process: its pipes, its signals and its kernel cache."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from drawing import photograph
from normscope_app.cli import COMMANDS, main, parser_for
from systems import not_on_windows

COMMAND = [sys.executable, "-m", "normscope_app"]
INTERRUPTING = """
import os, signal, threading, time
from normscope_app.cli import run

def interrupt():
    while not os.path.exists("superpixels"):
        time.sleep(0.01)
    time.sleep(0.3)
    signal.raise_signal(signal.SIGINT)

signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Thread(target=interrupt).start()
run()
"""
ROUNDING = """
from normscope.kernels import round_values
from normscope.formats import FP16
print(round_values([2049.0], FP16))
"""


@pytest.mark.parametrize("words", [["presets"], ["diagnose", "sample:fading-rows"]])
def test_a_closed_pipe_ends_it_quietly(words):
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([*COMMAND, *words], stdout=writing, stderr=subprocess.PIPE, check=False)
    os.close(writing)
    assert (done.returncode, done.stderr) == (141, b"")


@not_on_windows("way to send Ctrl-C to one process")
def test_ctrl_c_stops_an_image_in_progress(tmp_path):
    Image.fromarray(np.tile(photograph(), (3, 3, 1))).save(tmp_path / "a.png")
    with subprocess.Popen(
        [*COMMAND, "superpixels", "a.png", "--rounds", "10000", "--backend", "cpu"],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # noqa: PLW1509
    ) as process:
        while process.poll() is None and not (tmp_path / "superpixels").exists():
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        assert (process.communicate()[1], process.returncode) == (b"", 130)
    assert [path.name for path in (tmp_path / "superpixels").rglob("*")] == [".finished"]


def test_ctrl_c_from_within_stops_an_image_in_progress(tmp_path):
    Image.fromarray(np.tile(photograph(), (3, 3, 1))).save(tmp_path / "a.png")
    words = ["superpixels", "a.png", "--rounds", "10000", "--backend", "cpu"]
    command = [sys.executable, "-c", INTERRUPTING, *words]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, check=False)
    assert (done.stderr, done.returncode) == (b"", 130)
    assert [path.name for path in (tmp_path / "superpixels").rglob("*")] == [".finished"]


def rounded_with_cache(folder):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder)}
    return subprocess.check_output([sys.executable, "-c", ROUNDING], env=environment, text=True)


def test_a_cache_that_cannot_be_written_only_costs_time(tmp_path):
    (tmp_path / "file").touch()
    assert rounded_with_cache(tmp_path / "file/cache") == "[2048.]\n"


def test_a_damaged_cache_is_written_anew(tmp_path):
    rounded_with_cache(tmp_path)
    for pattern in "*.nbi", "*.nbc":
        (path,) = Path(tmp_path).rglob(pattern)
        whole = path.read_bytes()
        damaged = whole[: len(whole) // 4] + bytes(len(whole) // 2) + whole[len(whole) * 3 // 4 :]
        path.write_bytes(damaged)
        assert rounded_with_cache(tmp_path) == "[2048.]\n"
        assert path.read_bytes() != damaged


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_every_command_prints_its_help(command, capsys):
    with pytest.raises(SystemExit) as ended:
        main([*command.split(), "--help"])
    printed = capsys.readouterr().out
    assert ended.value.code == 0
    assert printed.startswith(f"usage: normscope {command}")
    assert "%%" not in printed
    assert "default: None" not in " ".join(printed.split())


@pytest.mark.parametrize("command", [None, *COMMANDS])
def test_every_argument_is_explained(command):
    assert [each.dest for each in parser_for(command)._actions if not each.help] == []
