"""Settings and arrays written out as Python, for scripts that users copy."""

import textwrap
from typing import Any

from normscope.formats import Array
from normscope.normalization.precision import Precision
from normscope.normalization.settings import Normalization, applies, prescaled_eps
from normscope.settings import changes


def plain(value: Any) -> Any:
    """Return a setting's value in built-in types, as short as it can be given."""
    if isinstance(value, Precision):
        return value.uniform or vars(value)
    return tuple(value) if isinstance(value, tuple) else value


def settings_source(settings: Any) -> str:
    """Return a call that builds these settings, naming only what differs from the defaults."""
    fields = changes(type(settings)(), settings)
    lines = "".join(f"\n    {name}={plain(value)!r}," for name, value in fields.items())
    arguments = f"{lines}\n" if lines else ""
    return f"ns.{type(settings).__name__}({arguments})"


def prescale_lines(settings: Normalization) -> list[str]:
    """Return the two lines that give a model's own layer the prescale of these settings, if any."""
    if not (settings.prescale and applies("prescale", settings)):
        return []
    return [f"x = x * 2.0**{-settings.prescale}", f"eps = {prescaled_eps(settings)!r}"]


def prescale_source(settings: Normalization) -> str:
    """Return `prescale_lines` as a comment, for the end of a script."""
    lines = "".join(f"#     {line}\n" for line in prescale_lines(settings))
    return lines and f"\n# In the model, scale the layer's input and give it this epsilon:\n{lines}"


def array_source(vector: Array) -> str:
    """Return an expression with exactly these values."""
    numbers = (str(value).replace("nan", "np.nan").replace("inf", "np.inf") for value in vector)
    body = textwrap.fill(", ".join(numbers), 96, initial_indent="    ", subsequent_indent="    ")
    body = body.strip() if len(body) < 60 else f"\n{body}\n"
    return f"np.array([{body}], np.{vector.dtype.name})"
