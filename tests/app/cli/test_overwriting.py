"""No output replaces a file that the command reads, its other output, or a file nobody named."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from data_sets import mosaic
from networks import FUSED, LOUD, graph, saved


def files_here():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "line",
    [
        "normalize x.npy -o x.npy",
        "normalize x.npy -o hard-link.npy",
        "normalize x.npy -o ./folder/../x.npy",
        "normalize x.npy --weight w.npy -o w.npy",
        "scan a.onnx --inputs x.npy --fix a.onnx",
        "scan a.onnx --inputs x.npz --record x.npz",
        "scan a.onnx --inputs x.npy --fix both.onnx --record both.onnx",
        "photo.png --screenshot photo.png",
    ],
)
def test_an_output_never_replaces_an_input_or_another_output(normscope, line):
    np.save("x.npy", LOUD)
    np.savez("x.npz", x=LOUD)
    np.save("w.npy", np.ones(16))
    os.link("x.npy", "hard-link.npy")
    Path("folder").mkdir()
    Image.fromarray(mosaic(0)[0]).save("photo.png")
    if line.startswith("scan"):
        saved(Path("a.onnx"))
    before = files_here()
    result = normscope(line)
    assert (result.status, files_here()) == (2, before)
    assert "would be overwritten" in result.err or "two outputs" in result.err


def test_the_weights_of_a_fixed_graph_do_not_replace_a_file_that_nobody_named(normscope):
    onnx = pytest.importorskip("onnx")
    onnx.save(graph(FUSED), "a.onnx", save_as_external_data=True, size_threshold=60)
    np.save("x.npy", LOUD)
    Path("b.onnx.data").write_text("someone's work")
    normscope("scan a.onnx --inputs x.npy --fix b.onnx")
    stored = {each.name: each for each in onnx.load("b.onnx").graph.initializer}
    assert Path("b.onnx.data").read_text() == "someone's work"
    np.testing.assert_allclose(onnx.numpy_helper.to_array(stored["w"]), np.linspace(0.5, 2, 16))


def test_a_folder_run_tells_two_images_of_one_name_apart(normscope):
    for seed, folder in enumerate(("monday", "tuesday")):
        Path(folder).mkdir()
        Image.fromarray(mosaic(seed)[0]).save(f"{folder}/a.bmp")
    shutil.copystat("monday/a.bmp", "tuesday/a.bmp")
    assert normscope("superpixels monday -o out --count 20").status == 0
    first = np.load("out/a.npy")
    second = normscope("superpixels tuesday -o out --count 20")
    assert (second.status, f"{Path('monday/a.bmp')} in" in second.err) == (1, True)
    np.testing.assert_array_equal(np.load("out/a.npy"), first)
    normscope("superpixels tuesday -o out --count 20 --force")
    assert not np.array_equal(np.load("out/a.npy"), first)


def test_no_old_graph_is_left_beside_new_labels(normscope):
    Image.fromarray(mosaic(0)[0]).save("a.png")
    normscope("superpixels a.png -o out --method merge --count 20 --graph")
    assert len(np.load("out/graph_a.npz")["sizes"]) == 20
    normscope("superpixels a.png -o out --method merge --count 30")
    assert (np.load("out/a.npy").max(), Path("out/graph_a.npz").exists()) == (29, False)
