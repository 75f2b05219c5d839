"""The superpixel lab."""

from functools import partial

from PySide6.QtWidgets import QCheckBox, QTabWidget

from normscope import Superpixels
from normscope.loading.scripts import superpixel_script
from normscope.normalization.layouts import Layout
from normscope.superpixels.schedule import rounds_of
from normscope_app.gui.labs.lab import Export, LabMenus, MenuItem
from normscope_app.gui.labs.picture_lab import PictureLab
from normscope_app.gui.labs.superpixels.contact_sheet import ContactSheet
from normscope_app.gui.labs.superpixels.formula import superpixel_formula
from normscope_app.gui.labs.superpixels.scores import Inspector, Scores
from normscope_app.gui.labs.superpixels.timeline import Timeline
from normscope_app.gui.runner import JobRunner
from normscope_app.gui.session import Session
from normscope_app.gui.theme import Theme
from normscope_app.gui.widgets import Choice, Fold, column, holding, named, row
from normscope_app.jobs.exporting import write_script
from normscope_app.jobs.job import Job
from normscope_app.jobs.superpixels import analyses
from normscope_app.jobs.superpixels.frames import SuperpixelFrame, make_frames, selected_label
from normscope_app.model.command_lines import superpixel_command
from normscope_app.model.state import State

_OVERLAYS = {
    "borders": "Outline each superpixel.",
    "ellipses": "Draw each position covariance at two standard deviations.",
}
_FILLS = {"mean": "Mean colours", "size": "Size", "truth": "Ground truth"}
_LABEL_KINDS = ["NumPy (*.npy)", "16-bit PNG (*.png)", "CSV (*.csv)", "TIFF (*.tif)"]


class SuperpixelLab(PictureLab):
    """Borders and fills, the rounds, the scores and the contact sheet."""

    settings_class = Superpixels
    panel_names = "borders_view", "fill_view"

    def __init__(self, session: Session, runner: JobRunner, theme: Theme) -> None:
        super().__init__(session, runner, theme)
        self.frame: SuperpixelFrame | None = None
        self._pointed: tuple[int, int] | None = None
        form = self.form("superpixels")
        self._truth = self.slot("truth")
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
        self.timeline = Timeline(session, theme)
        self.scores = Scores()
        self.inspector = Inspector()
        self.controls["round"] = self.timeline
        self.sheet = ContactSheet(session, runner, theme)
        self.tabs = named(QTabWidget(), "pages", "Pages")
        self.tabs.addTab(holding(column((self.panels, 1), self.timeline)), "Result")
        self.tabs.addTab(self.sheet, "Contact sheet")
        self.tabs.setCornerWidget(holding(row(*self._overlays.values(), self._fill, margin=1)))
        self.tabs.currentChanged.connect(self.analyse)
        self.page = holding(column((self.tabs, 1), row((self.scores, 3), (self.inspector, 2))))
        self.panels.hovered.connect(self._probe)
        self.panels.clicked.connect(lambda place: session.look(selected=place))

    def frames(self, state: State) -> Job:
        return make_frames(state, self.panels.pixels)

    def sync(self) -> None:
        super().sync()
        state, settings = self.session.state, self.session.state.settings.superpixels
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
        self.formula.formula.setText(superpixel_formula(settings, self.theme.colors.text))

    def display(self, frame: SuperpixelFrame) -> None:
        super().display(frame)
        is_same_photo = self.frame is not None and self.frame.photo is frame.photo
        self.frame, shown = frame, frame.shown
        self._probe(self._pointed if is_same_photo else None)
        if self.layout is None:
            self.layout = Layout.guess(frame.photo.srgb.shape, from_image_file=True)
            self.sync()
        self.ran.emit(shown.ran)
        self.scores.display(shown.segments.count, frame.scores, shown.is_preview)
        if not shown.is_preview:
            self.timeline.display(rounds_of(shown.segments.settings), frame.state.view.round, shown)
            self.inspector.display(shown.segments, selected_label(frame.state, shown, frame.photo))
        if frame.scores and frame.state == self.session.state:
            self.measured.emit(analyses.lesson_figures(frame))

    def analyse(self) -> None:
        if self.tabs.currentWidget() is self.sheet:
            self.sheet.refresh()

    def reset(self) -> None:
        self.session.adopt(superpixels=Superpixels())

    def script(self, state: State) -> Job:
        return write_script(superpixel_script, state.spec)

    def command(self, state: State) -> str:
        return superpixel_command(state.spec)

    def menus(self) -> LabMenus:
        return LabMenus(
            file=[MenuItem("Load ground truth…", partial(self.browsing.emit, "truth"))],
            exports=[
                Export.of_array("labels", _LABEL_KINDS, analyses.exact_labels, "Ctrl+Shift+E")
            ],
        )

    def _probe(self, place: tuple[int, int] | None) -> None:
        self._pointed = place
        self.panels.point_at(place)
        if place is None or (frame := self.frame) is None:
            self.probed.emit("")
            return
        (x, y), label = place, frame.label_at(*place)
        color = " ".join(map(str, frame.photo.srgb[y, x]))
        self.probed.emit(f"x {x}, y {y}    sRGB {color}    superpixel {label}")
