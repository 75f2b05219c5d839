"""Each step of each lesson, in the real window, against what its text claims."""

import re
from pathlib import Path
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest
from PySide6.QtCore import QRegularExpression
from PySide6.QtWidgets import QLabel, QScrollArea, QWidget
from pytest import approx  # noqa: PT013

import normscope as ns
from normscope.kernels.guide_model import CHANCES
from normscope.normalization.kinds import kinds_for
from normscope_app.cli import main
from normscope_app.state.lessons import built_in_lessons, load_lesson
from normscope_resources import SAMPLES


def rows(step):
    """The deviation of each output row."""
    return step.y.std(-1)


def gaps(step):
    """How far the channels of the first feature map stay from zero, on average."""
    return step.y[0].mean((1, 2))


def tile_means(step, kind):
    """The mean of each image's channels under one kind of norm."""
    settings = kinds_for(step.frame.outcome.tensor.layout, ns.Normalization())[kind]
    return ns.normalize(step.x, settings).output.mean((2, 3))


def sizes_by_detail(step):
    """How busy the photograph is within the flagged superpixels, against the whole."""
    segments = step.shown.segments
    flags = step.shown.split if step.split else step.shown.merged
    gradient = np.hypot(*np.gradient(step.frame.photo.srgb.mean(-1)))
    return gradient[flags[segments.labels]].mean() / gradient.mean()


FP8 = set(np.arange(127, dtype="u1").view(ml_dtypes.float8_e4m3fn).astype(float))

