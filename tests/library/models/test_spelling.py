"""`strict` judges a fused operator as its written-out form, or says that it cannot."""

import numpy as np
import pytest

import normscope as ns
from networks import any_graph
from torch_models import WIDTH, Step, around, linear, nn, noise, torch

functional = nn.functional
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


def saturated(kind):
    """A cell whose input drives its gates up beyond fp16, and whose state drives them down."""
    cell = kind(WIDTH, WIDTH, bias=False).requires_grad_(False)
    cell.weight_ih_l0.fill_(20)
    cell.weight_hh_l0.fill_(-3000)
    if kind is nn.GRU:
        cell.weight_ih_l0[WIDTH : 2 * WIDTH] *= -1
    return Step(lambda s, x: s.cell(x.abs())[0], cell=cell)


def attend(x):
    return functional.scaled_dot_product_attention(x[None], x[None], x[None], scale=1e-4)


# In each, the operands and the result fit fp16 on `gain * noise()`, and a step between does not.
FUSED = {
    "var": (lambda x: x.var(-1), 100),
    "std": (lambda x: x.std(-1), 100),
    "std_mean": (lambda x: torch.std_mean(x, (0, 1))[0], 100),
    "linalg.norm": (lambda x: torch.linalg.norm(x, dim=-1), 100),
    "norm": (lambda x: x.norm(), 100),
    "hypot": (lambda x: torch.hypot(x, x), 100),
    "cdist": (lambda x: torch.cdist(x, x), 100),
    "cosine": (lambda x: functional.cosine_similarity(x, x + 9, dim=-1), 100),
    "mse": (lambda x: functional.mse_loss(x, 0 * x), 100),
    "softplus": (functional.softplus, 5),
    "hardswish in place": (lambda x: functional.hardswish(x + 1, inplace=True), 6000),
    "attention": (attend, 100),
    "scaled product": (lambda x: torch.baddbmm(x[..., :12], x, x.mT, alpha=1 / 64), 100),
    "two steps in place": (lambda x: (x + 1).mul_(300).div_(300), 100),
    "local response": (lambda x: functional.local_response_norm(x, 3), 100),
}


@pytest.mark.parametrize("name", FUSED)
def test_an_overflow_inside_an_operator_fails_a_strict_device(name):
    formula, gain = FUSED[name]
    model = Step(lambda _, x: 2 * formula(x))
    healthy = ns.scan(model, noise(), target="strict")
    assert (healthy.verdicts["strict"].effect < 0.005, healthy.is_complete) == (True, True)
    verdict = ns.scan(model, gain * noise(), target="strict").verdicts["strict"]
    assert (verdict.fails, verdict.causes[0].kind, verdict.headroom < 1) == (True, "overflow", True)


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore:Exporting a model")
@pytest.mark.parametrize("as_graph", [False, True])
@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_gates_that_overflow_fail_a_strict_device(kind, as_graph, tmp_path):
    model = saturated(kind)
    x = 300 * noise()
    if as_graph:
        torch.onnx.export(model, (x,), model := tmp_path / "a.onnx", dynamo=False)
    assert not ns.scan(model, x / 1e7, target="strict", tolerance=10).fails
    assert ns.scan(model, x, target="strict").verdicts["strict"].effect == np.inf


def masked(x):
    keys = x[None, :1]
    mask = torch.arange(12) < 9
    return functional.scaled_dot_product_attention(x[None], keys, keys, mask[None], enable_gqa=True)


