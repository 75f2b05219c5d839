"""The line above the picture that leads through a folder, and says which images are done."""

from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QWidget

from normscope_app.gui.icons import icon
from normscope_app.gui.runner import JobRunner
from normscope_app.gui.session import Session
from normscope_app.gui.theme import Theme
from normscope_app.gui.widgets import Choice, button, holding, icon_button, label, named, row
from normscope_app.jobs.superpixels import folder_steps
from normscope_app.state import labelling
from normscope_app.state.choices import Change

_SYMBOLS = {"new": "circle", "begun": "circle-half-fill", "done": "check-circle-fill"}
_NEXT_TIP = "Mark this image as done if it has labels, and go to the next that is not (N)."


class FolderBar(QWidget):
    """The images of the data set. `changed` carries the `Change` that shows another of them."""

    changed = Signal(object)
    told = Signal(str)

    def __init__(self, session: Session, runner: JobRunner, theme: Theme) -> None:
        super().__init__()
        self._session = session
        self._runner = runner
        self._theme = theme
        self._listed_for: object = None
        self._prepared_for: object = None
        self._names: dict[str, str] = {}
        self._statuses: dict[str, labelling.ImageStatus] | None = None
        self._images = named(Choice({}, self._show).shrinkable(), "folder_images", "Images")
        self._images.setMinimumWidth(60)
        self._place = named(label(role="muted"), "folder_place", "Progress")
        self._done = named(QCheckBox("Done"), "image_done", "Done", "This image is finished (D).")
        self._done.clicked.connect(self.toggle_done)
        back, on = (partial(self.step, steps) for steps in (-1, 1))
        steps = row(
            icon_button("caret-left-bold", "previous_image", "Previous image (Alt+Left)", back),
            (self._images, 1),
            icon_button("caret-right-bold", "next_image", "Next image (Alt+Right)", on),
            spacing=0,
        )
        following = button("Next to do", "next_to_do", self.finish, _NEXT_TIP)
        self._finishing = holding(row(self._done, following))
        self.setLayout(row((steps, 1), self._place, self._finishing, spacing=10))

    def sync(self) -> None:
        state = self._session.state
        self.setVisible(state.data_set is not None)
        if state.data_set is None:
            return
        if (listed_for := (state.data_set, state.source)) != self._listed_for:
            self._listed_for = listed_for
            self._runner.start(folder_steps.list_images(state), self._list, lambda _: None)
        statuses = labelling.statuses(state)
        if statuses != self._statuses:
            self._mark(statuses)
        self._images.display(state.source.path)
        self._done.setChecked(state.source in state.done)
        self._finishing.setVisible(labelling.is_labelling(state))
        place = self._images.currentIndex() + 1
        words = f"{place:,} of {len(self._names):,}" if place else "Not in the folder"
        done = sum(statuses.get(path) == "done" for path in self._names)
        self._place.setText(f"{words} · {done:,} done" if labelling.is_labelling(state) else words)

    def step(self, steps: int) -> None:
        self._runner.start(folder_steps.step_through(steps), self.changed.emit)

    def toggle_done(self) -> None:
        state = self._session.state
        self._session.set(labelling.with_done(state, state.source not in state.done))

    def finish(self) -> None:
        """Mark the image as done if it has labels, and show the next that is not."""

        def go_on(_: None) -> None:
            state = self._session.state
            if labelling.statuses(state).get(state.source.path) == "begun":
                self._session.set(labelling.with_done(state, True))
            self._runner.start(folder_steps.show_next_to_do(), self._receive)

        self._runner.start(folder_steps.after_strokes(), go_on)

    def prepare_next(self) -> None:
        """Have the next image segmented while the user labels this one."""
        state = self._session.state
        wanted = state.data_set, state.spec, state.backend
        if state.data_set and labelling.is_labelling(state) and wanted != self._prepared_for:
            self._prepared_for = wanted
            self._runner.start(folder_steps.prepare_next(state), lambda _: None, lambda _: None)

    def _receive(self, result: Change | str) -> None:
        (self.told if isinstance(result, str) else self.changed).emit(result)

    def _show(self, path: str) -> None:
        self._runner.start(folder_steps.show_example(self._names[path]), self.changed.emit)

    def _list(self, names: dict[str, str]) -> None:
        if names != self._names:
            self._names = names
            self._statuses = None
            self._images.offer(names)
            self.sync()

    def _mark(self, statuses: dict[str, labelling.ImageStatus]) -> None:
        self._statuses = statuses
        colors = self._theme.colors
        inks = {"new": colors.muted, "begun": colors.accent, "done": colors.good}
        for place, path in enumerate(self._names):
            status = statuses.get(path, "new")
            self._images.setItemIcon(place, icon(_SYMBOLS[status], inks[status]))
