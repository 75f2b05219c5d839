import contextlib
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import normscope as ns
from drawing import photograph
from normscope.arrays.on_gpu import on_gpu_of
from normscope.errors import DeviceError
from normscope.normalization.problem import Problem
from normscope.normalization.run import suits_gpu

BACKENDS = sys.modules["normscope.kernels"]
FP16 = ns.Normalization(precision="fp16")


@pytest.fixture
def failing(simulated, monkeypatch):
    """A GPU whose memory is full."""

    def refuse(*_):
        raise DeviceError("backend: the GPU failed: out of memory")

    monkeypatch.setattr(simulated.device, "empty", refuse)
    monkeypatch.setattr(BACKENDS, "_cuda_or_why_not", lambda _: simulated)


def test_without_a_gpu_auto_uses_the_cpu_and_cuda_says_why_not():
    if cuda := ns.backends()["cuda"]:
        pytest.skip("there is a GPU")
    assert "CuPy" in cuda.detail or "NVIDIA GPU" in cuda.detail
    assert ns.segment(photograph()).count > 100
    with pytest.raises(ns.SettingsError, match="cuda cannot run here"):
        ns.normalize([1, 2], backend="cuda")


def test_without_cupy_the_answer_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    monkeypatch.delitem(sys.modules, "normscope.kernels.cuda.gpu", raising=False)
    assert (
        'CuPy is not installed; install it with pip install ".[cuda]"'
        in BACKENDS._cuda_or_why_not.__wrapped__(None)
    )


@pytest.mark.usefixtures("failing")
def test_auto_falls_back_to_the_cpu_with_a_warning():
    x = np.tile(np.float32([1, -1]), (4096, 512))
    with pytest.warns(RuntimeWarning, match="out of memory; using the CPU"):
        np.testing.assert_array_equal(ns.normalize(x, FP16).output, x)
    with pytest.warns(RuntimeWarning, match="using the CPU"):
        np.testing.assert_array_equal(
            ns.segment(photograph()).labels, ns.segment(photograph(), backend="cpu").labels
        )


@pytest.mark.usefixtures("failing")
def test_auto_keeps_small_work_on_the_cpu_and_cuda_does_not_fall_back():
    assert ns.normalize([1, -1], FP16).output.tolist() == [1, -1]
    with pytest.raises(ns.SettingsError, match="out of memory"):
        ns.normalize([1, -1], FP16, backend="cuda")


@pytest.mark.parametrize(
    ("shape", "fields", "suits"),
    [
        ((1 << 22,), {}, True),
        ((1 << 22,), {"lanes": 1, "block": 0}, False),
        ((1 << 22,), {"block": 0}, False),
        ((1 << 22,), {"lanes": 1, "block": 0, "operator": "min_max"}, True),
        ((8192, 512), {"lanes": 1, "block": 0}, True),
    ],
)
def test_auto_leaves_a_few_long_chains_of_additions_to_the_cpu(shape, fields, suits):
    settings = ns.Normalization(precision="fp16", **fields)
    assert suits_gpu(Problem.of(np.zeros(shape, np.float32), settings)) == suits


def test_work_goes_to_the_gpu_that_holds_the_tensor(monkeypatch):
    made_current = []

    def device(number):
        made_current.append(number)
        return contextlib.nullcontext()

    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(cuda=SimpleNamespace(Device=device)))
    monkeypatch.setattr(BACKENDS, "_cuda_or_why_not", lambda number: [number])
    with on_gpu_of(SimpleNamespace(__dlpack_device__=lambda: (2, 1))):
        assert BACKENDS.choose("cuda") == made_current == [1]
    assert BACKENDS.choose("cuda") == [None]


@pytest.mark.parametrize("device", [2, 10], ids=["CUDA without CuPy", "ROCm"])
def test_a_torch_tensor_that_cupy_cannot_take_is_copied_to_the_host(device, monkeypatch):
    torch = pytest.importorskip("torch")

    class Remote(torch.Tensor):
        is_cuda = True

        def __dlpack_device__(self):
            return device, 0

        def __array__(self, *_):
            raise TypeError("it is on a GPU")

        def cpu(self):
            return torch.tensor(self.tolist())

    if device == 2:
        monkeypatch.setitem(sys.modules, "cupy", None)
    result = ns.normalize(torch.tensor([[1.0, 3.0]]).as_subclass(Remote), ns.Normalization(eps=0))
    np.testing.assert_array_equal(result.output, [[-1, 1]])


def test_a_gpu_that_is_full_while_an_array_is_read_gives_a_clear_error(monkeypatch):
    cupy = pytest.importorskip("cupy")

    def refuse(_):
        raise cupy.cuda.memory.OutOfMemoryError(8, 0)

    monkeypatch.setattr(cupy, "asarray", refuse)
    on_gpu = type("OnGpu", (), {"__cuda_array_interface__": {}})()
    with pytest.raises(ns.SettingsError, match="the GPU is out of memory"):
        ns.explain(on_gpu, np.ones((1, 2)))
