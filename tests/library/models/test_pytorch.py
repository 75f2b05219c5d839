"""PyTorch modules: their layers are known by what they compute, and can be mended."""

import runpy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import normscope as ns
from networks import LOUD, WIDTH, two_norms

torch = pytest.importorskip("torch")
nn = torch.nn
functional = torch.nn.functional


class Norm(nn.Module):
    """Its name says nothing about what it computes."""

    def __init__(self, formula):
        super().__init__()
        self.gain = nn.Parameter(torch.zeros(WIDTH))
        self.formula = formula

    def forward(self, x):
        return self.formula(x, self.gain)


def rms(x, eps):
    return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + eps)


@pytest.mark.parametrize(
    ("layer", "expected"),
    [
        (
            nn.LayerNorm((3, WIDTH), 1e-3),
            {"operator": "standardize", "axes": (-2, -1), "eps": 1e-3},
        ),
        (nn.BatchNorm1d(3), {"operator": "running", "axes": (0, 2), "eps": 1e-5}),
        (nn.BatchNorm1d(3, track_running_stats=False), {"operator": "standardize", "axes": (0, 2)}),
        (nn.InstanceNorm1d(3), {"operator": "standardize", "axes": (-1,)}),
        (nn.GroupNorm(3, 3), {"axes": (1, 2), "groups": 3}),
        (
            Norm(lambda x, w: rms(x, 1e-6) * (1 + w)),
            {"operator": "rms", "weight_offset": 1, "eps": 1e-6},
        ),
        (Norm(lambda x, _: functional.normalize(x, dim=-1)), {"operator": "l2", "eps_at": "floor"}),
        (
            Norm(lambda x, _: (x - x.mean(-1, True)) / (x.std(-1, keepdim=True) + 1e-4)),
            {"ddof": 1, "eps_at": "outside", "eps": 1e-4},
        ),
        (Norm(lambda x, _: functional.silu(rms(x, 1e-5))), {"activation": "silu"}),
    ],
)
def test_a_layer_is_recognised_by_what_it_computes(layer, expected):
    (found,) = ns.scan(nn.Sequential(layer), LOUD / 1000, effect=False).layers
    assert {name: getattr(found.settings, name) for name in expected} == expected


def test_layers_that_look_alike_keep_their_own_epsilons():
    """On such an input, either recipe gives the other's output."""
    layers = [nn.LayerNorm(WIDTH, 1e-9), nn.LayerNorm(WIDTH, 1e-12)]
    layers += Norm(lambda x, _: rms(x, 1e-9)), Norm(lambda x, _: rms(x, 1e-12))
    found = ns.scan(nn.Sequential(*layers), LOUD, effect=False).layers
    assert [each.settings.eps for each in found] == [1e-9, 1e-12] * 2


def test_nothing_is_skipped_in_silence():
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.odd = Norm(lambda x, _: x / x.abs().mean(-1, True))
            self.idle = nn.LayerNorm(WIDTH)

        def forward(self, x):
            return functional.layer_norm(self.odd(x), (WIDTH,))

    scan = ns.scan(Model(), LOUD, effect=False)
    assert (scan.layers, set(scan.unrecognised)) == ([], {"odd", "idle", "layer_norm()"})
    assert (scan.is_complete, str(scan).count("Not checked")) == (False, 3)
    # A verdict covers the steps of the two that ran, and the bare call gets a guard.
    scan = ns.scan(Model(), LOUD)
    assert (list(scan.unrecognised), list(scan.unguarded)) == (["idle"], ["odd"])
    assert (scan.is_complete, scan.fix.guarded_calls) == (False, [""])


def test_a_layer_counts_all_its_calls_in_all_batches():
    shared = nn.LayerNorm(WIDTH)
    (layer,) = ns.scan(nn.Sequential(shared, shared), [LOUD / 1000, LOUD[:1, :2]]).layers
    assert (layer.report.sets, layer.report.broken) == (2 * (6 + 2), 2)


def test_the_model_is_left_as_it_was_also_after_an_error():
    model = nn.Sequential(nn.BatchNorm1d(3), nn.Dropout(), nn.Linear(WIDTH, 2))
    ns.scan(model, LOUD)
    with pytest.raises(ns.InputError, match=r"^Sequential fails on 2 x 3 x 5: RuntimeError: .*$"):
        ns.scan(model, LOUD[..., :5])
    assert all(each.training for each in model.modules())
    assert not any(each._forward_hooks or each._forward_pre_hooks for each in model.modules())
    assert not model[0].running_mean.any()


