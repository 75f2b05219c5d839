"""The method that finds superpixels, its priors, and how it reads an image's values."""

from dataclasses import dataclass
from typing import Literal

from normscope.ranges import ValueRange
from normscope.settings import CheckedSettings, listing_fields, setting

SMALLEST_SIDE = 3.0
LARGEST_SIDE = 10_000.0


def _is_bass(settings: "Superpixels") -> bool:
    return settings.method == "bass"


def _is_merge(settings: "Superpixels") -> bool:
    return settings.method == "merge"


@listing_fields
@dataclass(frozen=True, kw_only=True)
class Superpixels(CheckedSettings):
    """Settings for `segment`. The defaults of BASS are those of its authors.

    Raises:
        SettingsError: A value is out of range, or of the wrong type.

    Example:
        >>> ns.Superpixels(method="merge", count=600).count
        600
    """

    method: Literal["bass", "merge"] = setting(
        "bass",
        label="Method",
        titles={"bass": "BASS", "merge": "Merging"},
        help="bass fits Gaussians to cells of the final size. merge joins tiny cells until the "
        "count is exact, and keeps small things.",
    )
    count: int | None = setting(
        None,
        low=1,
        slider=(20, 5000),
        ends=("few, large", "many, small"),
        scale="log",
        label="Count",
        help="How many superpixels, in place of a side. BASS takes a few runs to come within 5%.",
    )
    side: float = setting(
        15.0,
        low=SMALLEST_SIDE,
        high=LARGEST_SIDE,
        slider=(3.0, 100.0),
        ends=("many, small", "few, large"),
        scale="log",
        applies=lambda settings: settings.count is None,
        label="Side",
        help="A typical superpixel is this many pixels across. Higher gives larger superpixels.",
    )
    color_std: float = setting(
        0.018,
        low=0.001,
        high=1.0,
        slider=(0.01, 0.05),
        ends=("follows colour", "regular"),
        applies=_is_bass,
        label="Colour deviation",
        help="How far colours may vary in a superpixel, in CIELAB / 100. Higher gives rounder "
        "superpixels, fewer splits and more merges.",
    )
    beta: float = setting(
        0.5,
        low=0.0,
        high=1e6,
        slider=(0.0, 30.0),
        ends=("ragged borders", "smooth borders"),
        applies=_is_bass,
        label="Beta",
        help="The price of each neighbour with another label. Higher gives smoother borders.",
    )
    alpha: float = setting(
        0.5,
        low=1e-30,
        slider=(0.01, 100.0),
        ends=("more merges", "fewer merges"),
        scale="log",
        applies=_is_bass,
        label="Alpha",
        help="The resistance to merging. Higher gives fewer merges, so more superpixels.",
    )
    tiling: Literal["hexagonal", "square"] = setting(
        "hexagonal",
        advanced=True,
        applies=_is_bass,
        label="Tiling",
        help="The shape of the starting cells.",
    )
    rounds: int | None = setting(
        None,
        low=1,
        high=10_000,
        slider=(1, 60),
        advanced=True,
        applies=_is_bass,
        label="Rounds",
        help="Higher lets borders travel further. Unset, it is the side rounded up, or 15 with "
        "a count.",
    )
    smoothness: float = setting(
        74.0,
        low=0.0,
        high=1e6,
        slider=(8.0, 400.0),
        ends=("follows colour", "smooth borders"),
        scale="log",
        applies=_is_merge,
        label="Smoothness",
        help="The price of a border's length. Higher gives smoother borders.",
    )
    compactness: float = setting(
        0.015,
        low=0.0,
        high=1e6,
        slider=(0.001, 1.0),
        ends=("any shape", "round"),
        scale="log",
        applies=_is_merge,
        label="Compactness",
        help="The price of joining regions that lie far apart. Higher gives more even sizes.",
    )
    texture: float = setting(
        8.0,
        low=0.0,
        high=40.0,
        slider=(0.0, 25.0),
        ends=("colour alone", "heeds texture"),
        applies=_is_merge,
        label="Texture",
        help="Higher parts rough areas from smooth ones of the same colour.",
    )
    halving: bool = setting(
        False,
        advanced=True,
        applies=_is_merge,
        label="Halve the image first",
        help="Finds the superpixels on a smaller image, and then their borders at full size. That "
        "is four or more times as fast, but may lose things of a pixel or two.",
    )
    channels: Literal["auto", "srgb", "bands"] = setting(
        "auto",
        advanced=True,
        label="Channels",
        titles={"auto": "Automatic", "srgb": "Colours (sRGB)"},
        help="srgb takes a second or fourth channel for alpha. bands uses them all, through their "
        "least noisy mixes. auto drops a channel only if the file declares it alpha, or if it "
        "is constant.",
    )
    value_range: ValueRange | None = setting(
        None,
        parse=ValueRange.of,
        advanced=True,
        label="Value range",
        help="The values that are black and white, such as 0,4095. Others are clipped. Unset, it "
        "follows from the type and the values.",
    )
