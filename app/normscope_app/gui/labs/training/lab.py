"""The training lab."""

from functools import partial

from PySide6.QtCore import Qt

from normscope.formats.numerals import number
from normscope.training.network import DESIGNS
from normscope.training.settings import MOST_STEPS, WIDTH, TrainingSettings
from normscope_app.gui.folds import Fold
from normscope_app.gui.labs.lab import Export, Lab, LabMenus
from normscope_app.gui.labs.training.loss_chart import LossChart
from normscope_app.gui.labs.training.network_card import NetworkCard
from normscope_app.gui.labs.training.spreads import bar_colors
from normscope_app.gui.rearranging import on_screen_only
from normscope_app.gui.runner import JobRunner
from normscope_app.gui.session import Session
from normscope_app.gui.theme import Theme
from normscope_app.gui.views.legend import Legend
from normscope_app.gui.widgets import (
    Card,
    Line,
    button,
    column,
    highlightable,
    holding,
    label,
    named,
    row,
)
from normscope_app.jobs.job import Job
from normscope_app.jobs.training.figures import lesson_figures
from normscope_app.jobs.training.frames import (
    TrainingFrame,
    make_frames,
    open_layer,
    write_losses,
)
from normscope_app.state.state import State

_STEPS_A_FRAME = 2
_NEAR = 0.03
_ABOUT = (
    f"The networks are {WIDTH} wide, start from the same weights and learn the same batches. Each "
    "percentage counts points that they have never seen."
)