# Each claim takes the figures of its own step, and those of the step before.
CLAIMS = {
    "by-hand": [
        lambda s, _: s.first_mean == 4 and (s.x == s.x.round()).all() and s.x.shape == (3, 4),
        lambda s, _: s.first_variance == 9 and (s.x.std(1) == [3, 5, 6]).all(),
        lambda s, before: (s.x == 10 * before.x).all() and np.allclose(s.y, before.y),
        lambda s, _: s.sets == 4 and np.allclose(s.y.std(0), 1),
        lambda s, _: s.nan == 0 and 17 in s.x and not {17, 25} & FP8 and max(FP8) == 448,
    ],
    "normalization": [
        lambda s, _: (
            s.x[..., 0].mean() > s.x[..., 2].mean() + 50
            and (s.sets, s.output_mean, s.output_std) == (3, 0, approx(1))
        ),
        lambda s, before: s.input_low >= 150 and np.allclose(s.y, before.y, atol=1e-4),
        lambda s, _: (
            (s.sets, s.size) == (32, 288)
            and np.allclose(gaps(s), 0, atol=1e-5)
            and (np.diff(s.x[0].mean((1, 2))) > 0).all()
        ),
        lambda s, _: (s.sets, s.size) == (4, 2304) and gaps(s)[0] < -1 < 1 < gaps(s)[-1],
        lambda s, _: (s.sets, s.size) == (16, 576),
        lambda s, _: (s.sets, s.size) == (8, 1152) and (gaps(s) > 0.5).all(),
    ],
    "four-norms": [
        lambda s, _: (
            tile_means(s, "batch").std(0).min() > 0.3 > tile_means(s, "batch").mean(0).max()
        ),
        lambda s, _: (
            tile_means(s, "layer").std(1).min() > 0.3 > tile_means(s, "layer").mean(1).max()
        ),
        lambda s, _: (
            np.abs(tile_means(s, "instance")).max() < 1e-5
            and np.diff(tile_means(s, "group").reshape(4, 4, 2)).mean() > 0.3
        ),
    ],
    "train-and-eval": [
        lambda s, _: min(s.accuracy_batch, s.accuracy_without_eval) > 0.95,
        lambda s, _: (
            s.accuracy_without_eval < 0.7 < 0.95 < s.accuracy_batch
            and len(s.frame.networks["batch"].decisions.missed) > 0.3 * 400
        ),
        lambda s, _: s.accuracy_batch < 0.8 < 0.95 < s.accuracy_without_eval,
    ],
    "residual": [
        lambda s, _: s.signal_none > 10 * s.signal_pre > 20 * s.signal_post == approx(20, 0.01),
        lambda s, _: s.frame.networks["none"].diverged_at < 20 and s.accuracy_pre > 0.85,
        lambda s, _: s.accuracy_post < 0.6 < 0.77 < min(s.accuracy_pre, s.accuracy_none),
        lambda s, before: s.accuracy_post > before.accuracy_post + 0.15,
    ],
    "loss-scaling": [
        lambda s, _: 3e-9 < s.frame.networks["none"].gradients[0] < 5e-8,
        lambda s, _: s.lost_first > 0.7 and s.lost_last < 0.01,
        lambda s, _: s.skipped == 1,
    ],
    "why-normalize": [
        lambda s, _: min(s.right.values()) > 0.95,
        lambda s, _: s.right["none"] < 0.6 < 0.9 < s.right["batch"],
        lambda s, _: s.steps == 0 and s.signal_none > 300 and 0.5 < s.signal_batch < 1,
        lambda s, _: (
            np.isnan(s.frame.networks["none"].decisions.odds).any()
            and min(s.right[name] for name in ("batch", "layer", "rms")) > 0.75
        ),
        lambda s, _: [share > 0.8 for share in s.right.values()] == [False, True, False, False],
    ],
    "batch-size": [
        lambda s, _: s.right["batch"] > 0.9,
        lambda s, _: [share > 0.8 for share in s.right.values()] == [True, False, True, True],
        lambda s, _: (s.sets, s.output_mean, s.output_std) == (8, 0, approx(1, abs=1e-3)),
    ],
    "gamma-beta": [
        lambda s, _: s.output_std == approx(0.5),
        lambda s, _: (s.output_mean, s.output_std) == (approx(1), approx(1)),
        lambda s, _: s.zeros == np.sum(s.x < s.x.mean() + s.x.std() / 2) > s.x.size / 2,
    ],
    "rms-norm": [
        lambda s, _: abs(s.output_mean) < 0.01 and s.output_std == approx(1, abs=1e-3),
        lambda s, _: np.abs(g := s.frame.pictures[2].cells)[-1].mean() > 1e3 * np.abs(g[0]).mean(),
        lambda s, _: s.output_mean > 0.9 and np.median(rows(s)) < 0.01,
    ],
    "int8": [
        lambda s, _: s.broken == 0,
        lambda s, _: (
            np.mean(np.abs(s.x) < s.input_high / 254) > 0.5
            and np.median((worst := s.frame.outcome.accuracy.worst)[1:]) > 5 * worst[0]
        ),
        lambda s, before: s.error < before.error / 10 and s.broken > 0,
    ],
    "epsilon": [
        lambda s, _: (
            s.x[0].std() / s.x[-1].std() == approx(1e4, rel=0.1) and np.allclose(rows(s), 1)
        ),
        lambda s, _: (
            ((rows(s) < 0.5**0.5) == (s.x.std(-1) < 1e-5**0.5)).all() and s.output_std < 0.9
        ),
        lambda s, before: (
            s.broken == 0
            and np.sum(rows(before) > 0.7) - np.sum(rows(s) > 0.7) == approx(12, abs=1)
        ),
        lambda s, before: s.eps == before.eps and rows(s)[:24].min() > 0.9 > 0.2 > rows(s)[-1],
    ],
    "one-pass": [
        lambda s, _: s.broken == 0 and s.input_high == approx(1e5, abs=5),
        lambda s, _: s.broken > 15 and s.nan > 0 and (s.frame.outcome.result.variance < 0).any(),
        lambda s, before: (s.nan, s.broken) == (0, before.broken) and s.output_peak > 100,
        lambda s, _: s.broken == 0,
    ],
    "fp16-overflow": [
        lambda s, _: (
            s.broken == 0
            and s.x[0].max() == s.input_high > 5 * np.abs(s.x[1:]).max()
            and s.input_high in s.frame.pictures[0].cells
            and s.frame.pictures[0].cells.size < 100
        ),
        lambda s, _: (
            (s.broken, s.nan) == (1, 0)
            and (s.y[0] == s.frame.outcome.trials.problem.bias.astype("f2")).all()
        ),
        lambda s, _: s.verdict.startswith("square overflows fp16"),
        lambda s, _: s.broken == 0 and (s.y == s.y.astype("f2")).all(),
        lambda s, _: s.verdict.startswith("sum ") and s.report.fix is not None,
    ],
    "whole-model": [
        lambda s, _: (
            s.effect_mixed < 1e-3
            and any(each.peak > 65504 and each.layer is None for each in s.scan.operations)
        ),
        lambda s, _: (
            s.largest_input < 65504
            and [each.report.headroom["square"] < 1 for each in s.scan.layers]
            == [False] * 4 + [True] * 9
            and (s.broken_layers, s.effect_strict) == (9, approx(2.82, rel=0.01))
        ),
        lambda s, _: s.worst_layer == "transformer.ln_f" and s.worst_effect > 100 * s.least_effect,
        lambda s, _: (
            s.effect_when_fixed < 0.005
            and (len(s.scan.fix.guards), s.scan.fix.wide) == (13, [])
            and [each.place for each in s.scan.fix.sums] == ["lm_head"]
        ),
    ],
    "formats": [
        lambda s, _: (s.frame.state.view.pane, s.frame.state.view.value) == ("formats", "0.1"),
        lambda s, _: s.broken > 20 and not s.frame.outcome.accuracy.broken[:15].any(),
        lambda s, before: (
            np.isfinite(s.frame.outcome.result.variance).all()
            and s.broken < before.broken
            and s.frame.outcome.accuracy.worst[:15].mean()
            > 3 * before.frame.outcome.accuracy.worst[:15].mean()
        ),
        lambda s, _: s.broken == s.sets and s.nan > 0,
        lambda s, _: s.broken == 0 and s.levels < 256,
    ],
    "fixed-point": [
        lambda s, _: s.broken == 0 and not (s.y * 256 % 1).any(),
        lambda s, before: s.levels < 256 and s.error > 5 * before.error and s.eps < 1 / 32,
        lambda s, _: (
            s.input_high > 8 and s.nan == 0 and s.verdict.startswith("input overflows q3.4")
        ),
        lambda s, _: s.output_peak == 1.5 and s.zeros > s.y.size / 3,
    ],
    "weight-patches": [
        lambda s, _: (
            (s.y == s.x / 2).all() and s.x[0].std(-1)[:-1].max() > 10 * s.x[0].std(-1)[:-1].min()
        ),
        lambda s, _: s.skipped == 1 and np.allclose(s.y.std((0, 2))[:-1], 1, atol=1e-4),
        lambda s, before: (
            (s.sets, s.size) == (72, 81)
            and rows(before)[0].mean() < 0.5
            and np.allclose(rows(s)[:, :-1], 1, atol=1e-4)
        ),
        lambda s, _: s.skipped == np.sum(np.abs(s.x.sum(-1)) <= 8) + 2 > 5,
        lambda s, _: (
            s.zeros == np.sum(np.abs(s.x) < 0.05 * np.abs(s.x).max()) and not s.y.any(-1).all()
        ),
    ],
    "superpixel-priors": [
        lambda s, _: s.explained_variation > 0.9,
        lambda s, before: (
            s.count < before.count and s.explained_variation < before.explained_variation
        ),
        lambda s, before: s.compactness > 1.5 * before.compactness,
        lambda s, _: s.contour_density < 0.17,
        lambda s, _: s.count > ns.segment(s.frame.photo.srgb).count,
    ],
    "splits-and-merges": [
        lambda s, _: np.median(s.shown.segments.statistics.count) == approx(24**2, rel=0.02),
        lambda s, before: s.merged > 0 and s.count < before.count and sizes_by_detail(s) < 0.8,
        lambda s, before: s.split > 0 and s.count > before.count and sizes_by_detail(s) > 1.2,
        lambda s, before: (
            s.largest > 20 * s.smallest and s.explained_variation > before.explained_variation
        ),
    ],
    "guides": [
        lambda s, _: s.asa < 0.6 and s.compactness < 0.15,
        lambda s, before: before.asa < s.asa < 0.95 < s.boundary_recall,
        lambda s, _: s.frame.pictures[1].scale and edges_on_borders_over_others(s) > 10,
        lambda s, _: s.asa > 0.95,
    ],
}


