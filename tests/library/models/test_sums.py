"""A strict device rounds a running sum after each term, and the fix keeps such sums short."""

import copy
import io

import numpy as np
import pytest

import normscope as ns
from networks import any_graph, run_graph
from normscope.kernels import cpu_backend
from torch_models import Step, fixed, imported_fix, loss, nn, noise, torch

running_sums = pytest.importorskip("normscope.models.pytorch.sums").running_sums
functional = nn.functional
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


@np.errstate(over="ignore", invalid="ignore")
def product_in_fp16(left, right):
    """The plain loop: one multiply-add after the other, each rounded once."""
    total = np.zeros((*left.shape[:-1], right.shape[-1]), np.float16)
    for term in range(left.shape[-1]):
        products = np.float64(left[..., term, None]) * right[..., None, term, :]
        total = np.float16(total + products)
    return total


def fp16_noise(*shape, seed=0):
    return np.float32(np.float16(np.random.default_rng(seed).standard_normal(shape)))


@pytest.mark.parametrize(("height", "length", "width"), [(1, 300, 1), (7, 64, 37), (400, 9, 3)])
@pytest.mark.parametrize("gain", [2.0**-12, 1, 2.0**7])
def test_the_kernel_adds_up_as_the_plain_loop_does(height, length, width, gain):
    left = np.float32(np.float16(gain * fp16_noise(2, height, length)))
    right = np.float32(np.float16(gain * fp16_noise(2, length, width, seed=1)))
    right_sums = product_in_fp16(left, right)
    found = cpu_backend().running_sums(left, right)
    fits = np.isfinite(right_sums)
    assert np.array_equal(np.isfinite(found), fits)
    # The kernel rounds to fp32 first, which now and then tips a sum that is nearly a tie.
    assert np.sum(found[fits] != right_sums[fits]) <= 0.03 * fits.sum()
    assert found[fits] == pytest.approx(right_sums[fits], abs=max(0.04 * gain**2, 2.0**-23))


def test_a_sum_of_ones_stalls_at_2048():
    ones = np.ones((1, 1, 5000), np.float32)
    assert cpu_backend().running_sums(ones, ones.swapaxes(1, 2)).item() == 2048


def whole(*shape):
    """Small whole numbers, whose sums are exact in any order."""
    return torch.randint(-3, 4, shape, generator=torch.Generator().manual_seed(sum(shape))).float()


CALLS = {
    "linear": lambda: functional.linear(whole(2, 5, 7), whole(3, 7), whole(3)),
    "stacks": lambda: whole(2, 1, 5, 7) @ whole(3, 7, 4),
    "vectors": lambda: (whole(5, 7) @ whole(7)) @ whole(5),
    "addmm": lambda: torch.addmm(whole(4), whole(5, 7), whole(7, 4), beta=2, alpha=0.5),
    "conv1d": lambda: functional.conv1d(whole(2, 4, 19), whole(6, 2, 3), whole(6), 2, 3, 2, 2),
    "conv2d": lambda: functional.conv2d(whole(2, 3, 9, 8), whole(5, 3, 3, 2), None, (2, 1), (1, 0)),
    "conv3d": lambda: functional.conv3d(whole(1, 2, 5, 6, 7), whole(2, 1, 2, 3, 2), groups=2),
    "transposed": lambda: functional.conv_transpose2d(
        whole(2, 4, 5, 6), whole(4, 3, 3, 2), whole(6), (2, 3), (1, 0), (1, 2), 2, (1, 2)
    ),
    "pool": lambda: functional.avg_pool2d(whole(2, 3, 9, 8), 3, 2, 1, True, False),
    "adaptive pool": lambda: functional.adaptive_avg_pool2d(whole(2, 3, 11, 7), (4, 3)),
    "global pool": lambda: functional.adaptive_avg_pool2d(whole(2, 3, 11, 7), 1),
    "leading axes": lambda: whole(4, 5, 6, 7).mean((0, 2), True) + whole(5, 6, 7).sum(1, True),
}


@pytest.mark.parametrize("name", CALLS)
def test_each_operator_adds_up_its_own_terms(name):
    checked = []

    class Checking(torch.utils._python_dispatch.TorchDispatchMode):
        def __torch_dispatch__(self, op, _types, args=(), kwargs=None):
            result = op(*args, **kwargs or {})
            if sums := running_sums(op, (args, kwargs or {}), result):
                checked.append((sums.result(result.numpy(), 0), result.numpy().copy()))
            return result

    with Checking():
        CALLS[name]()
    assert checked
    for found, right in checked:
        assert found == pytest.approx(right, abs=1e-5)


def summing(formula, **parts):
    return nn.Sequential(Step(formula, **parts))


def even(layer):
    """A layer whose terms all have one sign, so that its sums grow steadily."""
    nn.init.uniform_(layer.weight, 0.5, 1, generator=torch.Generator().manual_seed(0))
    return nn.Sequential(layer).eval()


def positive(shape, seed=0):
    return 1 + noise(seed, shape).abs() / 4


