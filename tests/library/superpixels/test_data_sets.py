"""`evaluate` and `tune`, and nested folders."""

import csv
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

import normscope as ns
from data_sets import write_mosaics
from systems import needs_links

MERGE = ns.Superpixels(method="merge", count=20)


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_rows_are_each_images_scores_and_means_their_means():
    made = write_mosaics()
    with ThreadPoolExecutor(3) as executor:
        found = ns.evaluate("images", "truths", MERGE, executor=executor)
    each = [
        ns.score(ns.segment(image, MERGE).labels, image, truth) for image, truth in made.values()
    ]
    about = ({"image": name, "method": "merge", "count": 20} for name in made)
    assert found.rows == [one | scores for one, scores in zip(about, each, strict=True)]
    assert found.means == pytest.approx({key: np.mean([s[key] for s in each]) for key in each[0]})


def test_what_cannot_be_paired_or_read_is_named_and_the_rest_go_on():
    write_mosaics("abcdef")
    Path("truths/a.png").unlink()
    Path("images/b.png").unlink()
    Path("images/c.png").write_bytes(b"\x89PNG")
    Image.new("L", (5, 5)).save("truths/d.png")
    np.save("truths/e.npy", np.zeros((48, 64), int))
    found = ns.evaluate("images", "truths", MERGE)
    assert [row["image"] for row in found.rows] == ["f.png"]
    causes = "no ground truth", "no image", "damaged", "5 x 5", "e.npy or e.png"
    assert all(
        cause in found.failures[f"{name}.png"] for name, cause in zip("abcde", causes, strict=True)
    )


def test_a_label_image_beside_its_photograph_is_no_image():
    image, _ = write_mosaics("a")["a.png"]
    Image.fromarray(image).save("truths/a.jpg")
    found = ns.evaluate("truths", "truths", MERGE)
    assert ([row["image"] for row in found.rows], found.failures) == (["a.jpg"], {})


def test_another_programs_labels_stand_beside_ours_in_the_tables_and_curves():
    write_mosaics(["=a", "b"])
    found = ns.evaluate("images", "truths", MERGE, counts=[12, 30], labels={"<oracle>": "truths"})
    assert [(row["method"], row["count"]) for row in found.curves] == [
        ("merge", 12),
        ("merge", 30),
        ("<oracle>", None),
    ]
    assert (found.curves[2]["asa"], found.curves[2]["boundary_recall"]) == (1, 1)
    for _ in range(2):
        found.save("out")
    rows = list(csv.DictReader(Path("out/scores.csv").read_text().splitlines()))
    assert [(row["image"], row["K"]) for row in rows[:2]] == [("'=a.png", "12"), ("'=a.png", "30")]
    assert {"<oracle>", "Boundary recall"} <= set(
        ElementTree.parse("out/curves.svg").getroot().itertext()
    )
    assert len(np.unique(ns.load("out/curves.png"))) > 50
    Path("out/means.csv").write_text("mine")
    with pytest.raises(ns.InputError, match=r"means\.csv would be overwritten"):
        found.save("out")


def test_tuning_gains_on_images_that_it_has_not_seen():
    made = write_mosaics()
    start = replace(MERGE, smoothness=8, compactness=1, texture=20)
    found = ns.tune("images", "truths", start, goal="undersegmentation_error")
    assert (found.tuned_on, found.held_out, found.settings.count) == (
        ["a.png", "c.png"],
        ["b.png", "d.png"],
        20,
    )

    def mean(key, names):
        return np.mean(
            [ns.score(ns.segment(made[n][0], found.settings).labels, *made[n])[key] for n in names]
        )

    leak = mean("undersegmentation_error", found.held_out)
    assert leak == pytest.approx(found.after["undersegmentation_error"])
    assert leak < 0.8 * found.before["undersegmentation_error"]
    assert mean("contour_density", found.tuned_on) <= found.max_density


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"goal": "luck"}, "goal: 'luck'"),
        ({"truths": None}, "needs ground truth"),
        ({"max_density": 1e-3}, "the least that was reached"),
        ({"images": "gone"}, "not a folder"),
    ],
)
def test_tuning_that_cannot_be_done_says_why(arguments, message):
    write_mosaics("ab")
    with pytest.raises(ValueError, match=message):
        ns.tune(**{"images": "images", "truths": "truths", "settings": MERGE} | arguments)


@needs_links
def test_nested_folders_are_mirrored_and_the_output_is_never_entered():
    write_mosaics(["a", "x/a", "x/y/a"])
    Path("images/x/loop").symlink_to(Path("images").absolute())
    for skipped in False, True:
        outcomes = list(ns.segment_files("images", "images/out", MERGE, recursive=True))
        assert [each.skipped for each in outcomes] == [skipped] * 3
    assert {
        each.relative_to("images/out").as_posix() for each in Path("images/out").rglob("*.npy")
    } == {"a.npy", "x/a.npy", "x/y/a.npy"}
    found = ns.evaluate("images", "truths", MERGE, recursive=True)
    assert ([row["image"] for row in found.rows], found.failures) == (
        ["a.png", "x/a.png", "x/y/a.png"],
        {},
    )
