"""The README's animation: a newcomer's first minute, played on the real window."""

from collections.abc import Iterator
from pathlib import Path

from PIL import Image, ImageDraw
from PySide6.QtCore import QPoint
from PySide6.QtWidgets import QAbstractButton, QSlider, QWidget

from normscope_app.gui.launch import settle
from normscope_app.gui.window import Window
from pictures.windows import open_card, opened, picture_of

_POINTER = (0, 0), (0, 21), (5, 16), (9, 25), (13, 23), (9, 15), (16, 15)
_MOVES = 6
_MOVE_MS = 45
_DRAG_MS = 220
Frame = tuple[Image.Image, int]
"""A picture, and how many milliseconds it stays."""


class _Player:
    """Uses a window with a pointer that can be seen."""

    def __init__(self, window: Window) -> None:
        self.window = window
        self._at = QPoint(760, 400)

    def look(self, milliseconds: int) -> Frame:
        settle(self.window)
        return self._with_pointer(picture_of(self.window)), milliseconds

    def click(self, name: str, milliseconds: int) -> Iterator[Frame]:
        button = self._found(name)
        yield from self._move_to(button, button.rect().center())
        assert isinstance(button, QAbstractButton)
        button.click()
        yield self.look(milliseconds)

    def drag(self, name: str, shares: list[float]) -> Iterator[Frame]:
        slider = self._found(name)
        assert isinstance(slider, QSlider)
        for share in shares:
            place = QPoint(round(8 + share * (slider.width() - 16)), slider.height() // 2)
            if share == shares[0]:
                yield from self._move_to(slider, place)
            self._at = slider.mapTo(self.window, place)
            slider.setValue(round(share * slider.maximum()))
            yield self.look(1200 if share == shares[-1] else _DRAG_MS)

    def _found(self, name: str) -> QWidget:
        return next(each for each in self.window.findChildren(QWidget, name) if each.isVisible())

    def _move_to(self, widget: QWidget, place: QPoint) -> Iterator[Frame]:
        still = picture_of(self.window)
        start = self._at
        end = widget.mapTo(self.window, place)
        for step in range(1, _MOVES + 1):
            self._at = start + (end - start) * (step / _MOVES)
            yield self._with_pointer(still.copy()), _MOVE_MS if step < _MOVES else 300

    def _with_pointer(self, picture: Image.Image) -> Image.Image:
        corners = [(self._at.x() + x, self._at.y() + y) for x, y in _POINTER]
        ImageDraw.Draw(picture).polygon(corners, fill="black", outline="white")
        return picture


def _first_minute(player: _Player) -> Iterator[Frame]:
    yield player.look(2200)
    yield from player.click("welcome_action", 2400)
    yield from player.click("fix", 1600)
    yield from player.click("gallery_tab", 1600)
    yield from player.click("card_superpixels", 900)
    yield from player.drag("count", [0.54, 0.42, 0.3, 0.5, 0.72])
    yield from player.click("model_lab", 2400)
    open_card(player.window, "training")
    yield player.look(2200)


def write_animation(path: Path) -> None:
    window = opened("--theme", "light")
    (first, *others), durations = zip(*_first_minute(_Player(window)), strict=True)
    options = {"duration": durations, "loop": 0, "quality": 70, "minimize_size": True}
    first.save(path, save_all=True, append_images=others, **options)
    window.close_without_asking()
