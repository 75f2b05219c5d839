"""The list of labs, with what must be known about each where there is no window."""

from typing import NamedTuple, NewType

LabName = NewType("LabName", str)


class LabInfo(NamedTuple):
    """What is known of a lab without a window.

    `name` is its package in `gui/labs/`. The next three fields are words with spaces between.

    Attributes:
        uses: The group of settings, and the purposes of arrays, that lead to this lab.
        figures: The live figures that a lesson's text may name in braces.
        controls: What a lesson may highlight, besides the settings.
        help: Its place in the manual.
    """

    name: str
    uses: str = ""
    figures: str = ""
    controls: str = ""
    help: str = "window.md"


LABS = (
    LabInfo(
        "normalization",
        uses="input normalization layer weight bias mean var joined device_output",
        figures="sets broken size error input_low input_high output_mean output_std output_peak "
        "nan zeros levels skipped eps eps_root eps_effect verdict cause least_row_std "
        "first_mean first_variance first_output",
        controls="kind preset fix value slices third_picture cell",
        help="window.md#the-normalization-lab",
    ),
    LabInfo(
        "model",
        uses="scan model model_inputs",
        figures="layers broken_layers largest_input least_headroom verdict effect "
        "effect_when_fixed worst_layer worst_effect least_effect operations effect_mixed "
        "effect_strict",
        controls="layers headroom causes export_fixed",
        help="models.md#the-model-lab",
    ),
    LabInfo(
        "training",
        uses="training",
        figures="steps accuracy_none accuracy_batch accuracy_layer accuracy_rms accuracy_pre "
        "accuracy_post accuracy_without_eval signal_none signal_batch signal_pre signal_post "
        "lost_first lost_last skipped",
        controls="play",
        help="training.md",
    ),
    LabInfo(
        "superpixels",
        uses="input superpixels truth mask guide data_set",
        figures="count smallest largest explained_variation compactness contour_density split "
        "merged accuracy",
        controls="preset round guide",
        help="window.md#the-superpixel-lab",
    ),
)
LAB_NAMES = tuple(LabName(lab.name) for lab in LABS)


def lab_using(what: str) -> LabName:
    """Return the lab in which a group of settings, or an array's purpose, has its effect."""
    return next(LabName(lab.name) for lab in LABS if what in lab.uses.split())


def help_on(name: LabName) -> str:
    """Return the link to a lab's place in the manual."""
    return next((lab.help for lab in LABS if lab.name == name), LabInfo._field_defaults["help"])


def shows_input(name: LabName) -> bool:
    """Return whether a lab is about the input array, and not about something of its own."""
    return all("input" in lab.uses.split() for lab in LABS if lab.name == name)
