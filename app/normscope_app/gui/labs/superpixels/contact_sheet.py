"""The page that shows the image under a grid of two priors."""

from PySide6.QtCore import Qt

from normscope import Superpixels
from normscope.normalization.setting_words import value_text
from normscope.settings import settings_of
from normscope_app.gui.images import as_qimage
from normscope_app.gui.runner import JobRunner
from normscope_app.gui.session import Session
from normscope_app.gui.theme import Theme
from normscope_app.gui.views.grids import CellGrid, GridCell
from normscope_app.gui.widgets import Card, Choice, Line, column, label, named, row
from normscope_app.jobs.job import Channel
from normscope_app.jobs.superpixels import analyses

_USUAL = Superpixels()
_SIDES = (10.0, 15.0, 28.0), (10.0, 15.0, 22.0, 32.0)
PriorValues = tuple[float, ...]
PriorRanges = dict[str, tuple[PriorValues, PriorValues]]
_PRIORS: dict[str, PriorRanges] = {
    "bass": {
        "beta": ((0.5, 8.0, 22.0), (0.5, 3.0, 10.0, 22.0)),
        "color_std": ((0.018, 0.019, 0.04), (0.012, 0.018, 0.019, 0.04)),
        "alpha": ((0.01, 0.5, 100.0), (0.01, 0.5, 5.0, 100.0)),
        "side": _SIDES,
    },
    "merge": {
        "smoothness": ((25.0, _USUAL.smoothness, 200.0), (20.0, 40.0, _USUAL.smoothness, 200.0)),
        "compactness": ((_USUAL.compactness, 0.1, 1.0), (0.002, _USUAL.compactness, 0.1, 1.0)),
        "texture": ((0.0, _USUAL.texture, 20.0), (0.0, 4.0, _USUAL.texture, 20.0)),
        "side": _SIDES,
    },
}
"""For each prior, its values down the sheet and across it, with the presets' values among them."""
_COUNTS = (100, 400, 1600), (100, 300, 900, 2700)
"""These take the place of the sides while a count is set."""
_CAPTIONS = {
    "boundary_recall": "recall",
    "undersegmentation_error": "leak",
    "explained_variation": "explained",
    "contour_density": "density",
}


class ContactSheet(Card):
    """Thumbnails of the image over two priors. Clicking one adopts its settings."""

    def __init__(self, session: Session, runner: JobRunner, theme: Theme) -> None:
        super().__init__()
        self._session = session
        self._runner = runner
        self._settings: dict[tuple[int, int], Superpixels] = {}
        self._finished: object = None
        self._data: object = None
        self._priors: PriorRanges = {}
        self._values: dict[str, PriorValues] = {}
        self._down, self._across = (
            named(Choice({}, self._choose), f"sheet_{side}", f"Prior {side}")
            for side in ("down", "across")
        )
        self.grid = named(CellGrid(theme), "contact_sheet", "Contact sheet")
        self.grid.picked.connect(self._adopt)
        hint = Line("muted", "The framed cell has your settings. Click another to adopt it.")
        hint.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        for choice in self._down, self._across:
            choice.setSizeAdjustPolicy(Choice.SizeAdjustPolicy.AdjustToContents)
        priors = label("Down", "muted"), self._down, label("Across", "muted"), self._across
        self.setLayout(column(row(*priors, (hint, 1)), (self.grid, 1), margin=7))

    def refresh(self, data: object) -> None:
        """Start afresh, unless the sheet on show is complete and still holds for these arrays."""
        state = self._session.state
        self._data = data
        current = state.settings.superpixels
        self._offer(_priors_of(current))
        grid = [
            (name, self._with_current(name, self._priors[name][side], current))
            for side, name in enumerate((self._down.value, self._across.value))
        ]
        row, column = (values.index(getattr(current, name)) for name, values in grid)
        self.grid.current = row, column
        self.grid.update()
        first_cell = state.tuned("superpixels", **{name: values[0] for name, values in grid})
        key = data, state.view.zoom, first_cell.settings.superpixels, grid
        if key == self._finished:
            return
        self._values = dict(grid)
        self._finished = None
        self._settings = {}
        self.grid.start(*(list(map(value_text, values)) for _, values in grid))
        size = (self.grid.box(0, 0).size() * self.devicePixelRatioF()).toSize()

        def fill(cell: analyses.Thumbnail) -> None:
            self._settings[cell.row, cell.column] = cell.settings
            shown = GridCell(as_qimage(cell.rgba), _caption(cell.scores))
            self.grid.fill(cell.row, cell.column, shown)
            is_complete = len(self._settings) == len(self.grid.rows) * len(self.grid.columns)
            self._finished = key if is_complete else None

        pixels = max(size.height(), 16), max(size.width(), 16)
        self._runner.start(analyses.make_thumbnails(state, grid, pixels), fill)

    def _with_current(self, name: str, usual: PriorValues, current: Superpixels) -> PriorValues:
        """Return values of a prior that include the current one, in place of the nearest."""
        value = getattr(current, name)
        shown = self._values.get(name, ())
        if value in shown and len(shown) == len(usual):
            return shown
        nearest = min(usual, key=lambda each: abs(each - value))
        return tuple(value if each == nearest else each for each in usual)

    def _offer(self, priors: PriorRanges) -> None:
        if priors != self._priors:
            self._priors = priors
            titles = {name: settings_of(Superpixels)[name].label for name in priors}
            for place, choice in enumerate((self._down, self._across)):
                choice.offer(titles)
                choice.setCurrentIndex(place)

    def _choose(self, _: str) -> None:
        self._down.differ_from(self._across)
        self._runner.cancel(Channel.GRID)
        self.refresh(self._data)

    def _adopt(self, *place: int) -> None:
        self._session.adopt(superpixels=self._settings[place[0], place[1]])


def _priors_of(settings: Superpixels) -> PriorRanges:
    priors = _PRIORS[settings.method]
    if settings.count is None:
        return priors
    return {name: values for name, values in priors.items() if name != "side"} | {"count": _COUNTS}


def _caption(scores: dict[str, float]) -> str:
    parts = [f"{word} {scores[name]:.3f}" for name, word in _CAPTIONS.items() if name in scores]
    lines = (", ".join(parts[start : start + 2]) for start in range(0, len(parts), 2))
    return "\n".join([f"{scores['K']:,}", *lines])
