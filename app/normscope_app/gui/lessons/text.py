"""A lesson's texts as HTML for a label. Pictures, links and HTML in them stay plain text."""

import base64
import functools
import html
import re
from collections.abc import Callable, Mapping

import numpy as np
from PySide6.QtCore import QBuffer, Qt
from PySide6.QtGui import QColor, QFontInfo
from PySide6.QtWidgets import QWidget

from normscope.formats import Array
from normscope_app.gui.images import as_qimage
from normscope_app.jobs.lessons import FORMULA_PIXELS
from normscope_app.state.figures import filled_in
from normscope_app.state.lesson_steps import LATEX

_FORMULA_MARK = "\N{OBJECT REPLACEMENT CHARACTER}"


def plain(text: str, figure: Callable[[str], str]) -> str:
    """Return a text on one line, with its figures filled in."""
    return filled_in(" ".join(text.split()), figure)


def emphasised(text: str, figure: Callable[[str], str]) -> str:
    """Return HTML for a text in which only **bold** and *italics* are markup."""
    marked = re.sub(r"\*\*(\S.*?)\*\*", r"<b>\1</b>", html.escape(text, quote=False), flags=re.S)
    marked = re.sub(r"\*(\S.*?)\*", r"<i>\1</i>", marked, flags=re.S)
    return plain(marked, lambda name: html.escape(figure(name)))


def markdown(
    text: str, figure: Callable[[str], str], formulas: Mapping[str, Array], label: QWidget, ink: str
) -> str:
    """Return HTML for Markdown with LaTeX between dollar signs, in the size of a label's type."""
    text = text.replace(_FORMULA_MARK, "")
    page = _renderer()(LATEX.sub(_FORMULA_MARK, text))
    page = filled_in(page, lambda name: html.escape(figure(name)))
    for latex in LATEX.findall(text):
        is_set = latex in formulas
        shown = _picture(formulas[latex], label, ink) if is_set else html.escape(f"${latex}$")
        page = page.replace(_FORMULA_MARK, shown, 1)
    return page


@functools.cache
def _renderer() -> Callable[[str], str]:
    from markdown_it import MarkdownIt

    parser = MarkdownIt("commonmark", {"html": False})
    return parser.disable(["image", "link", "autolink", "reference"]).render


def _picture(coverage: Array, label: QWidget, ink: str) -> str:
    """Return an image tag that holds a formula, scaled to the screen's own pixels."""
    rgba = np.full((*coverage.shape, 4), QColor(ink).getRgb(), np.uint8)
    rgba[..., 3] = coverage
    height = max(
        1, round(len(coverage) * 1.15 * QFontInfo(label.font()).pixelSize() / FORMULA_PIXELS)
    )
    smooth = Qt.TransformationMode.SmoothTransformation
    image = as_qimage(rgba).scaledToHeight(round(height * label.devicePixelRatioF()), smooth)
    memory = QBuffer()
    image.save(memory, "PNG")  # type: ignore[call-overload]
    data = base64.b64encode(memory.data().data()).decode()
    return f'<img src="data:image/png;base64,{data}" height="{height}" align="middle">'
