"""The command learn, and the flag --guide."""

from pathlib import Path

import numpy as np
import pytest

import normscope as ns
from data_sets import write_mosaics


def test_a_learned_guide_steers_the_other_commands(normscope):
    image, truth = write_mosaics("ab")["a.png"]
    result = normscope("learn images --truth truths --count 15 --steps 4 -o g.npz")
    assert (result.status, "On 1 image kept aside, at 15 superpixels" in result.out) == (0, True)
    right = ns.segment(image, ns.Superpixels(method="merge", count=15), guide="g.npz").labels
    normscope("superpixels images --guide g.npz -o out")
    np.testing.assert_array_equal(np.load("out/a.npy"), right)
    asa = ns.score(right, image, truth)["asa"]
    assert repr(asa) in normscope("evaluate images --truth truths --guide g.npz --json").out
    assert "only the method" in normscope("superpixels images --guide g.npz --method bass").err


@pytest.mark.parametrize(
    ("output", "message"),
    [
        ("g.pt", "end the name in .npz"),
        ("no/g.npz", "does not exist"),
        ("truths/a.npz", "is an input"),
    ],
)
def test_a_bad_output_is_refused_before_learning(normscope, output, message):
    truth = write_mosaics("a")["a.png"][1]
    Path("truths/a.png").unlink()
    np.savez("truths/a.npz", truth)
    assert message in normscope(f"learn images --truth truths --steps 1000000 -o {output}").err
