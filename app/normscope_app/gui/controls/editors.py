"""An editor for each kind of setting. An editor reports what the user does and keeps no state."""

import math
from functools import partial
from typing import Any

from PySide6.QtCore import QSignalBlocker, QSize, Qt, QTimer, Signal
from PySide6.QtWidgets import (
    QBoxLayout,
    QCheckBox,
    QComboBox,
    QFrame,
    QGridLayout,
    QLineEdit,
    QSizePolicy,
    QToolButton,
    QWidget,
)

from normscope.normalization import setting_words
from normscope.normalization.layouts import Layout
from normscope.normalization.setting_words import value_text
from normscope.settings import Setting
from normscope_app.gui.widgets import (
    LayoutItem,
    Switch,
    column,
    icon_button,
    label,
    named,
    row,
    slider,
    tooltip,
)

LABEL_WIDTH = 100
_UNSET = value_text(None)
_STEPS = 200
_COMMON_PRECISIONS = "fp32", "fp16", "bf16"


def labelled(text: str, control: QWidget) -> QBoxLayout:
    """Return a control with a label, in line with the rows of a form."""
    title = label(text)
    title.setMinimumWidth(LABEL_WIDTH)
    return row(title, (control, 1))


def headed(text: str, control: QWidget) -> QBoxLayout:
    """Return a control under a title, as the common rows of a form are."""
    return column(label(text, "title"), control, spacing=3)


class SettingEditor(QFrame):
    """A row of the form. Its main control carries the setting's name.

    A common setting has a title above its control, and an advanced one a plain label beside it.
    """

    edited = Signal(object)
    dragging = Signal(bool)

    def __init__(self, declared: Setting) -> None:
        super().__init__()
        self.declared = declared
        self.setProperty("role", "row")
        self._tip = f"{declared.help} In code: {declared.name}"
        title = label(declared.label, "" if declared.advanced else "title")
        self.title = named(title, f"{declared.name}_label", "", self._tip)
        self.title.setMinimumWidth(LABEL_WIDTH)

    def display(self, value: Any) -> None:
        raise NotImplementedError

    def _lay_out(self, control: QWidget | QBoxLayout) -> None:
        if self.declared.advanced:
            self.setLayout(row(self.title, (control, 1)))
        else:
            self.setLayout(column(self.title, control, spacing=3))

    def _name(self, widget: QWidget, suffix: str = "") -> None:
        name = f"{self.declared.name}_{suffix}" if suffix else self.declared.name
        named(widget, name, f"{self.declared.label} {suffix}".strip(), self._tip)


def _typed(text: str, declared: Setting) -> Any:
    """Return what the user means.

    Text that means nothing is passed on, for the setting to refuse.
    """
    text = text.strip()
    if declared.optional and text in ("", _UNSET):
        return None
    try:
        return float(text) if declared.kind in (int, float) else text
    except ValueError:
        return text


class SwitchEditor(SettingEditor):
    def __init__(self, declared: Setting) -> None:
        super().__init__(declared)
        self._box = QCheckBox(declared.label)
        self._name(self._box)
        self._box.clicked.connect(lambda: self.edited.emit(self._box.isChecked()))
        self.setLayout(row(self._box))

    def display(self, value: Any) -> None:
        self._box.setChecked(value)


class ChoiceEditor(SettingEditor):
    """A drop-down, which can also be typed into if the setting parses other values."""

    def __init__(self, declared: Setting) -> None:
        super().__init__(declared)
        self._box = box = QComboBox(editable=declared.parse is not None, maxVisibleItems=16)
        self._name(box)
        box.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        box.setInsertPolicy(QComboBox.InsertPolicy.NoInsert)
        choices = (None, *declared.choices) if declared.optional else declared.choices
        self._choices = {setting_words.value_of(declared, each): each for each in choices}
        for index, (title, value) in enumerate(self._choices.items()):
            box.addItem(title, value_text(value))
            tip = tooltip(f"In code: {value!r}")
            box.setItemData(index, tip, Qt.ItemDataRole.ToolTipRole)
        box.textActivated.connect(self._report)
        if field := box.lineEdit():
            field.setPlaceholderText("mixed")
            for done in field.returnPressed, box.view().pressed:  # Or B could not flip a pin next.
                done.connect(lambda: QTimer.singleShot(0, box, box.clearFocus))
            field.editingFinished.connect(lambda: self._report_if_typed(field))
        self._lay_out(self._with_box(box))

    def _with_box(self, box: QComboBox) -> QWidget | QBoxLayout:
        return box

    def display(self, value: Any) -> None:
        value = getattr(value, "uniform", value)
        is_mixed = value is None and not self.declared.optional
        text = "" if is_mixed else setting_words.value_of(self.declared, value)
        self._box.setCurrentIndex(self._box.findText(text))
        self._box.setEditText(text)

    def _report_if_typed(self, field: QLineEdit) -> None:
        if field.isModified():
            self._report(field.text())

    def _report(self, text: str) -> None:
        self.edited.emit(self._choices.get(text, _typed(text, self.declared)))


class PrecisionEditor(ChoiceEditor):
    """A button for each of the commonest formats, beside a drop-down for all others."""

    def _with_box(self, box: QComboBox) -> QBoxLayout:
        common = {name: name for name in _COMMON_PRECISIONS}
        self._common = Switch(f"common_{self.declared.name}", common, self.edited.emit, "chip")
        return row((self._common, 3), (box, 2), spacing=3)

    def display(self, value: Any) -> None:
        super().display(value)
        name = getattr(value, "uniform", value)
        self._common.display(name)
        if field := self._box.lineEdit():
            field.setPlaceholderText("other" if name else "mixed")
            field.setCursorPosition(0)
        if name in _COMMON_PRECISIONS:
            self._box.setEditText("")


