import shutil

import pytest

import normscope as ns
from normscope.kernels import choose
from normscope.kernels.cuda import CudaBackend
from normscope.kernels.cuda.device import SOURCES
from simulated_gpu import SimulatedGpu, build


@pytest.fixture(scope="session")
def libraries(tmp_path_factory):
    if not shutil.which("g++"):
        pytest.skip("the simulated GPU needs g++")
    folder = tmp_path_factory.mktemp("kernels")
    return {name: build(path.read_text(), folder / f"{name}.so") for name, path in SOURCES.items()}


@pytest.fixture
def simulated(libraries):
    return CudaBackend(SimulatedGpu(libraries))


@pytest.fixture
def real():
    if not (cuda := ns.backends()["cuda"]):
        pytest.skip(f"no GPU: {cuda.detail}")
    return choose("cuda")


@pytest.fixture(params=["simulated", pytest.param("real", marks=pytest.mark.gpu)])
def gpu(request):
    return request.getfixturevalue(request.param)
