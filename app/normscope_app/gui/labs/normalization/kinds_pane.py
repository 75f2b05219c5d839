"""The pane with batch, layer, instance and group norm side by side."""

from functools import partial

from PySide6.QtCore import QLineF, QRectF, Signal
from PySide6.QtGui import QColor, QPainter, QPen
from PySide6.QtWidgets import QWidget

from normscope.normalization.kinds import KIND_TITLES
from normscope.normalization.layouts import Layout
from normscope_app.gui.images import as_qimage
from normscope_app.gui.runner import JobRunner
from normscope_app.gui.session import Session
from normscope_app.gui.theme import Colors, Theme
from normscope_app.gui.views.canvas import ClickableCanvas
from normscope_app.gui.views.set_diagram import SetDiagram
from normscope_app.gui.widgets import Card, Line, column, label, named, row
from normscope_app.jobs.normalization.kinds import COMPARED, KindPicture, compare_kinds

_KEY = "Blue is below zero and red above. Click a norm to adopt it."


class _Tiles(ClickableCanvas):
    """A picture of a whole batch, with lines between its images and its channels."""

    picked = Signal()

    def __init__(self, theme: Theme) -> None:
        super().__init__(theme)
        self.picture: KindPicture | None = None
        self.setMinimumSize(40, 30)

    def targets(self) -> dict[str, QRectF]:
        return {self.picture.kind: QRectF(self.rect())} if self.picture else {}

    def pick(self, _key: str) -> None:
        self.picked.emit()

    def draw(self, painter: QPainter, colors: Colors) -> None:
        if self.picture is None:
            return
        (images, channels), width, height = self.picture.tiles, self.width(), self.height()
        painter.drawImage(QRectF(self.rect()), as_qimage(self.picture.rgba))
        painter.setPen(QPen(QColor(colors.card), 2))
        for y in (height * image / images for image in range(1, images)):
            painter.drawLine(QLineF(0, y, width, y))
        for x in (width * channel / channels for channel in range(1, channels)):
            painter.drawLine(QLineF(x, 0, x, height))


class _Column(QWidget):
    """A title, a picture, and the cube that shows which values share a mean."""

    def __init__(self, theme: Theme, kind: str) -> None:
        super().__init__()
        title = Line("title", KIND_TITLES.get(kind, "Input"))
        self.tiles = named(_Tiles(theme), f"kind_{kind or 'input'}", title.text())
        self.diagram = SetDiagram(theme)
        self.setLayout(column(title, (self.tiles, 1), self.diagram, spacing=2))


class KindsPane(Card):
    """The input beside its output under each kind of norm that suits it."""

    def __init__(self, session: Session, runner: JobRunner, theme: Theme) -> None:
        super().__init__()
        self._session, self._runner = session, runner
        self._columns = {kind: _Column(theme, kind) for kind in ("", *COMPARED)}
        for each in self._columns.values():
            each.tiles.picked.connect(partial(self._adopt, each.tiles))
        self._key = label(role="muted", wrap=True)
        columns = row(*((each, 1) for each in self._columns.values()), spacing=10)
        self.setLayout(column((columns, 1), self._key, margin=7, spacing=2))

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
        tiles = "Each row of tiles is an image, and each column a channel. "
        self._key.setText(tiles + _KEY if layout.has_roles else _KEY)

    def _adopt(self, tiles: _Tiles) -> None:
        if tiles.picture:
            self._session.adopt(normalization=tiles.picture.settings)
