"""A person at the window, with a mouse and a keyboard."""

from pathlib import Path

import numpy as np
from PySide6.QtCore import QEvent, QPoint, QPointF, Qt
from PySide6.QtGui import QAction, QImage, QKeySequence, QMouseEvent, QWheelEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QFileDialog, QInputDialog, QLineEdit, QWidget

from normscope_app.gui.folds import Fold
from normscope_app.gui.widgets import Switch

LEFT = Qt.MouseButton.LeftButton
PLAIN = Qt.KeyboardModifier.NoModifier


class User:
    """Each action waits until the window has finished answering it."""

    def __init__(self, qtbot, window):
        self.qtbot = qtbot
        self.window = window

    @property
    def state(self):
        return self.window.session.state

    @property
    def frame(self):
        return self.window.lab.frame

    @property
    def output(self):
        return self.frame.outcome.result.output

    @property
    def notice(self):
        notice = self.window.notice
        return notice.text.text() if notice.isVisible() else ""

    @property
    def clipboard(self):
        return QApplication.clipboard().text()

    def wait(self):
        for _ in range(2):
            self.qtbot.wait(5)
            self.qtbot.waitUntil(self._is_settled, timeout=120_000)

    def _is_settled(self):
        return self.window.presenter.is_settled and not self.window.findChild(QWidget, "slide")

    def sees(self, name):
        return any(widget.isVisible() for widget in self.window.findChildren(QWidget, name))

    def find(self, name):
        """The widget of this name. If it is folded away, the user opens its fold or the details."""
        if not self.sees(name):
            self._unfold(name)
        (widget,) = (each for each in self.window.findChildren(QWidget, name) if each.isVisible())
        return widget

    def _unfold(self, name):
        lab = self.window.lab
        for widget in lab.sidebar.findChildren(QWidget, name):
            for fold in lab.sidebar.findChildren(Fold):
                if fold.isAncestorOf(widget) and not fold.heading.isChecked():
                    self.click(fold.heading.objectName())
        if lab.page.findChild(QWidget, name) and self.sees("details"):
            self.click("details")

    def reads(self, name):
        return self.find(name).text()

    def click(self, name, at=None):
        widget = self.find(name)
        QTest.mouseClick(widget, LEFT, PLAIN, at or QPoint(8, widget.height() // 2))
        self.wait()

    def choose(self, name, text):
        """Pick from a drop-down or a row of buttons, by an entry's text or its name in code."""
        box = self.find(name)
        if isinstance(box, Switch):
            (chosen,) = (b for value, b in box.buttons.items() if text in (value, b.text()))
            self.click(chosen.objectName())
            return
        index = max(box.findText(text), box.findData(text))
        assert index >= 0, text
        box.showPopup()
        box.view().setCurrentIndex(box.model().index(index, 0))
        QTest.keyClick(box.view(), Qt.Key.Key_Return)
        self.wait()

    def type(self, name, text):
        field = self.find(name)
        field.setFocus()
        QTest.keyClick(field, Qt.Key.Key_A, Qt.KeyboardModifier.ControlModifier)
        QTest.keyClicks(field, text)
        QTest.keyClick(field, Qt.Key.Key_Return)
        self.wait()

    def drag(self, name, pixels):
        slider = self.find(name)
        share = slider.value() / slider.maximum()
        start = QPoint(round(8 + share * (slider.width() - 16)), slider.height() // 2)
        QTest.mousePress(slider, LEFT, PLAIN, start)
        for step in range(1, 6):
            QTest.mouseMove(slider, start + QPoint(pixels * step // 5, 0))
            self.qtbot.wait(5)
        QTest.mouseRelease(slider, LEFT, PLAIN, start + QPoint(pixels, 0))
        self.wait()

    def press(self, keys):
        self.window.activateWindow()
        self.window.centralWidget().setFocus()
        self.qtbot.waitUntil(self.window.isActiveWindow)
        QTest.keySequence(self.window, QKeySequence(keys))
        self.wait()

    def menu(self, text):
        """Trigger an item of the menu bar."""
        (item,) = (
            each for each in self.window.menuBar().findChildren(QAction) if each.text() == text
        )
        item.trigger()
        self.wait()

    def tab(self, name, title):
        bar = self.find(name).tabBar()
        index = [bar.tabText(i) for i in range(bar.count())].index(title)
        QTest.mouseClick(bar, LEFT, PLAIN, bar.tabRect(index).center())
        self.wait()

    def answer(self, path):
        """Type a path into the file dialog that is open."""
        (dialog,) = (each for each in self.window.findChildren(QFileDialog) if each.isVisible())
        field = dialog.findChild(QLineEdit, "fileNameEdit")
        field.setText(str(Path(path).absolute()))
        dialog.accept()
        self.wait()

    def prefer_pictures(self):
        """Leave the tables in which a small input is worked out, if they are on show."""
        if self.sees("worked_table"):
            self.choose("worked_or_pictures", "Pictures")

    def add_class(self, name):
        self.click("add_class")
        field = self.find("classes").findChild(QLineEdit)
        QTest.keyClicks(field, name)
        QTest.keyClick(field, Qt.Key.Key_Return)
        self.wait()

    def hand_in(self, name, path):
        self.menu("Hand in your work…")
        (dialog,) = (each for each in self.window.findChildren(QInputDialog) if each.isVisible())
        dialog.setTextValue(name)
        dialog.accept()
        self.answer(path)

    def open(self, path):
        self.click("open")
        self.answer(path)

    def pick(self, start):
        """Click the line of the array list that starts so."""
        view = self.find("arrays")
        lines = (view.model().index(row, 0) for row in range(view.model().rowCount()))
        index = next(line for line in lines if line.data().startswith(start))
        view.scrollTo(index)
        QTest.mouseClick(
            view.viewport(), LEFT, PLAIN, QPoint(9, view.visualRect(index).center().y())
        )
        self.wait()

    def column(self, name, heading):
        """The texts under a heading of a table."""
        rows = self.find(name).model()
        place = self._place_of(name, heading)
        return [rows.index(row, place).data() for row in range(rows.rowCount())]

    def sort(self, name, heading):
        header = self.find(name).horizontalHeader()
        at = QPoint(header.sectionViewportPosition(self._place_of(name, heading)) + 12, 8)
        QTest.mouseClick(header.viewport(), LEFT, PLAIN, at)

    def click_row(self, name, text):
        table = self.find(name)
        index = table.model().findItems(text)[0].index()
        table.scrollTo(index)
        QTest.mouseClick(table.viewport(), LEFT, PLAIN, table.visualRect(index).center())
        self.wait()

    def _place_of(self, name, heading):
        rows = self.find(name).model()
        return [rows.horizontalHeaderItem(i).text() for i in range(rows.columnCount())].index(
            heading
        )

    def spot(self, name, x, y):
        """Where the value at (x, y) of a picture is on its widget."""
        plot = self.find(name)
        return plot.viewport(), QPointF(
            plot.mapFromScene(plot.view.mapViewToScene(QPointF(x + 0.5, y + 0.5)))
        )

    def hover(self, name, x, y):
        widget, at = self.spot(name, x, y)
        none = Qt.MouseButton.NoButton
        self.qtbot.wait(15)  # pyqtgraph drops moves that come faster.
        QApplication.sendEvent(
            widget,
            QMouseEvent(QEvent.Type.MouseMove, at, widget.mapToGlobal(at), none, none, PLAIN),
        )
        self.wait()

    def click_on(self, name, x, y):
        widget, at = self.spot(name, x, y)
        QTest.mouseClick(widget, LEFT, PLAIN, at.toPoint())
        self.wait()

    def wheel(self, name, x, y, notches):
        widget, at = self.spot(name, x, y)
        turn = (
            QPoint(),
            QPoint(0, round(120 * notches)),
            Qt.MouseButton.NoButton,
            PLAIN,
            Qt.ScrollPhase.NoScrollPhase,
            False,
        )
        QApplication.sendEvent(widget, QWheelEvent(at, widget.mapToGlobal(at), *turn))
        self.wait()

    def looks_at(self, name):
        """The RGB pixels that a widget shows."""
        image = self.find(name).grab().toImage().convertToFormat(QImage.Format.Format_RGBA8888)
        return np.array(image.constBits()).reshape(image.height(), image.width(), 4)[..., :3]
