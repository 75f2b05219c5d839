"""A form with a row for each field of a settings dataclass."""

import statistics
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import Any

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from normscope import Precision, SettingsError
from normscope.normalization.precision import STAGES
from normscope.settings import settings_of
from normscope_app.gui.controls.editors import SettingEditor, editor_for
from normscope_app.gui.folds import mark_changed
from normscope_app.gui.widgets import column, holding


class Form(QWidget):
    """A form that edits a settings dataclass, and emits whole new settings.

    The form itself holds the common rows. The lab puts the others into folds.

    Attributes:
        more: The advanced rows.
        stages: The format of each stage, if the settings have a precision.
    """

    more: QWidget
    edited = Signal(object)
    refused = Signal(object)
    dragging = Signal(bool)

    def __init__(self, settings: Any, folded: Collection[str] = (), suffix: str = "") -> None:
        """Build the rows. The `folded` ones count as advanced, and `suffix` ends every name."""
        super().__init__()
        cls: type = type(settings)
        self._settings = settings
        self.editors: dict[str, SettingEditor] = {}
        self._parts: dict[str, Form] = {}
        common = column(spacing=8)
        advanced = column(spacing=2)
        for name, own in settings_of(cls).items():
            declared = replace(own, name=name + suffix, advanced=own.advanced or name in folded)
            editor = self.editors[name] = editor_for(declared)
            editor.edited.connect(partial(self._edit, name))
            editor.dragging.connect(self.dragging)
            (advanced if declared.advanced else common).addWidget(editor)
            if declared.kind is Precision:
                self.stages = self._part(name).more
        self.more = holding(advanced)
        self.setLayout(common)
        self._refresh()

    @property
    def all_editors(self) -> list[SettingEditor]:
        parts = (editor for part in self._parts.values() for editor in part.editors.values())
        return [*parts, *self.editors.values()]

    def display(self, settings: Any) -> None:
        before = self._settings
        self._settings = settings
        if settings != before:
            self._refresh(before)

    def _part(self, name: str) -> "Form":
        part = self._parts[name] = Form(getattr(self._settings, name), STAGES, "_format")
        part.edited.connect(partial(self._edit, name))
        part.refused.connect(self.refused)
        return part

    def _refresh(self, before: Any = None) -> None:
        for name, editor in self.editors.items():
            value = getattr(self._settings, name)
            editor.setHidden(not editor.declared.applies(self._settings))
            if before is None or value != getattr(before, name):
                editor.display(value)
                mark_changed(editor, value != editor.declared.default)
        for name, part in self._parts.items():
            part.display(precision := getattr(self._settings, name))
            for stage, editor in part.editors.items():  # A stage counts if it differs from most.
                usual = statistics.mode(vars(precision).values())
                mark_changed(editor, getattr(precision, stage) != usual)

    def _edit(self, name: str, value: Any) -> None:
        try:
            settings = replace(self._settings, **{name: value})
        except SettingsError as error:
            self.refused.emit(error)
        else:
            self.edited.emit(settings)
        self.editors[name].display(getattr(self._settings, name))
