"""The choice of batch, layer, instance, group or RMS norm by name."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QFrame

from normscope import Normalization
from normscope.normalization.kinds import KIND_TITLES, kind_of, kinds_for
from normscope.normalization.layouts import Layout
from normscope_app.gui.controls.editors import headed
from normscope_app.gui.widgets import Choice, named


class KindChooser(QFrame):
    """A drop-down of the norms that suit the input. `chosen` carries the new settings."""

    chosen = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self.setProperty("role", "row")
        self._shown: tuple[Layout, Normalization] | None = None
        self._key: object = None
        self._choice = Choice({}, self._choose).shrinkable()
        self._choice.setPlaceholderText("Another kind")
        tip = "Sets the operator, the axes and the groups, and leaves all else as it is."
        self.setLayout(headed("Kind of norm", named(self._choice, "kind", "Kind of norm", tip)))

    def display(self, settings: Normalization, layout: Layout) -> None:
        self._shown = layout, settings
        if (key := (layout, settings.operator, settings.axes, settings.groups)) != self._key:
            self._key = key
            self._choice.offer({kind: KIND_TITLES[kind] for kind in kinds_for(layout, settings)})
            self._choice.display(kind_of(layout, settings))

    def _choose(self, kind: str) -> None:
        assert self._shown is not None
        self.chosen.emit(kinds_for(*self._shown)[kind])

    @property
    def is_known(self) -> bool:
        """Whether the settings are those of one of the norms."""
        return self._choice.currentIndex() >= 0
