"""Files as other programs write them give the right values, or a message."""

import numpy as np
import pytest

import normscope as ns

VALUES = [[1.5, 2.0, 3.0], [4.0, 5.5, 6.0]]


def table(tmp_path, text, encoding="utf-8"):
    (tmp_path / "t.csv").write_text(text, encoding)
    return ns.load(tmp_path / "t.csv").tolist()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_a_table_in_any_unicode_encoding(tmp_path, encoding):
    assert table(tmp_path, "é\tb\tc\n1.5\t2\t3\n4\t5.5\t6\n", encoding) == VALUES


@pytest.mark.parametrize(
    "text",
    [
        "0,1,2\n1.5,2,3\n4.0,5.5,6\n",
        ",0,1,2\n0,1.5,2,3\n1,4.0,5.5,6\n",
        "who,a,b,c\nx,1.5,2,3\ny,4,5.5,6\nTotal,5.5,7.5,9\n",
        "who,a,b,c\nGrand total,5.5,7.5,9\nx,1.5,2,3\ny,4,5.5,6\n",
        "who,a,b,c\nx,1.5,2,3\ny,4,5.5,6\nAverage,2.75,3.75,4.5\n",
    ],
)
def test_numbered_headings_and_totals_are_no_data(tmp_path, text):
    assert table(tmp_path, text) == VALUES


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0,1,2\n7,3,9\n4,8,1\n", "may be headings or data"),
        ("who,a\nx,1\nSubtotal,1\ny,4\nz,2\n", "not the sum"),
    ],
)
def test_a_doubtful_row_is_refused(tmp_path, text, message):
    with pytest.raises(ns.InputError, match=message):
        table(tmp_path, text)


def test_a_single_onnx_tensor(tmp_path):
    onnx = pytest.importorskip("onnx")
    onnx.save_tensor(onnx.numpy_helper.from_array(np.array(VALUES)), str(tmp_path / "input_0.pb"))
    assert ns.load(tmp_path / "input_0.pb").tolist() == VALUES


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_weights_of_a_torchscript_module(tmp_path):
    torch = pytest.importorskip("torch")
    model = torch.nn.Sequential(torch.nn.Linear(3, 2))
    model[0].weight.data = torch.tensor(VALUES)
    torch.jit.trace(model, torch.ones(3)).save(tmp_path / "m.pt")
    assert ns.load(tmp_path / "m.pt", "0.weight").tolist() == VALUES


def test_hdf5_links_are_followed_and_a_missing_source_is_not_read_as_zeros(tmp_path):
    h5py = pytest.importorskip("h5py")
    with h5py.File(tmp_path / "part.h5", "w") as file:
        file["x"] = VALUES
    layout = h5py.VirtualLayout((2, 3), "f8")
    layout[:] = h5py.VirtualSource("gone.h5", "x", (2, 3))
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["linked"] = h5py.ExternalLink("part.h5", "x")
        file.create_virtual_dataset("virtual", layout)
    assert ns.load(tmp_path / "a.h5", "linked").tolist() == VALUES
    with pytest.raises(ns.InputError, match=r"gone\.h5:x, which is missing"):
        ns.load(tmp_path / "a.h5", "virtual")
