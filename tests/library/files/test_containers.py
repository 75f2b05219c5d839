import json

import ml_dtypes
import numpy as np
import pytest

import normscope as ns
from normscope.files import contents
from sample_files import FLOATS, KINDS, matlab_73, write_gguf
from systems import needs_links


def test_bf16_in_a_numpy_file_needs_its_type(tmp_path):
    half = FLOATS.astype(ml_dtypes.bfloat16)
    np.save(tmp_path / "a.npy", half)
    np.save(tmp_path / "bits.npy", half.view(np.uint16))
    np.savez(tmp_path / "a.npz", x=half, count=np.int16([3]))
    with pytest.raises(ns.InputError, match="give it as dtype, such as bf16"):
        ns.load(tmp_path / "a.npy")
    for file, name in ("a.npy", None), ("bits.npy", None), ("a.npz", "x"):
        np.testing.assert_array_equal(
            ns.load(tmp_path / file, name, dtype="bf16"), half.astype("f")
        )
    assert ns.load(tmp_path / "a.npy", shape=(-1, 2), dtype="bf16").shape == (21, 2)
    assert ns.load(tmp_path / "a.npz", "count", dtype="bf16") == 3


@pytest.mark.parametrize("name", ["a.npy", "a.safetensors"])
def test_a_header_is_never_read_as_raw_values(tmp_path, name):
    KINDS[name][0](tmp_path / name, FLOATS)
    with pytest.raises(ns.InputError, match=r"holds float32|has a header"):
        ns.load(tmp_path / name, shape=(-1,), dtype="fp16")


def write_safetensors(path, code, shape, data):
    header = json.dumps({"x": {"dtype": code, "shape": shape, "data_offsets": [0, len(data)]}})
    path.write_bytes(len(header).to_bytes(8, "little") + header.encode() + data)


@pytest.mark.parametrize(
    ("code", "data", "values"),
    [
        ("F8_E4M3FNUZ", b"\x40\x7f\xc8\x00", [1, 240, -2, 0]),
        ("F8_E5M2FNUZ", b"\x40\x7f\xc4\x00", [1, 57344, -2, 0]),
        ("F4", b"\x72\x0c", [1, 6, -2, 0]),
    ],
)
def test_the_narrow_types_of_safetensors(tmp_path, code, data, values):
    write_safetensors(tmp_path / "a.safetensors", code, [4], data)
    assert ns.load(tmp_path / "a.safetensors").tolist() == values


def test_a_missing_shard_hides_none_of_the_others(tmp_path):
    write_safetensors(tmp_path / "1.safetensors", "U8", [1], b"\7")
    index = tmp_path / "model.safetensors.index.json"
    index.write_text(json.dumps({"weight_map": {"x": "1.safetensors", "y": "2.safetensors"}}))
    assert ns.load(index, "x") == 7
    with pytest.raises(ns.InputError, match=r"2\.safetensors, but that is missing"):
        ns.load(index, "y")


def test_a_quantized_gguf_tensor_gives_the_values_that_it_stands_for(tmp_path):
    steps = np.arange(-32, 32, dtype=np.int8).reshape(2, 32)
    blocks = np.hstack([np.float16([[0.5], [4]]).view(np.uint8), steps.view(np.uint8)])
    write_gguf(tmp_path / "a.gguf", blocks, pytest.importorskip("gguf").GGMLQuantizationType.Q8_0)
    np.testing.assert_array_equal(ns.load(tmp_path / "a.gguf"), steps * np.array([[0.5], [4]]))


@needs_links
def test_onnx_weights_behind_links_as_in_the_hugging_face_cache(tmp_path):
    onnx = pytest.importorskip("onnx")
    graph = onnx.helper.make_graph([], "g", [], [], [onnx.numpy_helper.from_array(FLOATS, "x")])
    options = {"save_as_external_data": True, "location": "weights", "size_threshold": 0}
    onnx.save(onnx.helper.make_model(graph), tmp_path / "m.onnx", **options)
    (snapshot := tmp_path / "snapshot").mkdir()
    for number, name in enumerate(["m.onnx", "weights"]):
        (snapshot / name).symlink_to((tmp_path / name).rename(tmp_path / f"blob{number}"))
    np.testing.assert_array_equal(ns.load(snapshot / "m.onnx"), FLOATS)
    (snapshot / "weights").unlink()
    with pytest.raises(ns.InputError, match="weights, which is missing"):
        ns.load(snapshot / "m.onnx")


def test_only_the_numbers_of_a_matlab_73_file_are_numbers(tmp_path):
    h5py = pytest.importorskip("h5py")

    def fill(store, file):
        store("text", "char", np.uint16([[104, 105]]))
        store("string", "string", np.uint32([[1, 2, 3]]), MATLAB_object_decode=3)
        store("empty", "double", np.uint64([0, 3]), MATLAB_empty=1)
        store("no_cell", "cell", np.uint64([0, 0]), MATLAB_empty=1)
        inside = store("#refs#/a", "char", np.uint16([[104]])), store("#refs#/b", "single", FLOATS)
        store("cell", "cell", np.array([[each.ref for each in inside]], h5py.ref_dtype))
        sparse = file.create_group("sparse")
        sparse.attrs.update(MATLAB_class=np.bytes_("double"), MATLAB_sparse=2)
        sparse["ir"] = [0, 1]

    matlab_73(path := tmp_path / "a.mat", fill)
    shapes = {name: entry.shape for name, entry in contents(path).items()}
    assert shapes == {"cell/1": (6, 7), "empty": (0, 3)}
    assert ns.load(path, "empty").shape == (0, 3)
    np.testing.assert_array_equal(ns.load(path, "cell/1"), FLOATS)
