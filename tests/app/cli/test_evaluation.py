"""The command evaluate, and superpixels on what is no photograph."""

import json
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

import normscope as ns
from data_sets import mosaic, write_mosaics


def test_from_a_folder_to_a_table_curves_and_tuned_settings(normscope):
    write_mosaics()
    priors = "--method merge --smoothness 9 --count 15,30"
    done = normscope(f"evaluate images --truth truths {priors} --tune -o out --json")
    found = json.loads(done.out)
    assert (done.status, [row["K"] for row in found["curves"]]) == (0, [15, 30])
    assert {"scores.csv", "curves.svg", "curves.png"} <= {
        each.name for each in Path("out").iterdir()
    }
    again = normscope("evaluate images --truth truths --settings out/tuned.json --json")
    held_out = [row["asa"] for row in json.loads(again.out)["rows"][1::2]]
    assert np.mean(held_out) == pytest.approx(found["tuning"]["after"]["asa"])


def test_a_file_without_a_truth_is_named_and_fails_the_command(normscope):
    write_mosaics()
    Path("truths/b.png").unlink()
    done = normscope("evaluate images --truth truths")
    assert (done.status, "no ground truth for b.png" in done.err) == (1, True)
    assert "Means over 3 images" in done.out


def test_a_slice_of_a_stack_of_bands_with_no_data(normscope):
    stack = np.stack(
        [np.tile(mosaic(seed)[0].transpose(2, 0, 1), (2, 1, 1)) for seed in (0, 1)]
    ).astype(np.int16)
    stack[1, 4, :9] = -9999
    tifffile.imwrite("stack.tif", stack, photometric="minisblack")
    assert "choose a slice" in normscope("superpixels stack.tif -o out").err
    assert "channel_axis" in normscope("superpixels stack.tif -o out --slice 1").err
    chosen = "--slice 1 --channel-axis 0 --no-data -9999"
    normscope(f"superpixels stack.tif -o out {chosen} --start-label 1 --graph")
    segments = ns.segment(np.ma.masked_equal(stack[1], -9999), channel_axis=0)
    np.testing.assert_array_equal(np.load("out/stack.npy"), segments.labels + 1)
    graph = np.load("out/graph_stack.npz")
    np.testing.assert_array_equal(graph["edges"], segments.edges)
    np.testing.assert_allclose(graph["features"][0], stack[1][:, segments.labels == 0].mean(1))


def test_each_image_takes_its_own_mask_and_a_png_has_0_outside(normscope):
    made = write_mosaics("ab", truths="masks")
    normscope("superpixels images -o out --mask masks --format png")
    for name, (_, mask) in made.items():
        np.testing.assert_array_equal(ns.load(f"out/{name}") == 0, mask == 0)
    Image.new("L", (64, 48), 1).save("masks/a.png")
    assert normscope("superpixels images -o out --mask masks --format png").out.startswith(
        "1 written, 1 skipped"
    )


def test_a_count_that_is_missed_is_told(normscope):
    write_mosaics("a")
    assert "not 3,000" in normscope("superpixels images -o out --count 3000").err