def edges_on_borders_over_others(s):
    truth = ns.load(SAMPLES["textures"].path, "truth")
    chances = s.frame.photo.guidance.maps[:, :-1, CHANCES]
    is_border = np.diff(truth) != 0
    return chances[is_border].mean() / chances[~is_border].mean()


# For each step with something to try: what the student does, and what must then be true.
TASKS = {
    ("by-hand", 1): (lambda user: user.type("cell", "5"), lambda s, _: s.x[0].mean() == 5),
    ("by-hand", 2): (lambda user: fill_row(user, 1, 3, 1, 3), lambda s, _: s.x[0].var() == 1),
    ("by-hand", 4): (
        lambda user: user.type("cell", "5"),
        lambda s, first: ((s.y != first.y) == [True, False, False, False]).all(),
    ),
    ("by-hand", 5): (lambda user: user.type("cell", "60"), lambda s, _: np.isnan(s.y[0]).all()),
    ("normalization", 2): (
        lambda user: user.drag("gain", -30),
        lambda s, first: s.input_high < first.input_high and s.output_std == approx(1, abs=0.01),
    ),
    ("normalization", 5): (lambda user: user.type("groups", "2"), lambda s, _: s.sets == 8),
    ("normalization", 6): (
        lambda user: user.drag("index_0", 900),
        lambda s, _: s.frame.state.view.index[0] == 3,
    ),
    ("four-norms", 3): (lambda user: user.click("kind_instance"), lambda s, _: s.sets == 32),
    ("train-and-eval", 2): (
        lambda user: user.type("test_batch_size_value", "100"),
        lambda s, first: s.accuracy_batch == first.accuracy_batch,
    ),
    ("rms-norm", 3): (lambda user: user.choose("kind", "Layer norm"), lambda s, _: s.broken == 0),
    ("residual", 4): (
        lambda user: user.type("warm_up_value", "0"),
        lambda s, _: s.accuracy_pre > 0.85,
    ),
    ("whole-model", 2): (
        lambda user: user.choose("precision", "bf16"),
        lambda s, first: s.effect_strict < first.effect_strict,
    ),
    ("formats", 5): (lambda user: user.choose("output_format", "fp16"), lambda s, _: s.broken == 0),
    ("loss-scaling", 3): (
        lambda user: user.type("loss_scale_value", "1000"),
        lambda s, _: not any(each.has_overflowed for each in s.frame.networks.values()),
    ),
    ("weight-patches", 4): (
        lambda user: user.type("min_sum_value", "30"),
        lambda s, first: s.skipped > first.skipped,
    ),
    ("why-normalize", 1): (
        lambda user: (user.click("restart_training"), user.click("step_training")),
        lambda s, _: s.steps == 1 and s.right["none"] < 0.7,
    ),
    ("why-normalize", 5): (
        lambda user: user.type("learning_rate_value", "0.02"),
        lambda s, _: s.right["none"] > 0.9,
    ),
    ("batch-size", 2): (
        lambda user: user.type("batch_size_value", "16"),
        lambda s, _: s.right["batch"] > 0.9,
    ),
    ("gamma-beta", 1): (
        lambda user: user.type("uniform_weight_value", "-2"),
        lambda s, first: s.output_std == approx(2) and np.allclose(s.y, -4 * first.y),
    ),
    ("gamma-beta", 3): (
        lambda user: user.type("uniform_bias_value", "2"),
        lambda s, _: s.zeros == 0,
    ),
    ("rms-norm", 1): (
        lambda user: user.choose("kind", "Layer norm"),
        lambda s, first: np.allclose(s.y, first.y, atol=0.15),
    ),
    ("epsilon", 2): (
        lambda user: user.drag("eps", 70),
        lambda s, first: s.eps_root == approx(s.eps**0.5) and s.output_std < first.output_std,
    ),
    ("one-pass", 2): (lambda user: user.choose("variance", "two_pass"), lambda s, _: s.broken == 0),
    ("fp16-overflow", 5): (lambda user: user.click("fix"), lambda s, _: s.broken == 0),
    ("whole-model", 3): (
        lambda user: user.click_row("layers", "transformer.ln_f"),
        lambda s, _: s.x.shape[-2:] == (10, 768),
    ),
    ("formats", 1): (
        lambda user: user.type("value", "65520"),
        lambda s, _: s.frame.state.view.value == "65520",
    ),
    ("int8", 3): (
        lambda user: user.choose("input_format", "fp16"),
        lambda s, first: s.error != first.error,
    ),
    ("fixed-point", 3): (
        lambda user: user.type("gain_value", "0.5"),
        lambda s, _: s.input_high < 8 and s.broken == 0,
    ),
    ("weight-patches", 3): (
        lambda user: user.drag("index_0", 900),
        lambda s, _: s.frame.state.view.index[0] == 1,
    ),
    ("superpixel-priors", 3): (
        lambda user: user.drag("color_std", -60),
        lambda s, first: s.compactness < first.compactness,
    ),
    ("superpixel-priors", 5): (
        lambda user: user.drag("alpha", -200),
        lambda s, first: s.count < first.count,
    ),
    ("guides", 4): (lambda user: user.type("count_value", "28"), lambda s, _: s.asa > 0.9),
    ("splits-and-merges", 1): (
        lambda user: user.drag("round", 300),
        lambda s, first: s.explained_variation > first.explained_variation,
    ),
}


