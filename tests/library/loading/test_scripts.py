import numpy as np
import pytest

import normscope as ns
from normscope.loading import choices
from normscope.loading.inputs import Inputs
from normscope.loading.scripts import normalization_script
from normscope.loading.sources import Source
from normscope.loading.spec import ProblemSpec
from normscope.normalization.run import solve_on
from normscope.preset_table import PRESETS


@pytest.mark.parametrize("literal", [False, True])
@pytest.mark.parametrize("name", [n for n, row in PRESETS.items() if row.kind == "normalization"])
def test_a_script_gives_the_bits_of_the_problem(tmp_path, name, literal):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2, 6, 5, 7)).astype("f2")
    weight, bias = rng.normal(size=(2, 6))
    np.savez(tmp_path / "layer.npz", input=x, weight=weight, bias=bias)
    source = Source.at(tmp_path / "layer.npz", "input")
    inputs = Inputs()
    spec = choices.with_input(ProblemSpec(source=source), source, inputs, literal=literal).spec
    spec = choices.with_preset(
        spec, PRESETS[name], inputs.files.input(source).layout, literal=literal
    )
    spec = spec.tuned("preprocessing", gain=3, offset=-1)
    variables = {}
    exec(normalization_script(spec, inputs), variables)
    assert variables["weight"].shape == (6, 1, 1)
    expected = solve_on("cpu", inputs.problems.problem(spec)).output
    np.testing.assert_array_equal(variables["result"].output, expected, strict=True)


def test_only_the_window_fits_axes_to_a_photograph():
    spec = ProblemSpec(source=Source("sample:coffee"))
    fitted, literal = (
        choices.with_input(spec, spec.source, Inputs(), literal=each).spec for each in (False, True)
    )
    assert (fitted.normalization.axes, literal.normalization) == ((0, 1), ns.Normalization())
