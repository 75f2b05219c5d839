"""The commands that list things, one a line with its name first."""

import argparse
from collections.abc import Mapping

import normscope as ns
from normscope.preset_table import PRESETS
from normscope_app.state.course import course


def _print(rows: Mapping[str, str]) -> None:
    width = max(map(len, rows))
    print("\n".join(f"{name:<{width}}  {text}" for name, text in rows.items()))


def add_backends(parser: argparse.ArgumentParser) -> None:
    """List the back ends, and say why one cannot run here."""
    parser.set_defaults(run=lambda _: _print({name: str(b) for name, b in ns.backends().items()}))


def add_presets(parser: argparse.ArgumentParser) -> None:
    """List the presets."""
    rows = {name: f"{row.basis:<8}  {row.summary}" for name, row in PRESETS.items()}
    parser.set_defaults(run=lambda _: _print(rows))


def add_lessons(parser: argparse.ArgumentParser) -> None:
    """List the lessons, in the order of the course."""
    parser.set_defaults(run=lambda _: _print(_lessons()))


def _lessons() -> dict[str, str]:
    return {
        each.name: f"Part {part.title}: {each.title}"
        for part, own in course().items()
        for each in own
    }
