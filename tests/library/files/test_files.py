import json
import os
import pickle
import subprocess
import sys
import zipfile

import imagecodecs
import ml_dtypes
import numpy as np
import pytest
import tifffile
from PIL import Image

import normscope as ns
from normscope.files import contents
from normscope.files.writers import replacing, save_array

rng = np.random.default_rng(0)
RGB, DEEP = rng.integers(0, 256, (6, 7, 3), np.uint8), rng.integers(0, 65536, (6, 7, 3), np.uint16)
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


KINDS = {
    "a.png": (with_pillow, RGB),
    "a.bmp": (with_pillow, RGB),
    "a.webp": (with_pillow, RGB),
    "a.ppm": (with_pillow, RGB),
    "a.pfm": (with_pillow, FLOATS),
    "deep.png": (lambda path, a: path.write_bytes(imagecodecs.png_encode(a)), DEEP),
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
    "a.mat": (lambda path, a: pytest.importorskip("scipy.io").savemat(path, {"x": a}), FLOATS),
    "a.csv": (lambda path, a: np.savetxt(path, a, delimiter=","), FLOATS.astype(float)),
}


@pytest.fixture(params=KINDS)
def saved(request, tmp_path):
    write, array = KINDS[request.param]
    write(tmp_path / request.param, array)
    return tmp_path / request.param, array


def test_a_file_gives_back_what_its_library_wrote(saved):
    path, array = saved
    expected = array.astype(np.float32) if array.dtype == ml_dtypes.bfloat16 else array
    np.testing.assert_array_equal(ns.load(path), expected, strict=True)
    assert [(entry.shape, entry.dtype) for entry in contents(path).values()] == [
        (array.shape, array.dtype.name)
    ]


def test_an_array_over_the_limit_is_refused_until_the_limit_is_raised(saved):
    path, array = saved
    with pytest.raises(ns.InputError, match="over the limit of 41 values"):
        ns.load(path, max_values=41)
    assert ns.load(path, max_values=array.size).shape == array.shape


def test_damage_gives_an_input_error_or_an_array(saved):
    path, _ = saved
    whole, rng, refused = path.read_bytes(), np.random.default_rng(0), 0
    for trial in range(120):
        damaged = bytearray(whole[: rng.integers(len(whole))] if trial < 30 else whole)
        for place in rng.integers(len(whole), size=rng.integers(1, 4) * (trial >= 30)):
            damaged[place] = rng.integers(256)
        path.write_bytes(damaged)
        try:
            assert isinstance(ns.load(path, max_values=10**6), np.ndarray)
        except ns.InputError:
            refused += 1
    assert refused >= 20


def test_a_huge_container_is_listed_from_its_header_and_only_one_tensor_is_read(tmp_path):
    header = {
        "huge": {"dtype": "F32", "shape": [2**16, 2**15], "data_offsets": [8, 8 + 2**33]},
        "small": {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]},
    }
    text, path = json.dumps(header).encode(), tmp_path / "model.safetensors"
    path.write_bytes(len(text).to_bytes(8, "little") + text + np.float32([1, 2]).tobytes())
    assert ns.load(path, "small").tolist() == [1, 2]
    with pytest.raises(ns.InputError, match="65536 x 32768 is over the limit"):
        ns.load(path, "huge")
    with pytest.raises(ns.InputError, match="choose one by name: huge, small"):
        ns.load(path)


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


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "float8_e5m2", "int64", "bool"])
def test_checkpoints_of_every_type(tmp_path, name):
    torch = pytest.importorskip("torch")
    tensor = torch.from_numpy(9 * FLOATS).to(getattr(torch, name))
    torch.save(tensor, tmp_path / "a.pt")
    np.testing.assert_array_equal(ns.load(tmp_path / "a.pt"), tensor.float().numpy())


@pytest.mark.parametrize("orientation", range(1, 9))
def test_photographs_come_out_upright(tmp_path, orientation):
    from PIL import ImageOps

    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(RGB).save(tmp_path / "a.jpg", exif=exif)
    with Image.open(tmp_path / "a.jpg") as image:
        np.testing.assert_array_equal(ns.load(tmp_path / "a.jpg"), ImageOps.exif_transpose(image))


def test_raw_dumps_need_a_shape_and_type_that_fit(tmp_path):
    path, half = tmp_path / "dump.bin", FLOATS.astype(ml_dtypes.bfloat16)
    half.tofile(path)
    np.testing.assert_array_equal(
        ns.load(path, shape=(-1, 7), dtype="bf16"), half.astype(np.float32)
    )
    for given, message in (
        ({}, "give its shape and type"),
        ({"shape": (6, 7)}, "both"),
        ({"shape": (6, 7), "dtype": "fp32"}, "84 bytes, but 6 x 7 of float32 takes 168"),
        ({"shape": (6, 7), "dtype": "wide"}, "not a type"),
    ):
        with pytest.raises(ns.InputError, match=message):
            ns.load(path, **given)


