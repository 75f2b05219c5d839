"""Three slices through one voxel of a volume, and the first one's filled supervoxels."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any, cast

from PySide6.QtCore import QEvent, QPointF, Qt, Signal
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QGridLayout, QWidget

from normscope.pictures.picture import Picture
from normscope.superpixels.images.cuts import Cut, VoxelIndex
from normscope_app.gui.session import Session
from normscope_app.gui.theme import Theme
from normscope_app.gui.views.canvas import ARROWS, PICKING_KEYS
from normscope_app.gui.views.panels import Panel
from normscope_app.gui.widgets import named
from normscope_app.state.state import MOST_MAGNIFICATION

_NAMES = "first_slice", "second_slice", "third_slice", "filled_slice"
_PAGES = {Qt.Key.Key_PageUp: 1, Qt.Key.Key_PageDown: -1}
_NOTCH = 120
_ZOOM_A_NOTCH = 1.25
_TIP = "Click to move the slices there. The wheel steps through them, and zooms with Ctrl."


class Slices(QWidget):
    """Linked slices. The signals carry indices of the volume, as `Panels`' carry places."""

    hovered = Signal(object)
    clicked = Signal(object)
    dragged = Signal(object, bool)
    resized = Signal()

    def __init__(self, session: Session, theme: Theme) -> None:
        super().__init__()
        self._session = session
        self._turned = 0
        self._cuts: dict[Panel, Cut] = {}
        self._theme = theme
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        named(self, "slices", "Slices; the arrow keys and Page Up and Page Down move them")

    @cached_property
    def panels(self) -> list[Panel]:
        """The four pictures. Building them on first use lets the window open sooner."""
        panels = [Panel(self._theme, name) for name in _NAMES]
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        for place, panel in enumerate(panels):
            grid.addWidget(panel, *divmod(place, 2))
            grid.setRowStretch(place // 2, 1)
            grid.setColumnStretch(place % 2, 1)
            panel.title.setToolTip(_TIP)
            panel.takes_drags = True
            panel.dragged.connect(partial(self._drag, panel))
            panel.plot.view.wheelEvent = partial(self._turn, panel)
            panel.plot.view.sigResized.connect(lambda: self.resized.emit())
            panel.plot.scene().sigMouseMoved.connect(partial(self._hover, panel))
            panel.plot.scene().sigMouseClicked.connect(partial(self._click, panel))
            panel.plot.restyle()
        return panels

    def display(self, cuts: Sequence[Cut], pictures: Sequence[Picture]) -> None:
        self._cuts = dict(zip(self.panels, (*cuts, cuts[0]), strict=True))
        for (panel, cut), picture in zip(self._cuts.items(), pictures, strict=True):
            panel.annotations.cursor_at = cut.place_of(cut.at)
            panel.display(picture, self._session.state.view, move=True)
            panel.plot.view.setMouseEnabled(False, False)

    def flip(self, flipped: bool) -> None:
        for panel in self._cuts:
            panel.flip(flipped)

    def zoom(self, factor: float) -> None:
        """Scale the visible part about the voxel where the slices meet."""
        wanted = self._session.state.view.magnification / factor
        self._session.look(magnification=min(max(wanted, 1.0), float(MOST_MAGNIFICATION)))

    def event(self, event: QEvent) -> bool:
        """Keep Page Up and Page Down from the menus, which turn a lesson's steps with them."""
        if event.type() == QEvent.Type.ShortcutOverride and cast(QKeyEvent, event).key() in _PAGES:
            event.accept()
        return super().event(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        key = Qt.Key(event.key())
        cut = self._latest_cut(self.panels[0])
        step = 10 if event.modifiers() & Qt.KeyboardModifier.ShiftModifier else 1
        if cut and key in ARROWS:
            x, y = cut.place_of(cut.at)
            right, down = ARROWS[key]
            height, width = cut.plane_shape
            x = min(max(x + step * right, 0), width - 1)
            y = min(max(y + step * down, 0), height - 1)
            self._move_to(cut.index_of(x, y))
        elif cut and key in _PAGES:
            self._move_to(cut.moved(step * _PAGES[key]))
        elif cut and key in PICKING_KEYS:
            self.clicked.emit(cut.at)
        else:
            event.ignore()

    def leaveEvent(self, _event: QEvent) -> None:
        self.hovered.emit(None)

    def _latest_cut(self, panel: Panel) -> Cut | None:
        """Return a panel's cut through the session's voxel, which may be ahead of the picture."""
        cut = self._cuts.get(panel)
        return cut and cut.through(self._session.state.view.voxel)

    def _move_to(self, voxel: VoxelIndex) -> None:
        self._session.look(voxel=voxel)
        self.hovered.emit(voxel)

    def _index_at(self, panel: Panel, at: QPointF) -> VoxelIndex | None:
        place = panel.place_at(at)
        return place and self._cuts[panel].index_of(*place)

    def _hover(self, panel: Panel, at: QPointF) -> None:
        self.hovered.emit(self._index_at(panel, at))

    def _click(self, panel: Panel, event: Any) -> None:
        if event.double() and self._session.state.view.brush is None:
            self._session.look(magnification=1.0)
        elif event.button() == Qt.MouseButton.LeftButton:
            self.clicked.emit(self._index_at(panel, event.scenePos()))

    def _drag(self, panel: Panel, places: list[tuple[int, int]], is_finished: bool) -> None:
        self.dragged.emit([self._cuts[panel].index_of(*place) for place in places], is_finished)

    def _turn(self, panel: Panel, event: Any, axis: int | None = None) -> None:
        event.accept()
        if event.modifiers() & Qt.KeyboardModifier.ControlModifier:
            self.zoom(_ZOOM_A_NOTCH ** (-event.delta() / _NOTCH))
        elif cut := self._latest_cut(panel):
            self._turned += event.delta()
            notches = int(self._turned / _NOTCH)  # A touchpad sends parts of a notch, either way.
            self._turned -= notches * _NOTCH
            self._move_to(cut.moved(notches))
