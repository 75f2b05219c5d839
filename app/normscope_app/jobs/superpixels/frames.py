"""The frames of the superpixel lab: its pictures, and then its scores."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from normscope.kernels import Fallback, standing_in
from normscope.pictures.picture import Picture
from normscope.running.memo import Memo
from normscope.superpixels.images.cuts import Cut
from normscope.superpixels.images.photo import Photo
from normscope.superpixels.images.selection import slice_count
from normscope.superpixels.methods.run import warnings_about
from normscope.superpixels.methods.schedule import rounds_of
from normscope.superpixels.scoring.scores import Scores, score
from normscope.warmup.stand_in import MOST_VALUES, STAND_IN
from normscope_app.jobs.context import JobContext, Pixels, Progress
from normscope_app.jobs.job import Channel, Pause, errors_of_the_pin, job, with_fallback
from normscope_app.jobs.superpixels.classes import truth_version, truths_of
from normscope_app.jobs.superpixels.pictures import CutPainter, OnScreen
from normscope_app.jobs.superpixels.segmentations import (
    WITHOUT_KERNELS,
    Segmentation,
    Segmentations,
    kernels_for,
)
from normscope_app.state.state import State, View


@dataclass(frozen=True, eq=False)
class SuperpixelFrame:
    """All that the lab shows for one state. The scores follow in a frame of their own.

    Attributes:
        slices: How many slices the whole input has to choose from.
        unit: What the stored values measure, if the file says.
        truth_version: Changes with the ground truth, and is false if there is none.
        cuts: An image's one cut, or a volume's three.
        pictures: The borders on each cut, and last the first cut's filled superpixels. One that
            is not on show is None.
        on_screen: What lies under each of those pictures.
    """

    state: State
    photo: Photo
    slices: int
    truth_version: object
    shown: Segmentation
    unit: str
    cuts: list[Cut]
    pictures: list[Picture | None]
    on_screen: list[OnScreen]
    scores: Scores | None = None
    pinned_scores: Scores | None = None

    @property
    def warnings(self) -> list[str]:
        if self.shown.is_preview or self.shown.split is not None or self.state.view.round == 0:
            return self.photo.warnings
        return warnings_about(self.photo, self.state.settings.superpixels, self.shown.segments)


def picture_shown(view: View, photo: Photo) -> str:
    """Return the view's `picture`, or what stands in for one that an image cannot have."""
    if photo.is_volume:
        return "both"
    return "borders" if view.picture == "edges" and not photo.guidance else view.picture


@job(Channel.FRAME)
def make_frames(
    context: JobContext, state: State, pixels: Pixels
) -> Iterator[Progress | Fallback | Pause | SuperpixelFrame]:
    return with_fallback(state, partial(context.cache(_FrameMaker).make, pixels=pixels))


class _FrameMaker:
    """Keeps the scores of the latest frame."""

    def __init__(self, context: JobContext) -> None:
        self._context = context
        self._segmentations = context.cache(Segmentations)
        self._scores: Memo[Scores] = Memo(2)

    def make(self, state: State, pixels: Pixels) -> Iterator[Progress | Pause | SuperpixelFrame]:
        segmentations = self._segmentations
        kernels = "pictures", *kernels_for(state)
        if self._context.warmup.is_far_off(kernels):
            yield from self._without_kernels(state, pixels)
        yield from self._context.kernels(*kernels)
        if segmentations.is_slow(state):
            yield self._frame(state, segmentations.preview(state), None, pixels)
            yield from segmentations.wait_for_drag(state)
        if pinned := state.as_pinned:
            segmentations.backend(state)  # Refuses the current settings, if those are at fault.
            with errors_of_the_pin():
                yield from segmentations.work_on(pinned)
        yield from segmentations.work_on(state)
        shown = segmentations.of(state)
        number = state.view.round
        has_rounds = state.settings.superpixels.method == "bass"
        if has_rounds and number is not None and number < rounds_of(shown.segments.settings):
            shown = segmentations.after_round(state, max(number, 0))
        frame = self._frame(state, shown, segmentations.of(pinned) if pinned else None, pixels)
        if self._key(state, shown) not in self._scores:
            yield frame
        of_pinned = self._score(pinned, segmentations.of(pinned)) if pinned else None
        yield replace(frame, scores=self._score(state, shown), pinned_scores=of_pinned)

    def _without_kernels(self, state: State, pixels: Pixels) -> list[SuperpixelFrame]:
        """Return a rough preview from the NumPy code, if that can make one soon enough."""
        is_small = self._context.inputs.files.input(state.source).stored.size <= MOST_VALUES
        if not (is_small and state.settings.superpixels.method == "bass"):
            return []
        with standing_in(STAND_IN):
            if self._segmentations.photo(state).inside is not None:
                return []
            rough = self._segmentations.preview(state, WITHOUT_KERNELS)
            return [self._frame(state, rough, None, pixels)]

    def _key(self, state: State, shown: Segmentation) -> object:
        return shown, truth_version(self._context, state)

    def _score(self, state: State, shown: Segmentation) -> Scores:
        def compute() -> Scores:
            values = self._segmentations.photo(state).values
            return score(shown.segments.labels, values, truths_of(self._context, state))

        return self._scores(self._key(state, shown), compute)

    def _frame(
        self, state: State, shown: Segmentation, pinned: Segmentation | None, pixels: Pixels
    ) -> SuperpixelFrame:
        inputs = self._context.inputs
        photo = self._segmentations.photo(state)
        cuts = Cut.all_through(photo.shape, state.view.voxel, inputs.images.geometry(state.spec))
        painters = [CutPainter(self._context, state, cut, pixels, shown) for cut in cuts]
        wanted = picture_shown(state.view, photo)
        is_outlined = wanted in ("borders", "both")
        pictures = [painter.outlined(pinned) if is_outlined else None for painter in painters]
        if wanted == "edges":
            pictures.append(painters[0].edges())
        else:
            truths = truths_of(self._context, state) if state.view.fill == "truth" else None
            pictures.append(None if wanted == "borders" else painters[0].filled(pinned, truths))
        if shown.is_preview:
            pictures = [
                each and replace(each, title=f"Preview · {each.title}") for each in pictures
            ]
        tensor = inputs.files.input(state.source)
        version = truth_version(self._context, state)
        on_screen = [painter.on_screen for painter in (*painters, painters[0])]
        slices = slice_count(tensor.stored.shape, state.selection, tensor.tags)
        return SuperpixelFrame(
            state, photo, slices, version, shown, tensor.tags.unit, cuts, pictures, on_screen
        )
