"""Writing a fix as one Python file, from the parts in `template/`. PyTorch is not needed."""

import ast
import hashlib
import re
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from normscope.errors import InputError
from normscope.files.writers import write_text
from normscope.models.facts.fix import Fix, Limits
from normscope.models.fixing.guard_classes import GuardClasses

_HEAD = '''"""Makes one PyTorch model work in a narrow format. This file needs nothing but PyTorch.

apply(model) changes the model in place, so that it computes the same within a smaller range.
convert(model) does that and makes it narrow, except for the modules in WIDE.

The tables just above `apply` list what changes in this model. The rest is the same in every fix.
"""

import copy
import functools
import math
from types import FunctionType
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._pytree import tree_map
'''
_UNCHECKED = "# Unchecked: no model has run with this very fix.\n"
_BEFORE_GUARDS = {
    "guard.py": "def normalized_rows",
    "long_sums.py": "",
    "template/norms.py": "",
    "template/sums.py": "",
    "template/torchscript.py": "",
    "template/patches.py": "",
}
"""The files that come first, each with the words from which it is taken if not from its start."""


def script_of(fix: Fix) -> str:
    """Return the source of a file with `apply` and `convert` for this fix."""
    classes = GuardClasses(fix.guards)
    tables = {
        "DTYPE": "torch.bfloat16" if fix.format == "bf16" else "torch.float16",
        "LIMIT": repr(Limits.of(fix.format).constant),
        "CLAMPED": _listed(fix.clamped),
        "CLAMPED_IN_CODE": _mapped({name: repr(row) for name, row in fix.clamped_in_code.items()}),
        "RESCALED": _mapped(
            {name: repr((k, fix.offsets.get(name, 0.0))) for name, k in fix.exponents.items()}
        ),
        "GUARDS": _mapped(classes.rows),
        "GUARDED_CALLS": _listed(list(dict.fromkeys(fix.guarded_calls + fix.scaled_first))),
        "SUMS": _bracketed([repr(tuple(each)) for each in fix.sums], "[]"),
        "WIDE": _listed(_outermost(fix.wide)),
    }
    digest = hashlib.sha256(repr([tables, classes.sources]).encode()).hexdigest()
    tables["FINGERPRINT"] = repr(digest[:12])
    assignment = re.compile(rf"^(({'|'.join(tables)})(?::[^=]*)? = ).*", re.M)
    steps = assignment.sub(lambda line: line[1] + tables[line[2]], _body_of("template/steps.py"))
    shared = [_body_of(name, start) for name, start in _BEFORE_GUARDS.items()]
    source = "\n\n".join([_HEAD, *shared, *classes.sources, steps])
    return source if fix.is_checked else _UNCHECKED + source


def loaded_script(fix: Fix) -> SimpleNamespace:
    """Run the very source that `write_script` writes, and return what it defines."""
    names: dict[str, Any] = {"__name__": "fix"}
    exec(compile(script_of(fix), "fix.py", "exec"), names)
    return SimpleNamespace(**names)


def write_script(path: Path, fix: Fix) -> None:
    if path.suffix not in ("", ".py"):
        raise InputError(f"the fix for a PyTorch model is Python; end {path.name} in .py")
    write_text(path, script_of(fix))


def _body_of(name: str, start: str = "") -> str:
    """Return the source of a part without its docstring and imports."""
    source = (Path(__file__).parent / name).read_text("utf-8")
    imports = [each for each in ast.parse(source).body if isinstance(each, ast.ImportFrom)]
    body = "".join(source.splitlines(keepends=True)[imports[-1].end_lineno :]).lstrip()
    return body[body.index(start) :]


def _outermost(modules: list[str]) -> list[str]:
    def holds(outer: str, inner: str) -> bool:
        return outer != inner and (not outer or inner.startswith(f"{outer}."))

    return [name for name in modules if not any(holds(other, name) for other in modules)]


def _listed(names: list[str]) -> str:
    return _bracketed([repr(name) for name in names], "[]")


def _mapped(rows: dict[str, str]) -> str:
    return _bracketed([f"{name!r}: {row}" for name, row in rows.items()], "{}")


def _bracketed(rows: list[str], brackets: str) -> str:
    lines = "".join(f"\n    {row}," for row in rows)
    return f"{brackets[0]}{lines}\n{brackets[1]}" if rows else brackets
