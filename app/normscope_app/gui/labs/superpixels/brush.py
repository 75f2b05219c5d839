"""Strokes over superpixels, and the light on the one under the cursor.

Both are drawn at once, from what the last frame has on screen. The worker's picture follows.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from normscope.formats import Array
from normscope.pictures import overlays
from normscope.superpixels.images.cuts import VoxelIndex
from normscope.superpixels.methods.borders import borders
from normscope_app.gui.runner import JobRunner
from normscope_app.gui.session import Session
from normscope_app.gui.views.panels import Panel
from normscope_app.jobs.superpixels.classes import make_stroke
from normscope_app.jobs.superpixels.frames import SuperpixelFrame
from normscope_app.jobs.superpixels.pictures import OnScreen
from normscope_app.state.labelling import classes_of, tool_of
from normscope_app.state.strokes import Stroke

_LIGHT = 255, 255, 255, 90
_OUTLINE = 255, 255, 255, 255
_OPACITY_OF_THE_LIGHT = 130


@dataclass(eq=False)
class _FreshStroke:
    """A stroke that no frame shows yet. `kept` is set once the worker has found its pixels."""

    frame: SuperpixelFrame
    number: int
    touched: list[VoxelIndex] = field(default_factory=list)
    kept: Stroke | None = None


class Brush:
    """Turns clicks and drags into strokes."""

    def __init__(self, session: Session, runner: JobRunner) -> None:
        self._session = session
        self._runner = runner
        self._frame: SuperpixelFrame | None = None
        self._panels: Sequence[Panel] = ()
        self._lit = -1
        self._pointed: VoxelIndex | None = None
        self._drag: _FreshStroke | None = None
        self._fresh: list[_FreshStroke] = []
        runner.progressed.connect(self._drop_abandoned)

    def display(self, frame: SuperpixelFrame, panels: Sequence[Panel]) -> None:
        """Take note of a frame that these panels now show."""
        self._frame = frame
        self._panels = panels
        self._fresh = [each for each in self._fresh if self._is_still_fresh(each, frame)]
        self._draw()

    def point_at(self, index: VoxelIndex | None) -> None:
        self._pointed = index
        if self._label_to_light() != self._lit:
            self._draw()

    def pass_over(self, indices: Sequence[VoxelIndex], is_finished: bool) -> None:
        """Add some pixels to the stroke. A finished stroke becomes one step of the history."""
        number = self._session.state.view.brush
        if self._drag is None and self._frame and number is not None:
            self._drag = _FreshStroke(self._frame, number)
        if (stroke := self._drag) is None:
            return
        frame = stroke.frame
        stroke.touched += (index for index in indices if frame.shown.label_at(index) >= 0)
        if is_finished:
            self._drag = None
        if is_finished and stroke.touched:
            self._fresh.append(stroke)
            job = make_stroke(frame.state, frame.shown, stroke.touched, stroke.number)
            self._runner.start(job, partial(self._keep, stroke))
        self._draw()

    def _keep(self, fresh: _FreshStroke, stroke: Stroke) -> None:
        fresh.kept = stroke
        state = self._session.state.viewed(hides_classes=False)
        self._session.change(strokes=(*state.strokes, stroke), view=state.view)

    def _is_still_fresh(self, stroke: _FreshStroke, frame: SuperpixelFrame) -> bool:
        if stroke.kept is None:
            return True
        shape = stroke.kept.shape
        is_undone = stroke.kept not in self._session.state.strokes_on(shape)
        return not (is_undone or any(each is stroke.kept for each in frame.state.strokes_on(shape)))

    def _drop_abandoned(self) -> None:
        """Stop showing a stroke whose job has failed or was stopped."""
        if self._fresh and self._runner.is_idle:
            self._fresh = []
            self._draw()

    def _label_to_light(self) -> int:
        if not (self._frame and self._pointed) or tool_of(self._session.state.view) == "move":
            return -1
        return self._frame.shown.label_at(self._pointed)

    def _draw(self) -> None:
        if (frame := self._frame) is None:
            return
        self._lit = self._label_to_light()
        strokes = [*self._fresh, self._drag] if self._drag else self._fresh
        strokes = [each for each in strokes if each.frame.photo is frame.photo and each.touched]
        for panel, picture, under in zip(
            self._panels, frame.pictures, frame.on_screen, strict=True
        ):
            is_bare = picture is None or not (strokes or self._lit >= 0)
            panel.show_overlay(None if is_bare else self._overlay(frame, under, strokes))

    def _overlay(
        self, frame: SuperpixelFrame, under: OnScreen, strokes: Sequence[_FreshStroke]
    ) -> Array:
        state = self._session.state
        labels = under.labels
        classes = classes_of(state)
        rgba = np.zeros((*labels.shape, 4), np.uint8)
        pixels = rgba.view(np.uint32)[..., 0]
        for stroke in strokes:
            covered = frame.shown.flags_at(stroke.touched).take(labels) & ~borders(labels)
            np.copyto(pixels, under.photograph.view(np.uint32)[..., 0], where=covered)
            if own := classes.get(stroke.number):
                overlays.tint(rgba, covered, (*own.rgb, 255), state.view.class_opacity)
        if self._lit >= 0 and not self._drag:
            is_lit = labels == self._lit
            own = classes.get(state.view.brush or 0)
            color = (*own.rgb, _OPACITY_OF_THE_LIGHT) if own else _LIGHT
            overlays.fill(rgba, is_lit & (pixels == 0), color)
            overlays.fill(rgba, borders(is_lit), _OUTLINE)
        return rgba
