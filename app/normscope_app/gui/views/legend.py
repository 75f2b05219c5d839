"""The key to the lines of a chart."""

import html
from collections.abc import Mapping

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QLabel


class Legend(QLabel):
    """A key in one line above a chart, since pyqtgraph's own would cover the data."""

    def __init__(self) -> None:
        super().__init__(textFormat=Qt.TextFormat.RichText)
        self.setObjectName("legend")

    def display(self, colors: Mapping[str, str]) -> None:
        keys = (
            f'<span style="color:{color}">●</span>&nbsp;{html.escape(name)}'
            for name, color in colors.items()
        )
        self.setText("&nbsp;&nbsp; ".join(keys))
