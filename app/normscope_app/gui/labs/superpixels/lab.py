"""The superpixel lab."""

from functools import partial
from pathlib import Path
from typing import cast

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QBoxLayout, QCheckBox, QWidget

from normscope import Superpixels
from normscope.formats.numerals import number
from normscope.formats.prose import sentence
from normscope.loading.scripts import superpixel_script
from normscope.loading.sources import Source
from normscope.normalization.layouts import Layout
from normscope.superpixels.images.cuts import VoxelIndex
from normscope.superpixels.methods.schedule import rounds_of
from normscope_app.gui.controls.editors import NumberEditor
from normscope_app.gui.dialogs import ask_for_folder
from normscope_app.gui.folds import Fold, mark_changed
from normscope_app.gui.labs.lab import Export, LabMenus, MenuItem
from normscope_app.gui.labs.picture_lab import PictureLab
from normscope_app.gui.labs.superpixels.brush import Brush
from normscope_app.gui.labs.superpixels.contact_sheet import ContactSheet
from normscope_app.gui.labs.superpixels.data_set_page import DataSetPage
from normscope_app.gui.labs.superpixels.drawing_controls import DrawingControls
from normscope_app.gui.labs.superpixels.formula import superpixel_formula
from normscope_app.gui.labs.superpixels.image_controls import ImageControls
from normscope_app.gui.labs.superpixels.labelling import Labelling
from normscope_app.gui.labs.superpixels.learner import GuideLearner
from normscope_app.gui.labs.superpixels.scores import Inspector, ScoreCard, headline
from normscope_app.gui.labs.superpixels.slices import Slices
from normscope_app.gui.labs.superpixels.timeline import Timeline
from normscope_app.gui.labs.superpixels.tools import TOOLS
from normscope_app.gui.rearranging import on_screen_only
from normscope_app.gui.runner import JobRunner
from normscope_app.gui.session import Session
from normscope_app.gui.theme import Theme
from normscope_app.gui.views.details import details_button
from normscope_app.gui.widgets import Line, Switch, column, highlightable, holding, named, row
from normscope_app.jobs.exporting import write_script
from normscope_app.jobs.job import Job
from normscope_app.jobs.opening import open_images
from normscope_app.jobs.scratch import is_pasted
from normscope_app.jobs.superpixels import analyses, class_files, data_sets, learning
from normscope_app.jobs.superpixels.figures import lesson_figures
from normscope_app.jobs.superpixels.frames import SuperpixelFrame, make_frames
from normscope_app.jobs.superpixels.pictures import selected_label
from normscope_app.state.command_lines import superpixel_command
from normscope_app.state.labelling import tool_of
from normscope_app.state.labs import lab_using
from normscope_app.state.state import State

_MOST_READ_OUT = 12
_PICTURES = {"borders": "Borders", "fill": "Filled", "both": "Both", "edges": "Edges"}
_PAGES = {"sheet": "Contact sheet", "data_set": "Data set"}
_KINDS_WITH_PLACE = ["TIFF or GeoTIFF (*.tif)", "NIfTI (*.nii.gz)"]
_LABEL_KINDS = [
    "NumPy (*.npy)",
    "16-bit PNG (*.png)",
    "CSV (*.csv)",
    *_KINDS_WITH_PLACE,
    "GeoJSON (*.geojson)",
]
_CLASS_KINDS = ["PNG (*.png)", "NumPy (*.npy)", "CSV (*.csv)", *_KINDS_WITH_PLACE]
_HAND_LABELS = Export("hand labels", [], class_files.write_hand_labels)
_LINES_FOR_WORDS = 80
"""A window that is fewer lines of text wide shows the tools by their icons alone."""


