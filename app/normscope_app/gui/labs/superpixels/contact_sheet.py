"""The page that shows the image under a grid of two priors."""

from normscope import Superpixels
from normscope.diagnosis.wording import value_text
from normscope.settings import settings_of
from normscope_app.gui.images import as_qimage
from normscope_app.gui.runner import JobRunner
from normscope_app.gui.session import Session
from normscope_app.gui.theme import Theme
from normscope_app.gui.views.grids import Cell, Grid
from normscope_app.gui.widgets import Card, Choice, column, label, named, row
from normscope_app.jobs.job import Channel
from normscope_app.jobs.superpixels import analyses

_PRIORS = {
    "side": ((12.0, 20.0, 32.0), (10.0, 15.0, 22.0, 32.0)),
    "color_std": ((0.012, 0.022, 0.04), (0.012, 0.018, 0.03, 0.05)),
    "beta": ((0.5, 5.0, 15.0), (0.5, 3.0, 10.0, 20.0)),
    "alpha": ((0.01, 1.0, 100.0), (0.01, 0.5, 5.0, 100.0)),
}
"""For each prior, its values down the sheet and across it."""


class ContactSheet(Card):
    """Fills in while it is on show. Clicking a cell adopts its settings."""

    def __init__(self, session: Session, runner: JobRunner, theme: Theme) -> None:
        super().__init__()
        self._session = session
        self._runner = runner
        self._settings: dict[tuple[int, int], Superpixels] = {}
        self._finished: object = None
        titles = {name: settings_of(Superpixels)[name].label for name in _PRIORS}
        self._down, self._across = (
            named(Choice(titles, self._choose), f"sheet_{side}", f"Prior {side}")
            for side in ("down", "across")
        )
        self._down.display("beta")
        self._across.display("color_std")
        self.grid = named(Grid(theme), "contact_sheet", "Contact sheet")
        self.grid.picked.connect(self._adopt)
        hint = label("Each cell shows its count. Click one to adopt it.", "muted")
        top = row(
            label("Down", "muted"), self._down, label("Across", "muted"), self._across, None, hint
        )
        self.setLayout(column(top, (self.grid, 1), margin=7))

    def refresh(self) -> None:
        """Start afresh, unless the sheet on show is complete and still holds."""
        state = self._session.state
        grid = [
            (choice.value, _PRIORS[choice.value][i])
            for i, choice in enumerate((self._down, self._across))
        ]
        others = state.tuned(
            "superpixels", **{name: values[0] for name, values in grid}
        ).settings.superpixels
        key = state.source, state.view.zoom, others, grid
        if key == self._finished:
            return
        self._finished, self._settings = None, {}
        self.grid.start(*(list(map(value_text, values)) for _, values in grid))
        size = (self.grid.box(0, 0).size() * self.devicePixelRatioF()).toSize()

        def fill(cell: analyses.Thumbnail) -> None:
            self._settings[cell.row, cell.column] = cell.settings
            self.grid.fill(
                cell.row, cell.column, Cell(as_qimage(cell.rgba), f"{cell.superpixels:,}")
            )
            is_complete = len(self._settings) == len(self.grid.rows) * len(self.grid.columns)
            self._finished = key if is_complete else None

        pixels = max(size.height(), 16), max(size.width(), 16)
        self._runner.start(analyses.make_thumbnails(state, grid, pixels), fill)

    def _choose(self, _: str) -> None:
        self._down.differ_from(self._across)
        self._runner.cancel(Channel.GRID)
        self.refresh()

    def _adopt(self, *place: int) -> None:
        self._session.adopt(superpixels=self._settings[place[0], place[1]])
