"""Verdicts, causes and fixes on models that fail in known places, against a real `.half()`."""

import copy
import runpy

import pytest

import normscope as ns
from torch_models import WIDTH, Step, around, linear, loss, nn, noise, torch


def attend(self, x):
    return (self.q(x) @ self.k(x).transpose(1, 2) / 1e5).softmax(-1) @ x


def future():
    return torch.ones(12, 12).triu(1)


FAILING = {
    "product": (
        "overflow",
        lambda: Step(
            lambda s, x: s.c(s.a(x) * s.b(x)), a=linear(300), b=linear(300), c=linear(0.01)
        ),
    ),
    "scores": ("overflow", lambda: Step(attend, q=linear(130), k=linear(130))),
    "exponential": ("overflow", lambda: Step(lambda _, x: (e := (5 * x).exp()) / e.sum(-1, True))),
    "stored mask": (
        "constant",
        lambda: Step(
            lambda s, x: (x @ x.transpose(1, 2) + s.on * s.low).softmax(-1) @ x,
            on=future(),
            low=torch.tensor(-1e30),
        ),
    ),
    "mask in code": (
        "constant",
        lambda: Step(
            lambda s, x: (x @ x.mT).masked_fill(s.on > 0, -1e9).softmax(-1) @ x, on=future()
        ),
    ),
    "phase": ("rounding", lambda: Step(lambda s, x: s.a(x).sin(), a=linear(2000))),
    "faint": ("underflow", lambda: Step(lambda _, x: x * 1e-4 * (x * 1e-4) * 1e4 * 1e4)),
}


def failing(name):
    torch.manual_seed(0)
    return around(FAILING[name][1]())


def fix_of(scan, tmp_path):
    scan.write_fixed(tmp_path / "fix.py")
    return runpy.run_path(tmp_path / "fix.py")


@pytest.fixture(autouse=True)
def _without_gradients():
    with torch.no_grad():
        yield


@pytest.mark.parametrize("name", FAILING)
def test_a_failure_is_placed_and_its_fix_holds_on_another_input(name, tmp_path):
    model = failing(name)
    other = noise(1)
    scan = ns.scan(model, noise())
    verdict = scan.verdicts["mixed"]
    right = model(other)
    assert (verdict.causes[0].name[0], verdict.causes[0].kind) == ("1", FAILING[name][0])
    if name == "phase":  # Its input is rounded before it gets there, whatever is kept wide.
        assert verdict.fails
        return
    fix = fix_of(scan, tmp_path)
    assert loss(right, fix["apply"](copy.deepcopy(model))(other)) < 1e-5
    assert loss(right, fix["convert"](copy.deepcopy(model))(other.half())) < 0.01
    assert verdict.effect_when_fixed < 0.01


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_mixed_is_what_a_converted_model_loses(dtype):
    model = around(nn.Sequential(nn.LayerNorm(WIDTH), nn.GELU()))
    narrow = getattr(torch, dtype)
    real = loss(model(noise()), copy.deepcopy(model).to(narrow)(noise().to(narrow)))
    scan = ns.scan(model, noise(), dtype)
    assert scan.verdicts["mixed"].effect == pytest.approx(real, rel=0.2)
    assert (scan.fails, scan.is_complete) == (False, True)
    assert ns.scan(model, noise(), dtype, tolerance=real / 2).verdicts["mixed"].fails


def test_a_harmless_overflow_raises_no_alarm():
    model = around(Step(lambda _, x: x * (100 * x).pow(3).tanh()))
    scan = ns.scan(model, noise())
    assert max(each.peak for each in scan.operations) > 65504
    assert [(each.fails, each.causes) for each in scan.verdicts.values()] == [(False, [])] * 2


def test_only_a_strict_device_ignores_the_models_own_fp32(tmp_path):
    model = around(Step(lambda _, x: (x.float() + 4000).cos().to(x.dtype)))
    scan = ns.scan(model, noise())
    assert [each.fails for each in scan.verdicts.values()] == [False, True]
    assert scan.write_fixed(tmp_path / "fix.py") == ["1"]
    assert "No cure was found on a device with only fp16: cos in 1" in str(scan)
    assert not ns.scan(model, noise(), target="mixed").fails


