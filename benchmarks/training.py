"""The training lab: its speed with the window live, and who learns what."""

import time
from collections.abc import Iterator
from functools import partial

import numpy as np
from PySide6.QtCore import QEventLoop, QTimer
from PySide6.QtWidgets import QPushButton

from benchmarks.measuring import table
from benchmarks.window import application, opened
from normscope.training.run import TrainingRun
from normscope.training.settings import TrainingSettings
from normscope_app.gui.launch import settle
from normscope_app.state.lessons import built_in_lessons

_SECONDS = 8
_SEEDS = range(6)
_CASES = {
    "None": ({}, 300),
    "First weights 0.3": ({"weight_scale": 0.3}, 300),
    "First weights 2.5": ({"weight_scale": 2.5}, 300),
    "Rate 0.3": ({"learning_rate": 0.3}, 300),
    "Batches of 2, 4 layers, rate 0.002, 1,500 steps": (
        {"batch_size": 2, "depth": 4, "learning_rate": 0.002},
        1500,
    ),
}
_ADAM = {"network": "residual", "optimizer": "adam"}
_RESIDUAL_CASES = {
    "Momentum": ({"network": "residual"}, 400),
    "Adam": (_ADAM, 400),
    "Adam, warm-up of 1,000 steps": (_ADAM | {"warm_up": 1000}, 400),
    "Adam, warm-up of 1,000 steps, after 1,200": (_ADAM | {"warm_up": 1000}, 1200),
}


def _played(precision: str) -> tuple[object, ...]:
    with opened("--lab", "training") as window:
        window.session.set(window.session.state.tuned("training", precision=precision))
        settle(window)
        shown = []
        loop = QEventLoop()
        window.presenter.shown.connect(lambda frame: shown.append(frame.steps))
        started = time.perf_counter()
        window.findChild(QPushButton, "play_training").click()
        QTimer.singleShot(1000 * _SECONDS, loop.quit)
        loop.exec()
        seconds = time.perf_counter() - started
        return precision, shown[-1] / seconds, len(shown) / seconds


def _lesson(name: str) -> tuple[object, ...]:
    """Time each step of a lesson until the window rests, and count the frames on the way."""
    with opened("--lab", "training") as window:
        lesson = built_in_lessons()[name]
        shown = set()
        window.presenter.shown.connect(lambda frame: shown.add(frame.steps))
        turns = [partial(window.lessons.start, lesson)]
        turns += [partial(window.lessons.turn, 1)] * (len(lesson.steps) - 1)
        steps = []
        for turn in turns:
            shown.clear()
            started = time.perf_counter()
            turn()
            settle(window)
            steps.append((time.perf_counter() - started, len(shown)))
        return name, steps[0][0], *max(steps)


def _accuracies(fields: dict[str, float], steps: int, seed: int) -> list[float]:
    run = TrainingRun(TrainingSettings(**fields, seed=seed))
    for _ in range(steps):
        run.step()
    return [learner.accuracy(run.test_points()) for learner in run.learners]


def _outcomes(cases: dict) -> Iterator[tuple[str, ...]]:
    for name, (fields, steps) in cases.items():
        right = np.rint(100 * np.array([_accuracies(fields, steps, seed) for seed in _SEEDS]))
        ends = (sorted({int(each.min()), int(each.max())}) for each in right.T)
        yield name, *(" to ".join(map(str, each)) for each in ends)


def main() -> None:
    table(
        f"Four networks of 8 layers, playing on {application().platformName()}",
        "Precision | Steps a second | Frames a second",
        map(_played, ("fp32", "fp16")),
    )
    table(
        "Lessons, until the window rests",
        "Lesson | Seconds to open | The slowest step | Frames meanwhile",
        map(_lesson, ("residual", "why-normalize")),
    )
    table("Percent right", "Change | No norm | Batch | Layer | RMS", _outcomes(_CASES))
    headings = "Residual blocks, 400 steps | No norm | Pre-norm | Post-norm"
    table("Percent right", headings, _outcomes(_RESIDUAL_CASES))
