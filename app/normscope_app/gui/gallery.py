"""The gallery: a card for each thing to try, beside the user's own files and the course."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import QRectF, QSize, Qt, Signal
from PySide6.QtGui import QColor, QFont, QImage, QPainter, QPainterPath, QPaintEvent, QPen
from PySide6.QtWidgets import QAbstractButton, QGridLayout, QSizePolicy, QWidget

from normscope_app.gui.lessons.course_list import CourseList
from normscope_app.gui.lessons.progress import CourseProgress
from normscope_app.gui.theme import DARK, Theme
from normscope_app.gui.widgets import (
    Card,
    button,
    column,
    holding,
    label,
    link,
    named,
    row,
    scrolling,
)
from normscope_app.state.gallery import CARDS, GalleryCard
from normscope_resources import GALLERY

_COLUMNS = 4
_RECENT_FILES = 3
_SIDE_LINES = 19
_MARGIN = 12
_RADIUS = 10
_LEAST_SIZE = QSize(128, 190)
_LARGEST_SIZE = QSize(460, 420)
_WRAPPED = Qt.TextFlag.TextWordWrap.value


class _CardButton(QAbstractButton):
    """A picture of a result, over its title and caption."""

    def __init__(self, name: str, card: GalleryCard, theme: Theme) -> None:
        super().__init__()
        named(self, f"card_{name}", card.title)
        self.setAccessibleDescription(card.caption)
        self._name = name
        self._card = card
        self._theme = theme
        self._pictures: dict[Path, QImage] = {}
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        self.setAttribute(Qt.WidgetAttribute.WA_Hover)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        self.setMinimumSize(_LEAST_SIZE)
        self.setMaximumSize(_LARGEST_SIZE)

    def paintEvent(self, _event: QPaintEvent) -> None:
        colors = self._theme.colors
        line = self.fontMetrics().height()
        whole = QRectF(self.rect()).adjusted(1, 1, -1, -1)
        outline = QPainterPath()
        outline.addRoundedRect(whole, _RADIUS, _RADIUS)
        words = whole.adjusted(_MARGIN, whole.height() - 3.4 * line - _MARGIN, -_MARGIN, 0)
        is_aimed_at = self.underMouse() or self.hasFocus()
        with QPainter(self) as painter:
            hints = QPainter.RenderHint
            painter.setRenderHints(hints.Antialiasing | hints.SmoothPixmapTransform)
            painter.fillPath(outline, QColor(colors.card))
            painter.setClipPath(outline)
            self._draw_picture(painter, whole.adjusted(0, 0, 0, -words.height() - _MARGIN + 2))
            painter.setClipping(False)
            ink = colors.accent if is_aimed_at else colors.line
            painter.strokePath(outline, QPen(QColor(ink), 2 if is_aimed_at else 1))
            self._draw_words(painter, words)

    def _draw_picture(self, painter: QPainter, box: QRectF) -> None:
        """Fill a box with the middle of the card's picture, in the screen's own pixels."""
        dark = GALLERY / f"{self._name}-dark.jpg"
        is_dark = self._theme.colors is DARK and dark.exists()
        path = dark if is_dark else GALLERY / f"{self._name}.jpg"
        if path not in self._pictures:
            self._pictures[path] = QImage(path)
        pixels = (box.size() * self.devicePixelRatioF()).toSize()
        filling = Qt.AspectRatioMode.KeepAspectRatioByExpanding
        smooth = Qt.TransformationMode.SmoothTransformation
        picture = self._pictures[path].scaled(pixels, filling, smooth)
        middle = QRectF(0, 0, pixels.width(), pixels.height())
        middle.moveCenter(QRectF(picture.rect()).center())
        painter.drawImage(box, picture, middle)

    def _draw_words(self, painter: QPainter, box: QRectF) -> None:
        colors = self._theme.colors
        bold = QFont(self.font())
        bold.setWeight(QFont.Weight.DemiBold)
        painter.setFont(bold)
        painter.setPen(QColor(colors.text))
        title = painter.boundingRect(box, _WRAPPED, self._card.title)
        painter.drawText(box, _WRAPPED, self._card.title)
        painter.setFont(self.font())
        painter.setPen(QColor(colors.muted))
        painter.drawText(box.adjusted(0, title.height() + 3, 0, 0), _WRAPPED, self._card.caption)


class Gallery(QWidget):
    """The page of cards.

    Signals:
        card_chosen: The `GalleryCard` that was clicked.
        file_chosen: The path of a recent file.
        lesson_chosen: The `Lesson` that was clicked.
    """

    card_chosen = Signal(object)
    file_chosen = Signal(str)
    lesson_chosen = Signal(object)
    browsing = Signal()

    def __init__(self, theme: Theme, progress: CourseProgress) -> None:
        super().__init__()
        self._side_width = _SIDE_LINES * self.fontMetrics().height()
        self._course = CourseList(progress, theme, self._side_width - 24)
        self._course.chosen.connect(self.lesson_chosen)
        named(self, "gallery", "Gallery")
        cards = QGridLayout()
        cards.setSpacing(12)
        for place, (name, card) in enumerate(CARDS.items()):
            each = _CardButton(name, card, theme)
            each.clicked.connect(partial(self.card_chosen.emit, card))
            cards.addWidget(each, *divmod(place, _COLUMNS))
        self._recent_title = label("Recent", "title")
        self._recent = column(spacing=0)
        heading = label("See what normalization does to your data, and where it breaks.", "heading")
        body = row((cards, 1), self._side(), spacing=20)
        page = column(heading, (body, 1), margin=22, spacing=14)
        self.setLayout(column(scrolling(holding(page))))

    def display(self, recent: list[str]) -> None:
        while (item := self._recent.takeAt(0)) and (old := item.widget()):
            old.setParent(None)
        for place, path in enumerate(recent[:_RECENT_FILES]):
            chosen = partial(self.file_chosen.emit, path)
            self._recent.addWidget(
                link(Path(path).name, f"recent_{place}", chosen, self._side_width, path)
            )
        self._recent_title.setVisible(bool(recent))

    def _side(self) -> QWidget:
        words = label("Drop an image, a tensor, a model or a folder here.", wrap=True)
        words.setAlignment(Qt.AlignmentFlag.AlignCenter)
        browse = button("Open…", "gallery_open", self.browsing.emit)
        browse.setProperty("role", "primary")
        drop = Card(column(words, row(None, browse, None), margin=16, spacing=12))
        drop.setProperty("role", "drop")
        recent = column(self._recent_title, self._recent, spacing=2)
        side = holding(column(drop, recent, self._course, None, spacing=14))
        side.setFixedWidth(self._side_width)
        return side