def test_a_target_that_works_ends_the_scan_until_a_fix_or_a_recording_needs_the_other(tmp_path):
    model = around(Step(lambda _, x: (x.float() + 4000).cos().to(x.dtype)))
    scan = ns.scan(model, noise(), target="mixed")
    assert scan.fix is None
    scan.save(tmp_path / "recording.npz")
    assert ns.scan(tmp_path / "recording.npz", target="strict").fails
    assert scan.write_fixed(tmp_path / "one.py") == []
    ns.scan(model, noise()).write_fixed(tmp_path / "both.py")
    assert (tmp_path / "one.py").read_text() == (tmp_path / "both.py").read_text()


def test_flushing_is_a_choice():
    model = around(Step(lambda _, x: x * 3e-5 * 1e4))
    fails = [ns.scan(model, noise(), flush_to_zero=each).fails for each in (False, True)]
    assert fails == [False, True]


def test_the_report_leads_with_the_scores_and_their_size():
    model = failing("scores")
    x = model[0](noise())
    peak = float(f"{(model[1].q(x) @ model[1].k(x).mT).abs().max():.3g}")
    assert str(ns.scan(model, noise())).startswith(
        "For inference with .half(), this model fails: its output gets NaN or infinity.\n"
        f"  The attention scores in 1 reach {peak:,.0f}, "
        "and fp16 ends at 65,504."
    )


def test_the_block_that_is_to_blame_is_named_among_its_likes():
    blocks = [
        Step(
            lambda s, x: x + (s.a(x) * s.a(x) * 1e-6).tanh() * s.g, a=linear(400), g=torch.tensor(g)
        )
        for g in (0.0, 1.0, 0.0)
    ]
    assert (
        ns.scan(around(nn.Sequential(*blocks)), noise()).verdicts["mixed"].causes[0].name == "1.1"
    )


def test_a_changed_shape_is_named():
    model = Step(lambda _, x: x[:, : int(x.abs().max() * 0 + 2049) - 2047])
    verdict = ns.scan(model, noise()).verdicts["mixed"]
    assert (verdict.fails, verdict.breakdown) == (
        True,
        "its output changes shape, from 2 x 2 x 32 to 2 x 1 x 32",
    )


def test_a_part_that_never_runs_is_owned_up_to():
    scan = ns.scan(Step(lambda s, x: s.a(x), a=linear(1), spare=linear(1)), noise())
    assert (scan.fails, scan.is_complete, list(scan.unseen)) == (False, False, ["spare"])


def test_a_model_that_is_stored_narrow_is_held_against_its_wide_self():
    model = failing("product").half()
    assert ns.scan(model, noise().half()).verdicts["mixed"].causes[0].name == "1"
    assert model[0].weight.dtype == torch.float16


def test_the_last_batch_is_kept_out_of_the_planning_unless_the_fix_then_fails_on_it():
    model = failing("product")
    scan = ns.scan(model, [noise(), noise(1)])
    assert (scan.fix.is_held_out, scan.effect_when_fixed < 0.01) == (True, True)
    scan = ns.scan(model, [noise() / 10, noise(1)])
    assert (scan.fix.is_held_out, scan.effect_when_fixed < 0.01) == (False, True)
    assert "tried only on the 2 inputs that it was made from" in str(scan)


@pytest.mark.parametrize("gain", [0, 1e-3, 1, 300, 1e4])
@pytest.mark.parametrize(
    "layer",
    [nn.LayerNorm(WIDTH), nn.RMSNorm(WIDTH, 1e-6), nn.GroupNorm(3, 12), nn.InstanceNorm1d(12)],
    ids=repr,
)
def test_a_guard_holds_for_any_size_of_input(layer, gain, tmp_path):
    model = nn.Sequential(layer)
    x = gain * (noise(1) + 1)
    fixed = fix_of(ns.scan(model, noise()), tmp_path)["apply"](copy.deepcopy(model))
    assert torch.allclose(fixed(x), model(x), atol=1e-4)
    for flush in False, True:
        assert ns.scan(fixed, x, flush_to_zero=flush).verdicts["strict"].effect < 0.01


