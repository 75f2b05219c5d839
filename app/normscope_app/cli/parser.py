"""An argument parser that reports a mistake in one line, and takes -1e-3 for a value."""

import argparse
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from normscope import SettingsError

_NEGATIVE = re.compile(r"-\.?\d")


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        raise SettingsError(f"{message} (see {self.prog} --help)")

    def parse(self, words: Sequence[str]) -> argparse.Namespace:
        """Parse a command line that may hold negative numbers.

        argparse would take -1e-3 and -2,-1 for flags, but not once they start with a space.
        """
        padded = [f" {word}" if _NEGATIVE.match(word) else word for word in words]
        arguments = self.parse_args(padded)
        return argparse.Namespace(**{name: _unpadded(v) for name, v in vars(arguments).items()})


def _unpadded(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_unpadded, value))
    is_padded = isinstance(value, str | Path) and _NEGATIVE.match(str(value).removeprefix(" "))
    return type(value)(str(value).removeprefix(" ")) if is_padded else value
