"""`learn`: a guide that is fitted to the user's images, and tried on some that it has not seen."""

import copy
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar, Unpack

import numpy as np

from normscope.errors import InputError
from normscope.settings import CheckedSettings, setting
from normscope.superpixels.folders.executors import in_turn, naming
from normscope.superpixels.guides.guide import Guide, channels_of
from normscope.superpixels.guides.planes import ConvLayer
from normscope.superpixels.guides.trial import Trial
from normscope.superpixels.learning.border_fitting import fit_border_net
from normscope.superpixels.learning.patches import Patch, border_length, patches_of
from normscope.superpixels.learning.pixel_fitting import fit_pixel_net, starting_layers
from normscope.superpixels.methods.merging import wanted_count
from normscope.superpixels.methods.run import checked
from normscope.superpixels.scoring.data_sets import DataSet, Example, Folder
from normscope.superpixels.scoring.evaluation import (
    Evaluation,
    ReadingOptions,
    evaluation_steps,
    open_data_set,
    run_with_progress,
)
from normscope.superpixels.scoring.scores import Matching, Scores
from normscope.superpixels.settings import Superpixels

T = TypeVar("T")
_MOST_IMAGES = 200
"""Of more images, so many are spread evenly."""
_MOST_PATCHES = 100
"""Fewer images share so many parts of up to 512 x 512."""
_HELD_OUT_SHARE = 4
_MOST_HELD_OUT = 6
_RATE = 0.01
"""The first learning rate."""
_LATER_RATE = 0.005
"""The learning rate once all images are used."""
_LATER_SHARE = 0.4
"""The share of the steps in which all images are used."""


@dataclass(frozen=True, kw_only=True)
class Learning(CheckedSettings):
    """How a guide is fitted."""

    seed: int = setting(0, low=0, label="Seed", help="The same seed gives the same guide.")
    steps: int = setting(
        3000,
        low=2,
        high=1_000_000,
        label="Steps",
        help="Higher takes longer, and gives a better guide if there are many images.",
    )


def learn(
    images: Folder,
    truths: Folder,
    settings: Superpixels | None = None,
    *,
    count: int | None = None,
    seed: int = Learning.seed,
    steps: int = Learning.steps,
    ignore: int | None = None,
    **reading: Unpack[ReadingOptions],
) -> Guide:
    """Fit a guide for the method `merge` to a folder of images with ground truth.

    A quarter of the images is first kept aside, and scored with and without the guide. The guide is
    then fitted on all. That takes about a minute.

    Args:
        images, truths, ignore, **reading: As in `evaluate`. The images must be flat, and alike in
            their channels.
        settings: How the images are read, and the priors with which the guide is tried.
        count: About how many superpixels will be wanted, in place of the settings' count or side.
        seed: The same seed gives the same guide.
        steps: How long the guide learns.

    Returns:
        A guide for `segment`, `segment_files`, `evaluate` and `tune`. Its `trial` has the scores.

    Raises:
        InputError: No image can be used, or no truth has a border between two regions.

    Example:
        >>> guide = ns.learn("images", "truths", count=20, steps=10)
        >>> guide.trial.held_out
        ['b.png']
    """
    settings = checked(settings, "cpu")
    settings = replace(settings, count=settings.count if count is None else count)
    learning = Learning(seed=seed, steps=steps)
    data_set = replace(open_data_set(images, truths, **reading), matching=Matching(ignore=ignore))
    return run_with_progress("Learning", learning_steps(data_set, settings, learning))


def learning_steps(
    data_set: DataSet, settings: Superpixels, learning: Learning
) -> Iterator[float | Guide]:
    """Yield how far it is, many times a second, and at last the guide."""
    settings = replace(settings, method="merge")
    rng = np.random.default_rng(learning.seed)
    material = _Material(dict(data_set.failures))
    yield from _part(0, 0.03, material.read(data_set, settings))
    held_out = material.to_keep_aside()
    layers = starting_layers(rng)
    before: Scores = {}
    after: Scores = {}
    if held_out:
        later_steps = max(round(_LATER_SHARE * learning.steps), 1)
        patches = material.patches_without(held_out)
        first = _fit(material, layers, patches, learning.steps - later_steps, _RATE, rng)
        guide = yield from _part(0.03, 0.56, first)
        aside = DataSet(held_out, {}, data_set.matching)
        before = yield from _part(0.56, 0.58, _means(aside, settings))
        after = yield from _part(0.58, 0.6, _means(aside.guided_by(guide), settings))
        fitting = _fit(
            material, layers, material.patches_without([]), later_steps, _LATER_RATE, rng
        )
    else:
        fitting = _fit(material, layers, material.patches_without([]), learning.steps, _RATE, rng)
    guide = yield from _part(0.6 if held_out else 0.03, 1, fitting)
    trial = Trial(
        held_out=[each.name for each in held_out],
        before=before,
        after=after,
        fitted_on=[each.name for each in material.patches],
        failures=material.failures,
    )
    yield replace(guide, trial=trial, _inputs=tuple(data_set.files))


