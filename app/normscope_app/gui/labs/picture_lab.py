"""What labs have in common that show the input as linked pictures, beside presets."""

from typing import Any

from normscope.normalization.layouts import Layout
from normscope.preset_table import Preset
from normscope_app.gui.controls.presets import PresetChooser
from normscope_app.gui.labs.lab import Lab
from normscope_app.gui.runner import JobRunner
from normscope_app.gui.session import Session
from normscope_app.gui.theme import Theme
from normscope_app.gui.views.formula_card import FormulaCard
from normscope_app.gui.views.panels import Panels
from normscope_app.gui.widgets import column, holding
from normscope_app.state.choices import with_preset


class PictureLab(Lab):
    """A lab that shows linked pictures.

    Each of its frames has one of `pictures`, or None, for each of `panel_names`.
    """

    has_formula = can_pin = True
    settings_class: type
    panel_names: tuple[str, ...]

    def __init__(self, session: Session, runner: JobRunner, theme: Theme) -> None:
        super().__init__(session, runner, theme)
        self.panels = Panels(theme, self.panel_names)
        self.formula = FormulaCard(theme)
        self.footer = holding(column(self.formula))
        self.cards["Formula"] = self.formula
        self.controls["preset"] = self.presets = PresetChooser(self.settings_class)
        self.layout: Layout | None = None
        self.presets.chosen.connect(self._adopt)
        self.panels.zoomed.connect(lambda box: session.look(zoom=box))
        self.panels.wiped.connect(lambda share: session.look(wipe=share))
        self.panels.resized.connect(self.outdated)

    def display(self, frame: Any) -> None:
        view = self.session.state.view
        self.panels.display(frame.pictures, view, move=frame.state.view.zoom == view.zoom)

    def zoom(self, factor: float) -> None:
        self.panels.zoom(factor)

    def flip(self, flipped: bool) -> None:
        self.panels.flip(flipped)

    def _adopt(self, preset: Preset) -> None:
        if self.layout:
            self.session.set(with_preset(self.session.state, preset, self.layout))
            self.sync()
