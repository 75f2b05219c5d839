"""The normalization lab."""

from functools import partial
from typing import cast

import numpy as np
from PySide6.QtWidgets import QBoxLayout, QTabWidget

from normscope import Normalization
from normscope.diagnosis import report_words
from normscope.diagnosis.failures import culprit_index
from normscope.diagnosis.report import Report
from normscope.diagnosis.trace import Trace
from normscope.formats.numerals import plural
from normscope.formats.prose import sentence
from normscope.loading.scripts import normalization_script
from normscope.loading.spec import Preprocessing
from normscope.normalization import setting_words
from normscope.normalization.problem import PARAMETERS
from normscope_app.gui.controls.editors import AxesEditor
from normscope_app.gui.controls.kinds import KindChooser
from normscope_app.gui.folds import Fold, mark_changed
from normscope_app.gui.labs.lab import Export, LabMenus, MenuItem
from normscope_app.gui.labs.normalization.device_pane import DevicePane
from normscope_app.gui.labs.normalization.formats_pane import FormatsPane
from normscope_app.gui.labs.normalization.formula import normalization_formula, worked_formula
from normscope_app.gui.labs.normalization.histograms import Histograms
from normscope_app.gui.labs.normalization.kinds_pane import KindsPane
from normscope_app.gui.labs.normalization.slice_bar import SliceBar
from normscope_app.gui.labs.normalization.stages import BriefStages, Stages
from normscope_app.gui.labs.normalization.sweep_pane import SweepPane
from normscope_app.gui.labs.normalization.verdict_bar import VerdictBar
from normscope_app.gui.labs.normalization.worked_page import WorkedPage
from normscope_app.gui.labs.picture_lab import PictureLab
from normscope_app.gui.rearranging import on_screen_only
from normscope_app.gui.runner import JobRunner
from normscope_app.gui.session import Session
from normscope_app.gui.theme import Theme
from normscope_app.gui.views.details import details_button
from normscope_app.gui.widgets import (
    Card,
    Choice,
    Switch,
    column,
    highlightable,
    holding,
    label,
    named,
    row,
)
from normscope_app.jobs.exporting import write_script
from normscope_app.jobs.job import Job
from normscope_app.jobs.normalization import analyses
from normscope_app.jobs.normalization.figures import lesson_figures
from normscope_app.jobs.normalization.frames import NormalizationFrame, make_frames
from normscope_app.jobs.normalization.outcomes import NormalizationOutcome
from normscope_app.jobs.normalization.previews import NormalizationPreview
from normscope_app.state.choices import with_fix
from normscope_app.state.command_lines import normalization_command
from normscope_app.state.state import State, View

_SHOWN_AROUND = 2, 4
"""Show zooms to this many columns and rows on each side, so that the numbers can be read."""
_BOTTOM_LINES = 14, 11
"""The height of the panes in lines of text: as usual, and in a short window."""
_NO_DERIVATIVE = (
    "The gradient of a constant set is NaN. With epsilon outside it, the root is taken of zero, "
    "where it has no derivative."
)
_THIRD_PICTURES = {
    "absolute": "Error",
    "relative": "Relative error",
    "ulp": "Error in steps",
    "gradient": "Gradient",
}
_OUTPUTS = {"output": "Output", "error": "Error", "both": "Both", "exact": "Exact"}
_OF_THE_FORMULA = "operator", "axes", "groups", "eps_at", "variance", "ddof"
_USUAL = Normalization()
_PANE_TITLES = {"device": "Device output", "kinds": "Side by side"}
_ARRAY_KINDS = ["NumPy (*.npy)", "Float TIFF (*.tif)", "CSV (*.csv)"]
_PREVIEWED = "This is a preview, and the verdict follows."