STALLING = {
    "linear": lambda: (even(nn.Linear(8192, 4)), (2, 8192), (5, 3, 8192)),
    "convolution": lambda: (even(nn.Conv2d(1024, 2, 3)), (1, 1024, 4, 4), (2, 1024, 3, 7)),
    "groups": lambda: (even(nn.Conv1d(256, 4, 64, groups=2)), (1, 256, 66), (2, 256, 70)),
    "pool": lambda: (nn.Sequential(nn.AdaptiveAvgPool2d(1)), (1, 3, 96, 96), (2, 1, 301, 7)),
    "windows": lambda: (nn.Sequential(nn.AvgPool2d(80, 8)), (1, 2, 88, 88), (1, 1, 99, 81)),
    "mean": lambda: (summing(lambda _, x: x.mean(1)), (1, 9000, 4), (2, 70001, 3)),
    "sum": lambda: (summing(lambda _, x: x.sum(dim=0, keepdim=True)), (9000, 4), (1, 5)),
    "product": lambda: (summing(lambda _, x: x.mT @ x), (8192, 4), (2, 77, 3)),
    "einsum": lambda: (
        summing(lambda _, x: torch.einsum("...ki,...kj->...ij", x, x)),
        (8192, 4),
        (2, 77, 3),
    ),
    "attention": lambda: (
        summing(lambda _, x: functional.scaled_dot_product_attention(x[:, :, :4] / 9, x, x)),
        (1, 1, 8192, 8),
        (2, 3, 5, 8),
    ),
}


@pytest.mark.parametrize("name", STALLING)
def test_a_long_sum_stalls_and_its_fix_computes_the_same_at_any_size(name, tmp_path):
    model, shape, other_shape = STALLING[name]()
    scan = ns.scan(model, positive(shape))
    assert not scan.verdicts["mixed"].fails
    verdict = scan.verdicts["strict"]
    assert [(cause.name, cause.kind) for cause in verdict.causes] == [("0", "accumulation")]
    assert verdict.is_cured
    assert verdict.effect_when_fixed < 0.01
    cured = fixed(scan, model, tmp_path)
    for gain, offset in (0, 0), (1e-6, 0), (1e6, 0), (1, 1000):
        x = gain * noise(1, other_shape) + offset
        assert loss(model(x), cured(x)) < 2e-5


def test_the_loss_of_a_linear_layer_is_that_of_the_plain_loop():
    model = even(nn.Linear(8192, 4, bias=False))
    x = positive((2, 8192))
    weight = model[0].weight.detach().half().numpy()
    lost = loss(model(x), product_in_fp16(x.half().numpy(), weight.T))
    assert ns.scan(model, x).verdicts["strict"].effect == pytest.approx(lost, rel=0.01)


def test_the_slight_errors_of_many_large_products_add_up_to_a_failure():
    """Each layer turns the rows, and errs by 0.12%. Only together do they err by over 0.4%."""
    turns = [np.float16(np.linalg.qr(fp16_noise(64, 64, seed=seed))[0]) for seed in range(16)]
    model = nn.Sequential(*(nn.Linear(64, 64, bias=False) for _ in turns)).eval()
    x = narrow = fp16_noise(512, 64)
    for layer, turn in zip(model, turns, strict=True):
        layer.weight.data[:] = torch.tensor(turn.T)
        narrow = product_in_fp16(narrow, turn)
    lost = loss(model(torch.tensor(x)), narrow)
    verdict = ns.scan(model, torch.tensor(x), tolerance=0.004).verdicts["strict"]
    assert lost > 0.004
    assert (verdict.fails, verdict.effect) == (True, pytest.approx(lost, rel=0.05))


def test_sums_stay_wide_in_bf16_and_along_the_last_axis():
    x = positive((9000, 4))
    assert not ns.scan(summing(lambda _, x: x.mean(0)), x, "bf16").fails
    assert not ns.scan(summing(lambda _, x: x.mean(-1)), x.T.contiguous()).fails


def test_a_sum_that_overflows_only_on_the_way_is_scaled_down():
    model = nn.Sequential(nn.Linear(64, 1, bias=False)).eval()
    model[0].weight.data[:] = torch.tensor([1.0] * 32 + [-0.75] * 32)
    x = torch.full((4, 64), 2500.0)
    verdict = ns.scan(model, x).verdicts["strict"]
    assert (verdict.causes[0].kind, verdict.causes[0].peak) == ("accumulation", 32 * 2500)
    assert verdict.headroom == pytest.approx(65504 / 80000)
    assert verdict.is_cured


def test_a_mean_whose_total_overflows_is_cured():
    scan = ns.scan(summing(lambda _, x: x.mean((2, 3))), 50 * positive((1, 3, 64, 64)))
    assert (scan.verdicts["strict"].fails, scan.verdicts["strict"].is_cured) == (True, True)


class Pooled(nn.Module):
    def __init__(self):
        super().__init__()
        self.convolution = even(nn.Conv2d(4096, 2, 1))
        self.pool = nn.AdaptiveAvgPool2d(1)
        self.linear = even(nn.Linear(4096, 1))

    def forward(self, x, y):
        pooled = self.pool(y).flatten() + y.flatten(2).mT.mean(1).flatten()
        return pooled * (self.convolution(x).flatten() + self.linear(x.flatten(1)).flatten()) / 8