def typing(name, text):
    return lambda user: user.type(name, text)


def choosing(name, text):
    return lambda user: user.choose(name, text)


# For each exercise: what a student might do that must get no tick. Most reach the goal's figure.
WRONG_ANSWERS = {
    ("by-hand", 1): [typing("cell", "4"), typing("offset_value", "1")],
    ("by-hand", 2): [lambda user: fill_row(user, 1, 5, 1, 5)],
    ("by-hand", 5): [lambda user: fill_row(user, 4, 4, 4, 4)],
    ("normalization", 2): [typing("gain_value", "0"), typing("offset_value", "0")],
    ("normalization", 5): [typing("groups", "8"), choosing("kind", "Batch norm")],
    ("four-norms", 3): [lambda user: user.click("kind_group")],
    ("gamma-beta", 1): [typing("uniform_weight_value", "1.5")],
    ("gamma-beta", 3): [typing("uniform_bias_value", "1"), choosing("activation", "none")],
    ("epsilon", 2): [typing("eps_value", "0.001"), typing("uniform_weight_value", "0.1")],
    ("rms-norm", 3): [choosing("kind", "Batch norm"), typing("uniform_weight_value", "1e9")],
    ("why-normalize", 5): [typing("learning_rate_value", "1")],
    ("batch-size", 2): [lambda user: user.click("restart_training")],
    ("train-and-eval", 2): [typing("test_batch_size_value", "8")],
    ("residual", 4): [
        lambda user: (user.click("restart_training"), user.type("warm_up_value", "9"))
    ],
    ("weight-patches", 4): [typing("min_sum_value", "9"), typing("gain_value", "0.001")],
    ("formats", 5): [choosing("output_format", "fp8_e5m2"), choosing("precision", "fp32")],
    ("one-pass", 2): [lambda user: user.click("clamp_variance"), choosing("precision", "fp64")],
    ("fp16-overflow", 5): [choosing("output_format", "fp32"), typing("gain_value", "0.01")],
    ("whole-model", 2): [choosing("precision", "fp32")],
    ("loss-scaling", 3): [typing("loss_scale_value", "1"), choosing("gradient_format", "fp64")],
    ("int8", 3): [choosing("input_format", "fp8_e4m3")],
    ("fixed-point", 3): [typing("gain_value", "1.5"), choosing("precision", "fp32")],
    ("superpixel-priors", 5): [typing("side_value", "40")],
    ("guides", 4): [typing("count_value", "5"), typing("count_value", "31")],
    ("splits-and-merges", 1): [typing("side_value", "3")],
}


