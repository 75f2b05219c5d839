"""Run some or all of the benchmarks."""

import argparse
import importlib

from benchmarks.measuring import machine

SECTIONS = (
    "normalization",
    "small",
    "layouts",
    "explaining",
    "tables",
    "models",
    "superpixels",
    "guides",
    "volumes",
    "quality",
    "growth",
    "window",
    "labelling",
    "training",
    "starting",
    "profiles",
)

parser = argparse.ArgumentParser("python -m benchmarks")
parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)} and gpu")
sections = parser.parse_args().sections or SECTIONS
if unknown := set(sections) - {*SECTIONS, "gpu"}:
    parser.error(f"there is no section {unknown.pop()}")
print(machine())
for section in sections:
    importlib.import_module(f"benchmarks.{section}").main()
