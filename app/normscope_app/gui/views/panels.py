"""Pictures side by side, with one zoom and one cursor."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QEvent, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QFocusEvent, QKeyEvent
from PySide6.QtWidgets import QSizePolicy, QWidget

from normscope.formats import Array
from normscope.pictures.picture import Picture
from normscope.pictures.viewport import Box
from normscope_app.gui.theme import Theme
from normscope_app.gui.views.annotations import Annotations, Hatching
from normscope_app.gui.views.canvas import ARROWS, PICKING_KEYS
from normscope_app.gui.views.colorbar import ColorBar
from normscope_app.gui.views.plots import Plot
from normscope_app.gui.widgets import Line, column, holding, named, row
from normscope_app.jobs.context import Pixels
from normscope_app.state.state import View


class Panel(QWidget):
    """A title, a picture or a curve, and its colour bar.

    While `takes_drags` is set, the left button does not pan. `dragged` then carries the places that
    the pointer has passed, and whether the button has been let go. `titled` carries its title.
    """

    dragged = Signal(object, bool)
    titled = Signal(str)

    def __init__(self, theme: Theme, name: str) -> None:
        super().__init__()
        self.picture: Picture | None = None
        self.title = Line("title")
        self.bar = ColorBar(theme)
        self.plot = named(Plot(theme, digits=4, is_on_card=False), name, name.replace("_", " "))
        self.plot.setMinimumSize(120, 90)
        self._image, self._pinned, self._overlay = (
            pg.ImageItem(axisOrder="row-major") for _ in range(3)
        )
        self._lines = pg.PlotCurveItem(pen=pg.mkPen(20, 20, 20, 220), connect="finite")
        self._curve = pg.PlotCurveItem(connect="finite", antialias=True)
        self._wild = pg.ScatterPlotItem(symbol="x", size=10, pen=None)
        self.wipe = pg.InfiniteLine(
            movable=True, pen=pg.mkPen("w", width=2), hoverPen=pg.mkPen("y", width=3)
        )
        self.annotations = Annotations(theme)
        self._hatching = Hatching(theme)
        self._pinned_hatching = Hatching(theme)
        items = (
            self._hatching,
            self._image,
            self._pinned_hatching,
            self._pinned,
            self._overlay,
            self._lines,
            self._curve,
            self._wild,
            self.annotations,
            self.wipe,
        )
        for item in items:
            self.plot.addItem(item, ignoreBounds=True)
        self._mode = "flip"
        self._share = 0.5
        self._flipped = False
        self.wipe.hide()
        self.wipe.sigPositionChanged.connect(self._reveal_pinned)
        self.takes_drags = False
        self.plot.view.mouseDragEvent = self._drag
        self._show_axes(False)
        self.plot.view.setLimits(minXRange=0.5, maxXRange=1e11)
        # Linked pictures must be equally wide, whatever stands in their headers.
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.header = row((self.title, 1))
        self.header.addStrut(self.fontMetrics().height() + 6)
        self.top = holding(self.header)
        self.setLayout(column(self.top, (self.plot, 1), self.bar, spacing=2))

    @property
    def pixels(self) -> Pixels:
        """The size of the picture in the screen's own pixels."""
        view = self.plot.view
        ratio = self.window().property("sharpness") or self.devicePixelRatioF()
        return max(int(view.height() * ratio), 16), max(int(view.width() * ratio), 16)

    def display(self, picture: Picture, view: View, move: bool) -> None:
        """Show a picture.

        Without `move` the range stays, because the user has panned on in the meantime.
        """
        left, top, right, bottom = picture.viewport.visible
        if picture is not self.picture or (view.compare, view.wipe) != (self._mode, self._share):
            self.picture = picture
            self._mode = view.compare
            self._share = view.wipe
            self._fill(picture)
        if picture.is_vector:
            assert picture.scale is not None
            top, bottom = picture.scale.low, picture.scale.high
        if move:
            self.plot.view.setRange(xRange=(left, right), padding=0)
        if move or picture.is_vector:
            self.plot.view.setRange(yRange=(top, bottom), padding=0.04 * picture.is_vector)

    def show_overlay(self, rgba: Array | None) -> None:
        """Lay pixels over the picture that cover the same box, or take them away."""
        self._overlay.setVisible(rgba is not None)
        if rgba is not None and self.picture:
            left, top, right, bottom = self.picture.viewport.box
            self._overlay.setImage(rgba, autoLevels=False)
            self._overlay.setRect(QRectF(left, top, right - left, bottom - top))

    def flip(self, flipped: bool) -> None:
        self._flipped = flipped
        self._reveal_pinned()

    def place_at(self, at: QPointF) -> tuple[int, int] | None:
        """Return the value under a point of the scene, if there is one."""
        if self.picture is None or not self.plot.view.sceneBoundingRect().contains(at):
            return None
        point = self.plot.view.mapSceneToView(at)
        height, width = self.picture.viewport.shape
        x = math.floor(point.x())
        y = 0 if self.picture.is_vector else math.floor(point.y())
        return (x, y) if 0 <= x < width and 0 <= y < height else None

    def _drag(self, event: Any, axis: int | None = None) -> None:
        if not (self.takes_drags and event.button() == Qt.MouseButton.LeftButton):
            pg.ViewBox.mouseDragEvent(self.plot.view, event, axis)
            return
        event.accept()
        start = event.buttonDownScenePos() if event.isStart() else event.lastScenePos()
        way = event.scenePos() - start
        shares = np.linspace(0, 1, int(way.manhattanLength()) + 2).tolist()
        passed = (self.place_at(QPointF(start + way * share)) for share in shares)
        self.dragged.emit(list(dict.fromkeys(each for each in passed if each)), event.isFinish())

    def _show_axes(self, shown: bool) -> None:
        self.plot.getPlotItem().layout.setContentsMargins(0, 5 if shown else 0, 0, 0)
        for side in "left", "bottom":
            if self.plot.getAxis(side).isVisible() != shown:
                self.plot.showAxis(side, shown)

    def _fill(self, picture: Picture) -> None:
        left, top, right, bottom = picture.viewport.box
        self.bar.display(picture.scale)
        self._show_axes(picture.has_axes)
        self.plot.count_cells(down=not picture.is_vector, headings=picture.headings)
        self.plot.view.invertY(not picture.is_vector)
        self.plot.view.setMouseEnabled(y=not picture.is_vector)
        self._image.setVisible(not picture.is_vector)
        self._image.setImage(picture.rgba, autoLevels=False)
        self._image.setRect(box := QRectF(left, top, right - left, bottom - top))
        self._hatching.cover(box if picture.areas else QRectF())
        self._lines.setVisible(picture.lines is not None)
        if picture.lines is not None:
            self._lines.setData(*picture.lines.T)
        for item in self._curve, self._wild:
            item.setVisible(picture.is_vector)
        if picture.is_vector:
            self._draw_curve(picture)
        self.annotations.picture = picture
        self.annotations.update()
        wiping = picture.behind is not None and self._mode == "wipe"
        if wiping and not self.wipe.moving:
            self.wipe.setValue(left + self._share * (right - left))
        self.wipe.setVisible(wiping)
        self._reveal_pinned()

    def _draw_curve(self, picture: Picture) -> None:
        assert picture.cells is not None
        assert picture.scale is not None
        edges = picture.viewport.edges(1)
        scale = picture.scale
        y = picture.cells[0, :, 0]
        x = (edges[:-1] + edges[1:]) / 2
        wild = ~np.isfinite(y)
        y = np.log10(np.maximum(y, 10**scale.low)) if scale.log else y
        self._curve.setData(x, y, pen=pg.mkPen(self.plot.theme.colors.accent, width=1.5))
        brushes = [pg.mkBrush(*color) for color in picture.rgba[0, wild]]
        self._wild.setData(x[wild], np.full(len(brushes), scale.high), brush=brushes)

    def _reveal_pinned(self) -> None:
        if (picture := self.picture) is None:
            return
        left, top, right, bottom = picture.viewport.box
        columns = picture.rgba.shape[1]
        share = (self.wipe.value() - left) / (right - left) if self._mode == "wipe" else 0
        shown = columns if self._flipped else min(round(share * columns), columns)
        revealed = picture.behind is not None and shown > 0 and not picture.is_vector
        self._pinned.setVisible(revealed)
        self._pinned_hatching.setVisible(revealed)
        self.annotations.names_faults = not (revealed and self._flipped)
        if picture.behind is not None and revealed:
            self._pinned.setImage(np.ascontiguousarray(picture.behind[:, :shown]), autoLevels=False)
            box = QRectF(left, top, (right - left) * shown / columns, bottom - top)
            self._pinned.setRect(box)
            self._pinned_hatching.cover(box)
        pinned = f"Pinned: {picture.behind_title or picture.title}"
        both = pinned if self._flipped else f"{pinned}  |  Now: {picture.title}"
        self.title.setText(both if revealed else picture.title)
        self.titled.emit(self.title.text())


