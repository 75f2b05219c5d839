"""Writing a fix as Python: `fix_template.py` with its tables filled in. PyTorch is not needed."""

import hashlib
import re
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from normscope.errors import InputError
from normscope.files.writers import write_text
from normscope.models.facts.fix import Fix, Limits

_TEMPLATE = Path(__file__).with_name("fix_template.py")
_UNCHECKED = "# Unchecked: this fix was made without running the model.\n"


def script_of(fix: Fix) -> str:
    """Return the source of a file with `apply` and `convert` for this fix."""
    limits = Limits.of(fix.format)
    tables: dict[str, Any] = {
        "CLAMPED": fix.clamped,
        "CLAMPED_IN_CODE": fix.clamped_in_code,
        "RESCALED": {name: (k, fix.offsets.get(name, 0.0)) for name, k in fix.exponents.items()},
        "GUARDS": {
            name: (
                (each.axes, each.groups, each.centres),
                None if each.is_written_out else each.floor,
                each.eps_attribute,
                each.old_eps,
                each.eps,
            )
            for name, each in fix.guards.items()
        },
        "WIDE": _outermost(fix.wide),
    }
    filled = {name: _listed(table) for name, table in tables.items()} | {
        "FINGERPRINT": repr(hashlib.sha256(repr(tables).encode()).hexdigest()[:12]),
        "DTYPE": "torch.bfloat16" if fix.format == "bf16" else "torch.float16",
        "SMALLEST, ROOMY, LENGTH": f"{limits.smallest!r}, {limits.constant!r}, {limits.length!r}",
    }
    assignment = re.compile(rf"^(({'|'.join(filled)})(?::[^=]*)? = ).*", re.M)
    source = assignment.sub(lambda line: line[1] + filled[line[2]], _TEMPLATE.read_text("utf-8"))
    return _UNCHECKED + source if fix.fp32_effect is None else source


def loaded_script(fix: Fix) -> SimpleNamespace:
    """Run the very source that `write_script` writes, and return what it defines."""
    names: dict[str, Any] = {"__name__": "fix"}
    exec(compile(script_of(fix), "fix.py", "exec"), names)
    return SimpleNamespace(**names)


def write_script(path: Path, fix: Fix) -> None:
    if path.suffix not in ("", ".py"):
        raise InputError(f"the fix for a PyTorch model is Python; end {path.name} in .py")
    write_text(path, script_of(fix))


def _outermost(modules: list[str]) -> list[str]:
    def holds(outer: str, inner: str) -> bool:
        return outer != inner and (not outer or inner.startswith(f"{outer}."))

    return [name for name in modules if not any(holds(other, name) for other in modules)]


def _listed(table: list[str] | dict[str, Any]) -> str:
    if isinstance(table, dict):
        rows, brackets = [f"{name!r}: {row!r}" for name, row in table.items()], "{}"
    else:
        rows, brackets = list(map(repr, table)), "[]"
    lines = "".join(f"\n    {row}," for row in rows)
    return f"{brackets[0]}{lines}\n{brackets[1]}" if rows else brackets