def fill_row(user, *numbers):
    for number in numbers:
        user.type("cell", str(number))


def observed(user):
    frame = user.frame
    figures = user.window.lessons.figures
    if user.state.lab == "model":
        return SimpleNamespace(**figures, scan=frame.scan)
    if user.state.lab == "training":
        right = {name: network.decisions.accuracy for name, network in frame.networks.items()}
        return SimpleNamespace(**figures, frame=frame, right=right)
    if user.state.lab == "superpixels":
        return SimpleNamespace(**figures, frame=frame, shown=frame.shown)
    return SimpleNamespace(
        **figures,
        frame=frame,
        x=frame.outcome.tensor.floats,
        y=user.output,
        report=user.window.lab.report,
    )


def said(user):
    return re.sub("<[^>]*>", "", user.reads("lesson_text"))


def ringed(user):
    return [each for each in user.window.findChildren(QWidget) if each.property("highlighted")]


def clipped(user):
    """What does not fit: a page that needs a scroll bar, or a line of the lesson."""
    areas = user.window.centralWidget().findChildren(QScrollArea)
    page = next(each for each in areas if each.isAncestorOf(user.window.lab.page))
    found = (
        ["page"]
        if page.horizontalScrollBar().maximum() + page.verticalScrollBar().maximum()
        else []
    )
    for line in user.window.lessons.card.findChildren(QLabel, QRegularExpression("lesson_")):
        needs = line.heightForWidth(line.width()) if line.wordWrap() else 0
        is_cut = line.objectName() == "lesson_title" and line.sizeHint().width() > line.width()
        if line.isVisible() and (is_cut or needs > line.height()):
            found.append(line.objectName())
    return found


