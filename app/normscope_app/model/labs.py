"""The list of labs, with what must be known about each where there is no window."""

from typing import NamedTuple, NewType

LabName = NewType("LabName", str)


class LabInfo(NamedTuple):
    """A lab's name is that of its package in `gui/labs/`. The rest are words with spaces between.

    Attributes:
        uses: The group of settings, and the purposes of arrays, that lead to this lab.
        figures: The live figures that a lesson's text may name in braces.
        controls: What a lesson may highlight, besides the settings.
    """

    name: str
    uses: str = ""
    figures: str = ""
    controls: str = ""


LABS = (
    LabInfo(
        "normalization",
        uses="normalization layer weight bias mean var joined device_output",
        figures="sets broken size error input_low input_high output_mean output_std output_peak "
        "nan zeros levels skipped eps eps_effect verdict",
        controls="preset fix",
    ),
    LabInfo(
        "superpixels",
        uses="superpixels truth",
        figures="count smallest largest explained_variation compactness contour_density split "
        "merged",
        controls="preset round",
    ),
)
LAB_NAMES = tuple(LabName(lab.name) for lab in LABS)


def lab_using(what: str) -> LabName:
    """The lab in which a group of settings, or an array put to some purpose, has its effect."""
    return next(LabName(lab.name) for lab in LABS if what in lab.uses.split())
