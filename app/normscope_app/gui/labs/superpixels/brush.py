"""Giving superpixels a class by clicking or dragging over them."""

from collections.abc import Callable, Sequence

from normscope.superpixels.images.cuts import Index
from normscope.superpixels.labelling import NO_CLASS
from normscope_app.gui.controls.editors import labelled
from normscope_app.gui.folds import Fold, mark_changed
from normscope_app.gui.runner import JobRunner
from normscope_app.gui.session import Session
from normscope_app.gui.widgets import Choice, button, column, holding, label, named
from normscope_app.jobs.superpixels.classes import make_stroke
from normscope_app.jobs.superpixels.frames import SuperpixelFrame
from normscope_app.jobs.superpixels.pictures import CLASS_COLORS
from normscope_app.model.state import Stroke

_BRUSHES: dict[int | None, str] = {None: "Inspects", NO_CLASS: "Erases"}
_BRUSHES.update((n, f"Gives class {n}, {name}") for n, name in enumerate(CLASS_COLORS, 1))
_ADVICE = "Click or drag over superpixels. The classes stay when the priors change."


class Brush(Fold):
    """The choice of a class, and the strokes that the pointer makes with it."""

    def __init__(self, session: Session, runner: JobRunner, save: Callable[[], object]) -> None:
        choice = Choice(_BRUSHES, lambda number: session.look(brush=number)).shrinkable()
        saving = button("Save the mask…", "save_classes", save, "Each pixel's class, or 0.")
        parts = labelled("A click", choice), label(_ADVICE, "muted", wrap=True), saving
        super().__init__("Label by hand", "labelling", holding(column(*parts, margin=2)))
        self._session, self._runner = session, runner
        self._choice = named(choice, "brush", "What a click does")
        self._touched: dict[int, Index] = {}

    @property
    def is_chosen(self) -> bool:
        """Whether a click gives or erases a class."""
        return self._session.state.view.brush is not None

    def sync(self) -> None:
        self._choice.display(self._session.state.view.brush)
        mark_changed(self._choice, self.is_chosen)
        self.heading.setChecked(self.heading.isChecked() or self.is_chosen)

    def pass_over(
        self, frame: SuperpixelFrame, indices: Sequence[Index], is_finished: bool
    ) -> None:
        """Add some pixels to the stroke. A finished stroke becomes one step of the history."""
        self._touched = {frame.shown.label_at(index): index for index in indices} | self._touched
        self._touched.pop(-1, None)
        touched, number = tuple(sorted(self._touched.values())), self._session.state.view.brush
        self._session.look(touched=touched)
        if is_finished and touched and number is not None:
            self._touched = {}
            self._runner.start(make_stroke(frame.state, frame.shown, touched, number), self._keep)

    def _keep(self, stroke: Stroke) -> None:
        state = self._session.state.viewed(touched=tuple(self._touched.values()))
        self._session.change(strokes=(*state.strokes, stroke), view=state.view)
