"""The labs of one window. Each is built when it is first needed, so the window opens sooner."""

from collections.abc import Callable, Iterable

from normscope_app.gui.labs.lab import Lab
from normscope_app.state.labs import LabName


class BuiltLabs(dict[LabName, Lab]):
    """The labs that have been built so far. Asking for another builds it."""

    def __init__(self, build: Callable[[LabName], Lab], install: Callable[[Lab], object]) -> None:
        super().__init__()
        self._build = build
        self._install = install

    def build_all(self, names: Iterable[LabName]) -> None:
        for name in names:
            if name not in self:
                self.__missing__(name)

    def __missing__(self, name: LabName) -> Lab:
        lab = self[name] = self._build(name)
        self._install(lab)
        return lab
