"""The priors of BASS."""

from dataclasses import dataclass
from typing import Literal

from normscope.settings import check_fields, setting

SMALLEST_SIDE, LARGEST_SIDE = 3.0, 10_000.0


@dataclass(frozen=True, kw_only=True)
class Superpixels:
    """Settings for `segment`. The defaults are those of the method's authors."""

    count: int | None = setting(
        None,
        low=1,
        slider=(20, 5000),
        scale="log",
        label="Count",
        help="Ask for about this many superpixels, in place of a side. It takes a few runs.",
    )
    side: float = setting(
        15.0,
        low=SMALLEST_SIDE,
        high=LARGEST_SIDE,
        slider=(3.0, 100.0),
        scale="log",
        applies=lambda settings: settings.count is None,
        label="Side",
        help="A starting cell has this many pixels, squared. Higher gives larger superpixels.",
    )
    color_std: float = setting(
        0.018,
        low=0.001,
        high=1.0,
        slider=(0.01, 0.05),
        label="Colour deviation",
        help="How far colours may vary in a superpixel, in CIELAB / 100. Higher gives rounder "
        "superpixels, fewer splits and more merges.",
    )
    beta: float = setting(
        0.5,
        low=0.0,
        high=1e6,
        slider=(0.0, 30.0),
        label="Beta",
        help="The price of each neighbour with another label. Higher gives smoother borders.",
    )
    alpha: float = setting(
        0.5,
        low=1e-30,
        slider=(0.01, 100.0),
        scale="log",
        label="Alpha",
        help="The resistance to merging. Higher gives fewer merges, so more superpixels.",
    )
    tiling: Literal["hexagonal", "square"] = setting(
        "hexagonal", advanced=True, label="Tiling", help="The shape of the starting cells."
    )
    rounds: int | None = setting(
        None,
        low=1,
        high=10_000,
        slider=(1, 60),
        advanced=True,
        label="Rounds",
        help="Higher lets borders travel further. Unset, it is the side rounded up, or 15 with "
        "a count.",
    )

    def __post_init__(self) -> None:
        check_fields(self)
