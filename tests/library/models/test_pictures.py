"""A stored picture reaches a model's processor as 8-bit RGB."""

import numpy as np
import pytest

import normscope as ns
from normscope.models.inputs.pictures import as_rgb

RGB = np.random.default_rng(0).integers(256, size=(9, 11, 3), dtype=np.uint8)
FORMS = {
    "as it is": RGB,
    "with alpha": np.dstack([RGB, RGB[..., 0]]),
    "16 bits": RGB.astype(np.uint16) * 257,
    "floats": RGB / 255,
    "a batch with the channels first": RGB.transpose(2, 0, 1)[None],
}


@pytest.mark.parametrize("name", FORMS)
def test_each_form_of_a_picture_gives_its_colours(name):
    np.testing.assert_array_equal(as_rgb(FORMS[name]), RGB)


def test_grey_fills_all_three_channels():
    np.testing.assert_array_equal(as_rgb(RGB[..., 1]), RGB[..., [1, 1, 1]])


def test_a_stack_is_refused():
    with pytest.raises(ns.InputError, match="not one grey or colour picture"):
        as_rgb(np.zeros((7, 9, 11)))
