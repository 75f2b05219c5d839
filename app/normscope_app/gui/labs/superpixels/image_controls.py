"""How the input is read as an image: its mask, its slice and its channels."""

from dataclasses import replace

from PySide6.QtCore import QSignalBlocker
from PySide6.QtWidgets import QWidget

from normscope.loading.choices import as_whole_volume
from normscope.superpixels.images.selection import Selection
from normscope_app.gui.controls.arrays import Slot
from normscope_app.gui.controls.form import Form
from normscope_app.gui.folds import Fold
from normscope_app.gui.session import Session
from normscope_app.gui.widgets import column, holding, label, named, row, slider


class ImageControls(QWidget):
    """The controls for the mask, slice and channels."""

    def __init__(self, session: Session, mask: Slot, *editors: QWidget) -> None:
        """Build the controls. `editors` are rows of the priors' form that belong here."""
        super().__init__()
        self._session = session
        self._mask = mask
        self.form = Form(session.state.selection, vars(session.state.selection))
        self.form.edited.connect(self._select)
        self._slider = named(slider(1), "slice_slider", "Slice", "Which image of the stack.")
        self._slider.valueChanged.connect(lambda at: self.form.editors["slice"].edited.emit(at))
        self._slider.sliderPressed.connect(lambda: session.set_dragging(True))
        self._slider.sliderReleased.connect(lambda: session.set_dragging(False))
        self._slices = holding(row(label("Slice"), (self._slider, 1), margin=2))
        self.fold = Fold("Mask, channels and range", "image", self.form.more, mask, *editors)
        self._whole = holding(column(self.form.editors["volume"]))
        self.setLayout(column(self._whole, self._slices, spacing=0))

    def _select(self, selection: Selection) -> None:
        """Adopt a selection. A stack is either one volume or one slice, never both."""
        state = self._session.state
        if selection.volume and not state.selection.volume:
            self._session.set(state.with_spec(as_whole_volume(state.spec)))
        elif state.selection.volume and (not selection.volume or selection.slice is not None):
            middle = (self._slider.maximum() + 1) // 2
            number = middle if selection.slice is None else selection.slice
            self._session.change(selection=replace(selection, volume=False, slice=number))
        else:
            self._session.change(selection=selection)

    def sync(self) -> None:
        state = self._session.state
        self.form.display(state.selection)
        self._mask.display(state.mask)
        self._slices.setVisible(state.selection.slice is not None)
        self._whole.setVisible(state.selection.slice is not None or state.selection.volume)

    def display(self, slices: int) -> None:
        """Offer so many slices."""
        with QSignalBlocker(self._slider):
            self._slider.setMaximum(slices - 1)
            self._slider.setValue(self._session.state.selection.slice or 0)