class TrainingLab(Lab):
    """The lab in which small networks learn side by side.

    While it plays, more steps are asked for once the last have been shown.
    """

    can_script = False
    has_file = False

    def __init__(self, session: Session, runner: JobRunner, theme: Theme) -> None:
        super().__init__(session, runner, theme)
        self.frame: TrainingFrame | None = None
        self._is_playing = False
        form = self.form("training", "network", "eps", "precision", "activation", "seed")
        self.sidebar = holding(column(form, Fold("More about training", "more", form.more), None))
        self.footer = holding(column(label(_ABOUT, "small", wrap=True), margin=2))
        self._build_page()
        session.changed.connect(self._follow)
        runner.progressed.connect(self._notice_stop)

    def _build_page(self) -> None:
        self._play = button("Play", "play_training", self._toggle, "Let the networks learn.")
        step = button("Step", "step_training", partial(self._go_on, 1), "Learn one batch.")
        again = button("Start again", "restart_training", self._start_again)
        self._play.setProperty("role", "primary")
        self._count = named(label(role="verdict"), "steps", "Steps so far")
        self.controls["play"] = buttons = on_screen_only(highlightable(again, step, self._play))
        self.losses = named(LossChart(self.theme), "losses", "Loss curves")
        self._lines = Legend()
        self._bars = Legend()
        heading = row(label("Loss at each step", "title"), None, self._lines)
        self.cards["Loss"] = chart = Card(column(heading, (self.losses, 1), margin=7, spacing=0))
        designs = {each.name: each for both in DESIGNS.values() for each in both}
        self._networks = {key: NetworkCard(self.theme, key, designs[key].title) for key in designs}
        for name, card in self._networks.items():
            self.cards[designs[name].title] = card
            card.spreads.picked.connect(partial(self._open_layer, name))
            card.spreads.hovered.connect(partial(self._probe, name))
        hint = Line("muted", "Click a bar to open its layer.")
        hint.setAlignment(Qt.AlignmentFlag.AlignRight)
        self._key = holding(
            row(label("Bars, by layer:", "muted"), self._bars, (on_screen_only(hint), 1), None)
        )
        cards = row(*((card, 1) for card in self._networks.values()))
        self._parts = column(chart, cards, self._key)
        self.figure = holding(self._parts)
        self._standing = named(Line("verdict"), "standing", "How the networks are doing")
        top = row(self._count, (self._standing, 1), buttons, spacing=14)
        self.page = holding(column(top, (self.figure, 1), spacing=4))

    def subject(self, state: State) -> object:
        return state.settings.training.data

    def frames(self, state: State) -> Job:
        return make_frames(state, self._is_playing)

    def sync(self) -> None:
        super().sync()
        colors = self.theme.colors
        state = self.session.state
        settings = state.settings.training
        enlarged = state.view.enlarged
        designs = {each.name: each.title for each in DESIGNS[settings.network]}
        self._lines.display(dict(zip(designs.values(), colors.series, strict=False)))
        self._bars.display(bar_colors(colors, settings.gradient_format == "fp16"))
        self.cards["Loss"].setHidden(enlarged in ("bars", "regions"))
        self._key.setHidden(enlarged in ("losses", "regions"))
        self._parts.setStretch(0, 8 if enlarged == "losses" else 2)
        self._parts.setStretch(1, 5)
        for name, card in self._networks.items():
            card.setVisible(name in designs)
            card.regions.setHidden(enlarged == "bars")
            card.spreads.setHidden(enlarged in ("losses", "regions"))

    def display(self, frame: TrainingFrame) -> None:
        self.frame = frame
        state = self.session.state
        self._count.setText(f"Step {frame.steps:,}")
        self._standing.setText(_standing(frame))
        losses = [each.losses for each in frame.networks.values()]
        self.losses.display(losses, frame.state.view.steps)
        colors = self.theme.colors.series
        for (name, network), color in zip(frame.networks.items(), colors, strict=False):
            self._networks[name].display(network, frame.points, color)
        if frame.state == state and frame.steps == state.view.steps:
            self.measured.emit(lesson_figures(frame))
            self._set_playing(self._is_playing and frame.steps < MOST_STEPS)
            if self._is_playing:
                self._go_on(_STEPS_A_FRAME)

    def begin(self) -> None:
        if not self._is_playing:
            self._toggle()

    def pause(self) -> None:
        self._set_playing(False)

    def reset(self) -> None:
        self.session.adopt(training=TrainingSettings())

    def menus(self) -> LabMenus:
        return LabMenus(exports=[Export("losses", ["CSV (*.csv)"], write_losses)])

    def _follow(self, before: State) -> None:
        """React to a new state.

        While playing, new settings restart; at rest, they run to the same step.
        """
        state = self.session.state
        now = self.session.state.settings.training
        if self._is_playing and state.lab != before.lab:
            self._set_playing(False)
        elif self._is_playing and now.for_learning != before.settings.training.for_learning:
            self._start_again()

    def _notice_stop(self) -> None:
        if self._is_playing and self.runner.is_idle:
            self._set_playing(False)

    def _toggle(self) -> None:
        self._set_playing(not self._is_playing)
        if self._is_playing and self.session.state.view.steps == MOST_STEPS:
            self._start_again()
        elif self._is_playing:
            self._go_on(1)

    def _set_playing(self, is_playing: bool) -> None:
        was_playing = self._is_playing
        self._is_playing = is_playing
        self._play.setText("Pause" if is_playing else "Play")
        if was_playing and not is_playing:  # Every network is now tested at the step on show.
            self.outdated.emit()

    def _go_on(self, steps: int) -> None:
        self.session.look(steps=min(self.session.state.view.steps + steps, MOST_STEPS))

    def _start_again(self) -> None:
        self.session.look(steps=0)

    def _open_layer(self, name: str, depth: int) -> None:
        """Open a layer, as it is at the step on show, in the normalization lab."""
        if self.frame:
            self._set_playing(False)
            shown = self.frame.state.viewed(steps=self.frame.steps)
            self.runner.start(open_layer(shown, name, depth), self.session.set)

    def _probe(self, name: str, depth: int) -> None:
        if self.frame:
            network = self.frame.networks[name]
            signal = network.activations[depth]
            gradient = network.gradients[depth]
            sizes = f"of its signal {number(signal, 3)}, of its gradient {number(gradient, 3)}"
            self.probed.emit(f"{network.title}, layer {depth + 1}    size (RMS) {sizes}")


def _standing(frame: TrainingFrame) -> str:
    if not frame.steps:
        return "The networks have not learned yet."
    shares = {each.title: each.decisions.accuracy for each in frame.networks.values()}
    last, *_, first = sorted(shares, key=shares.__getitem__)
    batch = frame.networks["batch"].decisions if "batch" in frame.networks else None
    if batch and batch.missed.size:
        return f"In training mode, batch norm gets {batch.without_eval:.0%} right."
    if shares[first] - shares[last] < _NEAR:
        return f"All are close, at about {shares[first]:.0%} right."
    return (
        f"The best gets {shares[first]:.0%} right. With {_lowered(last)} it is {shares[last]:.0%}."
    )


def _lowered(title: str) -> str:
    """Return a title as it stands within a sentence."""
    return title if title.startswith("RMS") else title.lower()
