"""The jobs that get results out, whichever lab made them."""

import contextlib
from collections.abc import Callable, Iterator
from operator import methodcaller
from pathlib import Path
from typing import Any

from normscope import InputError
from normscope.files.overwriting import check_outputs, protected_steps
from normscope.files.writers import save_array, write_bytes, write_companion
from normscope.loading.inputs import Inputs
from normscope.loading.spec import ProblemSpec
from normscope_app.jobs.context import JobContext, Progress
from normscope_app.jobs.data_sets import images_of
from normscope_app.jobs.job import Channel, Job, job
from normscope_app.state.state import State


def files_read_by(context: JobContext, state: State) -> list[Path]:
    """Return the files that no export of a state may replace."""
    read = [file for source in state.sources for file in context.inputs.files.files_of(source)]
    with contextlib.suppress(InputError):  # There may be no data set, or it may have gone.
        read += [file for image in images_of(state, context) for file in image.files]
    return [*read, *map(Path, state.files), *context.model_files]


@job(Channel.SAVING)
def sparing_inputs(context: JobContext, state: State, path: Path, export: Job) -> Iterator[Any]:
    """Run a job that writes `path`, unless that is one of the files which the state reads."""

    def steps() -> Iterator[Any]:
        check_outputs([path])
        yield from export.steps(context)

    return protected_steps(files_read_by(context, state), steps())


@job(Channel.SAVING)
def write_file(_: JobContext, data: bytes, path: Path) -> Iterator[str]:
    write_bytes(path, data)
    yield f"Saved {path}."


@job(Channel.SAVING)
def write_session(context: JobContext, state: State, path: Path) -> Iterator[str]:
    """Save a session. Arrays that have only a scratch file are copied beside the session."""
    from normscope_app.state import documents  # cattrs is slow to import.

    copies = {}
    for file in (Path(each) for each in dict.fromkeys(state.files) if each in context.scratch):
        wanted = path.absolute().with_name(f"{file.stem}-{path.stem}{file.suffix}")
        copies[str(file)] = str(write_companion(wanted, methodcaller("write", file.read_bytes())))
    documents.save_session(path, state.with_paths(copies))
    beside = ", ".join(Path(copy).name for copy in copies.values())
    yield f"Saved {path}, and beside it {beside}." if copies else f"Saved {path}."


@job(Channel.SAVING)
def write_settings(_: JobContext, state: State, path: Path) -> Iterator[str]:
    from normscope_app.state import documents  # cattrs is slow to import.

    write_bytes(path, documents.settings_text(state.settings).encode())
    yield f"Saved {path}."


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
