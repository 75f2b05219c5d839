"""Writing words as a command line, for the shell of the system that this runs on."""

import re
import shlex
import sys

from normscope import InputError

_PLAIN_IN_CMD = re.compile(r"[\w+=:./\\-]+")


def command_line(words: list[str]) -> str:
    """Return a line for cmd.exe on Windows, and elsewhere for a POSIX shell."""
    if sys.platform == "win32":
        return " ".join(map(_quoted_for_cmd, words))
    return shlex.join(words)


def _quoted_for_cmd(word: str) -> str:
    if "\n" in word:
        raise InputError("A Windows command cannot hold a line break. Copy as Python can.")
    if _PLAIN_IN_CMD.fullmatch(word):
        return word
    # cmd.exe replaces %NAME% even within quotes, so each percent sign stands outside them.
    return "^%".join(map(_in_quotes, word.split("%"))) if word else '""'


def _in_quotes(text: str) -> str:
    """Quote a text. A quote within it is doubled, and so is each backslash before a quote."""
    escaped = re.sub(r'(\\+)(?="|$)', r"\1\1", text).replace('"', '""')
    return f'"{escaped}"' if text else ""