class Panels(QWidget):
    """Linked pictures.

    The signals carry the box that is zoomed to, and a hovered or clicked place.
    """

    zoomed = Signal(object)
    hovered = Signal(object)
    clicked = Signal(object)
    wiped = Signal(float)
    resized = Signal()

    def __init__(self, theme: Theme, names: Sequence[str]) -> None:
        super().__init__()
        self.panels = [Panel(theme, name) for name in names]
        self.setLayout(row(*((panel, 1) for panel in self.panels), spacing=12))
        for panel in self.panels:
            view = panel.plot.view
            scene = panel.plot.scene()
            view.sigRangeChangedManually.connect(lambda _, panel=panel: self._follow(panel))
            panel.wipe.sigPositionChangeFinished.connect(lambda _, panel=panel: self._wipe(panel))
            scene.sigMouseMoved.connect(
                lambda at, panel=panel: self.hovered.emit(panel.place_at(at))
            )
            scene.sigMouseClicked.connect(lambda event, panel=panel: self._click(panel, event))
            view.sigResized.connect(lambda _, panel=panel: self._resize(panel))
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        named(self, "pictures", "Pictures; the arrow keys move the cursor")

    @property
    def pixels(self) -> Pixels:
        """The size of each picture in the screen's own pixels."""
        return self._first.pixels

    @property
    def _first(self) -> Panel:
        return next((each for each in self.panels if not each.isHidden()), self.panels[0])

    def display(self, pictures: Sequence[Picture | None], view: View, move: bool) -> None:
        """Show the pictures. A panel that has none is hidden."""
        first = self._first
        for panel, picture in zip(self.panels, pictures, strict=True):
            panel.setVisible(picture is not None)
            if picture:
                panel.display(picture, view, move)
        if first is not self._first:
            self.resized.emit()

    def _resize(self, panel: Panel) -> None:
        if panel is self._first:
            self.resized.emit()

    def point_at(
        self, place: tuple[int, int] | None, outline: tuple[int, ...] | None = None
    ) -> None:
        for annotations in (panel.annotations for panel in self.panels):
            if (annotations.cursor_at, annotations.outline) != (place, outline):
                annotations.cursor_at = place
                annotations.outline = outline
                annotations.update()

    def flip(self, flipped: bool) -> None:
        for panel in self.panels:
            panel.flip(flipped)

    def zoom(self, factor: float) -> None:
        """Scale the visible part about its centre."""
        self._first.plot.view.scaleBy((factor, factor))
        self._follow(self._first)

    def focusInEvent(self, event: QFocusEvent) -> None:
        if event.reason() in (Qt.FocusReason.TabFocusReason, Qt.FocusReason.BacktabFocusReason):
            self._move_cursor(0, 0)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        """Let the arrow keys move the cursor, further with Shift, and let Enter click."""
        if (key := Qt.Key(event.key())) in ARROWS:
            step = 10 if event.modifiers() & Qt.KeyboardModifier.ShiftModifier else 1
            self._move_cursor(step * ARROWS[key][0], step * ARROWS[key][1])
        elif key in PICKING_KEYS:
            self.clicked.emit(self._first.annotations.cursor_at)
        else:
            event.ignore()

    def _move_cursor(self, right: int, down: int) -> None:
        """Move the cursor, or put it in the middle, and pan along if it leaves the visible part."""
        if (picture := (first := self._first).picture) is None:
            return
        height, width = picture.viewport.shape
        visible = first.plot.view.viewRect()
        x, y = first.annotations.cursor_at or (int(visible.center().x()), int(visible.center().y()))
        x = min(max(x + right, 0), width - 1)
        y = min(max(y + down, 0), height - 1)
        if not visible.contains(x + 0.5, visible.center().y() if picture.is_vector else y + 0.5):
            first.plot.view.translateBy(x=right, y=0 if picture.is_vector else down)
            self._follow(first)
        self.hovered.emit((x, y))

    def leaveEvent(self, _event: QEvent) -> None:
        self.hovered.emit(None)

    def _follow(self, leader: Panel) -> None:
        (left, right), (top, bottom) = leader.plot.view.viewRange()
        is_vector = leader.picture is not None and leader.picture.is_vector
        for panel in self.panels:
            if panel is not leader:
                rows = None if is_vector else (top, bottom)
                panel.plot.view.setRange(xRange=(left, right), yRange=rows, padding=0)
        box: Box = (left, 0, right, 1) if is_vector else (left, top, right, bottom)
        self.zoomed.emit(tuple(map(float, box)))

    def _wipe(self, panel: Panel) -> None:
        if panel.picture:
            left, _, right, _ = panel.picture.viewport.box
            self.wiped.emit(min(max((panel.wipe.value() - left) / (right - left), 0), 1))

    def _click(self, panel: Panel, event: Any) -> None:
        if event.double() and not panel.takes_drags:
            self.zoomed.emit(None)
        elif event.button() == Qt.MouseButton.LeftButton:
            self.clicked.emit(panel.place_at(event.scenePos()))
