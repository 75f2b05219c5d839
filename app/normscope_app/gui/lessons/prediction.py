"""A question with choices, which stands in the place of a result until it is answered."""

from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QPushButton, QWidget

from normscope_app.gui.widgets import button, column, label, named, row
from normscope_app.state.lesson_steps import MOST_CHOICES, Prediction


class PredictionPage(QWidget):
    """The question and a button for each choice. `chosen` carries its place, counted from 0."""

    chosen = Signal(int)

    def __init__(self) -> None:
        super().__init__()
        self._question = named(label(role="question", wrap=True), "prediction", "Question")
        self._buttons = [self._choice(place) for place in range(MOST_CHOICES)]
        hint = label("Choose, and then see the result. A guess costs nothing.", "muted", wrap=True)
        for words in self._question, hint:
            words.setAlignment(Qt.AlignmentFlag.AlignCenter)
        choices = row(None, (column(*self._buttons, spacing=10), 3), None)
        middle = column(None, self._question, choices, hint, None, None, spacing=26)
        self.setLayout(row(None, (middle, 8), None))
        self.hide()

    def display(self, prediction: Prediction | None) -> None:
        self.setVisible(prediction is not None)
        if prediction:
            self._question.setText(prediction.question)
            for each in self._buttons[len(prediction.choices) :]:
                each.hide()
            for place, text in enumerate(prediction.choices):
                self._buttons[place].setText(f"{place + 1}   {text}".replace("&", "&&"))
                self._buttons[place].setAccessibleName(text)
                self._buttons[place].setShortcut(str(place + 1))
                self._buttons[place].show()

    def _choice(self, place: int) -> QPushButton:
        choice = button("", f"choice_{place + 1}", partial(self.chosen.emit, place))
        choice.setProperty("role", "choice")
        choice.setMinimumWidth(1)
        return choice
