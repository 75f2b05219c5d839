"""The model lab."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QLineEdit

from normscope.formats.numerals import plural
from normscope.loading.sources import Source
from normscope.models.facts.assessment import Cause
from normscope.models.results import layer_table
from normscope.models.results.findings import Findings
from normscope.models.scan_settings import ScanSettings
from normscope_app.gui.dialogs import ask_for_folder
from normscope_app.gui.folds import Fold
from normscope_app.gui.labs.lab import Export, Lab, LabMenus, MenuItem
from normscope_app.gui.labs.model.headroom_chart import Dot, HeadroomChart
from normscope_app.gui.labs.model.table_rows import (
    CAUSE_HEADINGS,
    cause_rows,
    causes_of,
    layer_rows,
)
from normscope_app.gui.labs.model.verdict_card import VerdictCard
from normscope_app.gui.labs.model.verdict_tiles import VerdictTiles
from normscope_app.gui.rearranging import on_screen_only
from normscope_app.gui.runner import JobRunner
from normscope_app.gui.session import Session
from normscope_app.gui.theme import Theme
from normscope_app.gui.views.details import details_button
from normscope_app.gui.views.table import SortableTable, TableCell
from normscope_app.gui.widgets import (
    Card,
    Line,
    button,
    column,
    holding,
    icon_button,
    label,
    named,
    row,
)
from normscope_app.jobs.job import Channel, Job
from normscope_app.jobs.model import exports
from normscope_app.jobs.model.figures import lesson_figures
from normscope_app.jobs.model.frames import ModelFrame, make_frames, want_effects
from normscope_app.jobs.opening import use_model
from normscope_app.state.choices import Change
from normscope_app.state.command_lines import scan_command
from normscope_app.state.model_choice import ModelChoice
from normscope_app.state.state import State

_TABLE = Export("table of layers", ["CSV (*.csv)"], exports.write_table)
_RECORDINGS = [
    Export(what, ["Recording (*.npz)"], partial(exports.write_recording, keep_tensors))
    for what, keep_tensors in (("recording", False), ("recording with tensors", True))
]
_WITHOUT_TENSORS = (
    "This recording holds no tensors, so it cannot open a layer or try another precision."
)
_FIX_FORMS = {
    "script": ("export_fixed", "fix as Python", ["Python (*.py)"]),
    "checkpoint": ("export_checkpoint", "fixed checkpoint", ["New folder (*)"]),
    "graph": ("export_graph", "fixed model", ["ONNX (*.onnx)"]),
    "converted": ("export_converted", "fixed model, converted", ["ONNX (*.onnx)"]),
}
"""For each form of the fix: its button's name, words for it, and the kinds of file on offer."""
_IN_FILES = {"image": "an image", "sound": "a sound"}
_MOST_CAUSES_SHOWN = 2


