"""The model lab."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QLineEdit

from normscope.formats.numerals import number
from normscope.loading.sources import Source
from normscope.models import summary
from normscope.models.findings import ScannedLayer
from normscope.models.scan_settings import ScanSettings
from normscope_app.gui.dialogs import ask_for_folder
from normscope_app.gui.labs.lab import Export, Lab, LabMenus, MenuItem
from normscope_app.gui.labs.model.headroom_chart import HeadroomChart
from normscope_app.gui.labs.model.layer_table import layer_rows
from normscope_app.gui.labs.model.verdict_card import VerdictCard
from normscope_app.gui.runner import JobRunner
from normscope_app.gui.session import Session
from normscope_app.gui.theme import Theme
from normscope_app.gui.views.table import SortableTable
from normscope_app.gui.widgets import Card, button, column, holding, icon_button, label, named, row
from normscope_app.jobs.job import Channel, Job
from normscope_app.jobs.model import exports
from normscope_app.jobs.model.frames import ModelFrame, lesson_figures, make_frames, want_effects
from normscope_app.jobs.opening import use_model
from normscope_app.model.choices import Change
from normscope_app.model.command_lines import scan_command
from normscope_app.model.model_choice import ModelChoice
from normscope_app.model.state import State

_TABLE = Export("table of layers", ["CSV (*.csv)"], exports.write_table)
_RECORDING = Export("recording", ["Recording (*.npz)"], exports.write_recording)
_FIX_KINDS = {".onnx": "ONNX (*.onnx)", ".py": "Python (*.py)"}


class ModelLab(Lab):
    """The verdict on a whole network, the headroom along its depth, and its layers."""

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
        for view in self.chart, self.table:
            view.picked.connect(self._open_layer)
            view.hovered.connect(self._probe)
        runner.progressed.connect(self._notice_stop)

    def _build_sidebar(self) -> None:
        tip = "A model on Hugging Face, a path, or package.module:function. Enter loads it."
        self._name = named(
            QLineEdit(placeholderText="Name on Hugging Face"), "model_name", "Model", tip
        )
        self._name.returnPressed.connect(self._load_typed)
        folder = icon_button(
            "…", "model_folder", "Choose a Hugging Face folder", self._ask_for_folder
        )
        tip = "What a Hugging Face model is to read. Enter runs it."
        self._text = named(
            QLineEdit(placeholderText="A text to run it on"), "model_text", "Text", tip
        )
        self._text.returnPressed.connect(self._use_text)
        self._file = self.slot("model_inputs")
        self._inputs = holding(column(self._file, self._text, spacing=2))
        self._ran_on = named(label(role="muted", wrap=True), "ran_on", "What the model ran on")
        self._ran_on.setMinimumWidth(1)
        choice = column(
            row((self._name, 1), folder, spacing=0), self._inputs, self._ran_on, margin=2
        )
        self.sidebar = holding(column(choice, self.form("scan"), None))
        tip = "Mend the broken layers by a prescale and epsilon alone."
        self._fix = button("Export fixed model…", "export_fixed", self._export_fixed, tip)
        self._save_table = button(
            "Export table…", "export_table", partial(self.exporting.emit, _TABLE)
        )
        only_these = label(summary.ONLY_THESE, "muted", wrap=True)
        self.footer = holding(column(only_these, self._fix, self._save_table, margin=2))

    def _build_page(self) -> None:
        self.verdict = VerdictCard()
        self.figure = self.chart = HeadroomChart(self.theme)
        self.table = named(SortableTable(summary.HEADINGS), "layers", "Layers")
        self.table.sortByColumn(summary.HEADINGS.index("Effect"), Qt.SortOrder.DescendingOrder)
        layers = Card(column(self.table, margin=4))
        self.page = holding(column(self.verdict, (self.chart, 4), (layers, 5)))
        self.controls |= {"layers": layers, "headroom": self.chart, "export_fixed": self._fix}

    def subject(self, state: State) -> object:
        return state.model

    def frames(self, state: State) -> Job:
        return make_frames(state)

    def sync(self) -> None:
        super().sync()
        model = self.session.state.model
        self._file.display(model.inputs)
        if model != self._shown_model:
            self._shown_model = model
            self._name.setText(model.name)
            self._text.setText(model.text)
            self.frame = ModelFrame(self.session.state)
        if self.frame:
            self._draw(self.frame)

    def display(self, frame: ModelFrame) -> None:
        self.frame = frame
        self._draw(frame)
        if frame.is_last and frame.scan and frame.scan.layers:
            self.measured.emit(lesson_figures(frame.scan))

    def reset(self) -> None:
        self.session.adopt(scan=ScanSettings())

    def script(self, state: State) -> Job:
        return exports.scan_script(state)

    def command(self, state: State) -> str:
        return scan_command(state.model, state.settings.scan)

    def menus(self) -> LabMenus:
        return LabMenus(
            exports=[_TABLE, _RECORDING],
            edit=[MenuItem("Copy the block list", self._copy_block_list)],
        )

    def _draw(self, frame: ModelFrame) -> None:
        scan = frame.scan
        self.verdict.display(frame, is_stopped=False)
        self.chart.display(scan, frame.layers)
        self.table.display(layer_rows(scan, self.theme.colors) if scan else {})
        self._inputs.setVisible(not frame.is_recording)
        self._text.setVisible(frame.fix_suffix != ".onnx")
        recorded = f"A recording of {scan.model} on" if scan and frame.is_recording else "It ran on"
        self._ran_on.setText(f"{recorded} {scan.inputs}." if scan else "")
        is_broken = bool(scan and any(layer.report.broken for layer in scan.layers))
        self._fix.setEnabled(is_broken and bool(frame.fix_suffix))
        self._save_table.setEnabled(scan is not None)

    def _notice_stop(self) -> None:
        """Show that a scan was cancelled or has failed, so that it does not seem to go on."""
        if self.frame and not self.frame.is_last and self.runner.is_idle:
            self.verdict.display(self.frame, is_stopped=True)

    def _load_typed(self) -> None:
        if text := self._name.text().strip():
            self._choose(ModelChoice.typed(text))

    def _ask_for_folder(self) -> None:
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

    def _export_fixed(self) -> None:
        assert self.frame is not None
        kinds = [_FIX_KINDS[self.frame.fix_suffix]]
        self.exporting.emit(Export("fixed model", kinds, exports.write_fixed))

    def _copy_block_list(self) -> None:
        copy = partial(self.copied.emit, "The block list")
        self.runner.start(exports.block_list(self.session.state), copy)

    def _layer_at(self, place: int | None) -> ScannedLayer | None:
        layers = self.frame.scan.layers if self.frame and self.frame.scan else []
        return layers[place] if place is not None and place < len(layers) else None

    def _open_layer(self, place: int) -> None:
        if layer := self._layer_at(place):
            job = exports.open_layer(self.session.state, layer.name)
            self.runner.start(job, self.session.set)

    def _probe(self, place: int | None) -> None:
        layer = self._layer_at(place)
        self.chart.point_at(place if layer else None)
        rooms = layer.report.headroom.items() if layer else ()
        listed = ", ".join(f"{stage} {number(room, 3)}" for stage, room in rooms)
        self.probed.emit(
            f"{layer.name}    headroom: {listed}    Click to open it." if layer else ""
        )