class SuperpixelLab(PictureLab):
    """The lab with the borders and fills, the scores, the contact sheet and the data set."""

    settings_class = Superpixels
    panel_names = "borders_view", "fill_view"
    needs_photograph = True
    details_field = "tables"

    def __init__(self, session: Session, runner: JobRunner, theme: Theme) -> None:
        super().__init__(session, runner, theme)
        self.frame: SuperpixelFrame | None = None
        self._pointed: VoxelIndex | None = None
        self._brush = Brush(session, runner)
        self._learner = GuideLearner(session, runner)
        self._learner.told.connect(self.told)
        self._learner.offered.connect(self.offered)
        self._page_name = ""
        self._warned: object = None
        self._build_sidebar()
        self._build_page()
        self.panels.hovered.connect(lambda place: self._probe(place and place[::-1]))
        self.panels.clicked.connect(lambda place: self._click(place and place[::-1]))
        for panel in self.panels.panels:
            panel.dragged.connect(lambda places, ends: self._drag([p[::-1] for p in places], ends))
        self.slices.hovered.connect(self._probe)
        self.slices.clicked.connect(self._click)
        self.slices.dragged.connect(self._drag)
        self.slices.resized.connect(self.outdated)
        session.changed.connect(self._return_to_data_set)

    @property
    def _shows_volume(self) -> bool:
        return self.frame is not None and self.frame.photo.is_volume

    @property
    def _is_guided(self) -> bool:
        return self.frame is not None and self.frame.photo.guidance is not None

    def _build_sidebar(self) -> None:
        session = self.session
        form = self.form("superpixels", "side", "alpha", "texture")
        self._truth = self.slot("truth")
        self._guide = self.slot("guide")
        self.controls["guide"] = highlightable(self._guide)
        of_reading = form.editors["channels"], form.editors["value_range"]
        self._image = ImageControls(session, self.slot("mask"), *of_reading)
        self._image.form.refused.connect(self.refused)
        self._labelling = Labelling(
            session, self.runner, self.theme, self._learner.button("learn_by_hand", True)
        )
        self._labelling.exporting.connect(partial(self.exporting.emit, _HAND_LABELS))
        self._labelling.tuning.connect(self._tune_by_hand)
        self._labelling.refused.connect(self.refused)
        self._labelling.told.connect(self.told)
        self._labelling.folder.changed.connect(self.changed)
        self._drawing = DrawingControls(session)
        self._drawing.form.refused.connect(self.refused)
        tip = "Score the superpixels on the labels that you have painted."
        self._by_hand = named(QCheckBox("Use my labels"), "scores_by_hand", "Use my labels", tip)
        self._by_hand.clicked.connect(lambda is_on: session.change(scores_by_hand=is_on))
        folds = (
            Fold("More priors", "more", form.more),
            Fold("A preset", "recipe", self.presets),
            self._image.fold,
            Fold("Truth and guide", "of_truth", self._truth, self._by_hand, self.controls["guide"]),
            self._drawing.fold,
        )
        parts = form, self._image, self._labelling, column(*folds, spacing=0)
        self.sidebar = holding(column(*parts, None))
        self.formula.diagram.hide()
        self.inspector = Inspector()
        cast(QBoxLayout, self.footer.layout()).insertWidget(0, self.inspector)

    def _build_page(self) -> None:
        session = self.session
        runner = self.runner
        theme = self.theme
        self.timeline = on_screen_only(Timeline(session, theme))
        self.scores = ScoreCard()
        self.controls["round"] = self.timeline
        self.sheet = ContactSheet(session, runner, theme)
        self.cards |= {"Scores": self.scores, "Selected superpixel": self.inspector}
        self.cards["Contact sheet"] = self.sheet
        self.slices = Slices(session, theme)
        self.slices.hide()
        self.data_set = DataSetPage(session, runner, theme, self._learner.button("learn", False))
        self.data_set.changed.connect(self.changed)
        self.data_set.told.connect(self.told)
        self.data_set.picked.connect(lambda: self._turn_to(self.session.state.view.picture))
        self._result = holding(column((self.panels, 1), (self.slices, 1), self.timeline))
        self.figure = holding(column(self._result, self.sheet, self.data_set))
        top = self._top_line(), self._tool_line()
        self.page = holding(column(*top, (self.figure, 1), self.scores, spacing=4))
        self._labelling.take_digits_on(self.page)

    def _top_line(self) -> QBoxLayout:
        self._headline = named(Line("verdict"), "superpixel_verdict", "Verdict")
        self.pages = Switch("pages", _PICTURES | _PAGES, self._turn_to, "switch")
        self._open_details = details_button(self.session, self.details_field, True, "Details")
        self._close_details = details_button(self.session, self.details_field, False, "Details")
        details = self._open_details, self._close_details
        pages = on_screen_only(holding(row(self.pages, *details)))
        return row((self._headline, 1), pages)

    def _tool_line(self) -> QWidget:
        """Return the line with the tools. A picture that stands alone has its title there."""
        self._caption = named(Line("muted"), "reading", "What is shown, and how it is read")
        self._caption.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        for panel in self.panels.panels:
            panel.titled.connect(self._write_caption)
        parts = self._labelling.tools, (self._labelling.folder, 5), (self._caption, 2)
        return on_screen_only(holding(row(*parts, spacing=12)))

    def _write_caption(self) -> None:
        if self.frame:
            shown = zip(self.panels.panels, self.frame.pictures, strict=False)
            titles = [panel.title.text() for panel, picture in shown if picture]
            is_alone = len(titles) == 1
            for panel in self.panels.panels:
                panel.top.setHidden(is_alone)
            reading = self.frame.photo.reading
            self._caption.setText(f"{titles[0]} · {reading}" if is_alone else reading)

    def _turn_to(self, name: str) -> None:
        """Show the result in one of its forms, or one of the other pages."""
        self._page_name = name if name in _PAGES else ""
        if name in _PICTURES:
            self.session.look(picture=name)
        self._show_page()
        self.analyse()

    def _show_page(self) -> None:
        state = self.session.state
        buttons = self.pages.buttons
        if self._page_name == "data_set" and state.data_set is None:
            self._page_name = ""
        self._result.setVisible(not self._page_name)
        self.sheet.setVisible(self._page_name == "sheet")
        self.data_set.setVisible(self._page_name == "data_set")
        is_plain = self._shows_volume or (state.view.picture == "edges" and not self._is_guided)
        self.pages.display(self._page_name or ("borders" if is_plain else state.view.picture))
        buttons["edges"].setVisible(self._is_guided)
        buttons["data_set"].setVisible(state.data_set is not None)
        buttons["borders"].setText("Slices" if self._shows_volume else _PICTURES["borders"])
        for name in "fill", "both":
            buttons[name].setHidden(self._shows_volume)
        has_details = state.view.tables
        self._open_details.setHidden(has_details)
        self._close_details.setVisible(has_details)
        self.scores.setVisible(has_details or state.pinned is not None)
        for part in self._labelling.tools, self._caption:
            part.setVisible(not self._page_name)
        self.timeline.setVisible(has_details and state.settings.superpixels.method == "bass")

    def frames(self, state: State) -> Job:
        pixels = self.slices.panels[0].pixels if self._shows_volume else self.panels.pixels
        return make_frames(state, pixels)

    def sync(self) -> None:
        super().sync()
        state = self.session.state
        settings = self.session.state.settings.superpixels
        self.presets.display(settings, self.layout)
        self._truth.display(state.truth)
        self._guide.display(state.guide)
        self._image.sync()
        self._labelling.sync()
        self._drawing.sync(self._shows_volume)
        self._by_hand.setVisible(bool(state.strokes) or state.scores_by_hand)
        self._by_hand.setChecked(state.scores_by_hand)
        mark_changed(self._by_hand, state.scores_by_hand)
        for panel in self.panels.panels:
            panel.takes_drags = state.view.brush is not None
        self._result.setCursor(TOOLS[tool_of(state.view)].cursor)
        self.data_set.sync()
        self._show_page()
        ink = self.theme.colors.text
        self.formula.display(superpixel_formula(settings, ink, self._shows_volume, self._is_guided))

    def display(self, frame: SuperpixelFrame) -> None:
        is_same_photo = self.frame is not None and self.frame.photo is frame.photo
        was_volume = self._shows_volume
        was_guided = self._is_guided
        self.frame = frame
        shown = frame.shown
        if self._shows_volume:
            self.slices.display(frame.cuts, [each for each in frame.pictures if each])
        else:
            super().display(frame)
        if was_volume != self._shows_volume:
            self._switch_pictures()
        elif was_guided != self._is_guided:
            self.sync()
        self._brush.display(frame, (self.slices if self._shows_volume else self.panels).panels)
        self._probe(self._pointed if is_same_photo else None)
        if self.layout is None:
            self.layout = Layout.guess(frame.photo.srgb.shape, from_image_file=True)
            self.sync()
        self.ran.emit(shown.ran)
        # Scores follow their picture at once, and the line would flicker without them.
        if frame.scores or shown.is_preview or not is_same_photo:
            self._headline.setText(headline(frame))
        if frame.state.view.tables or frame.state.pinned:
            self.scores.display(frame)
        self._image.display(frame.slices)
        self._write_caption()
        if (warned := (frame.state.unviewed, frame.warnings)) != self._warned:
            self._warned = warned
            self.told.emit(" ".join(map(sentence, frame.warnings)))
        if not shown.is_preview:
            self.timeline.display(rounds_of(shown.segments.settings), frame.state.view.round, shown)
            cast(NumberEditor, self.forms["superpixels"].editors["count"]).suggest(
                shown.segments.count
            )
            label = selected_label(frame.state.view, shown, frame.photo.shape)
            self.inspector.display(shown.segments, label)
        if frame.scores and frame.state == self.session.state:
            self.measured.emit(lesson_figures(frame))

    def analyse(self) -> None:
        if self._page_name == "sheet" and self.frame:
            self.sheet.refresh((self.frame.photo, self.frame.truth_version))
        if self._page_name == "data_set" and self.session.state.data_set:
            self.data_set.refresh()
        self._labelling.folder.prepare_next()

    def flip(self, flipped: bool) -> None:
        super().flip(flipped)
        self.slices.flip(flipped)

    def fit_height(self, is_short: bool) -> None:
        window = self.page.window()
        has_room = window.width() >= _LINES_FOR_WORDS * window.fontMetrics().height()
        self._labelling.tools.show_words(has_room)

    def zoom(self, factor: float) -> None:
        (self.slices if self._shows_volume else self.panels).zoom(factor)

    def begin(self) -> None:
        self._turn_to(self.session.state.view.picture)

    def reset(self) -> None:
        usual = Superpixels(method="merge" if self._shows_volume else "bass")
        self.session.adopt(superpixels=usual)

    def script(self, state: State) -> Job:
        return write_script(superpixel_script, state.spec)

    def command(self, state: State) -> str:
        return superpixel_command(state.spec)

    def menus(self) -> LabMenus:
        def has_set() -> bool:
            return self.session.state.data_set is not None

        step = self._labelling.folder.step
        return LabMenus(
            file=[
                MenuItem("Open a folder of images…", self._ask_for_folder),
                MenuItem("Load ground truth…", partial(self.browsing.emit, "truth")),
            ],
            exports=[
                Export("labels", _LABEL_KINDS, partial(analyses.write_labels, 0), "Ctrl+Shift+E"),
                Export("labels from 1", _LABEL_KINDS, partial(analyses.write_labels, 1)),
                _HAND_LABELS,
                Export("mask of classes", _CLASS_KINDS, class_files.write_classes),
                Export("guide", ["Guide (*.npz)"], learning.write_guide),
                Export("graph", ["NumPy (*.npz)"], analyses.write_graph),
                Export("scores of the data set", ["CSV (*.csv)"], data_sets.write_scores),
            ],
            edit=self._labelling.menu_items(self.page.isVisible),
            view=[
                MenuItem("Next image", partial(step, 1), "Alt+Right", has_set),
                MenuItem("Previous image", partial(step, -1), "Alt+Left", has_set),
            ],
        )

    def _ask_for_folder(self) -> None:
        def chosen(path: Path) -> None:
            self.runner.start(open_images(Source.at(path)), self.changed.emit)

        ask_for_folder(self.page.window(), "Open a folder of images", chosen)

    def _tune_by_hand(self) -> None:
        self.session.change(scores_by_hand=True)
        self._turn_to("data_set")
        self.data_set.start_tuning()

    def _return_to_data_set(self, before: State) -> None:
        """Show the data set's image again when the user comes back from a layer of a model."""
        state = self.session.state
        is_entered = before.lab != state.lab == lab_using("data_set")
        is_layer = self.runner.is_scratch(state.source.path) and not is_pasted(state.source.path)
        if is_entered and state.data_set and is_layer and before.source == state.source:
            self._labelling.folder.step(1)

    def _switch_pictures(self) -> None:
        """Show the slices for a volume, and the two pictures for an image."""
        is_volume = self._shows_volume
        self.slices.setVisible(is_volume)
        self.panels.setVisible(not is_volume)
        self.sync()
        self.outdated.emit()

    def _click(self, index: VoxelIndex | None) -> None:
        view = self.session.state.view
        if view.brush is not None:
            self._drag([index] if index else [], True)
        elif self._shows_volume:
            self.session.look(voxel=index or view.voxel)
        elif tool_of(view) == "inspect":
            self.session.look(selected=index and index[::-1])

    def _drag(self, indices: list[VoxelIndex], is_finished: bool) -> None:
        self._brush.pass_over(indices, is_finished)
        if indices and self.session.state.view.brush is None:
            self._click(indices[-1])

    def _probe(self, index: VoxelIndex | None) -> None:
        self._pointed = index
        self._brush.point_at(index)
        self.panels.point_at((index[1], index[0]) if index and len(index) == 2 else None)
        self.probed.emit(_readout(self.frame, index) if index and self.frame else "")


def _readout(frame: SuperpixelFrame, index: VoxelIndex) -> str:
    """Return a pixel's place, the values that the file has there, and its superpixel."""
    photo = frame.photo
    label = frame.shown.label_at(index)
    stored = photo.stored[index]
    values = " ".join(number(value, 7) for value in stored[:_MOST_READ_OUT])
    kind = "sRGB" if len(stored) == 3 and stored.dtype == np.uint8 else "RGB"
    kind = "value" if len(stored) == 1 else "bands" if photo.is_bands else kind
    place = f"x {index[1]}, y {index[0]}"
    region = f"superpixel {label}"
    if photo.is_volume:
        place = f"voxel {', '.join(map(str, index))}"
        region = f"supervoxel {label}"
    reading = f"{kind} {values} {frame.unit}".strip()
    return "    ".join([place, reading, "masked" if label < 0 else region])
