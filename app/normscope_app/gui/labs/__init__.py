"""The labs. Each wires its controls to the session, and the results of its jobs to its views."""

import importlib

from normscope_app.gui.labs.lab import Lab
from normscope_app.state.labs import LabName


def lab_class(name: LabName) -> type[Lab]:
    """Return the `LAB` of the package of this name."""
    found: type[Lab] = importlib.import_module(f"{__name__}.{name}").LAB
    return found
