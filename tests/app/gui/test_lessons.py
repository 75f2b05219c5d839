"""Each step of each lesson, in the real window, against what its text claims."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from pytest import approx  # noqa: PT013

import normscope as ns
from normscope_app.model.lessons import built_in_lessons, load_lesson


def rows(step):
    """The deviation of each output row."""
    return step.y.std(-1)


def gaps(step):
    """How far the channels of the first feature map stay from zero, on average."""
    return step.y[0].mean((1, 2))


def sizes_by_detail(step):
    """How busy the photograph is within the flagged superpixels, against the whole."""
    segments, flags = step.shown.segments, step.shown.split if step.split else step.shown.merged
    gradient = np.hypot(*np.gradient(step.frame.photo.srgb.mean(-1)))
    return gradient[flags[segments.labels]].mean() / gradient.mean()


# Each claim takes the figures of its own step, and those of the step before.
CLAIMS = {
    "normalization": [
        lambda s, _: (
            s.x[..., 0].mean() > s.x[..., 2].mean() + 50
            and (s.sets, s.output_mean, s.output_std) == (3, 0, approx(1))
        ),
        lambda s, before: s.input_low >= 150 and np.allclose(s.y, before.y, atol=1e-4),
        lambda s, _: (s.sets, s.size) == (32, 288) and np.allclose(gaps(s), 0, atol=1e-5),
        lambda s, _: (s.sets, s.size) == (4, 2304) and gaps(s)[0] < -1 < 1 < gaps(s)[-1],
        lambda s, _: (s.sets, s.size) == (16, 576),
        lambda s, _: (s.sets, s.size) == (8, 1152) and (gaps(s) > 0.5).all(),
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
        lambda s, _: s.broken == 0 and s.x[0].max() == s.input_high > 5 * np.abs(s.x[1:]).max(),
        lambda s, _: (
            (s.broken, s.nan) == (1, 0)
            and (s.y[0] == s.frame.outcome.trials.problem.bias.astype("f2")).all()
        ),
        lambda s, _: s.verdict.startswith("square overflows fp16"),
        lambda s, _: s.broken == 0 and (s.y == s.y.astype("f2")).all(),
        lambda s, _: s.verdict.startswith("sum ") and s.report.fix is not None,
    ],
    "whole-model": [
        lambda s, _: (s.layers, s.broken_layers) == (13, 0),
        lambda s, _: (
            s.largest_input < 65504
            and [each.report.headroom["square"] < 1 for each in s.scan.layers]
            == [False] * 4 + [True] * 9
            and (s.broken_layers, s.effect) == (9, approx(2.82, rel=0.01))
        ),
        lambda s, _: s.worst_layer == "transformer.ln_f" and s.worst_effect > 100 * s.least_effect,
        lambda s, _: (
            s.effect_when_fixed < 1e-4
            and {e.report.fix.precision.uniform for e in s.scan.layers if e.report.fix} == {"fp16"}
        ),
    ],
    "formats": [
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
}


def observed(user):
    frame, figures = user.frame, user.window.lessons.figures
    if user.state.lab == "model":
        return SimpleNamespace(**figures, scan=frame.scan)
    if user.state.lab == "superpixels":
        return SimpleNamespace(**figures, frame=frame, shown=frame.shown)
    return SimpleNamespace(
        **figures,
        frame=frame,
        x=frame.outcome.tensor.floats,
        y=user.output,
        report=user.window.lab.report,
    )


@pytest.mark.parametrize("name", built_in_lessons())
def test_each_step_shows_what_it_says(start, name):
    user, before = start("--lesson", name), None
    for step, claim in zip(built_in_lessons()[name].steps, CLAIMS[name], strict=True):
        now, text = observed(user), user.reads("lesson_text")
        assert claim(now, before), text
        assert "…" not in text
        assert 2 <= text.count(". ") + 1 <= 3
        control = user.window.lab.controls[step["highlight"]]
        assert control.property("highlighted")
        assert control.isVisible()
        before = now
        user.click("lesson_next")
    assert not user.find("lesson_next").isEnabled()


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
        ("", "step 1: it needs a text"),
        ('text = "{luck}"', "not one of the figures"),
        ('text = "a"\nhighlight = "knob"', "no control 'knob'"),
        ('text = "a"\neps = 1', "eps is not one of"),
        ('text = "a"\nfeed = 1', "feed must be a table"),
        ("text = a", "not valid TOML"),
    ],
)
def test_faults_in_a_lesson_are_named(tmp_path, step, message):
    (tmp_path / "l.toml").write_text(f'title = "T"\n[[step]]\n{step}')
    with pytest.raises(ns.InputError, match=message):
        load_lesson(tmp_path / "l.toml")