def check_fit(user):
    """The step must fit as a slide on a small and on a large screen, and in the usual window."""
    for size, is_presenting in ((1024, 768), True), ((1920, 1080), True), ((1280, 720), False):
        user.window.set_presenting(is_presenting, full_screen=False)
        user.window.resize(*size)
        user.wait()
        assert (user.window.size().toTuple(), clipped(user)) == (size, [])
        if is_presenting:
            text = user.find("lesson_text")
            assert text.heightForWidth(text.width()) < 3.9 * text.fontMetrics().lineSpacing()
            assert user.window.lab.page.height() > 0.6 * size[1]


def do_the_task(user, place, step):
    first = observed(user)
    text = said(user)
    act, outcome = TASKS[place]
    for wrong in WRONG_ANSWERS[place] if "goal" in step else ():
        begun = user.state
        wrong(user)
        assert user.state != begun
        assert user.reads("lesson_task").startswith("☐"), user.reads("lesson_task")
        user.window.session.set(begun)
        user.wait()
    assert not user.reads("lesson_task").startswith("✓")
    act(user)
    task = user.reads("lesson_task")
    assert task.startswith("✓") == ("goal" in step), task
    assert outcome(observed(user), first), task
    assert said(user) == f"As the step began: {text}"
    assert "…" not in task


