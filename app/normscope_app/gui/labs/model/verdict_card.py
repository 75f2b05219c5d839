"""The card above the chart: what the scan has found, or why it has not."""

from collections.abc import Callable

from PySide6.QtCore import Signal

from normscope.diagnosis.wording import sentence
from normscope.formats.numerals import plural
from normscope.models.results import fix_words, summary
from normscope_app.gui.widgets import Card, button, column, label, named, restyle, row
from normscope_app.jobs.model.frames import ModelFrame


class VerdictCard(Card):
    """A card with the scan's verdict, and one button for whatever comes next."""

    allowed = Signal()
    cancelled = Signal()
    resumed = Signal()
    effects_wanted = Signal()

    def __init__(self) -> None:
        super().__init__()
        self._made_up = named(label(summary.MADE_UP, "warning"), "made_up", "Warning")
        self._headline = named(label(role="title", wrap=True), "scan_verdict", "Verdict")
        self._detail = named(label(role="muted", wrap=True), "scan_detail", "The verdict in detail")
        self._action: Callable[[], object] = self.resumed.emit
        self._button = button("", "scan_action", lambda: self._action())
        lines = column(self._made_up, self._headline, self._detail, spacing=1)
        self.setLayout(row((lines, 1), self._button, margin=7))

    def display(self, frame: ModelFrame, is_stopped: bool) -> None:
        headline, tone = _headline(frame, is_stopped)
        self._headline.setText(headline)
        self._detail.setText(_detail(frame, is_stopped))
        self._detail.setVisible(bool(self._detail.text()))
        self._made_up.setVisible(bool(frame.scan and frame.scan.is_made_up))
        restyle(self, "tone", tone)
        if frame.question:
            self._offer("Allow", self.allowed.emit)
        elif frame.is_last:
            self._offer("Weigh every layer" if frame.can_measure else "", self.effects_wanted.emit)
        elif is_stopped:
            self._offer("Go on" if frame.scan else "Try again", self.resumed.emit)
        else:
            self._offer("Cancel", self.cancelled.emit)

    def _offer(self, text: str, action: Callable[[], object]) -> None:
        self._action = action
        self._button.setText(text)
        self._button.setAccessibleName(text)
        self._button.setVisible(bool(text))


def _headline(frame: ModelFrame, is_stopped: bool) -> tuple[str, str]:
    """Return the verdict and its tone.

    Only a scan that checked everything on real inputs is green.
    """
    if not (scan := frame.scan):
        waiting = "The model has not been scanned." if is_stopped else "Running the model…"
        return frame.question or waiting, "info"
    if len(scan.layers) < frame.layers and frame.work == "Diagnosing":
        done = f"{len(scan.layers):,} of {frame.layers:,} layers"
        return f"Stopped after {done}." if is_stopped else f"Diagnosing: {done}…", "info"
    if not (scan.verdicts or frame.is_last):
        return "Stopped before the verdict." if is_stopped else f"{frame.work}…", "info"
    sentences = [summary.about_verdict(scan, target) for target in scan.verdicts]
    text = "\n".join(sentences) or sentence(summary.about_layers(scan))
    if scan.fails:
        all_outputs_hold = scan.verdicts and not any(each.fails for each in scan.verdicts.values())
        return text, "doubt" if all_outputs_hold else "bad"
    return text, "good" if scan.is_complete and frame.is_last else "info"


def _detail(frame: ModelFrame, is_stopped: bool) -> str:
    if frame.question:
        return "A session or a lesson never imports or downloads anything by itself."
    if not (scan := frame.scan) or not (scan.verdicts or frame.is_last):
        return ""
    if not scan.verdicts:
        return summary.only_layers(scan)
    if not scan.fix:
        return "Stopped before the fix." if is_stopped else f"{frame.work}…"
    unchecked = summary.unchecked_parts(scan)
    more = [f"{plural(len(unchecked) - 1, 'more part')} went unchecked."] if unchecked[1:] else []
    verdicts = scan.verdicts.values()
    worst = next((summary.about_the_worst(scan, each) for each in verdicts if each.fails), [])
    fix = fix_words.about_fix(scan) if scan.fails else []
    return " ".join([*worst, *fix, *summary.caveats(scan), *unchecked[:1], *more])
