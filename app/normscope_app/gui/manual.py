"""The manual in a window of its own. Its pages are the project's docs, so it needs no network."""

import re
from pathlib import Path
from typing import Any

from PySide6.QtCore import QSignalBlocker, Qt, QUrl
from PySide6.QtGui import QDesktopServices, QImage, QKeySequence, QShortcut, QTextDocument
from PySide6.QtWidgets import QListWidget, QTextBrowser, QWidget

from normscope_app.gui.theme import Colors
from normscope_app.gui.widgets import named, row
from normscope_resources import MANUAL

_PICTURE_WIDTH = 680
_STYLE = """
th, td {{ padding: 4px 8px; border: 1px solid {line}; }}
table {{ border-collapse: collapse; margin: 8px 0; }}
pre, code {{ background: {window}; }}
p, li {{ line-height: 125%; }}
h2, h3 {{ margin-top: 22px; }}
"""


class _Page(QTextBrowser):
    def loadResource(self, kind: int, url: QUrl | str) -> Any:
        """Return a picture at the width of the text, sharp on this screen."""
        if kind != QTextDocument.ResourceType.ImageResource.value:
            return None
        picture = QImage(MANUAL / QUrl(url).path())
        ratio = self.devicePixelRatioF()
        smooth = Qt.TransformationMode.SmoothTransformation
        return picture.scaledToWidth(round(_PICTURE_WIDTH * ratio), smooth)


class Manual(QWidget):
    """A list of the pages, beside the one that is being read."""

    def __init__(self, parent: QWidget, colors: Colors) -> None:
        super().__init__(parent, Qt.WindowType.Window)
        self.setWindowTitle("normscope's manual")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._names = ["index", *re.findall(r"\]\(([\w-]+)\.md\)", _source("index"))]
        self._list = named(QListWidget(), "manual_pages", "Pages")
        self._list.addItems([_source(name).partition("\n")[0].lstrip("# ") for name in self._names])
        self._list.setFixedWidth(self._list.sizeHintForColumn(0) + 24)
        self._list.setSpacing(3)
        self._list.currentRowChanged.connect(lambda row: self.turn_to(f"{self._names[row]}.md"))
        self._page = named(_Page(openLinks=False), "manual", "Manual")
        self._page.document().setDefaultStyleSheet(_STYLE.format(**colors._asdict()))
        self._page.document().setDocumentMargin(20)
        self._page.anchorClicked.connect(lambda url: self.turn_to(url.toString()))
        self.setLayout(row(self._list, (self._page, 1), margin=8))
        self.resize(self._list.width() + _PICTURE_WIDTH + 100, 680)
        for key in QKeySequence.StandardKey.Close, QKeySequence.StandardKey.Cancel:
            QShortcut(key, self, self.close)

    def turn_to(self, link: str) -> None:
        """Show a page, such as "models.md#the-fix". A link to the web opens in the browser."""
        if link.startswith("https://"):
            QDesktopServices.openUrl(link)
            return
        file, _, anchor = link.partition("#")
        if (name := Path(file).stem) in self._names:
            with QSignalBlocker(self._list):
                self._list.setCurrentRow(self._names.index(name))
            self._page.setHtml(_as_html(_source(name)))
        self._page.scrollToAnchor(anchor)


def _source(name: str) -> str:
    return (MANUAL / f"{name}.md").read_text("utf-8")


def _as_html(markdown: str) -> str:
    """Return a page with an anchor at each heading, named as GitHub names it."""
    from markdown_it import MarkdownIt

    def with_anchor(heading: re.Match[str]) -> str:
        words = re.sub(r"<[^>]+>|[^\w\s-]", "", heading[2].lower())
        return f'{heading[1]}<a name="{words.replace(" ", "-")}">{heading[2]}</a></h'

    page = MarkdownIt().enable("table").render(markdown)
    page = page.replace("<img ", f'<img width="{_PICTURE_WIDTH}" ')
    page = page.replace("<p><img", '<p style="line-height: 100%"><img')
    return re.sub(r"(<h\d>)(.*?)</h", with_anchor, page)
