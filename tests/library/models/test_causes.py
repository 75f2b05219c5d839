"""A failure has a cause, also where no number overflows."""

import numpy as np
import pytest

import normscope as ns
from networks import any_graph
from torch_models import WIDTH, Step, around, fixed, linear, loss, nn, noise, torch


def mixed_verdict(model, inputs):
    scan = ns.scan(model, inputs, target="mixed")
    return scan, scan.verdicts["mixed"]


def future():
    return torch.ones(12, 12, dtype=torch.bool).triu(1)


MASKS = {
    "integer": lambda x: (x @ x.mT / 8).masked_fill(future(), -(10**9)).softmax(-1) @ x,
    "full": lambda x: (x @ x.mT / 8 + x.new_full((12, 12), -100_000).triu(1)).softmax(-1) @ x,
}


@pytest.mark.parametrize("name", MASKS)
def test_a_mask_is_a_constant_however_it_is_written_and_is_cured(name, tmp_path):
    model = around(Step(lambda _, x: MASKS[name](x)))
    with pytest.raises(RuntimeError, match="overflow"):
        MASKS[name](noise().half())
    scan, verdict = mixed_verdict(model, noise())
    assert [(each.name, each.kind) for each in verdict.causes] == [("1", "constant")]
    assert (verdict.is_cured, scan.fix.wide) == (True, [])
    assert loss(model(noise(1)), fixed(scan, model, tmp_path, "convert")(noise(1).half())) < 0.01


def test_the_lowest_number_as_a_mask_is_clamped_in_the_narrow_type_too(tmp_path):
    def code(_, x):
        is_hidden = future() | (torch.arange(12) == 0)
        mask = x.new_zeros(12, 12).masked_fill(is_hidden, torch.finfo(x.dtype).min)
        return (x @ x.mT / 8 - 40 + mask).softmax(-1) @ x * (torch.arange(12) > 0)[:, None]

    model = around(Step(code))
    scan, verdict = mixed_verdict(model, noise())
    assert (verdict.fails, verdict.is_cured, scan.fix.wide) == (True, True, [])
    assert loss(model(noise(1)), fixed(scan, model, tmp_path, "convert")(noise(1).half())) < 0.01


def test_a_router_that_chooses_otherwise_is_the_cause():
    router = Step(lambda s, x: (s.gate(x) + 200).topk(2).indices, gate=linear(0.2))
    model = Step(
        lambda s, x: s.experts(s.router(x)).sum(-2), router=router, experts=nn.Embedding(32, 64)
    )
    scan, verdict = mixed_verdict(model, noise())
    assert [(each.name, each.operation) for each in verdict.causes] == [("router", "topk")]
    assert "Rounding changes what topk in router makes of" in str(scan)


@pytest.mark.parametrize("rounded", ["input", "buffer"])
def test_fp32_code_that_reads_a_rounded_input_or_buffer_is_the_cause(rounded):
    def code(self, t):
        return (t.float()[:, None] * self.rates.float()).sin().to(self.rates.dtype)

    steps = torch.tensor([998.74, 981.26] if rounded == "input" else [2000.0, 1500.0])
    rates = torch.ones(WIDTH) if rounded == "input" else torch.linspace(0.5, 1, WIDTH)
    _, verdict = mixed_verdict(nn.Sequential(Step(code, rates=rates), linear(1)), steps)
    assert [(each.name, each.operation, each.kind) for each in verdict.causes] == [
        ("0", "sin", "rounding")
    ]


def test_a_dtype_error_names_who_raised_and_who_made_the_fp32_tensor(tmp_path):
    blocks = [
        nn.ModuleDict({"pos": Step(lambda _, x: x + torch.ones(WIDTH)), "fc": linear(1)})
        for _ in range(5)
    ]

    def code(self, x):
        for block in self.blocks:
            x = block["fc"](block["pos"](x))
        return x

    model = Step(code, blocks=nn.ModuleList(blocks))
    scan, verdict = mixed_verdict(model, noise())
    (cause,) = verdict.causes
    assert (cause.name, cause.kind, cause.fp32_source) == ("blocks.0.fc", "error", "blocks.0.pos")
    assert verdict.is_cured
    assert loss(model(noise(1)), fixed(scan, model, tmp_path, "convert")(noise(1).half())) < 0.01


def test_an_error_of_the_models_own_code_names_the_module():
    def code(_, x):
        assert x.dtype == torch.float32, "only fp32 is supported"
        return x

    _, verdict = mixed_verdict(around(Step(code)), noise())
    assert ([each.name for each in verdict.causes], verdict.is_cured) == (["1"], True)
    assert verdict.breakdown == "it stops with the error 'only fp32 is supported'"


def test_an_error_that_follows_from_an_overflow_is_traced_to_that():
    def check(_, x):
        assert x.isfinite().all()
        return x

    model = nn.Sequential(Step(lambda _, x: x * x / 1000), Step(check))
    _, verdict = mixed_verdict(model, 300 * noise())
    assert [(each.name, each.kind) for each in verdict.causes] == [("0", "overflow")]


def test_an_overflow_under_the_models_own_autocast_is_the_cause():
    def code(_, x):
        with torch.autocast("cpu", dtype=torch.float16):
            scores = x @ x.mT
        return (scores.to(x.dtype) / 4000).softmax(-1) @ x

    model = around(Step(code))
    assert model(300 * noise()).isnan().any()
    _, verdict = mixed_verdict(model, 300 * noise())
    assert [(each.name, each.what) for each in verdict.causes] == [("1", "the attention scores")]
    assert not verdict.is_cured


def test_the_rounding_that_decides_a_length_is_named_in_pytorch():
    durations = Step(lambda _, x: (x + 4).ceil().long())
    model = Step(lambda s, x: x.repeat_interleave(s.durations(x)), durations=durations)
    scan, verdict = mixed_verdict(model, torch.tensor([0.5, 0.001, 1.5]))
    assert [(each.name, each.operation) for each in verdict.causes] == [("durations", "ceil")]
    assert "changes shape, from 16 to 15" in str(scan)
    assert "whole output" not in str(scan)


def test_the_rounding_that_decides_a_length_is_named_in_a_graph(tmp_path):
    lines = """a = Add(x, four) frames = Ceil(a) total = ReduceSum<keepdims=0>(frames)
        count = Cast<to=7>(total) r = Range(zero, count, one) y = Cast<to=1>(r)"""
    path = any_graph(tmp_path / "a.onnx", "float[3] x", lines, four=4.0, zero=0, one=1)
    scan = ns.scan(path, np.float32([0.5, 0.001, 1.5]))
    assert [[cause.name for cause in each.causes] for each in scan.verdicts.values()] == [
        ["/frames"]
    ] * 2
    assert "rounding changes what Ceil in /frames makes of values up to 5.5" in str(scan)
    assert "whole output" not in str(scan)
