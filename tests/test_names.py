"""A stranger who searches the source for a class finds one."""

import ast
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_no_public_class_name_is_used_twice():
    files = [*ROOT.glob("compute/**/*.py"), *ROOT.glob("app/**/*.py")]
    statements = (each for file in files for each in ast.parse(file.read_bytes()).body)
    names = Counter(each.name for each in statements if isinstance(each, ast.ClassDef))
    assert len(names) > 100
    assert [name for name, count in names.items() if count > 1 and name[0] != "_"] == []