class NormalizationLab(PictureLab):
    """The lab with the verdict, the input beside its output or error, and the details."""

    settings_class = Normalization
    details_field = "details"
    panel_names = "input_view", "output_view", "error_view"

    def __init__(self, session: Session, runner: JobRunner, theme: Theme) -> None:
        super().__init__(session, runner, theme)
        self.frame: NormalizationFrame | None = None
        self.report: Report | None = None
        self._in_place: Report | None = None
        self._examined: NormalizationOutcome | None = None
        self._traced: tuple[NormalizationOutcome, int] | None = None
        self._pointed: tuple[int, int] | None = None
        self._is_short = False
        self._build_sidebar()
        self._build_page()
        self.panels.hovered.connect(self._probe)
        self.verdict.show_worst.connect(self._show_worst)
        self.verdict.apply_fix.connect(lambda: self._apply_fix(self.report))
        self.verdict.apply_fix_in_place.connect(lambda: self._apply_fix(self._in_place))
        self.stages.strip.picked.connect(lambda at: self.formats.inspect(at.exact, at.format))
        self.panels.clicked.connect(self._inspect_input)
        self.formats.refused.connect(self.refused)
        self.device.listed.connect(self._mark_misfits)
        self.forms["normalization"].edited.connect(self._hint_at_formats)

    def _build_sidebar(self) -> None:
        form = self.form("normalization", *_OF_THE_FORMULA)
        preprocessing = self.form("preprocessing", "per_superpixel", "gain", "offset")
        self._priors = self.form("superpixels")
        self._slots = {purpose: self.slot(purpose) for purpose in (*PARAMETERS, "joined")}
        text = "No mean and variance are given, so they are the input's own."
        self._own_moments = named(label(text, "muted", wrap=True), "own_moments", "Note")
        uniform = [preprocessing.editors[f"uniform_{role}"] for role in ("weight", "bias")]
        self.slices = on_screen_only(SliceBar(self.session))
        folds = (
            Fold("A framework's recipe", "recipe", self.presets),
            Fold(
                "Axes and variance", "of_formula", *map(form.editors.__getitem__, _OF_THE_FORMULA)
            ),
            Fold("Format of each stage", "stages", form.stages),
            Fold("Order and rounding", "more", form.more),
            Fold("Weight and bias", "parameters", *uniform, *self._slots.values()),
            Fold("Change the input", "feed", preprocessing.more, self._priors),
            Fold("Axes on screen", "shown_axes", self.slices.axes),
        )
        self.controls["kind"] = self._kind = KindChooser()
        self._kind.chosen.connect(lambda settings: self.session.adopt(normalization=settings))
        cast(QBoxLayout, form.layout()).insertWidget(0, form.editors["precision"])
        common = column(self._kind, form, self._own_moments, spacing=8)
        self.sidebar = holding(column(common, column(*folds, spacing=0), None))

    def _build_page(self) -> None:
        self.verdict = VerdictBar(self.theme)
        self.controls["fix"] = self.verdict.fix
        self._build_details()
        self._build_choice_of_pictures()
        self.brief = named(BriefStages(self.theme), "brief_stages", "Stages of one set")
        more = details_button(self.session, self.details_field, opens=True)
        self._strip = on_screen_only(Card(row((self.brief, 1), more, margin=6)))
        self.controls |= {"value": self.formats.field, "slices": self.slices}
        self.worked = WorkedPage(self.session, self.theme)
        self.worked.table.refused.connect(self.refused)
        self.controls["cell"] = self.worked.table.field
        self.verdict.add(self.worked.switch)
        parts = (
            self.slices,
            (self.panels, 1),
            (self.worked.table, 1),
            self._strip,
            (self._bottom, 1),
        )
        self.figure = holding(column(*parts, spacing=4))
        self.page = holding(column(self.verdict, (self.figure, 1), spacing=4))

    def _build_choice_of_pictures(self) -> None:
        look = self.session.look
        self._unit = named(
            Choice(_THIRD_PICTURES, lambda unit: look(error=unit)),
            "error",
            "Kind of error",
            "Errors are against exact arithmetic, and a step is the gap between two neighbours in "
            "the output's format. The gradient is the input's, for a random one at the output.",
        )
        self._unit.setProperty("role", "title")
        self._output = Switch("output", _OUTPUTS, lambda output: look(output=output), "switch")
        self._output_place = self.panels.panels[1]
        self._output_place.header.addWidget(on_screen_only(self._output))
        self.controls["third_picture"] = self._unit_frame = highlightable(self._unit)
        self.panels.panels[2].header.insertWidget(0, self._unit_frame)
        self.panels.panels[2].header.addStretch()
        self.panels.panels[2].header.setSpacing(0)
        self.panels.panels[2].hide()

    def _build_details(self) -> None:
        self.stages = Stages(self.theme, self.verdict.detail)
        self.histograms = Histograms(self.theme)
        self.sweep = SweepPane(self.session, self.runner, self.theme)
        self.device = DevicePane(self.session, self.runner, self.slot("device_output"))
        self.formats = FormatsPane(self.session, self.theme)
        self.kinds = KindsPane(self.session, self.runner, self.theme)
        self.tabs = named(QTabWidget(), "panes", "Analyses")
        self._panes = {
            "stages": self.stages,
            "sweep": self.sweep,
            "device": self.device,
            "formats": self.formats,
            "kinds": self.kinds,
        }
        for name, pane in self._panes.items():
            self.tabs.addTab(pane, _PANE_TITLES.get(name, name.title()))
            self.cards[self.tabs.tabText(self.tabs.count() - 1)] = pane
        self.tabs.currentChanged.connect(lambda at: self.session.look(pane=[*self._panes][at]))
        self.tabs.setCornerWidget(
            on_screen_only(details_button(self.session, self.details_field, opens=False))
        )
        on_screen_only(self.tabs.tabBar())
        self.cards["Histograms"] = self._histogram_card = Card(column(self.histograms, margin=7))
        self._bottom = holding(row((self.tabs, 5), (self._histogram_card, 1)))

    def fit_height(self, is_short: bool) -> None:
        self._is_short = is_short
        self._share_height()

    def _share_height(self) -> None:
        """Give the details a strip under the pictures, or all the room in place of them."""
        view = self.session.state.view
        is_alone = view.details and (view.enlarged == "pane" or view.pane == "kinds")
        height = _BOTTOM_LINES[self._is_short] * self.tabs.fontMetrics().height() + 16
        self._bottom.setMinimumHeight(height)
        self._bottom.setMaximumHeight(self.page.maximumHeight() if is_alone else height)
        self._bottom.setVisible(view.details)
        is_worked = self.worked.is_chosen
        self._strip.setHidden(view.details or is_worked)
        self.panels.setHidden(is_alone or is_worked)
        self.worked.table.setVisible(is_worked and not is_alone)
        self.slices.set_wanted(not (is_alone or is_worked))

    def frames(self, state: State) -> Job:
        return make_frames(state, self.panels.pixels, self.device.misfits)

    def sync(self) -> None:
        super().sync()
        state = self.session.state
        parameters = self.session.state.parameters
        settings = state.settings.normalization
        self.presets.display(settings, self.layout)
        if self.layout:
            self._kind.display(settings, self.layout)
        per_superpixel = state.settings.preprocessing.per_superpixel
        editors = self.forms["normalization"].editors | self.forms["preprocessing"].editors
        for part in self._kind, editors["axes"], editors["groups"]:
            part.setHidden(per_superpixel)
        for role in PARAMETERS:
            self._slots[role].display(getattr(parameters, role))
        self._slots["joined"].display(*parameters.joined)
        self._own_moments.setVisible(state.spec.lacks_moments)
        self._priors.setVisible(per_superpixel)
        self._unit.display(state.view.error)
        self._unit_frame.setVisible(state.device_output is None)
        self._output.display(state.view.output)
        for name in "operator", "axes", "groups":  # The kind of norm says as much.
            is_usual = self._kind.is_known or getattr(settings, name) == getattr(_USUAL, name)
            mark_changed(editors[name], not is_usual)
        self.device.sync()
        self.formats.sync()
        self.tabs.setCurrentWidget(self._panes[state.view.pane])
        self._share_height()
        self._histogram_card.setVisible(state.view.pane not in ("formats", "kinds"))
        for role in "weight", "bias":
            editors[f"uniform_{role}"].setHidden(role in parameters.given)
        self._write_formula(None)

    def _write_formula(self, index: tuple[int, ...] | None) -> None:
        """Write the formula in symbols, or with the numbers of the value at an index."""
        state = self.session.state
        ink = self.theme.colors.text
        if index and self.frame:
            settings = self.frame.state.settings.normalization
            formula = worked_formula(settings, *self.frame.terms_at(index), ink)
        else:
            in_use = state.parameters.given | state.spec.uniform_parameters
            settings = state.settings.normalization
            formula = normalization_formula(settings, "weight" in in_use, "bias" in in_use, ink)
        self.formula.display(formula)

    def _place_choice_of_pictures(self) -> None:
        """Keep the choice above the last picture, whichever that is."""
        _, output, error = self.panels.panels
        place = output if error.isHidden() else error
        if place is not self._output_place:
            self._output_place = place
            place.header.addWidget(self._output)
        error.title.setMaximumWidth(
            0 if self._unit_frame.isVisibleTo(error) else error.maximumWidth()
        )

    def display(self, frame: NormalizationFrame | NormalizationPreview) -> None:
        super().display(frame)
        if isinstance(frame, NormalizationPreview):
            self.histograms.display(frame.histograms, frame.bounds)
            self.verdict.display(_PREVIEWED, "Examining…", "info")
            self.report = self._examined = None
            return
        before = self.frame
        self.frame = frame
        outcome = frame.outcome
        is_same_input = before and before.state.source == frame.state.source
        is_same_plane = before and before.plane.shape == frame.plane.shape
        keeps_place = is_same_input and is_same_plane and self.layout == outcome.tensor.layout
        self._point_at(self._pointed if keeps_place else None)
        self._place_choice_of_pictures()
        if frame.example or (before and before.example):
            self.worked.display(frame)
            self._share_height()
        if self.layout is not outcome.tensor.layout:
            self.layout = outcome.tensor.layout
            axes = self.forms["normalization"].editors["axes"]
            assert isinstance(axes, AxesEditor)
            axes.fit_to(self.layout)
            self.sync()
        self.slices.display(self.layout, frame.plane)
        self.histograms.display(frame.histograms, outcome.trials.reference.pipeline.bounds)
        self._describe_sets(frame)
        self.ran.emit(outcome.ran)
        if frame.lacks_derivative and not (before and before.gradient is frame.gradient):
            self.told.emit(_NO_DERIVATIVE)
        if outcome is not self._examined:
            self.report = None
            sets = outcome.accuracy.broken.size
            wrong = sentence(report_words.how_many_wrong(frame.broken, sets, frame.noun))
            headline, tone = (wrong, "bad") if frame.broken else _if_right(frame)
            self.verdict.display(headline, "Examining…", tone)

    def analyse(self) -> None:
        frame = self.frame
        if frame is None or frame.state.unviewed != self.session.state.unviewed:
            return
        outcome = frame.outcome
        if outcome is self._examined and self.report:
            self._receive(frame, self.report)
        else:
            self.runner.start(analyses.make_report(outcome), partial(self._receive, frame))
        self.device.refresh(frame)
        if self.tabs.currentWidget() is self.sweep:
            self.sweep.refresh(outcome.data)
        if self.tabs.currentWidget() is self.kinds:
            self.kinds.refresh(outcome.tensor.layout)

    def reset(self) -> None:
        if self.layout:
            plain = Normalization(axes=self.layout.usual_axes)
            self.session.adopt(normalization=plain, preprocessing=Preprocessing())

    def script(self, state: State) -> Job:
        return write_script(normalization_script, state.spec)

    def command(self, state: State) -> str:
        return normalization_command(state.spec)

    def menus(self) -> LabMenus:
        def now() -> View:
            return self.session.state.view

        def enlarge() -> None:
            self.session.look(enlarged="none" if now().enlarged == "pane" else "pane", details=True)

        def lock() -> None:
            self.session.look(levels=None if now().levels or not self.frame else self.frame.levels)

        def copy() -> None:
            self.copied.emit("A reproducer", self._reproducer())

        output, error = (partial(analyses.exact_array, name) for name in ("output", "error"))
        return LabMenus(
            file=[MenuItem("Compare with output…", partial(self.browsing.emit, "device_output"))],
            exports=[
                Export.of_array("output", _ARRAY_KINDS, output, "Ctrl+E"),
                Export.of_array("error", _ARRAY_KINDS, error),
            ],
            edit=[MenuItem("Copy a reproducer", copy, enabled=lambda: bool(self._reproducer()))],
            view=[
                MenuItem("Enlarge the pane", enlarge, checked=lambda: now().enlarged == "pane"),
                MenuItem("Lock levels", lock, "Ctrl+L", checked=lambda: bool(now().levels)),
            ],
        )

    def array_used(self, purpose: str) -> None:
        if purpose == "device_output":
            self.device.expect_new_output()
            self.session.look(pane="device", details=True, output="both")

    def _describe_sets(self, frame: NormalizationFrame) -> None:
        problem = frame.outcome.trials.problem
        count = frame.outcome.accuracy.broken.size
        sets = plural(count, frame.noun)
        size = plural(problem.values.size // count, "value")
        axes = problem.settings.axes
        groups = problem.settings.groups
        words = f"Blue is one\n{frame.noun} of\n{size}.\n{sets} in all"
        if frame.state.settings.preprocessing.per_superpixel:
            axes = 0, 1
            groups = 2
            words = f"{sets}, one for\neach superpixel\nand channel"
        self.formula.diagram.display(frame.outcome.tensor.layout, axes, groups, words)

    def _receive(self, frame: NormalizationFrame, report: Report) -> None:
        if self.frame is None or frame.outcome is not self.frame.outcome:
            return
        settings = frame.state.settings.normalization
        failure = report.first_failure
        if frame.outcome is not self._examined or self.report is None:
            self._examined = frame.outcome
            self.report = report
            self._in_place = None
            headline = report_words.verdict(report, frame.noun)
            tone = "bad" if failure else "good"
            if frame.why_blank:
                headline, tone = _if_right(frame)
            fix = f"Fix: {report_words.fix(report, settings, 'window')}."
            detail = fix if failure else report_words.errors(report)
            self.verdict.display(headline, detail, tone, True, bool(report.fix))
            index = failure.index if failure else report.worst_index
            self._trace(index, "the first wrong one" if failure else "the worst one")
        if failure and self._in_place is None:
            job = analyses.find_fix_in_place(frame.outcome, report)
            self.runner.start(job, partial(self._offer_in_place, frame))
        self.measured.emit(lesson_figures(frame.outcome, report))

    def _offer_in_place(self, frame: NormalizationFrame, report: Report) -> None:
        if self.frame and frame.outcome is self.frame.outcome:
            self._in_place = report
            what = report_words.fix(report, frame.state.settings.normalization, "window")
            self.verdict.offer_in_place(report.fix is not None, sentence(what))

    def _mark_misfits(self) -> None:
        if self.device.misfits:
            self.outdated.emit()

    def _hint_at_formats(self, settings: Normalization) -> None:
        self.told.emit(" ".join(setting_words.format_hints(settings)))

    def _trace(self, index: tuple[int, ...], where: str) -> None:
        assert self.frame is not None
        outcome = self.frame.outcome
        sets = outcome.trials.problem.sets
        number = sets.number_at(int(np.ravel_multi_index(index, sets.tensor_shape)))
        if self._traced != (outcome, number):
            self._traced = outcome, number
            job = analyses.trace_set(outcome, number)
            self.runner.start(job, partial(self._show_trace, self.frame.noun, where))

    def _show_trace(self, noun: str, where: str, trace: Trace) -> None:
        self.brief.display(trace, noun)
        self.stages.display(trace, noun, where)

    def _probe(self, place: tuple[int, int] | None) -> None:
        if index := self._point_at(place):
            self._trace(index, "under the cursor")

    def _point_at(self, place: tuple[int, int] | None) -> tuple[int, ...] | None:
        """Mark a place and outline its set, show its values, and return its index in the tensor."""
        self._pointed = place
        if place is None or (frame := self.frame) is None:
            self.panels.point_at(None)
            self.probed.emit("")
            self._write_formula(None)
            return None
        index = frame.plane.index_at(*place)
        settings = frame.state.settings
        axes = tuple(axis % len(index) for axis in settings.normalization.axes)
        outline = frame.plane.outline(index, axes, settings.normalization.groups)
        self.panels.point_at(place, None if settings.preprocessing.per_superpixel else outline)
        worst, values = frame.probe(index)
        self.probed.emit(values)
        self._write_formula(worst)
        return worst

    def _inspect_input(self, place: tuple[int, int] | None) -> None:
        if place and self.frame and self.session.state.view.pane == "formats":
            index = self.frame.plane.index_at(*place)
            self.formats.inspect(float(self.frame.outcome.tensor.floats[index]))

    def _show_worst(self) -> None:
        if self.frame and self.report:
            index = culprit_index(self.frame.outcome.trials, self.report)
            x, y = self.frame.plane.place_of(index)
            height, width = self.frame.plane.shape
            across, down = _SHOWN_AROUND
            right = min(x + across + 1, width)
            bottom = min(y + down + 1, height)
            zoom = max(x - across, 0), max(y - down, 0), right, bottom
            self.session.look(index=index, zoom=zoom)
            self.worked.choose(index)
            self._point_at((x, y))
            self._trace(index, "the worst one")

    def _apply_fix(self, report: Report | None) -> None:
        if report and report.fix:
            self.session.set(with_fix(self.session.state, report.fix))
            if lines := setting_words.in_the_model(report.fix):
                self.told.emit(
                    f"In the model, scale the layer's input and set its epsilon: {lines}"
                )

    def _reproducer(self) -> str:
        return (self.report and self.report.reproducer) or ""


def _if_right(frame: NormalizationFrame) -> tuple[str, str]:
    """Return the headline and the tone for an output in which nothing is broken."""
    if frame.why_blank:
        return f"The output is blank, even in exact arithmetic: {frame.why_blank}.", "info"
    return report_words.ALL_RIGHT, "good"