class ChipsEditor(SettingEditor):
    """A button for each of a setting's two choices."""

    def __init__(self, declared: Setting) -> None:
        super().__init__(declared)
        titles = {each: declared.title_of(each) for each in declared.choices}
        self._switch = Switch(declared.name, titles, self.edited.emit, "chip")
        self._name(self._switch)
        self._lay_out(self._switch)

    def display(self, value: Any) -> None:
        self._switch.display(value)


class NumberEditor(SettingEditor):
    """A typed value with a reset and, if the setting has a useful range, a slider.

    Neither Qt nor pyqtgraph has a logarithmic slider, so `Setting` maps the steps of a plain one.
    """

    def __init__(self, declared: Setting) -> None:
        super().__init__(declared)
        self._field = QLineEdit(alignment=Qt.AlignmentFlag.AlignRight, placeholderText=_UNSET)
        self._field.setProperty("role", "value" if declared.slider else "")
        self._slider = slider(20, _STEPS)
        self._slider.setSingleStep(2)
        self._name(self._field, "value" if declared.slider else "")
        self._name(self._slider)
        tip = f"Reset {declared.label} to {value_text(declared.default)}"
        reset = partial(self.edited.emit, declared.default)
        self._reset = icon_button("arrow-counter-clockwise", f"{declared.name}_reset", tip, reset)
        parts: list[LayoutItem] = [row(self.title, self._reset, (self._field, 1), spacing=2)]
        parts += [self._slider] if declared.slider else []
        if declared.ends:
            low, high = (label(words, "small") for words in declared.ends)
            parts.append(row(low, None, high))
        self.setLayout(column(*parts, spacing=0))
        self._reset.setIconSize(QSize(14, 14))
        self._field.editingFinished.connect(self._report_typed)
        self._slider.valueChanged.connect(self._report_slid)
        self._slider.sliderPressed.connect(lambda: self.dragging.emit(True))
        self._slider.sliderReleased.connect(lambda: self.dragging.emit(False))

    def display(self, value: Any) -> None:
        self._field.setText("" if value is None else value_text(value))
        self._reset.setVisible(value != self.declared.default)
        if self.declared.slider and value != self._value_at(self._slider.value()):
            with QSignalBlocker(self._slider):
                self._slider.setValue(self._step_of(value or 0))

    def suggest(self, value: float) -> None:
        """Show the value that an unset setting has come to, in grey."""
        self._field.setPlaceholderText(value_text(value))
        if not self._field.text():
            with QSignalBlocker(self._slider):
                self._slider.setValue(self._step_of(value))

    def _report_typed(self) -> None:
        if self._field.isModified():
            self.edited.emit(_typed(self._field.text(), self.declared))

    def _report_slid(self, step: int) -> None:
        self.edited.emit(self._value_at(step))

    def _value_at(self, step: int) -> float:
        return self.declared.along_slider(step / _STEPS)

    def _step_of(self, value: float) -> int:
        assert self.declared.slider is not None
        low, high = self.declared.slider
        value = min(max(value, low), high)
        if self.declared.scale == "log":
            return round(_STEPS * math.log(value / low) / math.log(high / low))
        return round(_STEPS * (value - low) / (high - low))


class AxesEditor(SettingEditor):
    """A button for each axis of the input."""

    def __init__(self, declared: Setting) -> None:
        super().__init__(declared)
        self._name(self)
        self._buttons: list[QToolButton] = []
        self._layout: Layout | None = None
        self._axes: tuple[int, ...] = ()
        self._grid = QGridLayout()
        self._grid.setSpacing(2)
        self.setLayout(column(self.title, self._grid, spacing=3))

    def fit_to(self, layout: Layout) -> None:
        if self._layout and (layout, layout.names) == (self._layout, self._layout.names):
            return
        for old in self._buttons:
            old.setParent(None)
        self._layout = layout
        self._buttons = []
        for axis in range(len(layout.shape)):
            chip = QToolButton()
            chip.setText(layout.title_of(axis))
            chip.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
            chip.setCheckable(True)
            chip.setProperty("role", "chip")
            self._name(chip, str(axis))
            chip.clicked.connect(self._report)
            self._grid.addWidget(chip, *divmod(axis, 2))
            self._buttons.append(chip)
        self.display(self._axes)

    def display(self, value: Any) -> None:
        self._axes = value
        for axis, chip in enumerate(self._buttons):
            chip.setChecked(axis in value or axis - len(self._buttons) in value)

    def _report(self) -> None:
        """Emit the chosen axes. Groups cut the first axis listed, so channels come first."""
        assert self._layout is not None
        roles = self._layout.roles
        axes = [axis for axis, chip in enumerate(self._buttons) if chip.isChecked()]
        self.edited.emit(tuple(sorted(axes, key=lambda axis: roles[axis] != "C")))


def editor_for(declared: Setting) -> SettingEditor:
    if declared.kind is bool:
        return SwitchEditor(declared)
    if declared.name == "axes":
        return AxesEditor(declared)
    if declared.name == "precision" and not declared.advanced:
        return PrecisionEditor(declared)
    if len(declared.choices) == 2 and not (declared.advanced or declared.optional):
        return ChipsEditor(declared)
    return ChoiceEditor(declared) if declared.choices else NumberEditor(declared)
