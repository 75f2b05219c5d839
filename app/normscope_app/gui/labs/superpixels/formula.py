"""The formula of the current priors."""

from normscope import Superpixels
from normscope.formats.numerals import number
from normscope.kernels import guide_model
from normscope.kernels.merge_model import VOLUME_COMPACTNESS, VOLUME_SMOOTHNESS
from normscope_app.gui.views.typesetting import MINUS, captioned, fraction, italic


def superpixel_formula(settings: Superpixels, ink: str, is_volume: bool, is_guided: bool) -> str:
    """Return HTML for what a border pixel pays to join a superpixel, or two regions to merge."""
    if is_guided:
        weight = guide_model.DISTANCE_WEIGHT * settings.compactness / Superpixels.compactness
        gap = italic(f"{number(guide_model.UNLIKENESS)} P + {number(weight, 2)} |Δp|²")
        line = fraction("", "<i>m n</i>", italic("m + n"), f" ({gap}) + …", ink)
        return captioned(line, "a join: the guide's answer + position")
    if settings.method == "merge":
        smoothness = settings.smoothness
        compactness = settings.compactness
        if is_volume:
            smoothness *= VOLUME_SMOOTHNESS
            compactness *= VOLUME_COMPACTNESS
        gap = italic(f"|Δc|² + {number(compactness)} |Δp|²")
        rest = f" ({gap}) {MINUS} {number(2 * smoothness)} <i>b</i> + …"
        line = fraction("", "<i>m n</i>", italic("m + n"), rest, ink)
        return captioned(line, f"a join: colour + position {MINUS} border")
    color = italic(f"|c {MINUS} μ|²"), f"({number(settings.color_std)} / 2)²"
    position = "<i>d</i><sup>T</sup><i>C</i><sup>-1</sup><i>d</i> + ln|<i>C</i>|"
    line = fraction("", *color, f" + {position} + {number(settings.beta)} <i>u</i>", ink)
    return captioned(line, "colour + position + unlike neighbours")
