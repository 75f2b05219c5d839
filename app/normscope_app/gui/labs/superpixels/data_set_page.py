"""The page with the scores of a whole folder, and the tuner."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QWidget

from normscope.loading.sources import Source
from normscope.superpixels.scoring.scores import OF_TRUTH, TITLES
from normscope.superpixels.scoring.tuning import GOALS
from normscope_app.gui.dialogs import ask_for_folder
from normscope_app.gui.runner import JobRunner
from normscope_app.gui.session import Session
from normscope_app.gui.theme import Theme
from normscope_app.gui.views.table import SortableTable, TableCell
from normscope_app.gui.widgets import Card, Choice, Line, button, column, label, named, row
from normscope_app.jobs.data_sets import open_truth_folder
from normscope_app.jobs.job import Channel
from normscope_app.jobs.superpixels import data_sets, folder_steps

_SHOWN = "K", *OF_TRUTH, "explained_variation", "contour_density"
_CAUTION = (
    "Only pixels with a class count, so a border lies where two classes touch. Labels flatter the "
    "priors that they were painted with, unless you mended their edges with finer superpixels."
)


class DataSetPage(Card):
    """The scores of a folder, and the tuner.

    `changed` carries the `Change` that shows another image.
    """

    changed = Signal(object)
    picked = Signal()
    told = Signal(str)

    def __init__(self, session: Session, runner: JobRunner, theme: Theme, learn: QWidget) -> None:
        super().__init__()
        self._session = session
        self._runner = runner
        self._theme = theme
        self._found: data_sets.SetTuning | None = None
        self._subject: object = None
        self._begun_with = session.state.settings.superpixels
        self._is_tuning = False
        self._about = Line("title")
        self._means = named(label(wrap=True), "set_means", "Means of the data set")
        self._caution = label(_CAUTION, "muted", wrap=True)
        truths = button("Ground truth…", "truth_folder", self._ask_for_truths, "Choose its folder.")
        headings = ["Image", *(TITLES[name] for name in _SHOWN), ""]
        self.table = named(SortableTable(headings), "images", "Images")
        self.table.sortByColumn(1 + _SHOWN.index("boundary_recall"), Qt.SortOrder.AscendingOrder)
        self.table.picked.connect(self._show_image)
        goals = Choice({}, lambda _: self._forget_tuning())
        goals.setSizeAdjustPolicy(Choice.SizeAdjustPolicy.AdjustToContents)
        self._goal = named(goals, "goal", "The score to tune for")
        tip = "Search the priors on half of the images, at this count and contour density."
        self._tune = button("Tune", "tune", self._toggle_tuning, tip)
        self._adopt = button(
            "Adopt", "adopt", self._adopt_tuned, "Take the tuned priors and count."
        )
        self._verdict = named(label(wrap=True), "tuned", "What tuning found")
        tuning = self._tune, label("for", "muted"), self._goal
        tuner = row(learn, *tuning, (self._verdict, 1), self._adopt)
        top = row((self._about, 1), truths)
        self.setLayout(column(top, self._caution, self._means, (self.table, 1), tuner, margin=7))
        runner.progressed.connect(self._notice_stop)

    def sync(self) -> None:
        state = self._session.state.within_data_set
        found = self._found
        settings = state.settings.superpixels
        reading = state.selection, state.mask, state.guide, settings.channels, settings.value_range
        subject = state.data_set, reading, state.scores_by_hand and state.strokes
        if subject != self._subject:
            self._subject = subject
            self._forget_tuning()
        elif found and settings not in (self._begun_with, found.tuning.settings):
            self._show_tuning(None)
        if (folders := state.data_set) is None:
            return
        truths = f"ground truth in {folders.truths}" if folders.truths else "no ground truth"
        truths = "your labels as ground truth" if state.scores_by_hand else truths
        self._about.setText(f"{folders.images}, with {truths}")
        self._caution.setVisible(state.scores_by_hand)
        has_truths = folders.truths or state.scores_by_hand
        self._goal.offer({g: TITLES[g] for g in GOALS if has_truths or g not in OF_TRUTH})

    def start_tuning(self) -> None:
        if not self._is_tuning:
            self._toggle_tuning()

    def refresh(self) -> None:
        self._runner.start(data_sets.score_data_set(self._session.state), self._display)

    def _display(self, found: data_sets.SetScores) -> None:
        if self._found and self._found.version != found.version:
            self._show_tuning(None)
        evaluation = found.evaluation
        faint = self._theme.colors.marker
        rows: dict[str, Sequence[TableCell]] = {}
        for each in evaluation.rows:
            cells = (TableCell(_text(each, name), each.get(name, 0)) for name in _SHOWN)
            rows[each["image"]] = TableCell(each["image"], each["image"]), *cells, TableCell("", "")
        for name, why in evaluation.failures.items():
            blanks = [TableCell("", 2)] * len(_SHOWN)
            rows[name] = TableCell(name, name), *blanks, TableCell(why, why, faint)
        self.table.display(rows)
        means = evaluation.curves[0] if evaluation.rows else {}
        listed = ", ".join(_mean_text(means, name) for name in _SHOWN if name in means)
        total = len({*(each.name for each in found.data_set.examples), *evaluation.failures})
        done = len(evaluation.rows)
        self._means.setText(f"Means of {done:,} of {total:,} images: {listed or '…'}")

    def _show_image(self, name: str) -> None:
        def deliver(change: object) -> None:
            self.changed.emit(change)
            self.picked.emit()

        self._runner.start(folder_steps.show_example(name), deliver)

    def _ask_for_truths(self) -> None:
        def chosen(path: Path) -> None:
            self._runner.start(open_truth_folder(Source.at(path)), self.changed.emit)

        ask_for_folder(self.window(), "Open the folder of ground truth", chosen)

    def _toggle_tuning(self) -> None:
        starts = not self._is_tuning
        self._runner.cancel(Channel.SEARCH)
        self._show_tuning(None, starts)
        if starts:
            self._begun_with = self._session.state.within_data_set.settings.superpixels
            job = data_sets.tune_priors(self._session.state, self._goal.value)
            self._runner.start(job, self._show_tuning)

    def _forget_tuning(self) -> None:
        self._runner.cancel(Channel.SEARCH)
        self._show_tuning(None)

    def _notice_stop(self) -> None:
        if self._is_tuning and self._runner.is_idle:
            self._show_tuning(None)

    def _show_tuning(self, found: data_sets.SetTuning | None, is_tuning: bool = False) -> None:
        self._found = found
        self._is_tuning = is_tuning
        tuning = found.tuning if found else None
        self._tune.setText("Cancel" if is_tuning else "Tune")
        self._verdict.setText(tuning.verdict if tuning else "")
        self._adopt.setVisible(tuning is not None and tuning.settings != tuning.start)

    def _adopt_tuned(self) -> None:
        if self._found:
            own = self._session.state.settings.superpixels
            tuned = self._found.tuning.settings
            tuned = replace(tuned, channels=own.channels, value_range=own.value_range)
            self._session.adopt(superpixels=tuned)
            if tuned.count != own.count:
                self.told.emit(
                    f"The count is now {tuned.count:,}, which is the one that the priors were "
                    "tuned for. Undo takes both back."
                )


def _mean_text(means: dict[str, float], name: str) -> str:
    """Return a score's name and mean, with its standard error if there are several images."""
    title = TITLES[name]
    error = means[f"{name}_se"]
    text = f"{title.lower() if title[1].islower() else title} {_text(means, name)}"
    return text if name == "K" or math.isnan(error) else f"{text} ± {error:.4f}"


def _text(scores: dict[str, float], name: str) -> str:
    if name in scores and math.isnan(scores[name]):
        return "no border"
    return format(scores[name], ",.0f" if name == "K" else ".4f") if name in scores else ""
