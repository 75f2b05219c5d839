"""The choice of a preset, and what is known about it."""

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QFrame

from normscope import Normalization, Superpixels
from normscope.formats.prose import sentence
from normscope.loading.choices import fitted
from normscope.normalization.layouts import Layout
from normscope.preset_table import BASES, PRESETS, SYSTEMS, Preset
from normscope_app.gui.folds import mark_changed
from normscope_app.gui.widgets import Choice, column, label, named, tooltip

_ADDITIONS = {
    *("axes", "groups", "activation", "upper", "lower", "strength"),
    *("count", "side", "channels", "value_range"),
}


class PresetChooser(QFrame):
    """A drop-down that shows a preset's name for as long as the settings equal that preset's."""

    chosen = Signal(object)

    def __init__(self, cls: type) -> None:
        super().__init__()
        self.setProperty("role", "row")
        by_system = sorted(PRESETS.values(), key=lambda each: SYSTEMS.index(each.system))
        self._rows = {each.name: each for each in by_system if isinstance(each.settings, cls)}
        self._current: Preset | None = None
        titles = {name: each.title for name, each in self._rows.items()}
        self._choice = Choice(titles, self._pick).shrinkable()
        self._choice.setPlaceholderText("Your own settings")
        named(self._choice, "preset", "Preset", "What a known system computes.")
        for index, each in enumerate(self._rows.values()):
            tip = tooltip(f"{_about(each)} In code: {each.name}")
            self._choice.setItemData(index, tip, Qt.ItemDataRole.ToolTipRole)
        self._choice.part_groups(lambda name: self._rows[name].system)
        self._note = named(label(role="muted", wrap=True), "preset_note", "About the preset")
        self.setLayout(column(self._choice, self._note, spacing=2))
        self._note.hide()

    def display(self, settings: Normalization | Superpixels, layout: Layout | None) -> None:
        """Show the preset that these settings match.

        Several presets may be equal, so the one that was picked is tried first.
        """
        candidates = (each for each in (self._current, *self._rows.values()) if each)
        matching = (each for each in candidates if layout and _matches(each, settings, layout))
        self._current = next(matching, None)
        self._choice.display(self._current and self._current.name)
        self._note.setText(_about(self._current) if self._current else "")
        self._note.setVisible(self._current is not None)
        own = self._current and self._current.settings
        mark_changed(self, isinstance(own, Normalization) and own != Normalization())

    def _pick(self, name: str) -> None:
        self._current = self._rows[name]
        self.chosen.emit(self._current)


def _matches(preset: Preset, settings: Normalization | Superpixels, layout: Layout) -> bool:
    """Return whether settings equal a preset's, apart from additions such as an activation."""
    own = vars(preset.settings)
    theirs = vars(settings)
    if any(own[name] != theirs[name] for name in own if name not in _ADDITIONS):
        return False
    return getattr(fitted(preset, layout), "axes", None) == theirs.get("axes")


def _about(preset: Preset) -> str:
    return f"{preset.summary}. {sentence(BASES[preset.basis])}"
