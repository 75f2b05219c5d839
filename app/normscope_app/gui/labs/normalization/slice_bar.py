"""Which two axes of a tensor are shown, and where the others stand."""

from functools import partial

from PySide6.QtCore import QSignalBlocker
from PySide6.QtWidgets import QCheckBox, QFrame, QLabel, QSlider, QWidget

from normscope.normalization.layouts import Layout
from normscope.pictures.planes import Plane
from normscope_app.gui import widgets
from normscope_app.gui.controls.editors import labelled
from normscope_app.gui.folds import mark_changed
from normscope_app.gui.session import Session
from normscope_app.gui.widgets import Choice, column, holding, label, named, row


class SliceBar(QFrame):
    """A slider for each axis that is not on show. A picture or a matrix needs none.

    Attributes:
        axes: The choice of the axes that are on show, which the lab folds away.
    """

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.setProperty("role", "row")
        self._session = session
        self._is_wanted = True
        self._plane: Plane | None = None
        self._layout: Layout | None = None
        self._down = named(Choice({}, partial(self._turn, 0)), "rows_axis", "Axis that runs down")
        across = Choice({}, partial(self._turn, 1))
        self._across = named(across, "columns_axis", "Axis that runs across")
        for choice in self._down, self._across:
            choice.shrinkable()
        self._color = named(QCheckBox("Colour"), "color", "Colour", "Show three channels at once.")
        tip = "Fold each row into a patch."
        self._patches = named(QCheckBox("Patches"), "patches", "Patches", tip)
        self._color.clicked.connect(lambda on: session.look(color=on))
        self._patches.clicked.connect(lambda on: session.look(patches=on, zoom=None))
        self._sliders: dict[int, tuple[QWidget, QSlider, QLabel]] = {}
        self._row = row(spacing=6)
        sides = labelled("Down", self._down), labelled("Across", self._across)
        self.axes = holding(column(*sides, self._color, self._patches, margin=2, spacing=4))
        self.setLayout(self._row)

    def display(self, layout: Layout, plane: Plane) -> None:
        if self._layout is None or (layout, layout.names) != (self._layout, self._layout.names):
            self._rebuild(layout)
        elif plane == self._plane:
            return
        self._layout = layout
        self._plane = plane
        self.set_wanted(self._is_wanted)
        self.axes.setEnabled(plane.rows is not None)
        view = self._session.state.view
        mark_changed(self.axes, view.axes is not None or view.patches or not view.color)
        self._down.display(plane.rows)
        self._across.display(plane.columns)
        self._color.setVisible(layout.is_picture and "C" in layout.roles)
        self._color.setChecked(plane.color is not None)
        self._patches.setVisible(not layout.is_picture)
        self._patches.setChecked(plane.patches)
        for axis, (holder, slider, text) in self._sliders.items():
            holder.setVisible(axis not in plane.shown_axes)
            text.setText(f"{layout.name_of(axis)} {plane.index[axis] + 1}/{layout.shape[axis]}")
            if not slider.isSliderDown():
                with QSignalBlocker(slider):
                    slider.setValue(plane.index[axis])

    def set_wanted(self, is_wanted: bool) -> None:
        """Show the bar if it is wanted and has a slider."""
        self._is_wanted = is_wanted
        shown = self._plane.shown_axes if self._plane else ()
        self.setVisible(is_wanted and any(axis not in shown for axis in self._sliders))

    def _rebuild(self, layout: Layout) -> None:
        for choice in self._down, self._across:
            choice.offer({axis: layout.title_of(axis) for axis in range(len(layout.shape))})
        while self._row.count():
            if (item := self._row.takeAt(0)) and (widget := item.widget()):
                widget.setParent(None)
        self._sliders = {}
        for axis, length in enumerate(layout.shape):
            if length > 1:
                slider = widgets.slider(1, length - 1)
                named(slider, f"index_{axis}", f"Position along axis {axis}")
                slider.valueChanged.connect(partial(self._slide, axis))
                slider.setMinimumWidth(30)
                text = label(role="muted")
                self._sliders[axis] = holding(row(text, slider)), slider, text
                self._row.addWidget(self._sliders[axis][0], 100)
        self._row.addStretch(1)

    def _turn(self, side: int, axis: int) -> None:
        assert self._plane is not None
        assert self._plane.rows is not None
        axes = [self._plane.rows, self._plane.columns]
        if axis == axes[1 - side]:
            axes.reverse()
        axes[side] = axis
        self._session.look(axes=tuple(axes), zoom=None)

    def _slide(self, axis: int, position: int) -> None:
        assert self._plane is not None
        index = self._plane.index
        self._session.look(index=(*index[:axis], position, *index[axis + 1 :]))
