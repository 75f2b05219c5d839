import contextlib
import os
from pathlib import Path

import pytest
from platformdirs import user_cache_dir

import normscope as ns
from normscope.files.overwriting import protecting
from systems import home_at

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """The public test sets, which are kept beside the project."""
    if not SHARED.is_dir():
        pytest.skip("the public test sets are not in ../shared")
    return SHARED


@pytest.fixture(scope="session", autouse=True)
def _own_home(tmp_path_factory):
    """Keep recent files and unsaved work out of the real user's folders."""
    # On Windows the compiled kernels would move with them.
    os.environ.setdefault("NUMBA_CACHE_DIR", user_cache_dir("normscope", appauthor=False))
    os.environ.update(home_at(tmp_path_factory.mktemp("home")))


@pytest.fixture
def may_write():
    """Let a test call the writers itself, which refuse to work outside this block."""
    with protecting([]):
        yield


@pytest.fixture(autouse=True)
def _default_threads():
    yield
    ns.set_threads()


@pytest.fixture
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def many_threads(monkeypatch):
    """Give even small inputs to the kernels for large ones. Call it with the number of threads."""
    from normscope.kernels import threads
    from normscope.kernels.cpu import memory
    from normscope.normalization import small

    monkeypatch.setattr(small, "MOST_VALUES", 0)
    monkeypatch.setattr(threads, "LEAST_WORK", 64)
    monkeypatch.setattr(memory, "_FEWEST_STREAMED", 1000)
    return ns.set_threads


@pytest.fixture
def file_size_limit():
    """Within `with file_size_limit(n)`, a file can grow no larger than on a disk that is full."""
    resource = pytest.importorskip("resource")

    @contextlib.contextmanager
    def limited(size):
        before = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)

    return limited
