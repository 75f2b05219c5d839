"""The line above the verdicts: how far a scan has come, or why it has no verdict."""

from collections.abc import Callable

from PySide6.QtCore import Signal

from normscope.formats.numerals import plural
from normscope.formats.prose import sentence
from normscope.models.results import fix_words, summary
from normscope.models.results.findings import Findings
from normscope_app.gui.widgets import Card, button, column, label, named, restyle, row
from normscope_app.jobs.model.frames import ModelFrame


class VerdictCard(Card):
    """A card with the scan's state, and one button for whatever comes next.

    The card is hidden once the tiles say all that there is to say.

    Attributes:
        detail: All about the fix and what went unchecked, which the lab shows among its details.
    """

    allowed = Signal()
    cancelled = Signal()
    resumed = Signal()
    effects_wanted = Signal()

    def __init__(self) -> None:
        super().__init__()
        self._made_up = named(label(summary.MADE_UP, "warning"), "made_up", "Warning")
        self._headline = named(label(role="title", wrap=True), "scan_verdict", "Verdict")
        self._detail = named(label(role="muted", wrap=True), "scan_detail", "The verdict in detail")
        self.detail = named(label(role="muted", wrap=True), "scan_fix", "About the fix")
        self.weigh = button("Weigh every layer", "weigh", self.effects_wanted.emit)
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
        self.detail.setText(_about_fix(frame.scan) if frame.scan else "")
        self.weigh.setVisible(frame.is_last and frame.can_measure)
        self._headline.setVisible(bool(headline))
        self.setVisible(bool(headline or self._detail.text() or not self._made_up.isHidden()))
        if frame.question:
            self._offer("Allow", self.allowed.emit)
        elif frame.is_last:
            self._offer("", self.resumed.emit)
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
    """Return the state of the scan, or the verdict on its layers, and a tone.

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
    if scan.verdicts:
        return "", "info"
    tone = "bad" if scan.fails else "good" if scan.is_complete else "info"
    return sentence(summary.about_layers(scan)), tone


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
    return " ".join([*summary.caveats(scan), *unchecked[:1], *more])


def _about_fix(scan: Findings) -> str:
    verdicts = scan.verdicts.values()
    worst = next((summary.about_the_worst(scan, each) for each in verdicts if each.fails), [])
    return " ".join([*worst, *(fix_words.about_fix(scan) if scan.fails else ())])
