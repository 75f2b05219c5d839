"""A small file of every readable kind, written by the library that users write it with."""

import json

import imagecodecs
import ml_dtypes
import numpy as np
import pytest
import tifffile
from PIL import Image

from scans import write_dicom, write_nifti

rng = np.random.default_rng(0)
RGB = rng.integers(0, 256, (6, 7, 3), np.uint8)
DEEP = rng.integers(0, 65536, (6, 7, 3), np.uint16)
FLOATS = rng.normal(size=(6, 7)).astype(np.float32)


def with_pillow(path, array):
    Image.fromarray(array).save(path, lossless=True)


def with_torch(**options):
    def save(path, array):
        torch = pytest.importorskip("torch")
        view = torch.from_numpy(np.pad(array, 2).T.copy()).T[2:-2, 2:-2]
        torch.save({"epoch": 3, "model": {"x": torch.nn.Parameter(view)}}, path, **options)

    return save


def with_safetensors(path, array):
    pytest.importorskip("safetensors.numpy").save_file({"x": array}, path)


def with_h5py(path, array):
    with pytest.importorskip("h5py").File(path, "w") as file:
        file.create_dataset("block/x", data=array, compression="gzip")


def with_onnx(path, array):
    onnx = pytest.importorskip("onnx")
    graph = onnx.helper.make_graph([], "g", [], [], [onnx.numpy_helper.from_array(array, "x")])
    onnx.save(onnx.helper.make_model(graph), path)


def write_gguf(path, array, kind=None):
    writer = pytest.importorskip("gguf").GGUFWriter(path, "llama")
    writer.add_array("words", ["a", "bc"])
    writer.add_array("scores", [0.5, 1.5])
    writer.add_tensor("x", array, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def matlab_73(path, fill):
    """`fill` gets a function that stores a variable as MATLAB's version 7.3 does, and the file."""
    with pytest.importorskip("h5py").File(path, "w", userblock_size=512) as file:

        def store(name, kind, values, **attributes):
            dataset = file.create_dataset(name, data=np.transpose(values))
            dataset.attrs.update(MATLAB_class=np.bytes_(kind), **attributes)
            return dataset

        fill(store, file)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")


def with_scipy(**options):
    return lambda path, a: pytest.importorskip("scipy.io").savemat(path, {"x": a}, **options)


def with_codec(name, **options):
    return lambda path, a: path.write_bytes(getattr(imagecodecs, f"{name}_encode")(a, **options))


def as_shards(path, array):
    with_safetensors(path.with_name("part-1.safetensors"), array)
    path.write_text(json.dumps({"weight_map": {"x": "part-1.safetensors"}}))


FLAT = np.full((6, 7, 3), 128, np.uint8)  # Even a lossy format keeps it.
KINDS = {
    "a.jpg": (with_pillow, FLAT),
    "a.avif": (with_pillow, FLAT),
    "a.gif": (with_pillow, RGB),
    "a.tga": (with_pillow, RGB),
    "a.jp2": (with_pillow, RGB),
    "a.pbm": (with_pillow, RGB[..., 0] > 99),
    "deep.jp2": (with_codec("jpeg2k", level=0), DEEP),
    "twelve.jp2": (with_codec("jpeg2k", level=0, bitspersample=12), DEEP[..., 0] >> 4),
    "deep.avif": (with_codec("avif", level=100, bitspersample=10), DEEP >> 6),
    "text.ppm": (
        lambda path, a: path.write_text(f"P3 7 6 # size\n65535\n{' '.join(map(str, a.flat))}\n"),
        DEEP,
    ),
    "e5m2.npy": (np.save, FLOATS.astype(ml_dtypes.float8_e5m2)),
    "a.nii": (write_nifti, FLOATS),
    "a.nii.gz": (write_nifti, DEEP),
    "a.dcm": (write_dicom, DEEP[..., 0]),
    "a.gguf": (write_gguf, FLOATS),
    "a.safetensors.index.json": (as_shards, FLOATS),
    "packed.mat": (with_scipy(do_compression=True), FLOATS),
    "cell.mat": (lambda path, a: with_scipy()(path, {"field": a}), FLOATS),
    "new.mat": (lambda path, a: matlab_73(path, lambda store, _: store("x", "single", a)), FLOATS),
    "a.txt": (lambda path, a: path.write_text(repr(a.tolist())), FLOATS.astype(float)),
    "a.png": (with_pillow, RGB),
    "a.bmp": (with_pillow, RGB),
    "a.webp": (with_pillow, RGB),
    "a.ppm": (with_pillow, RGB),
    "a.pfm": (with_pillow, FLOATS),
    "deep.png": (with_codec("png"), DEEP),
    "deep.ppm": (
        lambda path, a: path.write_bytes(b"P6 7 6\n65535\n" + a.astype(">u2").tobytes()),
        DEEP,
    ),
    "deep.tif": (lambda path, a: tifffile.imwrite(path, a, compression="lzw"), DEEP),
    "pages.tif": (
        lambda path, a: [tifffile.imwrite(path, page, append=True) for page in a],
        DEEP.T,
    ),
    "a.npy": (np.save, np.asfortranarray(FLOATS)),
    "a.npz": (np.savez_compressed, FLOATS),
    "a.safetensors": (with_safetensors, FLOATS),
    "bf16.safetensors": (with_safetensors, FLOATS.astype(ml_dtypes.bfloat16)),
    "a.pt": (with_torch(), FLOATS),
    "old.pt": (with_torch(_use_new_zipfile_serialization=False), FLOATS),
    "a.onnx": (with_onnx, FLOATS),
    "a.h5": (with_h5py, FLOATS),
    "a.mat": (with_scipy(), FLOATS),
    "a.csv": (lambda path, a: np.savetxt(path, a, delimiter=","), FLOATS.astype(float)),
}
