"""The cards of the gallery. Each stands for a state of the window, on one of the samples."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from normscope.loading.inputs import Inputs
from normscope.loading.sources import SAMPLE, Source
from normscope_app.state.choices import with_input
from normscope_app.state.labs import LabName
from normscope_app.state.state import PICTURES_FIRST, State


class GalleryCard(NamedTuple):
    """Something to try.

    Attributes:
        settings: The fields that differ from the sample's own, by their group.
        view: The fields that differ from the view of new work.
        hint: What to do first, which is said once the card is open.
    """

    title: str
    caption: str
    lab: str
    sample: str = "coffee"
    settings: Mapping[str, Mapping[str, Any]] = {}
    view: Mapping[str, Any] = {}
    hint: str = ""

    def state(self, inputs: Inputs) -> State:
        blank = State(view=PICTURES_FIRST)
        state = with_input(blank, Source(SAMPLE + self.sample), inputs).state
        for group, fields in self.settings.items():
            state = state.tuned(group, **fields)
        return replace(state.viewed(**self.view), lab=LabName(self.lab))


def _merging(count: int) -> dict[str, dict[str, Any]]:
    return {"superpixels": {"method": "merge", "count": count}}


CARDS = {
    "tint": GalleryCard(
        "Take out a tint",
        "Each colour gets mean 0 and variance 1.",
        "normalization",
        "chelsea",
        hint="Choose Layer norm, and the tint is back: all three colours then share one mean.",
    ),
    "overflow": GalleryCard(
        "Watch fp16 break, and fix it",
        "Find the stage that overflows.",
        "normalization",
        "growing-rows",
        {"normalization": {"precision": "fp16"}},
    ),
    "kinds": GalleryCard(
        "Four norms side by side",
        "Batch, layer, instance and group norm.",
        "normalization",
        "feature-maps",
        view={"pane": "kinds", "details": True},
    ),
    "model": GalleryCard(
        "Will a model work in fp16?", "A real language model, already scanned.", "model"
    ),
    "training": GalleryCard(
        "Race four networks",
        "One has no norm, and falls behind.",
        "training",
        settings={"training": {"weight_scale": 0.3}},
    ),
    "superpixels": GalleryCard(
        "Tune superpixels",
        "Move the priors on a photograph.",
        "superpixels",
        settings=_merging(400),
    ),
    "scan": GalleryCard(
        "Segment a brain scan",
        "Supervoxels in three slices.",
        "superpixels",
        "brain",
        _merging(900),
    ),
    "map": GalleryCard(
        "Segment a satellite image",
        "Its labels keep their place on the map.",
        "superpixels",
        "bahamas",
        _merging(500),
    ),
}
FIRST = CARDS["overflow"]._replace(
    settings={},
    hint="These rows grow from faint to loud. Layer norm brings each to the same size, and shows "
    "the stripes that they share. Can fp16 do that too?",
)
"""What the window shows on its very first start."""
