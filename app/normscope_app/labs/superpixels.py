"""The superpixel lab."""

from collections.abc import Iterator
from functools import partial

from PySide6.QtWidgets import QCheckBox, QTabWidget

from normscope import Superpixels
from normscope.normalization.layouts import Layout
from normscope.superpixels.schedule import rounds_of
from normscope_app.controls.timeline import Timeline
from normscope_app.desk import Desk
from normscope_app.filing import Filing
from normscope_app.formula import superpixel_formula
from normscope_app.frames.figures import superpixel_figures
from normscope_app.frames.superpixels import SuperpixelFrame, SuperpixelFrames, selected_label
from normscope_app.frames.workshop import Pixels
from normscope_app.labs.contact_sheet import ContactSheet
from normscope_app.labs.lab import Lab
from normscope_app.state import State
from normscope_app.views.scores import Inspector, Scores
from normscope_app.widgets import Choice, Fold, column, holding, named, row

_OVERLAYS = {
    "borders": "Outline each superpixel.",
    "ellipses": "Draw each position covariance at two standard deviations.",
}
_FILLS = {"mean": "Mean colours", "size": "Size", "truth": "Ground truth"}


class SuperpixelLab(Lab):
    """Borders and fills, the rounds, the scores and the contact sheet."""

    def __init__(self, desk: Desk, filing: Filing, frames: SuperpixelFrames) -> None:
        super().__init__(desk, filing, Superpixels, ["borders_view", "fill_view"])
        self._frames, session = frames, desk.session
        self.frame: SuperpixelFrame | None = None
        form, self._truth = self.form("superpixels"), self.slot("truth")
        more = Fold("More settings", "more", form.more)
        self.sidebar = holding(column(self.presets, form, more, self._truth, None, spacing=1))
        self.formula.diagram.hide()
        self._overlays = {
            name: named(QCheckBox(name.title()), name, name.title(), tip)
            for name, tip in _OVERLAYS.items()
        }
        for name, box in self._overlays.items():
            box.clicked.connect(lambda on, name=name: session.look(**{name: on}))
        self._fill = named(
            Choice(_FILLS, lambda fill: session.look(fill=fill)), "fill", "Second picture"
        )
        self.timeline, self.scores, self.inspector = (
            Timeline(session, desk.theme),
            Scores(),
            Inspector(),
        )
        self.spotlights["round"] = self.timeline
        self.sheet, self.tabs = ContactSheet(desk, frames), named(QTabWidget(), "pages", "Pages")
        self.tabs.addTab(holding(column((self.panels, 1), self.timeline)), "Result")
        self.tabs.addTab(self.sheet, "Contact sheet")
        self.tabs.setCornerWidget(holding(row(*self._overlays.values(), self._fill, margin=1)))
        self.tabs.currentChanged.connect(self.analyse)
        self.page = holding(column((self.tabs, 1), row((self.scores, 3), (self.inspector, 2))))
        self.panels.hovered.connect(self._probe)
        self.panels.clicked.connect(lambda place: session.look(selected=place))

    def frames(self, state: State, pixels: Pixels) -> Iterator[object]:
        return self._frames.make(state, pixels)

    def sync(self) -> None:
        super().sync()
        state, settings = self.desk.state, self.desk.state.settings.superpixels
        self.presets.display(settings, self.layout)
        self._truth.display(state.truth)
        for name, box in self._overlays.items():
            box.setChecked(getattr(state.view, name))
        self._fill.offer(
            {key: text for key, text in _FILLS.items() if key != "truth" or state.truth}
        )
        self._fill.display(
            "mean" if state.view.fill == "truth" and not state.truth else state.view.fill
        )
        self.formula.formula.setText(superpixel_formula(settings, self.desk.theme.colors.text))

    def display(self, frame: SuperpixelFrame) -> None:
        self.frame, shown = frame, frame.shown
        if self.layout is None:
            self.layout = Layout.guess(frame.photo.srgb.shape, from_image_file=True)
            self.sync()
        self.ran.emit(shown.ran)
        self.scores.display(shown.segments.count, frame.scores, shown.is_preview)
        if not shown.is_preview:
            self.timeline.display(rounds_of(shown.segments.settings), frame.state.view.round, shown)
            self.inspector.display(shown.segments, selected_label(frame.state, shown, frame.photo))
        if frame.scores and frame.state == self.desk.state:
            self.measured.emit(partial(superpixel_figures, frame))

    def analyse(self) -> None:
        if self.tabs.currentWidget() is self.sheet:
            self.sheet.refresh()

    def _probe(self, place: tuple[int, int] | None) -> None:
        self.panels.point_at(place)
        if place is None or (frame := self.frame) is None:
            self.probed.emit("")
            return
        (x, y), label = place, frame.label_at(*place)
        color = " ".join(map(str, frame.photo.srgb[y, x]))
        self.probed.emit(f"x {x}, y {y}    sRGB {color}    superpixel {label}")