HEALTHY = {
    "lstm": lambda: nn.LSTM(WIDTH, 8, 2, batch_first=True, bidirectional=True),
    "lstm without bias": lambda: nn.LSTM(WIDTH, 8, bias=False),
    "gru": lambda: nn.GRU(WIDTH, 8, bidirectional=True),
    "rnn": lambda: nn.RNN(WIDTH, 8),
    "encoder": lambda: nn.TransformerEncoderLayer(WIDTH, 4, 8, activation="gelu"),
    "causal": lambda: Step(
        lambda _, x: functional.scaled_dot_product_attention(*[x[None]] * 3, is_causal=True)
    ),
    "masked and grouped": lambda: Step(lambda _, x: masked(x)),
    "weight norm": lambda: nn.utils.parametrizations.weight_norm(nn.Conv1d(12, 4, 3)),
    "activations": lambda: nn.Sequential(
        *(nn.Mish(), nn.PReLU(), nn.GLU(), nn.ELU(), nn.SiLU(inplace=True), nn.Softplus(2)),
        *(nn.Hardsigmoid(), nn.LogSigmoid(), nn.Softsign(), nn.LogSoftmax(-1)),
    ),
    "pools": lambda: nn.Sequential(
        *(nn.MaxPool1d(2), nn.Upsample(scale_factor=3, mode="linear"), nn.LPPool1d(2, 2)),
        *(nn.ReflectionPad1d(2), nn.AdaptiveAvgPool1d(5), nn.ConvTranspose1d(12, 2, 3)),
    ),
    "whole powers": lambda: Step(lambda _, x: x.sigmoid().pow(torch.arange(WIDTH) % 3)),
    "statistics": lambda: Step(
        lambda _, x: (
            x.logsumexp(-1),
            x.var(),
            x.median(-1).values,
            x.cumsum(1),
            x.lerp(2 * x, 0.3),
        )
    ),
}


@pytest.mark.parametrize("name", HEALTHY)
def test_the_steps_of_an_operator_give_its_result(name):
    torch.manual_seed(0)
    scan = ns.scan(HEALTHY[name](), noise(), target="strict")
    assert (scan.verdicts["strict"].effect < 0.005, scan.is_complete) == (True, True)


_RNG = np.random.default_rng(0)
_CELL = {"l": np.int32([2, 1, 2]), "h": _RNG.normal(size=(2, 3, 4))}
NODES = {
    "y = ReduceL2<axes=[1]>(x)": (13, {}, 200),
    "y = ReduceSumSquare<keepdims=0>(x, a)": (18, {"a": [-1, 0]}, None),
    "y = ReduceLogSumExp(x, a)": (18, {"a": [2]}, 10),
    "y = Softplus(x)": (13, {}, 10),
    "t = Slice(x, a, b, c) y = AffineGrid(t, s)": (
        20,
        {"a": [0, 0], "b": [2, 3], "c": [1, 2], "s": [2, 1, 4, 4]},
        None,
    ),
    "y = Mish(x)": (18, {}, None),
    "y = HardSwish(x)": (14, {}, None),
    "y = Softmax(x)": (11, {}, None),
    "y = LogSoftmax<axis=1>(x)": (13, {}, None),
    "y = LRN<size=3>(z) z = Unsqueeze(x, a)": (13, {"a": [3]}, 200),
    "y = LpNormalization<p=1>(x)": (13, {}, 15000),
    "y = Attention<q_num_heads=2, kv_num_heads=2>(x, x, x)": (23, {}, 400),
    'y, "", "" = LSTM<hidden_size=4, direction="bidirectional">(x, w, r, b, l, h, h)': (
        14,
        4,
        None,
    ),
    'y = GRU<hidden_size=4, direction="bidirectional">(x, w, r, b, l, h)': (14, 3, None),
    'y = RNN<hidden_size=4, direction="bidirectional">(x, w, r, b, l, h)': (14, 1, None),
}


@pytest.mark.parametrize("lines", NODES)
def test_a_fused_node_is_right_on_usual_values_and_fails_on_large_ones(lines, tmp_path):
    opset, constants, gain = NODES[lines]
    if isinstance(gates := constants, int):
        shapes = {"w": (2, 4 * gates, 16), "r": (2, 4 * gates, 4), "b": (2, 8 * gates)}
        constants = _CELL | {name: _RNG.normal(0, 0.3, shape) for name, shape in shapes.items()}
    path = any_graph(tmp_path / "a.onnx", "float[2,3,16] x", lines, opset=opset, **constants)
    x = noise(shape=(2, 3, 16)).numpy()
    scan = ns.scan(path, x, target="strict")
    assert (scan.verdicts["strict"].effect < 0.005, scan.is_complete) == (True, True)
    if gain:
        assert [each.fails for each in ns.scan(path, gain * x).verdicts.values()] == [False, True]


