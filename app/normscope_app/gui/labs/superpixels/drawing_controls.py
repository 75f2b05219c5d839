"""What is drawn of the superpixels, and of the image under them."""

from PySide6.QtWidgets import QCheckBox

from normscope_app.gui.controls.editors import labelled
from normscope_app.gui.controls.form import Form
from normscope_app.gui.folds import Fold, mark_changed
from normscope_app.gui.session import Session
from normscope_app.gui.widgets import Choice, column, holding, named
from normscope_app.state.state import View

_OVERLAYS = {
    "borders": "Outline each superpixel.",
    "ellipses": "Draw each position covariance at two standard deviations.",
}
_FILLS = {"mean": "Mean colours", "size": "Size", "truth": "Ground truth"}


class DrawingControls:
    """A fold with the controls that change the picture, and never the superpixels."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._overlays = {
            name: named(QCheckBox(name.title()), name, name.title(), tip)
            for name, tip in _OVERLAYS.items()
        }
        for name, box in self._overlays.items():
            box.clicked.connect(lambda on, name=name: session.look(**{name: on}))
        self._fill = named(Choice(_FILLS, self._choose_fill).shrinkable(), "fill", "Fill")
        self.form = Form(session.state.view.appearance)
        self.form.edited.connect(lambda appearance: session.look(appearance=appearance))
        drawn = holding(column(*self._overlays.values(), labelled("Fill", self._fill), margin=2))
        self.fold = Fold("What is drawn", "drawn", drawn, self.form)

    def sync(self, is_volume: bool) -> None:
        state = self._session.state
        view = self._session.state.view
        for name, box in self._overlays.items():
            box.setChecked(is_drawn := getattr(view, name))
            mark_changed(box, is_drawn != getattr(View, name))
        self._overlays["ellipses"].setHidden(is_volume)
        mark_changed(self._fill, view.fill != View.fill)
        has_truth = state.truth or state.scores_by_hand
        fills = {key: text for key, text in _FILLS.items() if key != "truth" or has_truth}
        self._fill.offer(fills)
        self._fill.display(view.fill if view.fill in fills else "mean")
        self.form.display(view.appearance)

    def _choose_fill(self, fill: str) -> None:
        picture = self._session.state.view.picture
        self._session.look(fill=fill, picture="both" if picture == "borders" else picture)
