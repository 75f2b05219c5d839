"""The input of a spec as an image, with its mask, its guide and its ground truth."""

from dataclasses import replace
from functools import partial

from normscope.arrays import label_array
from normscope.errors import InputError
from normscope.files.geometry import Geometry
from normscope.files.stamps import stamps_of
from normscope.formats import Array
from normscope.loading.file_cache import FileCache
from normscope.loading.problems import Problems
from normscope.loading.sources import Source
from normscope.loading.spec import ProblemSpec
from normscope.normalization.sets import LabelSets
from normscope.running.memo import Memo
from normscope.superpixels.guides.guide import Guide, load_guide
from normscope.superpixels.images.masks import mask_in
from normscope.superpixels.images.photo import Photo, photo_of
from normscope.superpixels.images.selection import Selected, select
from normscope.superpixels.images.target import TargetImage
from normscope.superpixels.methods.segments import Segments


class Images:
    """Makes what superpixels need of an input, and keeps what takes time."""

    def __init__(self, files: FileCache, problems: Problems) -> None:
        self._files = files
        self._problems = problems
        self._masks: Memo[Array] = Memo()
        self._photos: Memo[Photo] = Memo(2)
        self._guides: Memo[Guide] = Memo(2)
        self._guided: Memo[Photo] = Memo(2)
        self._targets: Memo[TargetImage] = Memo()
        self._label_sets: Memo[LabelSets] = Memo(2)

    def selected(self, spec: ProblemSpec) -> Selected:
        """Return the input as an image, and its mask."""
        tensor = self._files.input(spec.source)
        selected = select(tensor.masked, spec.selection, tensor.tags)
        if not spec.mask:
            return selected
        given = self._files.other(spec.mask)
        target = self.target(spec)
        read = partial(mask_in, spec.mask.file, given.masked, given.tags, target)
        return selected._replace(mask=self._masks((given, target), read))

    def target(self, spec: ProblemSpec) -> TargetImage:
        """Return the input as the image that a mask or a truth must belong to."""
        tensor = self._files.input(spec.source)

        def compute() -> TargetImage:
            selected = select(tensor.masked, spec.selection, tensor.tags)
            return TargetImage(str(spec.source), selected.shape, tensor.tags, selected.geometry)

        return self._targets((tensor, spec.selection), compute)

    def geometry(self, spec: ProblemSpec) -> Geometry:
        """Return where the pixels of the input, as an image, lie in space."""
        return self.target(spec).geometry

    def photo(self, spec: ProblemSpec) -> Photo:
        """Return the input as superpixels see it. A guide that does not fit it gives a warning."""
        arrays = self._files.input(spec.source), spec.mask and self._files.other(spec.mask)
        reading = spec.selection, spec.superpixels.channels, spec.superpixels.value_range
        photo = self._photos(
            (arrays, reading), lambda: photo_of(self.selected(spec), spec.superpixels)
        )
        if spec.guide_in_use is None:
            return photo
        guide = self.guide(spec.guide_in_use)
        return self._guided((photo, guide), lambda: _guided(photo, guide))

    def photo_ahead(self, spec: ProblemSpec) -> Photo:
        """Read the input that will be wanted next, and keep it beside the main one."""
        with self._files.reading_ahead():
            return self.photo(spec)

    def guide(self, source: Source) -> Guide:
        return self._guides((source, stamps_of([source.file])), lambda: load_guide(source.file))

    def label_sets(self, spec: ProblemSpec, segments: Segments) -> LabelSets:
        """Return a set for each of the input's superpixels and channels."""
        shape = self._problems.preprocessed(spec).stored.shape
        if self.selected(spec).image.shape != shape or segments.labels.ndim != 2:
            raise InputError("per superpixel: the input must be H x W or H x W x C")
        return self._label_sets(
            segments, lambda: LabelSets(shape, label_array(segments.labels, shape))
        )

    def truths(self, source: Source, spec: ProblemSpec) -> Array:
        """Return the ground truth of the input, as a stack of label images."""
        return self._files.truths(source, self.target(spec))


def _guided(photo: Photo, guide: Guide) -> Photo:
    if why := guide.misfit(photo):
        return replace(photo, warnings=[*photo.warnings, f"no guide is used, because {why}"])
    return guide.applied_to(photo)