def test_effects_are_those_of_the_emulated_model():
    model, x = two_norms()
    scan = ns.scan(model, x)
    with torch.no_grad():
        right = model(torch.tensor(x))
        silenced = model[1:](torch.zeros(x.shape))
        with scan.emulating():
            np.testing.assert_allclose(model(torch.tensor(x)), silenced, atol=5e-3)
        with scan.emulating(fixed=True):
            np.testing.assert_allclose(model(torch.tensor(x)), right, atol=1e-2)
    lost = float((silenced - right).norm() / right.norm())
    assert [layer.effect for layer in scan.layers] == [pytest.approx(lost, rel=1e-5), None]
    assert (scan.keep_wide, ns.scan(model, x, effect=False).effect) == (["0"], None)


def test_logits_are_judged_by_their_divergence():
    class Classifier(nn.Sequential):
        def forward(self, x):
            return {"logits": super().forward(x)}

    p = functional.layer_norm(torch.tensor(LOUD), (WIDTH,)).softmax(-1)
    from_uniform = float((p * (p * WIDTH).log()).sum(-1).mean())
    scan = ns.scan(Classifier(nn.LayerNorm(WIDTH)), LOUD)
    assert scan.effect == pytest.approx(from_uniform, rel=1e-5)


@pytest.mark.parametrize("layer", [nn.LayerNorm(WIDTH, 1e3), Norm(lambda x, _: rms(x, 1e3))])
def test_the_patch_keeps_the_output_and_heals_the_layer(tmp_path, layer):
    """The second has its epsilon in its code."""
    model = nn.Sequential(layer)
    x = torch.tensor(LOUD)
    before = model(x)
    assert ns.scan(model, x).write_fixed(tmp_path / "fix.py") == []
    assert "import normscope" not in (tmp_path / "fix.py").read_text()
    for _ in range(2):
        runpy.run_path(tmp_path / "fix.py")["apply"](model)
    assert torch.allclose(model(x), before, atol=1e-6)
    assert ns.scan(model, x).verdicts["strict"].effect < 1e-3


def test_an_input_that_overflows_is_named_first_and_no_guard_is_said_to_mend_it(tmp_path):
    scale = nn.Linear(WIDTH, WIDTH)
    scale.weight.data = 1e5 * torch.eye(WIDTH)
    scan = ns.scan(
        nn.Sequential(nn.LayerNorm(WIDTH), scale, nn.LayerNorm(WIDTH)), LOUD, effect=False
    )
    assert str(scan).startswith(
        "Input overflows fp16 in 1 of 2 layers; square overflows fp16 in 1."
    )
    assert scan.write_fixed(tmp_path / "fix.py") == ["2"]


@pytest.mark.parametrize(
    ("layers", "sets"),
    [
        ((nn.Embedding(5, WIDTH), nn.LayerNorm(WIDTH)), 16),
        ((nn.Linear(7, WIDTH), nn.LayerNorm(WIDTH)), 16),
        ((nn.Conv2d(3, 4, 3), nn.GroupNorm(2, 4)), 2),
        ((nn.LayerNorm(WIDTH),), 16),
    ],
)
def test_made_up_inputs_fit_the_first_layer_and_are_owned_up_to(layers, sets):
    scan = ns.scan(nn.Sequential(*layers), effect=False)
    assert scan.layers[0].report.sets == sets
    assert str(scan).startswith("THE INPUTS ARE MADE UP")


def test_a_model_without_weights_asks_for_inputs():
    with pytest.raises(ns.InputError, match="cannot tell what ReLU takes"):
        ns.scan(nn.ReLU())


def test_two_threads_can_scan_one_module():
    model, x = two_norms()

    def broken(scale):
        return [layer.report.broken for layer in ns.scan(model, x * scale).layers]

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(broken, [1, 1e-3] * 4)) == [[6, 0], [0, 0]] * 4


def test_a_full_temporary_folder_is_named(file_size_limit):
    with pytest.raises(ns.InputError, match="set TMPDIR"), file_size_limit(100):
        ns.scan(*two_norms())
