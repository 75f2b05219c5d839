"""Settings and arrays written out as Python, for scripts that users copy."""

import textwrap
from typing import Any

from normscope.formats import Array
from normscope.normalization.settings import Precision
from normscope.settings import changes


def plain(value: Any) -> Any:
    """A setting's value in built-in types, as short as it can be given."""
    if isinstance(value, Precision):
        return value.uniform or vars(value)
    return value


def settings_source(settings: Any) -> str:
    """A call that builds these settings, naming only what differs from the defaults."""
    fields = changes(type(settings)(), settings)
    lines = "".join(f"\n    {name}={plain(value)!r}," for name, value in fields.items())
    return f"ns.{type(settings).__name__}({lines}{chr(10) * bool(lines)})"


def array_source(vector: Array) -> str:
    """An expression with exactly these values."""
    numbers = (str(value).replace("nan", "np.nan").replace("inf", "np.inf") for value in vector)
    body = textwrap.fill(", ".join(numbers), 96, initial_indent="    ", subsequent_indent="    ")
    body = body.strip() if len(body) < 60 else f"\n{body}\n"
    return f"np.array([{body}], np.{vector.dtype.name})"