def test_what_is_not_there_is_named(tmp_path):
    with pytest.raises(ns.InputError, match=r"gone\.npy: no such file"):
        ns.load(tmp_path / "gone.npy")
    with pytest.raises(ns.InputError, match="directory"):
        ns.load(tmp_path)


TABLES = [
    "1.5,-2,3000\n4,0.5,6\n",
    "\ufeffa,b,c\r\n1.5,-2,3000\r\n\r\n4,0.5,6",
    "1.5,-2,3000\r4,0.5,6\r",
    'Run 7, 2024\n,,\n"x, mm",y,z\n1.5,-2,3e3\n,,\n4,.5,+6\n',
    "sep=;\nx;y;z\n1,5;-2;3000\n4;0,5;6\n",
    "1,5;-2;3.000,0\n4;0,5;6\n",
    "1,5\t\N{MINUS SIGN}2\t3000\t\n4\t0,5\t6\t\n",
    '"1,5","-2","3000"\n"4","0,5","6"\n',
    '1.5,-2,"3,000.0"\n4,0.5,6\n',
    "# made by savetxt\n  1.5   -2  3000\n  4    0.5     6\n",
    "1.5 | -2 | 3000\n4 | 0.5 | 6\n",
    ",a,b,c\n0,1.5,-2,3000\n1,4,0.5,6\n",
    ",0,1,2\n0,1.5,-2,3000\n1,4,0.5,6\n",
    ",1.5,-2,3000,\n,4,0.5,6,\n",
]


@pytest.mark.parametrize("text", TABLES)
def test_tables_as_people_save_them(tmp_path, text):
    (tmp_path / "a.csv").write_bytes(text.encode())
    assert ns.load(tmp_path / "a.csv").tolist() == [[1.5, -2, 3000], [4, 0.5, 6]]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"a,b\n1,2\n3\n", "line 3 has 1 cells"),
        (b"1,,3\n4,5,6\n", "line 1 has an empty cell"),
        (b"1,2,x\n4,5,6\n", "line 1: 'x' is not a number"),
        (b"1,2\n3,4\nTotal,6\n", "line 3: 'Total'"),
        (b"a,b\n#DIV/0!,2\n3,4\n", "line 2: '#DIV/0!' is not a number"),
        (b"#VALUE!\n3\n", "line 1: '#VALUE!' is not a number"),
        (b"1;2\n#####;4\n", "line 2: '#####' is not a number"),
        (b"1,234;5\n6;7\n", "decimals or thousands"),
        (b"only,words\n", "no rows of numbers"),
        ("1\t2\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_tables_that_are_faulty_or_ambiguous_name_the_cause(tmp_path, data, message):
    (tmp_path / "a.csv").write_bytes(data)
    with pytest.raises(ns.InputError, match=message):
        ns.load(tmp_path / "a.csv")


@pytest.mark.parametrize("suffix", [".npy", ".tif", ".csv"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
def test_exports_keep_every_bit(tmp_path, suffix, dtype):
    array = (1000 * np.random.default_rng(0).normal(size=(5, 3))).astype(dtype)
    save_array(tmp_path / f"a{suffix}", array)
    np.testing.assert_array_equal(ns.load(tmp_path / f"a{suffix}").astype(dtype), array)


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    def fail_halfway():
        with replacing(tmp_path / "a.txt") as temporary:
            temporary.write_text("half")
            raise OSError(28, "No space left on device")

    (tmp_path / "a.txt").write_text("old")
    with pytest.raises(ns.InputError, match="No space left"):
        fail_halfway()
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a.txt": "old"}


@pytest.mark.parametrize("folder", ["files", "formats"])
def test_the_public_samples(shared, folder):
    check = subprocess.run(
        [sys.executable, shared / "files/check.py", shared / folder],
        capture_output=True,
        text=True,
        check=False,
    )
    assert check.returncode == 0, check.stdout


def test_public_samples_without_an_answer_open_too(shared):
    paths = [
        path
        for kind in ("exif/*.jpg", "pngsuite/*.png", "tiff/*.tiff")
        for path in (shared / "formats").glob(kind)
    ]
    images = {path.name: ns.load(path) for path in paths}
    upright = images["Landscape_1.jpg"].astype(int)
    assert all(np.abs(images[f"Landscape_{i}.jpg"] - upright).mean() < 15 for i in range(2, 9))
    assert images["minisblack-2c-8b-alpha.tiff"][..., 1].any()
    assert images["basn0g02.png"].max() == 255
