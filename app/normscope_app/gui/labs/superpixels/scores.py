"""The scores of all superpixels, and the statistics of one."""

import math

from PySide6.QtWidgets import QGridLayout

from normscope.formats.numerals import number, plural
from normscope.superpixels.methods.segments import Segments
from normscope.superpixels.scoring.scores import OF_TRUTH
from normscope_app.gui.widgets import Card, Line, column, named
from normscope_app.jobs.superpixels.frames import SuperpixelFrame

_SCORES = {
    "count": ("Superpixels", "How many there are."),
    "explained_variation": ("Explained variation", "The share of colour variance that means keep."),
    "compactness": ("Compactness", "1 would be discs; squares give 0.785."),
    "contour_density": ("Contour density", "The share of pixels on a border. Lower is smoother."),
    "boundary_recall": ("Boundary recall", "The share of true borders within 2 pixels of ours."),
    "boundary_f_measure": ("F-measure", "The harmonic mean of boundary recall and precision."),
    "undersegmentation_error": ("Undersegmentation", "The share of pixels that leak."),
    "asa": ("Best accuracy", "ASA: the best that labelling whole superpixels could reach."),
}


class ScoreCard(Card):
    """A card of quality scores. The scores that need ground truth appear once there is some."""

    def __init__(self) -> None:
        super().__init__()
        grid = QGridLayout(self)
        grid.setVerticalSpacing(2)
        self.values: dict[str, Line] = {}
        self._headings: dict[str, Line] = {}
        for place, (name, (title, tip)) in enumerate(_SCORES.items()):
            self._headings[name] = heading = Line("muted", title)
            self.values[name] = named(Line("title"), f"score_{name}", title, tip)
            grid.addWidget(named(heading, "", "", tip), 2 * (place // 4), place % 4)
            grid.addWidget(self.values[name], 2 * (place // 4) + 1, place % 4)

    def display(self, frame: SuperpixelFrame) -> None:
        """Show the scores. Those of a pinned result stand before them, with an arrow between."""
        current = _texts(frame.scores)
        if not frame.shown.is_preview:
            current["count"] = f"{frame.shown.segments.count:,}"
        shown = [_texts(frame.pinned_scores), current] if frame.state.pinned else [current]
        title = _SCORES["count"][0]
        self._headings["count"].setText(f"{title}, pinned → now" if frame.state.pinned else title)
        for name, line in self.values.items():
            for each in line, self._headings[name]:
                each.setVisible(name not in OF_TRUTH or bool(frame.truth_version))
            line.setText(" → ".join(each.get(name, "…") for each in shown))
            line.setEnabled(name in current)


def headline(frame: SuperpixelFrame) -> str:
    """Return how many superpixels there are, and how well they fit."""
    noun = "supervoxel" if frame.photo.is_volume else "superpixel"
    noun = f"guided {noun}" if frame.photo.guidance else noun
    if frame.shown.is_preview:
        return f"This is a preview, and the exact {noun}s follow."
    count = plural(frame.shown.segments.count, noun)
    scores = frame.scores or {}
    if not math.isnan(recall := scores.get("boundary_recall", math.nan)):
        whose = "your" if frame.state.scores_by_hand else "the true"
        return f"{count} find {recall:.1%} of {whose} borders."
    if not math.isnan(explained := scores.get("explained_variation", math.nan)):
        return f"{count} keep {explained:.1%} of the variation."
    return count


def _texts(scores: dict[str, float] | None) -> dict[str, str]:
    texts = {name: f"{value:.4f}" for name, value in (scores or {}).items()}
    return texts | ({"count": f"{scores['K']:,}"} if scores else {})


class Inspector(Card):
    """A card with the statistics of the superpixel that was clicked."""

    def __init__(self) -> None:
        super().__init__()
        self.lines = [Line("title"), Line(), Line(), Line()]
        self.setLayout(column(*self.lines, margin=7, spacing=0))
        named(self, "inspector", "The selected superpixel")
        self.hide()

    def display(self, segments: Segments, label: int | None) -> None:
        self.setVisible(label is not None)
        texts = [""] * len(self.lines)
        if label is not None:
            statistics = segments.statistics
            (xx, xy), (_, yy) = statistics.covariance[label, :2, :2]
            light, a, b = 100 * statistics.color_mean[label]
            mean = statistics.position_mean[label]
            is_volume = segments.labels.ndim == 3
            texts = [
                f"Superpixel {label}: {statistics.count[label]:,} pixels",
                f"Colour  L {light:.1f}  a {a:.1f}  b {b:.1f}",
                f"Centre  x {mean[0]:.1f}  y {mean[1]:.1f}",
                f"Covariance  xx {number(xx, 3)}  xy {number(xy, 2)}  yy {number(yy, 3)}",
            ]
            if is_volume:
                deviations = statistics.covariance[label].diagonal()[::-1].clip(0) ** 0.5
                texts[0] = f"Supervoxel {label}: {statistics.count[label]:,} voxels"
                texts[2] = "Centre  {:.1f}, {:.1f}, {:.1f}".format(*mean[::-1])
                texts[3] = "Deviations  {:.1f}, {:.1f}, {:.1f} voxels".format(*deviations)
        for line, text in zip(self.lines, texts, strict=True):
            line.setText(text)
