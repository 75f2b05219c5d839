import argparse
import collections
import os
import pickle
import subprocess
import sys
import zipfile

import numpy as np
import pytest

import normscope as ns
from normscope.files import contents
from sample_files import FLOATS, with_torch


class Trap:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_opening_never_runs_code(tmp_path):
    trap = Trap(tmp_path / "sprung")
    with zipfile.ZipFile(tmp_path / "a.pt", "w") as archive:
        archive.writestr("a/data.pkl", pickle.dumps({"x": trap}))
    np.save(tmp_path / "a.npy", np.array([trap]))
    for name in "a.pt", "a.npy":
        with pytest.raises(ns.InputError, match="pickled"):
            ns.load(tmp_path / name)
    assert not (tmp_path / "sprung").exists()


def test_checkpoints_open_without_importing_pytorch(tmp_path):
    with_torch()(tmp_path / "a.pt", FLOATS)
    script = "import sys, normscope; normscope.load(sys.argv[1], 'model.x')"
    script += "; print('torch' in sys.modules)"
    assert (
        subprocess.check_output([sys.executable, "-c", script, tmp_path / "a.pt"], text=True)
        == "False\n"
    )


@pytest.mark.parametrize(
    "name", ["bfloat16", "float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "int64", "bool"]
)
def test_checkpoints_of_every_type(tmp_path, name):
    torch = pytest.importorskip("torch")
    tensor = torch.from_numpy(9 * FLOATS).to(getattr(torch, name))
    torch.save(tensor, tmp_path / "a.pt")
    np.testing.assert_array_equal(ns.load(tmp_path / "a.pt"), tensor.float().numpy())


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.mark.parametrize("zipped", [True, False])
def test_other_objects_are_passed_over_and_never_run(tmp_path, torch, zipped):
    tensor = torch.from_numpy(FLOATS)
    tagged = tensor.clone()
    tagged.tag = "a tensor with an attribute"
    others = {
        "arguments": argparse.Namespace(rate=0.1),
        "score": np.float64(0.5),
        "history": np.arange(3),
        "steps": collections.Counter([1, 2]),
        "queue": collections.deque([1]),
        "seen": {1, 2},
        "sparse": torch.eye(2).to_sparse(),
        "module": torch.nn.Linear(2, 2),
        "trap": Trap(tmp_path / "sprung"),
    }
    state = others | {
        "x": tensor,
        "tagged": tagged,
        "more": collections.defaultdict(list, y=tensor),
    }
    torch.save(state, tmp_path / "a.pt", _use_new_zipfile_serialization=zipped)
    assert list(contents(tmp_path / "a.pt")) == ["x", "tagged", "more.y"]
    for name in "x", "tagged", "more.y":
        np.testing.assert_array_equal(ns.load(tmp_path / "a.pt", name), FLOATS)
    assert not (tmp_path / "sprung").exists()


def test_a_lazy_negation_is_carried_out(tmp_path, torch):
    torch.save(torch.from_numpy(FLOATS)._neg_view(), tmp_path / "a.pt")
    np.testing.assert_array_equal(ns.load(tmp_path / "a.pt"), -FLOATS)


def test_a_checkpoint_without_checksums_opens(tmp_path, torch):
    torch.serialization.set_crc32_options(False)
    try:
        torch.save(torch.from_numpy(FLOATS), tmp_path / "a.pt")
    finally:
        torch.serialization.set_crc32_options(True)
    np.testing.assert_array_equal(ns.load(tmp_path / "a.pt"), FLOATS)


def test_a_checkpoint_from_a_big_endian_machine(tmp_path, torch):
    torch.save(torch.from_numpy(FLOATS), tmp_path / "a.pt")
    changed = {"a/byteorder": b"big", "a/data/0": FLOATS.astype(">f4").tobytes()}
    with zipfile.ZipFile(tmp_path / "a.pt") as old, zipfile.ZipFile(tmp_path / "b.pt", "w") as new:
        for name in old.namelist():
            new.writestr(name, changed.get(name) or old.read(name))
    np.testing.assert_array_equal(ns.load(tmp_path / "b.pt"), FLOATS)


def test_a_tensor_of_an_unknown_type_is_not_taken_for_bytes(tmp_path, torch):
    torch.save(torch.zeros(4, dtype=torch.uint8).view(torch.float4_e2m1fn_x2), tmp_path / "a.pt")
    with pytest.raises(ns.InputError, match="not supported"):
        ns.load(tmp_path / "a.pt")
