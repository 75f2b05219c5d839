"""Every output of every batch counts, and the worst decides."""

import dataclasses
import math
from collections import namedtuple
from types import SimpleNamespace

import numpy as np
import pytest

import normscope as ns
from networks import LOUD, any_graph
from torch_models import WIDTH, Step, fixed, linear, loss, noise, torch


@dataclasses.dataclass(slots=True)
class Slotted:
    first: object
    second: object


PACKINGS = {
    "output[1]": lambda a, b: (a, b),
    "extra.all[0]": lambda a, b: {"logits": a, "extra": {"all": [b], "note": "text"}},
    "second": Slotted,
    "b": namedtuple("Pair", "a b"),
    "inner.b": lambda a, b: SimpleNamespace(a=a, inner=SimpleNamespace(b=b)),
    "output[1].loc": lambda a, b: (a, torch.distributions.Normal(b, 1, validate_args=False)),
    "number": lambda a, b: {"a": a, "number": b.max().item()},
    "past_key_values[0][0]": lambda a, b: {"a": a, "past_key_values": ((b,),)},
}


@pytest.mark.parametrize("name", PACKINGS)
def test_a_second_output_that_overflows_fails_the_model_and_is_named(name):
    model = Step(lambda _, x: PACKINGS[name](x / 300, x * x))
    assert not ns.scan(model, noise(), target="mixed").fails
    scan = ns.scan(model, 300 * noise(), target="mixed")
    verdict = scan.verdicts["mixed"]
    assert (verdict.fails, verdict.effect, verdict.loss.output) == (True, math.inf, name)
    assert name in str(scan)
    assert [(each.operation, each.kind) for each in verdict.causes] == [("mul", "overflow")]


def test_a_second_output_of_a_graph_counts(tmp_path):
    lines = "y = Relu(x) squares = Mul(x, x)"
    path = any_graph(tmp_path / "a.onnx", "float[2,3,16] x", lines, "float y, float squares")
    assert [each.loss.output for each in ns.scan(path, LOUD).verdicts.values()] == ["squares"] * 2


def test_decisions_lose_the_share_that_changes():
    model = Step(lambda _, x: (x, x.argmax(-1)))
    x = 3000 + noise()
    changed = float((x.argmax(-1) != x.half().argmax(-1)).float().mean())
    verdict = ns.scan(model, x).verdicts["mixed"]
    assert (verdict.fails, verdict.effect) == (True, pytest.approx(changed))


def shifted(offsets):
    """Add offsets and take them away, which in fp16 wipes out what lies under them."""
    return lambda x: x + offsets.to(x.dtype) - offsets.to(x.dtype)


def test_one_wrong_row_does_not_vanish_in_the_mean():
    offsets = torch.zeros(2000, 1).index_fill(0, torch.tensor(7), 60000)
    scan = ns.scan(Step(lambda _, x: shifted(offsets)(x)), noise(shape=(2000, WIDTH)))
    verdict = scan.verdicts["mixed"]
    assert (verdict.fails, verdict.effect) == (True, pytest.approx(2000**-0.5, rel=0.3))
    assert "one row of its output loses" in str(scan)


@pytest.mark.parametrize(("lead", "fails"), [(0.6, False), (0.8, True)])
def test_a_top_choice_may_change_only_if_it_was_not_twice_as_likely(lead, fails):
    offsets = torch.zeros(500, 1)
    x = torch.zeros(500, 2)
    offsets[0] = 3000
    x[0, 1] = lead
    scan = ns.scan(Step(lambda _, x: {"start_logits": shifted(offsets)(x)}), x, target="mixed")
    assert (scan.fails, scan.verdicts["mixed"].effect < 0.001) == (fails, True)


def test_an_infinity_that_the_original_has_is_no_loss_and_a_cache_may_move():
    def code(_, x):
        masked = x.masked_fill(torch.arange(WIDTH) < 3, -math.inf)
        return {"logits": masked, "scores": masked, "past_key_values": [x + 3000 - 3000]}

    scan = ns.scan(Step(code), noise())
    assert (scan.fails, scan.is_complete) == (False, True)


@pytest.mark.parametrize(
    "second", [lambda x: iter([x]), lambda x: lambda: x, lambda x: x * math.nan], ids=range(3)
)
def test_an_output_that_cannot_be_compared_makes_the_scan_unsure(second):
    scan = ns.scan(Step(lambda _, x: (x + 1, second(x))), noise())
    assert (scan.fails, scan.is_complete, list(scan.unseen)) == (False, False, ["output[1]"])
    assert "cannot tell" in str(scan)
    assert "model works on" not in str(scan)


def test_a_model_without_numbers_to_compare_gets_no_verdict():
    scan = ns.scan(Step(lambda _, x: ("done", x[:0])), noise())
    assert (scan.verdicts, scan.is_complete) == ({}, False)


@pytest.mark.parametrize("place", [0, 20])
def test_one_bad_batch_decides_and_no_fix_is_a_cure_unless_it_holds_there(place, tmp_path):
    model = Step(lambda s, x: s.a(x.sin()), a=linear(1))
    loud = 3000 * noise()
    batches = [noise(seed) for seed in range(20)]
    batches.insert(place, loud)
    scan = ns.scan(model, batches, target="strict")
    verdict = scan.verdicts["strict"]
    with torch.no_grad():
        real = loss(model(loud), fixed(scan, model, tmp_path)(loud.half().float()))
    assert (verdict.loss.batch, verdict.is_cured) == (place, False)
    assert verdict.effect_when_fixed == pytest.approx(real, rel=0.05)
    assert f"The worst is input {place + 1}." in str(scan)


def test_a_recording_holds_its_losses_against_another_tolerance(tmp_path):
    x = 200 * noise()
    real = loss(x.sin(), x.half().sin())
    ns.scan(Step(lambda _, x: x.sin()), x).save(path := tmp_path / "run.npz")
    tolerances = np.array([0.9, 1.1]) * real
    assert [ns.scan(path, tolerance=each).fails for each in tolerances] == [True, False]
    assert "No causes were sought" in str(ns.scan(path, tolerance=tolerances[0]))
