"""The normalization lab."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from PySide6.QtWidgets import QTabWidget

from normscope import Normalization
from normscope.diagnosis.diagnose import Report, examine
from normscope.diagnosis.trace import trace
from normscope.normalization.layers import PARAMETERS
from normscope_app import wording
from normscope_app.controls.editors import AxesEditor
from normscope_app.controls.slices import SliceBar
from normscope_app.desk import Desk
from normscope_app.filing import Filing
from normscope_app.formula import normalization_formula
from normscope_app.frames.figures import normalization_figures
from normscope_app.frames.normalization import NormalizationFrame, NormalizationFrames
from normscope_app.frames.outcomes import Outcome
from normscope_app.frames.workshop import Pixels
from normscope_app.inputs import lacks_moments
from normscope_app.labs.device import DevicePane
from normscope_app.labs.lab import Lab
from normscope_app.labs.sweep import SweepPane
from normscope_app.state import State
from normscope_app.views.bars import Verdict
from normscope_app.views.histograms import Histograms
from normscope_app.views.stages import Stages
from normscope_app.widgets import Card, Choice, Fold, column, holding, label, named, row
from normscope_app.worker import Channel

_SHOWN_AROUND = 2, 4
"""Show zooms to this many columns and rows on each side, so that the numbers can be read."""
_BOTTOM_HEIGHT = 200


class NormalizationLab(Lab):
    """Input, output and error; the verdict; and the stages, sweep and device panes."""

    def __init__(self, desk: Desk, filing: Filing, frames: NormalizationFrames) -> None:
        super().__init__(desk, filing, Normalization, ["input_view", "output_view", "error_view"])
        self._frames = frames
        self.frame: NormalizationFrame | None = None
        self.report: Report | None = None
        self._examined: Outcome | None = None
        self._traced: tuple[Outcome, int] | None = None
        self._build_sidebar()
        self._build_page()
        self.panels.hovered.connect(self._probe)
        self.verdict.show_worst.connect(self._show_worst)
        self.verdict.apply_fix.connect(self._apply_fix)

    def _build_sidebar(self) -> None:
        form, feed, priors = map(self.form, ("normalization", "feed", "superpixels"))
        self._slots = {purpose: self.slot(purpose) for purpose in (*PARAMETERS, "joined")}
        text = "No mean and variance are given, so they are the input's own."
        self._own_moments = named(label(text, "muted", wrap=True), "own_moments", "Note")
        self._priors = priors
        self._parameters = Fold(
            "Weight, bias and moments",
            "parameters",
            holding(column(*self._slots.values(), spacing=0)),
        )
        folds = (
            Fold("More settings", "more", form.more),
            self._parameters,
            Fold("Input and superpixels", "feed", holding(column(feed, priors, spacing=1))),
        )
        self.sidebar = holding(
            column(self.presets, form, self._own_moments, *folds, None, spacing=1)
        )

    def _build_page(self) -> None:
        desk = self.desk
        self.slices, self.verdict = SliceBar(desk.session), Verdict()
        self.stages, self.histograms = Stages(desk.theme), Histograms(desk.theme)
        self.sweep, self.device = (
            SweepPane(desk, self._frames),
            DevicePane(desk, self.filing, self.slot("device_output")),
        )
        self.spotlights["fix"] = self.verdict.fix
        units = {"absolute": "Absolute error", "relative": "Relative error", "ulp": "Error in ULP"}
        self._unit = named(
            Choice(units, lambda unit: desk.session.look(error=unit)), "error", "Error unit"
        )
        self.tabs = named(QTabWidget(), "panes", "Analyses")
        for pane, title in (
            (self.stages, "Stages"),
            (self.sweep, "Sweep"),
            (self.device, "Device output"),
        ):
            self.tabs.addTab(pane, title)
        self.tabs.currentChanged.connect(self.analyse)
        self.device.chosen.connect(lambda: self.tabs.setCurrentWidget(self.device))
        bottom = holding(row((self.tabs, 4), (Card(column(self.histograms, margin=7)), 1)))
        bottom.setFixedHeight(_BOTTOM_HEIGHT)
        top = row((self.slices, 100), None, self._unit)
        self.page = holding(column(top, (self.panels, 1), self.verdict, bottom))

    def frames(self, state: State, pixels: Pixels) -> Iterator[object]:
        return self._frames.make(state, pixels)

    def sync(self) -> None:
        super().sync()
        state, parameters = self.desk.state, self.desk.state.parameters
        settings = state.settings.normalization
        self.presets.display(settings, self.layout)
        for role in PARAMETERS:
            self._slots[role].display(getattr(parameters, role))
        self._slots["joined"].display(*parameters.joined)
        self._own_moments.setVisible(lacks_moments(state))
        self._priors.setVisible(state.settings.feed.per_superpixel)
        for name in ("axes", "groups"):
            self.forms["normalization"].editors[name].setHidden(state.settings.feed.per_superpixel)
        self._unit.display(state.view.error)
        self._unit.setEnabled(state.device_output is None)
        self.device.sync()
        affine = parameters.weight is not None, parameters.bias is not None
        self.formula.formula.setText(
            normalization_formula(settings, *affine, self.desk.theme.colors.text)
        )

    def display(self, frame: NormalizationFrame) -> None:
        self.frame, outcome = frame, frame.outcome
        if self.layout != outcome.tensor.layout:
            self.layout = outcome.tensor.layout
            axes = self.forms["normalization"].editors["axes"]
            assert isinstance(axes, AxesEditor)
            axes.fit_to(self.layout)
            self.panels.point_at(None)
            self.sync()
        self.slices.display(self.layout, frame.plane)
        self.histograms.display(frame.histograms, outcome.trials.reference.pipeline.bounds)
        self._describe_sets(frame)
        self.ran.emit(outcome.ran)
        if outcome is not self._examined:
            self.report, sets = None, outcome.accuracy.broken.size
            headline = (
                f"Broken: {frame.broken:,} of {sets:,} sets." if frame.broken else wording.ALL_RIGHT
            )
            self.verdict.display(headline, "Examining…", "bad" if frame.broken else "good")

    def analyse(self) -> None:
        frame = self.frame
        if frame is None or frame.state.unviewed != self.desk.state.unviewed:
            return
        outcome = frame.outcome
        if outcome is self._examined and self.report:
            self._receive(frame, self.report)
        else:
            job = partial(examine, outcome.trials, outcome.result.output, outcome.accuracy)
            self.desk.call(Channel.REPORT, job, partial(self._receive, frame))
        self.device.refresh(frame)
        if self.tabs.currentWidget() is self.sweep:
            self.sweep.refresh()

    def _describe_sets(self, frame: NormalizationFrame) -> None:
        problem, count = frame.outcome.trials.problem, frame.outcome.accuracy.broken.size
        sets, size = f"{count:,} set{'s' * (count > 1)}", f"{problem.values.size // count:,} values"
        layout, axes = frame.outcome.tensor.layout, problem.settings.axes
        if frame.state.settings.feed.per_superpixel:
            self.formula.diagram.display(
                layout, (0, 1), 2, f"{sets}, one for\neach superpixel\nand channel"
            )
        else:
            self.formula.diagram.display(
                layout, axes, problem.settings.groups, f"Blue is one set:\n{size}\n{sets} in all"
            )

    def _receive(self, frame: NormalizationFrame, report: Report) -> None:
        if self.frame is None or frame.outcome is not self.frame.outcome:
            return
        settings, failure = frame.state.settings.normalization, report.first_failure
        if frame.outcome is not self._examined or self.report is None:
            self._examined, self.report = frame.outcome, report
            errors = f"Error: {wording.errors(report)}."
            detail = f"Fix: {wording.fix(report, settings)}. {errors}" if failure else errors
            headline = wording.sentence(str(report))
            self.verdict.display(
                headline, detail, "bad" if failure else "good", True, bool(report.fix)
            )
            self._trace(
                failure.index if failure else report.worst_index,
                "the first broken one" if failure else "the worst one",
            )
        self.measured.emit(partial(normalization_figures, frame, report))

    def _trace(self, index: tuple[int, ...], where: str) -> None:
        assert self.frame is not None
        outcome = self.frame.outcome
        sets = outcome.trials.problem.sets
        number = sets.number_at(int(np.ravel_multi_index(index, sets.tensor_shape)))
        if self._traced != (outcome, number):
            self._traced = outcome, number
            job = partial(trace, outcome.trials, number)
            self.desk.call(Channel.TRACE, job, lambda found: self.stages.display(found, where))

    def _probe(self, place: tuple[int, int] | None) -> None:
        if place is None or (frame := self.frame) is None:
            self.panels.point_at(None)
            self.probed.emit("")
            return
        index, settings = frame.plane.index_at(*place), frame.state.settings
        axes = tuple(axis % len(index) for axis in settings.normalization.axes)
        outline = frame.plane.outline(index, axes, settings.normalization.groups)
        self.panels.point_at(place, None if settings.feed.per_superpixel else outline)
        worst, text = frame.probe(index)
        self.probed.emit(text)
        self._trace(worst, "under the cursor")

    def _show_worst(self) -> None:
        if self.frame and self.report:
            index, (height, width) = self.report.worst_index, self.frame.plane.shape
            x, y = self.frame.plane.place_of(index)
            across, down = _SHOWN_AROUND
            zoom = (
                max(x - across, 0),
                max(y - down, 0),
                min(x + across + 1, width),
                min(y + down + 1, height),
            )
            self.desk.session.look(index=index, zoom=zoom)
            self.panels.point_at((x, y))
            self.probed.emit(self.frame.probe(index)[1])
            self._trace(index, "the worst one")

    def _apply_fix(self) -> None:
        if self.report and self.report.fix:
            self.desk.session.set(self.desk.state.with_settings(normalization=self.report.fix))
