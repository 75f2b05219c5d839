"""The pane with batch, layer, instance and group norm side by side."""

import math
from functools import partial

from PySide6.QtCore import QLineF, QPointF, QRectF, QSizeF, Qt, Signal
from PySide6.QtGui import QColor, QPainter, QPen, QResizeEvent
from PySide6.QtWidgets import QGridLayout, QSizePolicy, QWidget

from normscope.normalization.kinds import KIND_TITLES
from normscope.normalization.layouts import Layout
from normscope_app.gui.images import as_qimage
from normscope_app.gui.runner import JobRunner
from normscope_app.gui.session import Session
from normscope_app.gui.theme import Colors, Theme
from normscope_app.gui.views.canvas import ClickableCanvas
from normscope_app.gui.views.set_diagram import SetDiagram
from normscope_app.gui.widgets import Card, column, label, named, row
from normscope_app.jobs.normalization.kinds import COMPARED, KindPicture, compare_kinds

_KEY = "Purple is below zero and orange above. Click a norm to adopt it."


class _Tiles(ClickableCanvas):
    """A picture of a whole batch, with lines between its images and its channels."""

    picked = Signal()

    def __init__(self, theme: Theme) -> None:
        super().__init__(theme)
        self.picture: KindPicture | None = None
        self.setMinimumSize(40, 30)

    @property
    def box(self) -> QRectF:
        """Where the picture lies, in its own shape."""
        shape = QSizeF(self.picture.aspect if self.picture else 1, 1)
        return QRectF(
            QPointF(), shape.scaled(QSizeF(self.size()), Qt.AspectRatioMode.KeepAspectRatio)
        )

    def targets(self) -> dict[str, QRectF]:
        return {self.picture.kind: self.box} if self.picture else {}

    def pick(self, _key: str) -> None:
        self.picked.emit()

    def draw(self, painter: QPainter, colors: Colors) -> None:
        if self.picture is None:
            return
        images, channels = self.picture.tiles
        width = self.box.width()
        height = self.box.height()
        painter.drawImage(self.box, as_qimage(self.picture.rgba))
        painter.setPen(QPen(QColor(colors.card), 2))
        for y in (height * image / images for image in range(1, images)):
            painter.drawLine(QLineF(0, y, width, y))
        for x in (width * channel / channels for channel in range(1, channels)):
            painter.drawLine(QLineF(x, 0, x, height))


class _Column(QWidget):
    """A title, a picture, and the cube that shows which values share a mean."""

    def __init__(self, theme: Theme, kind: str) -> None:
        super().__init__()
        title = label(KIND_TITLES.get(kind, "Input"), "title", wrap=True)
        title.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.tiles = named(_Tiles(theme), f"kind_{kind or 'input'}", title.text())
        self.diagram = SetDiagram(theme)
        self.diagram.setFixedSize(self.diagram.sizeHint())
        self.setLayout(row(column(title, self.diagram, None, spacing=0), (self.tiles, 1)))


class KindsPane(Card):
    """The input beside its output under each kind of norm that suits it."""

    def __init__(self, session: Session, runner: JobRunner, theme: Theme) -> None:
        super().__init__()
        self._session = session
        self._runner = runner
        self._columns = {kind: _Column(theme, kind) for kind in ("", *COMPARED)}
        for each in self._columns.values():
            each.tiles.picked.connect(partial(self._adopt, each.tiles))
        self._key = label(role="muted", wrap=True)
        self._grid = QGridLayout()
        self._grid.setSpacing(10)
        self._across = 0
        self.setLayout(column((self._grid, 1), self._key, margin=10))
        self._arrange()

    def refresh(self, layout: Layout) -> None:
        self._runner.start(compare_kinds(self._session.state), partial(self._display, layout))

    def _display(self, layout: Layout, pictures: list[KindPicture]) -> None:
        shown = {picture.kind: picture for picture in pictures}
        for kind, each in self._columns.items():
            each.setVisible(kind in shown)
            each.tiles.picture = picture = shown.get(kind)
            each.tiles.update()
            if picture and kind:
                each.diagram.display(layout, picture.settings.axes, picture.settings.groups, "")
        self._across = 0
        self._arrange()
        tiles = "Each row of tiles is an image, and each column a channel. "
        self._key.setText(tiles + _KEY if layout.has_roles else _KEY)

    def resizeEvent(self, _event: QResizeEvent) -> None:
        self._arrange()

    def _arrange(self) -> None:
        """Put so many pictures in a row that they come out largest."""
        shown = [each for each in self._columns.values() if each.tiles.picture]
        shown = shown or list(self._columns.values())
        aspect = shown[0].tiles.picture.aspect if shown[0].tiles.picture else 1

        def picture_height(across: int) -> float:
            width = self.width() / across - shown[0].diagram.width()
            return min(width / aspect, self.height() / math.ceil(len(shown) / across))

        across = max(range(min(2, len(shown)), len(shown) + 1), key=picture_height)
        if across != self._across:
            self._across = across
            for place, each in enumerate(shown):
                self._grid.addWidget(each, *divmod(place, across))

    def _adopt(self, tiles: _Tiles) -> None:
        if tiles.picture:
            self._session.adopt(normalization=tiles.picture.settings)
