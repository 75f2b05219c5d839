import shlex
from types import SimpleNamespace

import pytest

from normscope_app.cli import main
from systems import IS_WINDOWS


@pytest.fixture
def normscope(capsys, tmp_path, monkeypatch):
    """Run a command line in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(line):
        # A backslash in a Windows path is no escape.
        status = main(shlex.split(line.replace("\\", "\\\\") if IS_WINDOWS else line))
        printed = capsys.readouterr()
        return SimpleNamespace(status=status, out=printed.out, err=printed.err)

    return run
