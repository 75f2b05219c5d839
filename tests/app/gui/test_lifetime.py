"""The worker, and the window as a process."""

import gc
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import normscope as ns
from drawing import photograph
from normscope.running.cancelling import check_cancelled
from normscope_app.gui.worker import Worker
from normscope_app.jobs.job import Channel
from normscope_app.jobs.normalization.outcomes import NormalizationOutcome

MAIN = Path(__file__).parents[3] / "main.py"


@pytest.fixture
def worker(qapp):
    worker = Worker()
    yield worker
    worker.close()


def test_a_running_step_is_delivered_and_only_the_newest_job_follows(worker, qtbot):
    started = threading.Event()
    release = threading.Event()
    heard = []

    def slow():
        started.set()
        release.wait()
        yield from ("running", "its second step")

    worker.submit(Channel.FRAME, slow(), heard.append, heard.append)
    started.wait()
    for channel, name in (
        (Channel.GRID, "less urgent"),
        (Channel.FRAME, "replaced"),
        (Channel.FRAME, "newest"),
    ):
        worker.submit(channel, iter([name]), heard.append, heard.append)
    release.set()
    qtbot.waitUntil(lambda: worker.is_idle)
    assert heard == ["running", "newest", "less urgent"]


def test_cancelling_stops_a_job_and_discards_its_results(worker, qtbot):
    started = threading.Event()
    heard = []

    def endless():
        yield "stale"
        started.set()
        while True:
            check_cancelled()
            time.sleep(0.001)

    worker.submit(Channel.FRAME, endless(), heard.append, heard.append)
    started.wait()
    worker.cancel(Channel.FRAME)
    qtbot.waitUntil(lambda: worker.is_idle)
    assert heard == []


def test_escape_stops_a_long_job_and_closing_mid_job_ends_the_worker(start, qtbot):
    np.save("large.npy", np.tile(photograph("coffee"), (3, 3, 1)))
    user = start("large.npy")
    user.window.session.set(user.state.tuned("superpixels", rounds=5000))
    for stop in lambda: user.press("Esc"), user.window.close_without_asking:
        user.window.session.change(lab="normalization")
        user.window.session.change(lab="superpixels")
        qtbot.waitUntil(lambda: user.reads("activity") == "Finding superpixels", timeout=60_000)
        stop()
    assert user.frame.shown.is_preview
    assert not any(thread.name == "normscope worker" for thread in threading.enumerate())


def test_old_results_are_let_go_without_the_garbage_collector(start):
    user = start("sample:fading-rows")
    gc.collect()
    gc.disable()
    try:
        before = sum(type(each) is NormalizationOutcome for each in gc.get_objects())
        for eps in range(1, 15):
            user.type("eps_value", str(eps))
        assert sum(type(each) is NormalizationOutcome for each in gc.get_objects()) <= before + 1
    finally:
        gc.enable()


def command(*words, **environment):
    screenless = {
        name: value
        for name, value in os.environ.items()
        if sys.platform != "linux" or ("DISPLAY" not in name and "QPA" not in name)
    }
    return subprocess.run(
        [sys.executable, MAIN, *map(str, words)],
        env=screenless | environment,
        capture_output=True,
        text=True,
        check=False,
    )


@pytest.mark.parametrize("lab", ["normalization", "superpixels"])
def test_a_screenshot_needs_no_screen(tmp_path, lab):
    done = command("--lab", lab, "--screenshot", tmp_path / "s.png")
    assert (done.returncode, done.stderr) == (0, "")
    pixels = ns.load(tmp_path / "s.png")[..., :3].astype(int)
    assert pixels.shape == (720, 1280, 3)
    assert np.mean(pixels[..., 0] - pixels[..., 2] > 60) > 0.03, "the coffee is red"


def test_a_screenshot_of_a_bad_file_is_a_mistake(tmp_path):
    done = command(tmp_path / "gone.png", "--screenshot", tmp_path / "s.png")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert not (tmp_path / "s.png").exists()


@pytest.mark.parametrize("lab", ["normalization", "superpixels"])
def test_the_first_start_shows_a_result_before_the_kernels_and_can_be_closed(tmp_path, lab):
    script = """
import sys
from PySide6.QtWidgets import QApplication
from normscope_app.gui.window import Window
application = QApplication([])
window = Window()
window.show()

def shown(frame):
    if hasattr(frame, "probe"):
        frame.probe((0, 0, 0))
    print("shown", "numba" in sys.modules)
    window.runner.progressed.connect(lambda step: step and (print(step.text), window.close()))

window.presenter.shown.connect(shown)
window.session.change(lab=sys.argv[1])
window.presenter.refresh()
raise SystemExit(application.exec())
"""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-c", script, lab],
        env=environment,
        capture_output=True,
        text=True,
        check=True,
        timeout=120,
    )
    assert done.stdout.startswith("shown False")
    assert "Preparing the kernels" in done.stdout
