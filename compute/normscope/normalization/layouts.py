"""What the axes of a tensor stand for, so that presets and parameters can be fitted to it."""

from dataclasses import dataclass, field, replace

import numpy as np

from normscope.formats import Array
from normscope.normalization.settings import Normalization

_ROLE_NAMES = {"N": "batch", "C": "channels", "H": "height", "W": "width"}


@dataclass(frozen=True)
class Layout:
    """A shape, and a letter for the role of each axis: N batch, C channel, H height, W width.

    `names` has a word for each axis, where the source of the tensor knows them.
    """

    shape: tuple[int, ...]
    roles: str
    is_picture: bool
    names: tuple[str, ...] = field(default=(), compare=False)

    @classmethod
    def guess(cls, shape: tuple[int, ...], from_image_file: bool = False) -> "Layout":
        """Guess the roles of a shape's axes.

        Channels come last in image files and where the last axis looks like colours.
        """
        rank = len(shape)
        colors_last = rank in (3, 4) and shape[-1] in (1, 3, 4) and min(shape[-3:-1]) > 4
        if colors_last or (from_image_file and rank > 2 and shape[-1] <= 4):
            return cls(shape, "HWC".rjust(rank, "N"), True)
        if from_image_file:
            return cls(shape, "HW".rjust(rank, "N"), True)
        if rank <= 3:
            return cls(shape, "CHW"[3 - rank :], rank == 3 and shape[0] == 3 and min(shape[1:]) > 4)
        return cls(shape, "NC" + "H" * (rank - 3) + "W", False)

    @property
    def has_roles(self) -> bool:
        """Whether the roles are more than a guess."""
        return self.is_picture or len(self.shape) == 4

    def name_of(self, axis: int) -> str:
        """Return a word for an axis, such as "channels", or "axis 0" if its role is unknown."""
        if self.names:
            return self.names[axis]
        return _ROLE_NAMES[self.roles[axis]] if self.has_roles else f"axis {axis}"

    def title_of(self, axis: int) -> str:
        """Return an axis with its length, such as "channels (8)"."""
        return f"{self.name_of(axis)} ({self.shape[axis]:,})"

    def axes_of(self, roles: str) -> tuple[int, ...]:
        """Return the axes that have these roles, in the order of the roles."""
        return tuple(axis for role in roles for axis, own in enumerate(self.roles) if own == role)

    @property
    def usual_axes(self) -> tuple[int, ...]:
        """The default axes: each channel of a picture or feature map; otherwise each row."""
        return self.axes_of("HW") if self.is_picture or len(self.shape) > 3 else (-1,)

    def fitted(self, settings: Normalization, over: str, by_position: bool) -> Normalization:
        """Return a preset's settings, with axes that mean the same for this tensor."""
        fits = all(-len(self.shape) <= axis < len(self.shape) for axis in settings.axes)
        if by_position and fits and not self.is_picture:
            return settings
        return replace(settings, axes=self.axes_of(over) or (-1,))

    def parameter_axis(self, length: int, per_channel: bool) -> int:
        """Return the axis along which a parameter of this length most likely lies."""
        last = len(self.shape) - 1
        channel = self.roles.find("C")
        usual = (channel, 1, last) if per_channel or self.is_picture else (last, channel, 1)
        fitting = [axis for axis, own in enumerate(self.shape) if own == length]
        return next((axis for axis in (*usual, *fitting) if axis in fitting), last)


def along(parameter: Array, axis: int, shape: tuple[int, ...], groups: int = 1) -> Array:
    """Lay a vector along an axis of a tensor. One with an entry per group is spread over it."""
    if parameter.ndim != 1 or not -len(shape) <= axis < len(shape):
        return parameter
    if parameter.size == groups > 1:
        parameter = np.repeat(parameter, shape[axis] // groups)
    return parameter.reshape(-1, *(1,) * (len(shape) - 1 - axis % len(shape)))
