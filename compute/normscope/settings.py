"""A setting is declared once. Its validation, widget, tooltip and flag follow from that."""

import dataclasses
import functools
import inspect
import math
import numbers
import types
import typing
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import numpy as np

from normscope.errors import SettingsError

T = TypeVar("T")
SliderScale = Literal["linear", "log"]


@dataclass(frozen=True, kw_only=True)
class Setting:
    """All that is known about one field of a settings dataclass."""

    name: str
    kind: type
    optional: bool
    default: Any
    label: str
    help: str
    low: float = -math.inf
    high: float = math.inf
    slider: tuple[float, float] | None = None
    ends: tuple[str, str] | None = None
    scale: SliderScale = "linear"
    choices: tuple[Any, ...] = ()
    titles: Mapping[Any, str] = dataclasses.field(default_factory=dict, hash=False)
    parse: Callable[[Any], Any] | None = None
    advanced: bool = False
    applies: Callable[[Any], bool] = lambda _: True

    def checked(self, value: Any) -> Any:
        """Return `value` in its plain form, or raise a `SettingsError` that names it."""
        if value is None and self.optional:
            return None
        try:
            return self.parse(value) if self.parse else self._plain(value)
        except SettingsError as error:
            raise SettingsError(f"{self.name}: {error}") from None

    def title_of(self, choice: Any) -> str:
        """Return one of the choices as people read it, such as "Two passes" for `two_pass`."""
        words = str(choice).replace("_", " ")
        return self.titles.get(choice) or (words if self.parse else words.capitalize())

    def along_slider(self, share: float) -> float:
        """Return the value, in few digits, a share of the way along the useful range."""
        assert self.slider is not None
        low, high = self.slider
        value = low * (high / low) ** share if self.scale == "log" else low + share * (high - low)
        digits = 2 if self.scale == "log" and high > 1e3 * low else 3
        value = float(f"{value:.{digits}g}")
        return round(value) if self.kind is int else value

    def _plain(self, value: Any) -> Any:
        value = PLAIN_TYPES[self.kind](value)
        if self.choices and value not in self.choices:
            raise SettingsError(f"{value!r} is not one of {', '.join(map(str, self.choices))}")
        if self.kind in (int, float) and value < self.low:
            raise SettingsError(f"must be at least {self.low:g}, not {value}")
        if self.kind in (int, float) and value > self.high:
            raise SettingsError(f"must be at most {self.high:g}, not {value}")
        return value


def setting(default: T, **declared: Any) -> T:
    """Declare a field of a settings dataclass.

    Args:
        default: The value when none is given.
        **declared: `label` and `help` are shown to people; write the help as the effect of a
            change. `low`, `high` and `choices` limit the value, or `parse` checks and converts it.
            `titles` has words for those choices whose names do not read well.
            `slider` is the useful part of the range and `scale` its spacing. `ends` has a few words
            for what each end of that does. An `advanced` setting is folded away, and one is hidden
            while `applies(settings)` is false.
    """
    return dataclasses.field(default=default, metadata=declared)


@functools.cache
def settings_of(cls: type) -> Mapping[str, Setting]:
    """Return the settings of a dataclass by name, in the order of their declaration."""
    hints = typing.get_type_hints(cls)
    return {field.name: _describe(field, hints[field.name]) for field in dataclasses.fields(cls)}


def listing_fields(cls: type[T]) -> type[T]:
    """Put each setting of a dataclass, with its default and its help, into its docstring."""
    about, _, rest = inspect.cleandoc(cls.__doc__ or "").partition("\n\n")
    lines = []
    for name, declared in settings_of(typing.cast(type, cls)).items():
        default = getattr(declared.default, "uniform", declared.default)
        lines.append(f"    {name}: {declared.help} The default is {default!r}.")
    cls.__doc__ = "\n".join([about, "", "Attributes:", *lines, "", rest])
    return cls


class CheckedSettings:
    """A base for frozen settings dataclasses, which validates each value and makes it plain."""

    def __post_init__(self) -> None:
        for name, declared in settings_of(typing.cast(type, type(self))).items():
            if (value := getattr(self, name)) is not declared.default:
                object.__setattr__(self, name, declared.checked(value))


def from_fields(cls: type[T], fields: Any) -> T:
    """Return the settings in a mapping that someone wrote."""
    if not isinstance(fields, Mapping):
        raise SettingsError(f"expected names and values, not {fields!r}")
    for name in fields.keys() - settings_of(typing.cast(type, cls)).keys():
        raise SettingsError(f"{name}: there is no such setting")
    return cls(**fields)


def changes(before: Any, after: Any) -> dict[str, Any]:
    """Return the fields in which two settings differ, with the values of the second."""
    return {name: value for name, value in vars(after).items() if value != getattr(before, name)}


def whole_number(value: Any) -> int:
    """Return `value` as an int, if it is one in all but type."""
    number = finite_number(value)
    if not number.is_integer():
        raise SettingsError(f"must be a whole number, not {value!r}")
    return int(number)


def whole_numbers(text: str) -> tuple[int, ...]:
    """Parse a list such as 0,2,3 or 8x64."""
    try:
        return tuple(map(int, text.replace("x", " ").replace(",", " ").strip("()[]").split()))
    except ValueError:
        raise SettingsError(f"{text!r} is not a list of whole numbers, such as 0,2,3") from None


def finite_numbers(given: Any) -> tuple[float, ...]:
    """Return the numbers of a sequence, or of a text such as 3,1,1; none if any is not finite."""
    try:
        parts = map(float, given.split(",")) if isinstance(given, str) else given
        return tuple(map(finite_number, parts))
    except (TypeError, ValueError):
        return ()


def typed_number(text: str) -> float:
    """Parse a number as people type it, such as 1e-5, 1/3 or inf."""
    try:
        top, *bottom = map(float, text.split("/", 1))
        return top / bottom[0] if bottom else top
    except (ValueError, ZeroDivisionError):
        raise SettingsError(f"{text!r} is not a number, such as 0.1, 1e-5 or 1/3") from None


def finite_number(value: Any) -> float:
    """Return `value` as a float, if it is a real number other than NaN and infinity."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise SettingsError(f"must be a number, not {value!r}")
    try:
        number = float(value)
    except OverflowError:
        number = math.inf
    if not math.isfinite(number):
        raise SettingsError(f"must be finite, not {number}")
    return number


def _switch(value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise SettingsError(f"must be true or false, not {value!r}")
    return bool(value)


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise SettingsError(f"must be a text, not {value!r}")
    return str(value)


PLAIN_TYPES: dict[type, Callable[[Any], Any]] = {
    float: finite_number,
    int: whole_number,
    bool: _switch,
    str: _text,
}
"""For each type, the function that checks a value and returns it as that very type."""


def _describe(field: dataclasses.Field[Any], hint: Any) -> Setting:
    optional = types.NoneType in typing.get_args(hint)
    if optional:
        hint = typing.get_args(hint)[0]
    declared = dict(field.metadata)
    if typing.get_origin(hint) is Literal:
        declared["choices"] = typing.get_args(hint)
        hint = type(declared["choices"][0])
    kind = typing.get_origin(hint) or hint
    return Setting(name=field.name, kind=kind, optional=optional, default=field.default, **declared)
