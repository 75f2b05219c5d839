"""The pictures on the gallery's cards, which are the cards' own results."""

from PIL import Image
from PySide6.QtCore import QRectF, QRegularExpression
from PySide6.QtWidgets import QWidget

from normscope_app.gui.launch import settle
from normscope_app.gui.rearranging import controls_among_pictures
from normscope_app.gui.window import Window
from normscope_app.state.gallery import CARDS
from normscope_resources import GALLERY
from pictures.windows import open_card, opened, picture_of

_SHARPNESS = 1.5
_LARGEST = 760, 760
_GAP = 12
_ONE_PICTURE = {
    "tint": "output_view",
    "overflow": "output_view",
    "superpixels": "borders_view",
    "scan": "first_slice",
    "map": "borders_view",
}
_SEVERAL_PICTURES = {
    "kinds": ("kind_(?!input)", 1),
    "training": ("regions_", 2),
}
"""The names of a card's pictures, and how many stand in a row. Any other card shows its figure."""
_WITH_THEMES = "overflow", "kinds", "model", "training"
_WINDOW_SIZES = {
    "overflow": (1020, 560),
    "model": (920, 680),
    "superpixels": (860, 460),
    "map": (860, 460),
    "scan": (1000, 720),
}


def write_gallery() -> None:
    GALLERY.mkdir(exist_ok=True)
    for name in CARDS:
        for theme in ("light", "dark") if name in _WITH_THEMES else ("light",):
            window = opened("--theme", theme, size=_WINDOW_SIZES.get(name))
            open_card(window, name)
            picture = _picture(window, name)
            picture.thumbnail(_LARGEST)
            ending = "-dark" if theme == "dark" else ""
            picture.save(GALLERY / f"{name}{ending}.jpg", quality=82, subsampling=0)
            window.close_without_asking()


def _picture(window: Window, name: str) -> Image.Image:
    if name in _ONE_PICTURE:
        return _without_margins(window.findChild(QWidget, _ONE_PICTURE[name]))
    if name in _SEVERAL_PICTURES:
        pattern, across = _SEVERAL_PICTURES[name]
        found = window.findChildren(QWidget, QRegularExpression(pattern))
        ground = window.theme.colors.card
        return _tiled([_drawn_part(each) for each in found if each.isVisible()], across, ground)
    figure = window.lab.figure
    for each in controls_among_pictures(figure):
        each.hide()
    settle(window)
    return picture_of(figure, _SHARPNESS)


def _drawn_part(canvas: QWidget) -> Image.Image:
    corners = [round(each * _SHARPNESS) for each in canvas.box.getCoords()]
    return picture_of(canvas, _SHARPNESS).crop(corners)


def _tiled(pictures: list[Image.Image], across: int, ground: str) -> Image.Image:
    width, height = (length + _GAP for length in pictures[0].size)
    whole = Image.new(
        "RGB", (across * width - _GAP, len(pictures) // across * height - _GAP), ground
    )
    for place, picture in enumerate(pictures):
        whole.paste(picture, (place % across * width, place // across * height))
    return whole


def _without_margins(plot: QWidget) -> Image.Image:
    left, top, right, bottom = plot.parent().picture.viewport.box
    shown = plot.view.mapViewToScene(QRectF(left, top, right - left, bottom - top)).boundingRect()
    corners = shown.adjusted(1, 1, -1, -1).getCoords()
    return picture_of(plot, _SHARPNESS).crop([round(each * _SHARPNESS) for each in corners])
