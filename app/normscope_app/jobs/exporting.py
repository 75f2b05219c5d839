"""The jobs that get results out, whichever lab made them."""

from collections.abc import Callable, Iterator
from pathlib import Path

from normscope.files.writers import save_array
from normscope.loading.inputs import Inputs
from normscope.loading.spec import ProblemSpec
from normscope_app.jobs.context import JobContext, Progress
from normscope_app.jobs.job import Channel, Job, job


@job(Channel.SAVING)
def export_array(context: JobContext, array: Job, path: Path) -> Iterator[Progress | str]:
    """Save what another job yields."""
    for step in array.steps(context):
        if isinstance(step, Progress):
            yield step
        else:
            save_array(path, step)
            yield f"Saved {path}."


@job(Channel.SAVING)
def write_script(
    context: JobContext, writer: Callable[[ProblemSpec, Inputs], str], spec: ProblemSpec
) -> Iterator[str]:
    yield writer(spec, context.inputs)
