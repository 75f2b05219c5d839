"""Sessions and settings files. Those in stored/ are of version 1, and must always open."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import normscope as ns
from normscope.loading.inputs import Inputs
from normscope.loading.sources import Source
from normscope.loading.spec import Edit, Parameters, Preprocessing
from normscope.superpixels import strokes
from normscope_app.state import documents
from normscope_app.state.lessons import load_lesson
from normscope_app.state.state import Settings, State, View

STORED = Path(__file__).parent / "stored"
SETTINGS = Settings(
    normalization=ns.Normalization(
        axes=(2, 0), eps=3e-4, precision={"square": "q7.8"}, eps_format="fp16"
    ),
    superpixels=ns.Superpixels(count=300, beta=4),
    preprocessing=Preprocessing(gain=8),
)


def session_in(folder):
    return State(
        source=Source(str(folder / "dump.bin"), None, (4, -1, 8), "bf16"),
        settings=SETTINGS,
        parameters=Parameters(
            weight=Source(str(folder / "deep" / "p.npz"), "\N{GREEK SMALL LETTER GAMMA}"),
            axis=1,
            joined=(Source("sample:coffee"),),
        ),
        pinned=Settings(),
        view=View(
            axes=(2, 1),
            index=(1, 0, 0),
            zoom=(0.5, 1, 9, 7),
            error="ulp",
            levels=((0, 1), (-2, 2)),
            round=3,
        ),
    )


def test_files_of_version_1_open_whole():
    assert documents.load(STORED / "settings-1.json") == SETTINGS
    assert documents.load(STORED / "session-1.json") == session_in(STORED)


def test_version_1_with_strokes_and_a_folder_opens_whole():
    state = documents.load(STORED / "session-1-strokes.json")
    classes, right = np.zeros((2, 300, 451), np.uint8)
    right[10:20, 30:70] = 3
    strokes.paint(classes, [(each.number, each.pixels) for each in state.strokes_on((300, 451))])
    np.testing.assert_array_equal(classes, right)
    assert state.data_set.images.file == STORED / "images"


def test_version_1_with_the_settings_that_were_added_to_it_opens_whole():
    assert documents.load(STORED / "settings-1-prescale.json").normalization == ns.Normalization(
        operator="l2",
        activation="gelu",
        precision="e6m9,input=mxfp4",
        prescale=-3,
        weight_offset=1,
        round_before_weight=True,
        follow_float64=True,
    )


def test_version_1_with_an_edited_cell_opens_whole():
    state = documents.load(STORED / "session-1-edits.json")
    assert (state.edits, state.lesson.name) == ((Edit(0, 5),), "by-hand")


def test_version_1_with_named_classes_opens_whole():
    state = documents.load(STORED / "session-1-classes.json")
    assert [(each.number, each.name) for each in state.classes] == [(1, "Class 1"), (2, "fur")]
    assert (state.done, state.scores_by_hand) == ((Source("sample:chelsea"),), True)
    assert (state.view.class_opacity, state.view.appearance.shown_bands) == (0.3, (3, 2, 1))
    assert [each.number for each in state.strokes_on((300, 451))] == [2]


def test_handed_in_work_of_version_1_opens_whole():
    work = documents.load_hand_in(STORED / "hand-in-1.json")
    by_hand, weight = work.exercises
    assert (work.name, by_hand.lesson, by_hand.step) == ("Zoë Adeyemi", "by-hand", 1)
    assert (by_hand.edits, weight.settings.preprocessing.uniform_weight) == ((Edit(0, 5),), 3)


def test_a_session_moves_with_its_files(tmp_path, may_write):
    (tmp_path / "old").mkdir()
    documents.save_session(tmp_path / "old/s.json", session_in(tmp_path / "old"))
    shutil.move(tmp_path / "old", tmp_path / "new")
    assert documents.load(tmp_path / "new/s.json") == session_in(tmp_path / "new")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_short_file_written_by_hand(tmp_path, encoding):
    fields = {"format": "normscope-settings", "version": 1, "normalization": {"precision": "fp16"}}
    (tmp_path / "s.json").write_text(json.dumps(fields, indent=1), encoding, newline="\r\n")
    assert documents.load(tmp_path / "s.json") == Settings(
        normalization=ns.Normalization(precision="fp16")
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "version 2"),
        ({"format": "other"}, "neither"),
        ({"settings": {"normalization": {"epsilon": 1}}}, "epsilon: there is no such setting"),
        ({"settings": {"normalization": {"eps": -1}}}, "eps: must be at least 0"),
        ({"lab": "geometry"}, "not one of normalization, .*superpixels in lab"),
        ({"view": {"zoom": [1, 2]}}, "zoom"),
        ({"view": {"zoom": [1, 2, 1, 2]}}, "zoom"),
        ({"view": {"levels": [[0, 0], [0, 1]]}}, "levels"),
        ({"extra": 1}, "extra"),
        ({"view": {"patches": "false"}}, "patches"),
        ({"source": {"path": None}}, "path"),
    ],
)
def test_faults_are_named(tmp_path, change, message):
    (tmp_path / "s.json").write_text(
        json.dumps({"format": "normscope-session", "version": 1} | change)
    )
    with pytest.raises(ns.InputError, match=message):
        documents.load(tmp_path / "s.json")


def test_a_lesson_of_the_first_release_opens_whole():
    lesson = load_lesson(STORED / "lesson-1.toml")
    states, faults = zip(*lesson.walk(Inputs()), strict=True)
    assert not any(faults)
    assert [str(state.source) for state in states] == ["distilgpt2: input"] * 4 + ["growing-rows"]
    assert states[1].settings.normalization.precision.square == "fp16"