@dataclass
class _Material:
    """The patches of each image that can be learned from, and what those images have in common."""

    failures: dict[str, str]
    patches: dict[Example, list[Patch]] = field(default_factory=dict)
    channels: tuple[int, bool] | None = None
    counts: list[int] = field(default_factory=list)

    def read(self, data_set: DataSet, settings: Superpixels) -> Generator[float, None, None]:
        examples = _spread(data_set.guided_by(None).examples, _MOST_IMAGES)
        most = max(_MOST_PATCHES // max(len(examples), 1), 1)
        for done, example in enumerate(examples, 1):
            try:
                self._add(example, settings, data_set.matching, most)
            except InputError as error:
                self.failures[example.name] = naming(Path(example.name), error)
            yield done / len(examples)
        if not self.patches:
            raise InputError(f"no image can be learned from: {next(iter(self.failures.values()))}")
        if not self._with_borders:
            raise InputError("no ground truth has a border where two regions touch")

    def to_keep_aside(self) -> list[Example]:
        """Return the images that judge the guide. Each has a border, and so has one of the rest."""
        others = self._with_borders[1:]
        wanted = min(max(len(self.patches) // _HELD_OUT_SHARE, 1), _MOST_HELD_OUT)
        return _spread(others, wanted)

    def patches_without(self, left_out: Sequence[Example]) -> list[Patch]:
        return [
            patch for each, own in self.patches.items() if each not in left_out for patch in own
        ]

    @property
    def _with_borders(self) -> list[Example]:
        return [each for each, own in self.patches.items() if border_length(own[0].truths[0])]

    def _add(self, example: Example, settings: Superpixels, matching: Matching, most: int) -> None:
        photo, truths, _ = example.opened(settings, matching)
        if photo.is_volume:
            raise InputError("a guide looks at flat images, and this is a volume; choose a slice")
        channels = photo.stored.shape[-1], photo.is_bands
        if self.channels not in (None, channels):
            assert self.channels is not None
            others = channels_of(*self.channels)
            raise InputError(f"it has {channels_of(*channels)}, and the images before it {others}")
        count = wanted_count(photo, settings)
        patches = [] if truths is None else patches_of(photo, truths, photo.pixels / count, most)
        if not patches:
            raise InputError("no pixel of it has ground truth")
        self.channels = channels
        self.patches[example] = patches
        self.counts.append(count)


def _fit(
    material: _Material,
    layers: list[ConvLayer],
    patches: Sequence[Patch],
    steps: int,
    rate: float,
    rng: np.random.Generator,
) -> Generator[float, None, Guide]:
    """Go on fitting the pixel net's layers, and return them in a guide with a new border net."""
    yield from _part(0, 0.85, fit_pixel_net(layers, patches, steps, rate, rng))
    border = yield from _part(0.85, 1, fit_border_net(layers, patches, rng))
    assert material.channels is not None
    bands, is_bands = material.channels
    count = round(float(np.median(material.counts)))
    pixel = tuple(copy.deepcopy(layers))
    return Guide(bands=bands, is_bands=is_bands, count=count, pixel=pixel, border=border)


def _means(images: DataSet, settings: Superpixels) -> Generator[float, None, Scores]:
    for step in evaluation_steps(images, [settings], "cpu", in_turn):
        if isinstance(step, Evaluation):
            return step.means
        yield step
    raise AssertionError("the steps have no result")


def _part(start: float, end: float, steps: Generator[float, None, T]) -> Generator[float, None, T]:
    """Yield the progress of some steps as a part of the whole, and return what they do."""
    while True:
        try:
            yield start + (end - start) * float(next(steps))
        except StopIteration as ended:
            return ended.value


def _spread(items: Sequence[T], most: int) -> list[T]:
    """Return up to `most` items, evenly spread."""
    count = min(most, len(items))
    return [items[(2 * place + 1) * len(items) // (2 * count)] for place in range(count)]