def scripted(model, _):
    torch.jit.save(torch.jit.script(model), file := io.BytesIO())
    loaded = torch.jit.load(io.BytesIO(file.getvalue()))
    assert "aten::linear" not in str(loaded.inlined_graph)
    assert "aten::split" in str(loaded.inlined_graph)
    assert "aten::amax" in str(loaded.graph), "the model's own mean is not taken in blocks"
    return loaded


CAPTURES = {
    "script": scripted,
    "compile": lambda model, _: torch.compile(model, fullgraph=True, backend="eager"),
    "export": lambda model, inputs: torch.export.export(model, inputs).module(),
}


@pytest.mark.parametrize("capture", CAPTURES)
def test_a_model_with_short_sums_is_still_captured(capture, tmp_path):
    model = Pooled().eval()
    inputs = positive((1, 4096, 1, 1)), positive((1, 2, 96, 96))
    scan = ns.scan(model, inputs, tolerance=0.004)
    assert {each.place for each in scan.fix.sums} == {"", "convolution.0", "linear.0", "pool"}
    cured = imported_fix(scan, tmp_path).apply(copy.deepcopy(model))
    try:
        with torch.no_grad():
            assert loss(model(*inputs), CAPTURES[capture](cured, inputs)(*inputs)) < 1e-5
    finally:
        torch.compiler.reset()


def weights(*shape):
    return np.random.default_rng(0).uniform(0.5, 1, shape)


GRAPHS = {
    "y = MatMul(x, w)": ("N,8192", (2, 8192), (3, 8192), {"w": weights(8192, 3)}),
    "y = Gemm<transB=1, alpha=0.5>(x, w, b)": (
        "N,8192",
        (2, 8192),
        (3, 8192),
        {"w": weights(3, 8192), "b": weights(3)},
    ),
    "t = Transpose(x) y = MatMul(t, x)": ("N,4", (8192, 4), (7, 4), {}),
    'y = Einsum<equation="ki,kj->ji">(x, x)': ("N,4", (8192, 4), (101, 4), {}),
    "y = Conv<pads=[1,0,1,0], group=2>(x, w, b)": (
        "1,2048,H,W",
        (1, 2048, 3, 4),
        (1, 2048, 5, 3),
        {"w": weights(2, 1024, 3, 3), "b": weights(2)},
    ),
    "y = ConvTranspose<strides=[2]>(x, w)": (
        "1,8192,N",
        (1, 8192, 3),
        (1, 8192, 5),
        {"w": weights(8192, 2, 3)},
    ),
    "y = GlobalAveragePool(x)": ("1,2,H,W", (1, 2, 96, 96), (1, 2, 1, 3), {}),
    "y = AveragePool<kernel_shape=[80,80], pads=[2,0,2,1]>(x)": (
        "1,1,H,W",
        (1, 1, 81, 82),
        (1, 1, 80, 90),
        {},
    ),
    "y = ReduceMean<keepdims=0>(x, a)": ("2,N,3", (2, 9000, 3), (2, 70001, 3), {"a": [1]}),
    "y = ReduceSum(x, a)": ("N,3", (9000, 3), (1, 3), {"a": [0]}),
}


@pytest.mark.parametrize("lines", GRAPHS)
def test_a_long_sum_in_a_graph_stalls_and_is_cured_at_any_size(lines, tmp_path):
    lengths, shape, other_shape, constants = GRAPHS[lines]
    path = any_graph(tmp_path / "long.onnx", f"float[{lengths}] x", lines, **constants)
    scan = ns.scan(path, positive(shape).numpy())
    verdict = scan.verdicts["strict"]
    assert [(cause.name, cause.kind) for cause in verdict.causes] == [("/y", "accumulation")]
    assert verdict.is_cured
    assert not scan.verdicts["mixed"].fails
    scan.write_fixed(cured := tmp_path / "cured.onnx")
    for gain, offset in (0, 0), (1e-6, 0), (1e6, 0), (1, 1000):
        x = (gain * noise(1, other_shape) + offset).numpy()
        assert loss(run_graph(path, x)[0], run_graph(cured, x)[0]) < 1e-4


def test_a_norm_far_from_zero_is_judged_with_a_one_pass_variance():
    x = 20 + fp16_noise(8, 768)
    x = np.float64(np.float16(x))
    mean = np.float64(np.float16(x.mean(1, keepdims=True)))
    one_pass = (x - mean) / np.sqrt((x**2).mean(1, keepdims=True) - mean**2 + 1e-5)
    lost = loss(functional.layer_norm(torch.tensor(x), [768]), one_pass)
    scan = ns.scan(nn.Sequential(nn.LayerNorm(768)), np.float32(x))
    verdict = scan.verdicts["strict"]
    assert verdict.effect == pytest.approx(lost, rel=0.05)
    assert verdict.causes[0].avoided_by == ("ONNX Runtime",)
    assert verdict.is_cured