class ModelLab(Lab):
    """The verdicts on a whole network, their causes, the headroom by depth, and the layers."""

    details_field = "tables"

    def __init__(self, session: Session, runner: JobRunner, theme: Theme) -> None:
        super().__init__(session, runner, theme)
        self.frame: ModelFrame | None = None
        self._shown_model: ModelChoice | None = None
        self._build_sidebar()
        self._build_page()
        self.verdict.allowed.connect(lambda: self._choose(session.state.model))
        self.verdict.cancelled.connect(lambda: runner.cancel(Channel.FRAME))
        self.verdict.resumed.connect(self.resumed)
        self.verdict.effects_wanted.connect(self._measure_effects)
        self.chart.picked.connect(self._open_dot)
        self.chart.hovered.connect(self._probe)
        self.table.picked.connect(self._open_layer)
        self.table.hovered.connect(self._probe_layer)
        self.causes.picked.connect(self._open_listed_cause)
        runner.progressed.connect(self._notice_stop)

    def _build_sidebar(self) -> None:
        tip = "A model on Hugging Face, a path, or package.module:function. Enter loads it."
        field = QLineEdit(placeholderText="Name on Hugging Face")
        self._name = named(field, "model_name", "Model", tip)
        self._name.returnPressed.connect(self._load_typed)
        folder = icon_button(
            "folder-open", "model_folder", "Choose a Hugging Face folder", self._browse
        )
        tip = "What the model is to read. Enter runs it."
        field = QLineEdit(placeholderText="A text to run it on")
        self._text = named(field, "model_text", "Text", tip)
        self._text.returnPressed.connect(self._use_text)
        self._file = self.slot("model_inputs")
        self._inputs = holding(column(self._file, self._text, spacing=2))
        self._ran_on = named(label(role="muted", wrap=True), "ran_on", "What the model ran on")
        self._ran_on.setMinimumWidth(1)
        name = row((self._name, 1), folder, spacing=0)
        choice = column(
            label("Model", "title"), name, self._inputs, self._ran_on, margin=2, spacing=4
        )
        scan = self.form("scan")
        folds = (
            Fold("Formats inside a norm", "stages", scan.stages),
            Fold("Tolerance and flushing", "more", scan.more),
        )
        self.sidebar = holding(column(choice, scan, column(*folds, spacing=0), None))
        self._fixes = {}
        for form, (key, what, kinds) in _FIX_FORMS.items():
            export = Export(what, kinds, partial(exports.write_fixed, form))
            self._fixes[form] = button(f"Export {what}…", key, partial(self.exporting.emit, export))
        save_table = partial(self.exporting.emit, _TABLE)
        self._save_table = button("Export table…", "export_table", save_table)
        for form in "script", "graph":
            self._fixes[form].setProperty("role", "primary")
        self.footer = holding(column(*self._fixes.values(), self._save_table, margin=2))

    def _build_page(self) -> None:
        self.verdict = VerdictCard()
        self.tiles = VerdictTiles(self.theme)
        self.chart = HeadroomChart(self.theme)
        self.table = named(SortableTable(layer_table.HEADINGS), "layers", "Layers")
        self.table.sortByColumn(layer_table.HEADINGS.index("Effect"), Qt.SortOrder.DescendingOrder)
        layers = Card(column(self.table, margin=4))
        causes = SortableTable(CAUSE_HEADINGS, lines=2)
        self.causes = named(causes, "causes", "Causes; click one to see its tensor")
        self.causes.sortByColumn(0, Qt.SortOrder.AscendingOrder)
        self._causes_card = Card(column(self.causes, margin=4))
        self._counts = named(Line(), "scan_counts", "Causes and layers")
        self._open_details, self._close_details = (
            details_button(self.session, self.details_field, opens) for opens in (True, False)
        )
        buttons = self.verdict.weigh, self._open_details, self._close_details
        self._counts.setIndent(6)
        self._strip = on_screen_only(Card(row((self._counts, 1), *buttons, margin=6)))
        self._explanation = holding(column(self.verdict.detail))
        self._details = holding(column(self._explanation, self._causes_card, (layers, 1)))
        parts = self.tiles, (self.chart, 3), self._strip, (self._details, 3)
        self.figure = holding(column(*parts))
        self.page = holding(column(self.verdict, (self.figure, 1)))
        self.controls |= {"layers": layers, "headroom": self.chart, "causes": self._causes_card}
        self.cards |= {"Verdicts": self.tiles, "Causes": self._causes_card, "Layers": layers}
        self.controls["export_fixed"] = self._fixes["script"]

    def subject(self, state: State) -> object:
        return state.model

    def frames(self, state: State) -> Job:
        return make_frames(state)

    def sync(self) -> None:
        super().sync()
        model = self.session.state.model
        self._file.display(model.inputs)
        view = self.session.state.view
        has_tables = view.tables and view.enlarged != "chart"
        for part in self.chart, self._explanation:
            part.setHidden(has_tables and view.enlarged == "table")
        self._open_details.setHidden(has_tables)
        for part in self._details, self._close_details:
            part.setVisible(has_tables)
        if model != self._shown_model:
            if not self._shown_model or model.argument != self._shown_model.argument:
                self.frame = ModelFrame(self.session.state)
            self._shown_model = model
            self._name.setText(model.name)
            self._text.setText(model.text)
        if self.frame:
            self._draw(self.frame)

    def display(self, frame: ModelFrame) -> None:
        if frame.instead:
            self.corrected.emit(frame.state, frame.instead)
            return
        self.frame = frame
        self._draw(frame)
        if frame.is_last and frame.scan:
            self.measured.emit(lesson_figures(frame.scan))

    def reset(self) -> None:
        self.session.adopt(scan=ScanSettings())

    def script(self, state: State) -> Job:
        return exports.scan_script(state)

    def command(self, state: State) -> str:
        return scan_command(state.model, state.settings.scan)

    def menus(self) -> LabMenus:
        block_list = MenuItem("Copy the block list", self._copy_block_list)
        return LabMenus(exports=[_TABLE, *_RECORDINGS], edit=[block_list])

    def _draw(self, frame: ModelFrame) -> None:
        scan = frame.scan
        self.verdict.display(frame, is_stopped=False)
        self.tiles.display(scan)
        self._counts.setText(_counts(scan) if scan else "")
        self.chart.display(scan, frame.layers)
        self.table.display(layer_rows(scan, self.theme.colors) if scan else {})
        self._inputs.setVisible(not frame.is_recording)
        self._text.setVisible("text" in frame.takes or not scan)
        kinds = [words for kind, words in _IN_FILES.items() if kind in frame.takes]
        self._file.setToolTip(f"A file with {' or '.join([*kinds, 'arrays'])}")
        what = f"A recording of {scan.model}" if scan and frame.is_recording else "The model ran"
        limit = "" if frame.has_tensors else f" {_WITHOUT_TENSORS}"
        self._ran_on.setText(f"{what} on {scan.inputs}.{limit}" if scan else "")
        self._show_causes(cause_rows(scan) if scan else {})
        for form, export in self._fixes.items():
            export.setVisible(form in frame.fix_forms)
        self._save_table.setEnabled(scan is not None)

    def _show_causes(self, rows: dict[int, Sequence[TableCell]]) -> None:
        self.causes.display(rows)
        self._causes_card.setVisible(bool(rows))
        line = self.causes.verticalHeader().defaultSectionSize()
        heading = self.causes.horizontalHeader().sizeHint().height()
        self.causes.setFixedHeight(heading + min(len(rows), _MOST_CAUSES_SHOWN) * line + 4)

    def _notice_stop(self) -> None:
        """Show that a scan was cancelled or has failed, so that it does not seem to go on."""
        if self.frame and not self.frame.is_last and self.runner.is_idle:
            self.verdict.display(self.frame, is_stopped=True)

    def _load_typed(self) -> None:
        if text := self._name.text().strip():
            self._choose(ModelChoice.typed(text))

    def _browse(self) -> None:
        def chosen(path: Path) -> None:
            self._choose(ModelChoice(source=Source.at(path)))

        ask_for_folder(self.page.window(), "Open a Hugging Face folder", chosen)

    def _choose(self, model: ModelChoice) -> None:
        def deliver(change: Change) -> None:
            self.changed.emit(change)
            self.resumed.emit()

        self.runner.start(use_model(model), deliver)

    def _use_text(self) -> None:
        self.session.set(self.session.state.with_model_inputs(text=self._text.text()))

    def _measure_effects(self) -> None:
        self.runner.start(want_effects(self.session.state), lambda _: self.resumed.emit())

    def _copy_block_list(self) -> None:
        copy = partial(self.copied.emit, "The block list")
        self.runner.start(exports.block_list(self.session.state), copy)

    def _open_layer(self, place: int) -> None:
        layers = self.frame.scan.layers if self.frame and self.frame.scan else []
        for layer in layers[place : place + 1]:
            self.runner.start(exports.open_layer(self.session.state, layer.name), self.session.set)

    def _open_listed_cause(self, place: int) -> None:
        if self.frame and self.frame.scan:
            self._open_cause(causes_of(self.frame.scan)[place][1])

    def _open_cause(self, cause: Cause) -> None:
        state = self.session.state
        if cause.layer is None:
            self.runner.start(exports.open_cause(state, cause), self.changed.emit)
        else:
            self.runner.start(exports.open_layer(state, cause.layer), self.session.set)

    def _open_dot(self, dot: Dot | None) -> None:
        if dot and dot.cause:
            self._open_cause(dot.cause)
        elif dot and dot.layer is not None:
            self._open_layer(dot.layer)

    def _probe_layer(self, place: int | None) -> None:
        dots = (dot for dot in self.chart.dots if place is not None and dot.layer == place)
        self._probe(next(dots, None))

    def _probe(self, dot: Dot | None) -> None:
        self.chart.point_at(dot)
        self.probed.emit(dot.words if dot else "")


def _counts(scan: Findings) -> str:
    causes = len(causes_of(scan))
    broken = sum(each.report.broken > 0 for each in scan.layers)
    layers = f"{broken:,} of {plural(len(scan.layers), 'norm')} with wrong values"
    return f"{plural(causes, 'cause')} · {layers}" if causes else layers
