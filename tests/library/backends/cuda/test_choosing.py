import sys

import numpy as np
import pytest

import normscope as ns
from drawing import photograph
from normscope.errors import DeviceError

BACKENDS = sys.modules["normscope.backends"]
FP16 = ns.Normalization(precision="fp16")


@pytest.fixture
def failing(simulated, monkeypatch):
    """A GPU whose memory is full."""

    def refuse(*_):
        raise DeviceError("backend: the GPU failed: out of memory")

    monkeypatch.setattr(simulated.device, "empty", refuse)
    monkeypatch.setattr(BACKENDS, "_cuda_or_why_not", lambda: simulated)


def test_without_a_gpu_auto_uses_the_cpu_and_cuda_says_why_not():
    if cuda := ns.backends()["cuda"]:
        pytest.skip("there is a GPU")
    assert "CuPy" in cuda.detail or "NVIDIA GPU" in cuda.detail
    assert ns.segment(photograph()).count > 100
    with pytest.raises(ns.SettingsError, match="cuda cannot run here"):
        ns.normalize([1, 2], backend="cuda")


def test_without_cupy_the_answer_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    monkeypatch.delitem(sys.modules, "normscope.backends.cuda.gpu", raising=False)
    assert (
        'CuPy is not installed; install it with pip install ".[cuda]"'
        in BACKENDS._cuda_or_why_not.__wrapped__()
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