@pytest.mark.parametrize("name", built_in_lessons())
def test_a_student_sees_what_each_step_says_and_gets_full_marks(start, name, capsys):
    user = start("--lesson", name)
    before = None
    lesson = built_in_lessons()[name]
    assert lesson.exercises
    assert sum("predict" in step for step in lesson.steps) == 1
    for number, (step, claim) in enumerate(zip(lesson.steps, CLAIMS[name], strict=True), 1):
        assert user.window.lab.page.isVisible() != ("predict" in step)
        if "predict" in step:
            user.click(f"choice_{step['right']}")
        now = observed(user)
        text = said(user)
        assert claim(now, before), text
        assert "…" not in text
        assert user.reads("lesson_title") == step["title"]
        control = user.window.lab.controls[step["highlight"]]
        assert ringed(user) == [control]
        user.qtbot.waitUntil(lambda each=control: not each.visibleRegion().isEmpty())
        assert not user.sees("lesson_mistakes")
        check_fit(user)
        if "try" in step:
            do_the_task(user, (name, number), step)
        before = now
        user.press("PgDown")
    assert user.reads("lesson_place").endswith(f"step {number} of {number}")
    user.hand_in("Ada", "ada.json")
    assert main(["grade", ".", "--lesson", name]) == 0
    count = str(len(lesson.exercises))
    assert capsys.readouterr().out.split()[-4:] == ["Ada", "ada.json", count, count]


def test_a_task_quotes_the_screen_and_restore_undoes_it(start):
    user = start("--lesson", "gamma-beta")
    first = said(user)
    user.type("uniform_weight_value", "3")
    assert user.reads("lesson_task").endswith("It is 3.")
    user.click("lesson_restore")
    assert said(user) == first
    assert not user.sees("lesson_restore")


def test_an_answer_waits_to_be_asked_for_and_the_last_step_offers_the_next_lesson(start):
    user = start("--lesson", "rms-norm")
    assert not user.sees("lesson_onward")
    user.press("PgDown")
    user.press("PgDown")
    assert user.reads("lesson_question").endswith("all the same?")
    user.click("lesson_answer")
    assert user.reads("lesson_question").endswith("steadies training.")
    user.click("lesson_onward")
    assert user.window.lessons.lesson.title == "Why networks are normalized"


def test_presenting_shows_only_the_control_of_the_step_and_exports_slides(start):
    user = start("--lesson", "epsilon", "--present")
    assert [user.sees(name) for name in ("eps", "kind", "of_formula")] == [True, False, False]
    user.type("eps_value", "0.5")
    assert user.state.settings.normalization.eps == 0.5
    user.menu("Export figure…")
    user.answer(Path("slide.png").absolute())
    user.qtbot.waitUntil(Path("slide.png").exists)
    assert ns.load("slide.png").shape[:2] == (1080, 1920)
    user.click("lesson_close")
    assert all(user.sees(name) for name in ("eps", "kind", "of_formula", "output_view", "details"))


def test_a_newcomer_is_offered_the_first_lesson(start):
    user = start()
    user.click("gallery_tab")
    user.click("lesson_by-hand")
    assert user.window.lessons.lesson.title == "A norm, worked by hand"
    assert (user.sees("gallery"), user.sees("worked_table")) == (False, True)


def test_a_lesson_with_faults_in_later_steps_warns_and_opens(start):
    steps = "", "normalization = { epsilon = 1 }", 'input = "gone.npy"'
    Path("l.toml").write_text('title="T"\n' + "".join(f'[[step]]\ntext="a"\n{s}\n' for s in steps))
    user = start("--lesson", "l.toml")
    assert user.notice.endswith("each shown at its step: 2, 3.")
    assert (user.reads("lesson_text"), user.sees("lesson_mistakes")) == ("a", False)
    for word in "epsilon", "gone.npy":
        user.click("lesson_next")
        assert word in user.reads("lesson_mistakes")


def test_only_emphasis_is_markup(start):
    Path("l.toml").write_text('title="T"\n[[step]]\nemphasised="**a** *b* <img src=c>"')
    shown = start("--lesson", "l.toml").reads("lesson_text")
    assert shown == "<b>a</b> <i>b</i> &lt;img src=c&gt;"


def test_going_back_restores_a_step_whatever_the_student_did(start):
    user = start("--lesson", "epsilon")
    first = user.state
    user.choose("precision", "bf16")
    user.click("lesson_next")
    user.click("lesson_back")
    assert user.state == first
    user.click("lesson_close")
    assert not user.sees("lesson_text")


