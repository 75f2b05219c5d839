"""The worker takes turns between a scan and an export of it."""

import itertools

import numpy as np
import pytest

import normscope as ns
from networks import LOUD, saved
from normscope.loading.inputs import Inputs
from normscope.loading.sources import Source
from normscope_app.jobs.context import JobContext
from normscope_app.jobs.model.exports import write_recording
from normscope_app.jobs.model.frames import make_frames
from normscope_app.state.model_choice import ModelChoice
from normscope_app.state.state import State


@pytest.mark.parametrize("keep_tensors", [False, True])
def test_an_export_at_any_step_erases_no_cause(tmp_path, keep_tensors):
    np.save(inputs := tmp_path / "x.npy", LOUD)
    model = saved(tmp_path / "a.onnx", "s = Mul(x, x) y = Sqrt(s)")
    state = State(model=ModelChoice(source=Source.at(model), inputs=Source.at(inputs)))
    right = ns.scan(model, LOUD).verdicts
    assert [each.causes[0].name for each in right.values()] == ["/norm/s"] * 2
    for done in itertools.count():
        context = JobContext(Inputs(), None, state)
        frames = make_frames(state).steps(context)
        list(itertools.islice(frames, done))
        list(write_recording(keep_tensors, state, tmp_path / "r.npz").steps(context))
        if not (rest := list(frames)):
            break
        assert rest[-1].scan.verdicts == ns.scan(tmp_path / "r.npz").verdicts == right
    assert done > 6
