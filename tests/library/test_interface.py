"""Each public name documents itself, with examples that run."""

import dataclasses
import doctest
import inspect
import re

import numpy as np
import pytest

import normscope as ns
from data_sets import write_mosaics


@pytest.mark.parametrize("name", ns.__all__)
def test_the_examples_run(name, tmp_path, monkeypatch):
    if name == "scan":
        pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)
    write_mosaics("ab")
    thing = getattr(ns, name)
    names = {"np": np, "ns": ns}
    test = doctest.DocTestParser().get_doctest(inspect.getdoc(thing), names, name, None, 0)
    assert test.examples or inspect.isclass(thing)
    assert doctest.DocTestRunner().run(test).failed == 0


@pytest.mark.parametrize("name", [name for name in ns.__all__ if not name.endswith("Error")])
def test_every_argument_and_field_is_explained_and_has_a_type(name):
    thing = getattr(ns, name)
    text = " ".join(filter(None, map(inspect.getdoc, getattr(thing, "__mro__", [thing]))))
    explained = " ".join(re.findall(r"^    ([\w*, ]+):", text, re.M))
    parameters = inspect.signature(thing).parameters.values()
    assert [p.name for p in parameters if p.name[0] != "_" and p.name not in explained] == []
    assert [p.name for p in parameters if str(p.annotation).endswith("Any")] == []


def test_results_are_short_at_a_prompt_and_tables_in_a_notebook():
    result = ns.normalize(np.ones((64, 768), np.float32))
    assert repr(result).startswith("Normalized(output=<64 x 768 float32>, mean=<64 x 1 float32>")
    assert dataclasses.is_dataclass(result)
    swept = ns.sweep([-1.0, 1.0], ns.Normalization(precision="fp16"), gain=[300])
    assert "<tr><td>300.0</td><td>1</td></tr>" in swept._repr_html_()
