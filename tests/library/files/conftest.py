import pytest

from sample_files import KINDS


@pytest.fixture(params=KINDS)
def saved(request, tmp_path):
    write, array = KINDS[request.param]
    write(tmp_path / request.param, array)
    return tmp_path / request.param, array
