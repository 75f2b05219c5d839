"""The classes of hand labels: their names, colours and keys, and how they are shown."""

from dataclasses import replace

from PySide6.QtCore import QRectF, QSignalBlocker, Qt, Signal
from PySide6.QtGui import QColor, QIcon, QPainter, QPixmap
from PySide6.QtWidgets import QColorDialog, QHeaderView, QTreeWidget, QTreeWidgetItem, QWidget

from normscope import SettingsError
from normscope.superpixels.labelling.classes import LabelClass
from normscope_app.gui.icons import icon
from normscope_app.gui.session import Session
from normscope_app.gui.widgets import column, icon_button, label, link, named, row, slider
from normscope_app.state import labelling

_MOST_ROWS = 6
_SWATCH = 48
_LONGEST_NAME = 100
_NAME, _KEY = range(2)
_TIP = "Click a class, or type its number, to paint with it. Double-click to rename it."


class ClassList(QWidget):
    """The list of classes, with their opacity."""

    refused = Signal(object)
    told = Signal(str)

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._shown: list[LabelClass] = []
        self._rows = self._build_rows()
        self._opacity = named(slider(10, 100), "class_opacity", "Opacity of the classes")
        self._opacity.valueChanged.connect(lambda value: session.look(class_opacity=value / 100))
        self._eye = icon_button("eye", "hide_classes", "Hide or show the classes (H)", self.toggle)
        edits = (
            icon_button("pencil-simple", "rename_class", "Rename the class", self._start_renaming),
            icon_button("palette", "class_color", "Choose the class's colour", self._ask_for_color),
            icon_button("trash", "remove_class", "Remove the class and its labels", self._remove),
        )
        top = row(label("Classes", "title"), None, *edits, spacing=0)
        adding = link("+ Add a class", "add_class", self.add, 200)
        showing = row(label("Opacity"), (self._opacity, 1), self._eye)
        self.setLayout(column(top, self._rows, adding, showing, margin=4, spacing=2))

    def sync(self) -> None:
        state = self._session.state
        classes = list(labelling.classes_of(state).values())
        with QSignalBlocker(self._rows), QSignalBlocker(self._opacity):
            if classes != self._shown:
                self._fill(classes)
            self._rows.setCurrentIndex(self._rows.model().index(classes.index(self._chosen), _NAME))
            self._opacity.setValue(round(100 * state.view.class_opacity))
        self._eye.setIcon(icon("eye-slash" if state.view.hides_classes else "eye"))

    def add(self) -> None:
        """Add a class, and let the user type its name."""
        try:
            self._session.set(labelling.with_new_class(self._session.state))
        except SettingsError as error:
            self.refused.emit(error)
        else:
            self._start_renaming()

    def toggle(self) -> None:
        """Hide the classes, or show them again."""
        self._session.look(hides_classes=not self._session.state.view.hides_classes)

    @property
    def _chosen(self) -> LabelClass:
        state = self._session.state
        return labelling.classes_of(state)[labelling.chosen_class(state.view)]

    def _build_rows(self) -> QTreeWidget:
        rows = named(QTreeWidget(columnCount=2), "classes", "Classes", _TIP)
        rows.setHeaderHidden(True)
        rows.setRootIsDecorated(False)
        rows.setEditTriggers(QTreeWidget.EditTrigger.NoEditTriggers)
        rows.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        rows.header().setStretchLastSection(False)
        rows.header().setSectionResizeMode(_NAME, QHeaderView.ResizeMode.Stretch)
        rows.header().setSectionResizeMode(_KEY, QHeaderView.ResizeMode.ResizeToContents)
        rows.currentItemChanged.connect(self._paint_with)
        rows.itemClicked.connect(self._paint_with)
        rows.itemDoubleClicked.connect(self._start_renaming)
        rows.itemChanged.connect(self._rename)
        return rows

    def _fill(self, classes: list[LabelClass]) -> None:
        """Show some classes. Rows are reused, since one of them may be reporting its new name."""
        self._shown = classes
        rows = self._rows
        while rows.topLevelItemCount() > len(classes):
            rows.takeTopLevelItem(len(classes))
        for place, each in enumerate(classes):
            item = rows.topLevelItem(place) or QTreeWidgetItem(rows)
            item.setFlags(item.flags() | Qt.ItemFlag.ItemIsEditable)
            item.setIcon(_NAME, _swatch(each.color))
            item.setText(_NAME, each.name)
            item.setText(_KEY, str(each.number))
        rows.setFixedHeight(min(len(classes), _MOST_ROWS) * rows.sizeHintForRow(0) + 2)

    def _class_of(self, item: QTreeWidgetItem) -> LabelClass:
        return self._shown[self._rows.indexOfTopLevelItem(item)]

    def _paint_with(self, item: QTreeWidgetItem | None) -> None:
        if item:
            self._session.look(brush=self._class_of(item).number)

    def _start_renaming(self) -> None:
        self._rows.edit(self._rows.currentIndex().siblingAtColumn(_NAME))

    def _rename(self, item: QTreeWidgetItem) -> None:
        own = self._class_of(item)
        name = " ".join(item.text(_NAME).split())[:_LONGEST_NAME] or own.name
        with QSignalBlocker(self._rows):
            item.setText(_NAME, name)
        self._change(replace(own, name=name))

    def _ask_for_color(self) -> None:
        own = self._chosen
        dialog = QColorDialog(QColor(own.color), self.window())
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.colorSelected.connect(lambda color: self._change(replace(own, color=color.name())))
        dialog.open()

    def _change(self, changed: LabelClass) -> None:
        self._session.set(labelling.with_class(self._session.state, changed))

    def _remove(self) -> None:
        own = self._chosen
        self._session.set(labelling.without_class(self._session.state, own.number))
        self.told.emit(f"“{own.name}” is removed from every image. Undo brings it back.")


def _swatch(color: str) -> QIcon:
    picture = QPixmap(_SWATCH, _SWATCH)
    picture.fill(Qt.GlobalColor.transparent)
    with QPainter(picture) as painter:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(QColor(color))
        painter.drawRoundedRect(QRectF(picture.rect()).adjusted(3, 3, -3, -3), 10, 10)
    swatch = QIcon(picture)
    swatch.addPixmap(picture, QIcon.Mode.Selected)  # Qt would tint the colour of the chosen row.
    return swatch
