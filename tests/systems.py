"""What differs between Linux, macOS and Windows."""

import functools
import json
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

IS_WINDOWS = sys.platform == "win32"
only_on_windows = pytest.mark.skipif(not IS_WINDOWS, reason="only Windows behaves so")


def not_on_windows(what):
    return pytest.mark.skipif(IS_WINDOWS, reason=f"Windows has no {what}")


@functools.cache
def _can_link():
    with tempfile.TemporaryDirectory() as folder:
        try:
            Path(folder, "link").symlink_to(folder)
        except OSError:
            return False
        return Path(folder, "link").is_symlink()


needs_links = pytest.mark.skipif(not _can_link(), reason="symbolic links cannot be made here")


def home_at(folder):
    """Return the variables that put a process's own data into a folder."""
    names = "XDG_CONFIG_HOME", "XDG_DATA_HOME", "WIN_PD_OVERRIDE_LOCAL_APPDATA"
    return dict.fromkeys(names, str(folder))


def words_of(command):
    """Return the arguments that a program gets when this system's shell runs a command line."""
    if not IS_WINDOWS:
        return shlex.split(command)[1:]
    arguments = command.removeprefix("normscope ")
    echo = f'"{sys.executable}" -c "import sys, json; print(json.dumps(sys.argv[1:]))" {arguments}'
    return json.loads(subprocess.run(echo, shell=True, capture_output=True, check=True).stdout)
