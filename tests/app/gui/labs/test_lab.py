"""The interface of a lab is all that the window needs."""

import sys
from types import SimpleNamespace

from PySide6.QtWidgets import QWidget

from normscope_app.gui import window
from normscope_app.gui.labs.lab import Lab, LabMenus, MenuItem
from normscope_app.gui.widgets import label, named
from normscope_app.jobs.job import Channel, job


@job(Channel.FRAME)
def count_values(context, state):
    yield SimpleNamespace(state=state, count=context.inputs.files.input(state.source).stored.size)


class CountingLab(Lab):
    def __init__(self, *given):
        super().__init__(*given)
        self.sidebar = QWidget()
        self.footer = QWidget()
        self.figure = self.page = named(label(), "count", "Count")

    def sync(self):
        self.page.clear()

    def frames(self, state):
        return count_values(state)

    def display(self, frame):
        self.page.setText(str(frame.count))

    def menus(self):
        return LabMenus(edit=[MenuItem("Copy count", lambda: self.copied.emit("It", "12"))])


def test_a_new_lab_needs_only_its_package_and_its_name_in_the_list(start, monkeypatch):
    package = SimpleNamespace(LAB=CountingLab, __spec__=None)
    monkeypatch.setitem(sys.modules, "normscope_app.gui.labs.counting", package)
    monkeypatch.setattr(window, "LAB_NAMES", (*window.LAB_NAMES, "counting"))
    user = start("sample:coffee")
    user.click("counting_lab")
    assert (user.reads("count"), user.sees("output_view")) == (str(400 * 600 * 3), False)
    user.menu("Copy count")
    assert user.notice == "It is on the clipboard."
    user.press("Ctrl+1")
    assert (user.sees("count"), user.sees("output_view")) == (False, True)
