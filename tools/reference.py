"""Write docs/reference.md from the docstrings of the public interface.

The page is kept in the repository, so that the window's Help and a wheel have it too.
"""

import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path

import normscope

PAGE = Path(__file__).parents[1] / "docs/reference.md"
_START = """# Reference

Look up each name of the public interface. This page is made from the docstrings, which
`help()` shows too. The examples assume `import numpy as np` and `import normscope as ns`."""
_COLUMNS = {"Args": "Argument", "Attributes": "Attribute", "Raises": "Raises"}
_SECTION = re.compile(r"^([A-Z][a-z]+):\n((?:(?: {4}.*)?\n)+)", re.MULTILINE)
_ENTRY = re.compile(r"^([\w*, ]+): (.*(?:\n .*)*)", re.MULTILINE)


def _section(found: re.Match[str]) -> str:
    """Return an indented section of a docstring as Markdown."""
    title = found[1]
    body = textwrap.dedent(found[2]).strip()
    if title.startswith("Example"):
        return f"```pycon\n{body}\n```\n\n"
    if title not in _COLUMNS:
        return f"**{title}:** {body}\n\n"
    rows = [f"| {_COLUMNS[title]} | Meaning |", "|---|---|"]
    for names, meaning in _ENTRY.findall(body):
        in_code = ", ".join(f"`{name}`" for name in names.split(", "))
        one_line = " ".join(meaning.split()).replace("|", r"\|")
        rows.append(f"| {in_code} | {one_line} |")
    return "\n".join(rows) + "\n\n"


def _as_markdown(thing: object) -> str:
    return _SECTION.sub(_section, f"{inspect.getdoc(thing)}\n").strip()


def _call(name: str, function: object) -> str:
    """Return how a function is called, with its defaults and without its types."""
    signature = inspect.signature(function)
    parameters = [
        each.replace(annotation=each.empty)
        for each in signature.parameters.values()
        if each.name != "self"
    ]
    bare = signature.replace(parameters=parameters, return_annotation=signature.empty)
    return f"`{name}{bare}`"


def _own_classes(cls: type) -> list[type]:
    """Return a class and those of its bases that list attributes of their own."""
    return [cls, *(each for each in cls.__mro__[1:] if "Attributes:" in (each.__doc__ or ""))]


def _members(cls: type) -> Iterator[str]:
    for name, member in vars(cls).items():
        if name.startswith("_") or not member.__doc__:
            continue
        if inspect.isfunction(member):
            yield f"{_call(f'.{name}', member)}\n\n{_as_markdown(member)}"
        elif isinstance(member, property) or hasattr(member, "attrname"):
            yield f"`.{name}`: {_as_markdown(member)}"


def _paragraphs(name: str) -> Iterator[str]:
    thing = getattr(normscope, name)
    yield f"### {name}"
    if not inspect.isclass(thing):
        yield _call(f"ns.{name}", thing)
        yield _as_markdown(thing)
        return
    for cls in _own_classes(thing):
        yield _as_markdown(cls)
    for cls in _own_classes(thing):
        yield from _members(cls)


def page() -> str:
    paragraphs = [_START]
    for heading, is_of_kind in ("Functions", str.islower), ("Classes", str.isupper):
        paragraphs.append(f"## {heading}")
        for name in normscope.__all__:
            if is_of_kind(name[0]):
                paragraphs += _paragraphs(name)
    return "\n\n".join(paragraphs) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8", newline="\n")