def test_a_huge_group_is_written_out_and_keeps_its_function(tmp_path):
    model = nn.Sequential(nn.GroupNorm(1, 4))
    x = 50 * noise(shape=(1, 4, 512, 512)) + 20
    scan = ns.scan(model, x)
    assert scan.verdicts["strict"].fails
    assert scan.effect_when_fixed < 0.01
    assert loss(model(x), fix_of(scan, tmp_path)["apply"](copy.deepcopy(model))(x)) < 1e-5


@pytest.mark.filterwarnings("ignore:Read back without")
@pytest.mark.parametrize("family", ["llama", "gemma3_text"])
def test_a_residual_stream_that_outgrows_fp16_is_rescaled(family, tmp_path):
    transformers = pytest.importorskip("transformers")
    sizes = {
        "hidden_size": WIDTH,
        "intermediate_size": WIDTH,
        "num_hidden_layers": 3,
        "vocab_size": 50,
    }
    heads = {"num_attention_heads": 2, "num_key_value_heads": 2, "head_dim": 16, "pad_token_id": 0}
    config = transformers.AutoConfig.for_model(
        family, **sizes, **heads, initializer_range=0.2, tie_word_embeddings=True
    )
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    for block in model.model.layers[1:]:
        if family == "llama":
            block.mlp.down_proj.weight *= 3e4
        else:
            block.post_feedforward_layernorm.weight += 3e4
    given, other = torch.randint(1, 50, (2, 1, 16))
    scan = ns.scan(model, given)
    right = model(other).logits
    assert [(each.fails, each.is_cured) for each in scan.verdicts.values()] == [(True, True)] * 2
    assert scan.fix.wide == []
    assert loss(right, fix_of(scan, tmp_path)["convert"](copy.deepcopy(model))(other).logits) < 0.01
    assert scan.write_fixed(f"{tmp_path}/fixed/") == []
    stored = type(model).from_pretrained(tmp_path / "fixed", dtype=torch.float16)
    assert loss(right, stored(other).logits) < 0.01
    runpy.run_path(tmp_path / "fixed/fix.py")["apply"](stored)
    assert loss(right, stored(other).logits) < 0.01
    with pytest.raises(ns.InputError, match="already holds files"):
        scan.write_fixed(f"{tmp_path}/fixed/")


def test_a_recording_keeps_the_verdicts_and_the_fix(tmp_path):
    scan = ns.scan(failing("scores"), noise())
    scan.save(tmp_path / "run.npz")
    again = ns.scan(tmp_path / "run.npz")
    assert (again.verdicts, again.fix, str(again)) == (scan.verdicts, scan.fix, str(scan))
    scan.save(tmp_path / "run.npz", keep_tensors=True)
    assert "holds no verdict for these settings" in str(ns.scan(tmp_path / "run.npz", None, "bf16"))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("name", ["product", "scores", "exponential", "stored mask"])
def test_the_export_fails_too_and_is_converted_to_a_graph_that_works(name, tmp_path):
    onnx = pytest.importorskip("onnx")
    from onnx.reference import ReferenceEvaluator

    model = failing(name)
    other = noise(1)
    torch.onnx.export(
        model,
        (noise(),),
        tmp_path / "a.onnx",
        dynamo=False,
        input_names=["x"],
        do_constant_folding=False,
    )
    scan = ns.scan(tmp_path / "a.onnx", noise())
    assert [each.causes[0].kind for each in scan.verdicts.values()] == [FAILING[name][0]] * 2
    scan.write_fixed(tmp_path / "b.onnx", convert=True)
    onnx.checker.check_model(tmp_path / "b.onnx", full_check=True)
    (found,) = ReferenceEvaluator(str(tmp_path / "b.onnx")).run(None, {"x": other.half().numpy()})
    assert loss(model(other), torch.tensor(found)) < 0.01
    assert not ns.scan(tmp_path / "b.onnx", other).verdicts["mixed"].fails