def test_a_number_in_the_code_is_as_narrow_as_a_stored_one():
    x = noise().index_fill(1, torch.tensor(0), 0)
    in_code = Step(lambda _, x: x / (x.abs().sum(-1, True) + 1e-12))
    stored = Step(lambda s, x: x / (x.abs().sum(-1, True) + s.eps), eps=torch.tensor(1e-12))
    assert [ns.scan(each, x).verdicts["strict"].effect for each in (in_code, stored)] == [
        np.inf
    ] * 2


@torch.library.custom_op("tests::twice", mutates_args=())
def twice(x: torch.Tensor) -> torch.Tensor:
    return 2 * x


@pytest.mark.parametrize(
    "formula",
    [
        twice,
        lambda x: torch.fft.rfft(x.float()).real,
        lambda x: torch.linalg.svdvals(x.float()),
        lambda x: torch.view_as_real(torch.complex(x.float(), x.float()) * 1j),
        lambda x: torch.sparse.mm(torch.eye(12, dtype=x.dtype).to_sparse(), x[0]),
        lambda x: torch.from_numpy(np.tanh(x.numpy())),
        lambda x: torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,)),
    ],
    ids=["custom", "fft", "svd", "complex", "sparse", "numpy", "cond"],
)
def test_an_operator_that_cannot_be_seen_into_makes_strict_unsure(formula):
    model = nn.Sequential(linear(1), Step(lambda _, x: formula(x)))
    scan = ns.scan(model, noise())
    assert (scan.fails, scan.is_complete, list(scan.unseen)) == (False, False, ["1"])
    assert ns.scan(model, noise(), target="mixed").is_complete


@pytest.mark.parametrize(
    "lines",
    ["y = com.microsoft.MultiHeadAttention<num_heads=2>(x, x, x)", "y = GlobalLpPool(x)"],
)
def test_so_does_such_a_node(lines, tmp_path):
    path = any_graph(tmp_path / "a.onnx", "float[2,12,32] x", lines)
    scan = ns.scan(path, noise())
    assert (scan.fails, scan.is_complete, list(scan.unseen)) == (False, False, ["/y"])


def test_a_class_that_is_only_named_like_a_norm_is_no_doubt():
    class NormalizeInput(nn.Module):
        def forward(self, x):
            return (x - 0.5) / 0.25

    class UnnormalizedConv(nn.Conv1d):
        pass

    scan = ns.scan(nn.Sequential(NormalizeInput(), UnnormalizedConv(12, 4, 3)), noise())
    assert (scan.is_complete, scan.unrecognised, scan.unguarded) == (True, {}, {})


@pytest.mark.parametrize(
    "part", [nn.LayerNorm(WIDTH), Step(lambda s, x: s.a(x / x.std(-1, keepdim=True)), a=linear(1))]
)
def test_an_overflow_that_the_tolerance_hides_leaves_no_headroom(part):
    scan = ns.scan(Step(lambda s, x: x + s.part(x), part=part), 400 * noise(), target="strict")
    verdict = scan.verdicts["strict"]
    squares = (400 * noise()).var(-1, correction=0).max() * WIDTH
    assert (verdict.fails, verdict.tightest) == (False, "part")
    assert 65504 / squares * 0.99 < verdict.headroom < 1
    assert "overflow already" in str(scan)


def test_a_mask_and_a_harmless_cube_take_no_headroom():
    def code(_, x):
        lowest = torch.finfo(x.dtype).min
        return (x * (50 * x).pow(3).tanh()).masked_fill(x < -1, lowest).softmax(-1)

    verdicts = ns.scan(around(Step(code)), noise()).verdicts.values()
    assert min(each.headroom for each in verdicts) > 100