def test_a_teachers_own_lesson_with_its_own_data(start):
    Path("course").mkdir()
    Path("course/marks.csv").write_text("1,2,3\n4,5,9\n")
    lines = 'title = "<i>Mine</i>"', "[[step]]", 'input="marks.csv"', 'text="<b>{sets}</b> rows."'
    Path("course/mine.toml").write_text("\r\n".join(lines), "utf-8-sig")
    user = start()
    user.open(Path("course/mine.toml").absolute())
    assert user.reads("lesson_text") == "<b>2</b> rows."


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ("", "it needs a text"),
        ('text = "{count}"', "figures of the normalization lab"),
        ('text = "a"\ntry = "b"\ngoal = "__import__(1)"', "is not like"),
        ('markdown = "$\\\\nonsense$"', "cannot be typeset"),
        ('text = "a"\nlab = "kitchen"', "lab must be"),
        ('text = "{luck}"', "not one of the figures"),
        ('text = "a"\nhighlight = "knob"', "no control 'knob'"),
        ('text = "a"\neps = 1', "eps is not one of"),
        ('text = "a"\nfeed = 1', "feed must be a table"),
        ('text = "a"\npredict = "b"\nchoices = ["c", "d"]\nright = 3', "predict needs 2 to 5"),
        ('text = "a"\nchoices = [1, 2]', "choices must be a list of strings"),
        ('text = "a"\nmay_change = ["knob"]', "may_change names 'knob'"),
    ],
)
def test_a_mistake_is_shown_at_its_step(start, step, message):
    Path("l.toml").write_text(f'title = "T"\n[[step]]\n{step}')
    assert message in start("--lesson", "l.toml").reads("lesson_mistakes")


def test_a_file_that_is_not_toml_is_refused(tmp_path):
    (tmp_path / "l.toml").write_text('title = "T"\n[[step]]\ntext = a')
    with pytest.raises(ns.InputError, match="not valid TOML"):
        load_lesson(tmp_path / "l.toml")


def test_markdown_has_lists_and_formulas_but_loads_nothing(start):
    text = "- `a` {sets}\n- $x^{2}$ ![b](c.png) <img src=d> [e](f)"
    Path("l.toml").write_text(f"title='T'\n[[step]]\nmarkdown='''{text}'''")
    shown = start("--lesson", "l.toml").reads("lesson_text")
    assert "<li><code>a</code> 3</li>" in shown
    assert re.findall('<(?:img src|a href)="(.{14})', shown) == ["data:image/png"]


def test_a_lesson_is_read_again_when_it_is_saved(start):
    Path("l.toml").write_text('title="T"\n[[step]]\ntext="a"\n[[step]]\ntext="b"')
    user = start("--lesson", "l.toml")
    user.click("lesson_next")
    Path("l.toml").write_text('title="T"\n[[step]]\ntext="a"\n[[step]]\ntext="c"\nfeed={gain=2}')
    user.qtbot.waitUntil(lambda: user.reads("lesson_text") == "c")
    assert user.state.settings.preprocessing.gain == 2


def test_a_session_comes_back_at_its_step_with_the_students_changes(start):
    user = start("--lesson", "epsilon")
    user.click("lesson_next")
    user.click("choice_1")
    user.type("eps_value", "0.5")
    user.menu("Save session as…")
    user.answer("s.json")
    again = start("s.json")
    assert again.reads("lesson_task").startswith("✓")
    assert again.state.settings.normalization.eps == 0.5
    assert "…" not in said(again)
    again.click("lesson_next")
    assert said(again).startswith("Keras")


def test_presenting_is_switched_from_the_menu(start):
    user = start("--lesson", "epsilon")
    size = user.find("lesson_text").fontMetrics().height()
    user.menu("Present")
    assert user.window.isFullScreen()
    assert [user.sees(name) for name in ("eps", "output_view", "kind")] == [True, True, False]
    assert user.find("lesson_text").fontMetrics().height() > 1.2 * size
    user.menu("Present")
    assert (user.window.isFullScreen(), user.sees("kind")) == (False, True)
    assert user.find("lesson_text").fontMetrics().height() == size
