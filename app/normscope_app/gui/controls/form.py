"""A form with a row for each field of a settings dataclass."""

from dataclasses import replace
from functools import partial
from typing import Any

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from normscope import Precision, SettingsError
from normscope.settings import settings_of
from normscope_app.gui.controls.editors import Editor, editor_for
from normscope_app.gui.widgets import Fold, column, holding


class Form(QWidget):
    """A form that edits a settings dataclass, and emits whole new settings.

    The common rows come first; `more` holds the advanced ones.
    """

    edited = Signal(object)
    refused = Signal(object)
    dragging = Signal(bool)

    def __init__(self, settings: Any, suffix: str = "") -> None:
        """Build the rows. `suffix` is added to the names of the controls."""
        super().__init__()
        cls: type = type(settings)
        self._settings = settings
        self.editors: dict[str, Editor] = {}
        self._parts: dict[str, Form] = {}
        common, advanced = column(spacing=1), column(spacing=1)
        for name, declared in settings_of(cls).items():
            rows = advanced if declared.advanced else common
            editor = self.editors[name] = editor_for(replace(declared, name=name + suffix))
            editor.edited.connect(partial(self._edit, name))
            editor.dragging.connect(self.dragging)
            rows.addWidget(editor)
            if declared.kind is Precision:
                rows.addWidget(Fold("Format of each stage", "stages", self._part(name)))
        self.more = holding(advanced)
        self.setLayout(common)
        self._refresh()

    def display(self, settings: Any) -> None:
        before, self._settings = self._settings, settings
        if settings != before:
            self._refresh(before)

    def _part(self, name: str) -> "Form":
        part = self._parts[name] = Form(getattr(self._settings, name), "_format")
        part.edited.connect(partial(self._edit, name))
        part.refused.connect(self.refused)
        return part

    def _refresh(self, before: Any = None) -> None:
        for name, editor in self.editors.items():
            value = getattr(self._settings, name)
            editor.setHidden(not editor.declared.applies(self._settings))
            if before is None or value != getattr(before, name):
                editor.display(value)
        for name, part in self._parts.items():
            part.display(getattr(self._settings, name))

    def _edit(self, name: str, value: Any) -> None:
        try:
            settings = replace(self._settings, **{name: value})
        except SettingsError as error:
            self.refused.emit(error)
        else:
            self.edited.emit(settings)
        self.editors[name].display(getattr(self._settings, name))
