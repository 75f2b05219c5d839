"""Jobs need no window: they take data and yield data."""

import numpy as np

from normscope.loading.file_cache import FileCache
from normscope.loading.inputs import Inputs
from normscope.loading.sources import Source
from normscope_app.jobs.context import JobContext
from normscope_app.jobs.opening import open_file
from normscope_app.state.state import State


def test_an_edit_made_while_a_file_is_read_is_kept(tmp_path):
    class EditedMeanwhile(FileCache):
        def contents(self, source):
            context.latest = State().tuned("normalization", eps=0.25)
            return super().contents(source)

    np.save(tmp_path / "x.npy", np.ones((2, 3)))
    context = JobContext(Inputs(), None, State())
    context.inputs.files = EditedMeanwhile(max_values=100)
    source = Source.at(tmp_path / "x.npy")
    (change,) = open_file("input", source).steps(context)
    assert (change.state.source, change.state.settings.normalization.eps) == (source, 0.25)


def test_making_a_job_does_no_work(tmp_path):
    context = JobContext(Inputs(), None, State())
    steps = open_file("input", Source.at(tmp_path / "later.npy")).steps(context)
    np.save(tmp_path / "later.npy", np.ones((2, 3)))
    assert next(steps).state.source.file.name == "later.npy"
