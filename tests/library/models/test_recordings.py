"""A recording gives the scan again, with no model."""

import csv
import io
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import normscope as ns
from networks import CHAIN, LOUD, saved
from normscope.models.facts.array_store import ArrayStore
from normscope.models.results.layer_table import as_csv

STORED = Path(__file__).parent / "stored"


def test_a_recording_gives_the_same_scan_and_any_other_precision(tmp_path):
    scan = ns.scan(saved(tmp_path / "a.onnx"), LOUD)
    scan.save(path := tmp_path / "run.npz", keep_tensors=True)
    assert str(ns.scan(path)) == str(scan)
    np.testing.assert_array_equal(np.load(path)["norm/input"], LOUD)
    wide = ns.scan(path, precision="fp32")
    assert (wide.keep_wide, wide.effect) == ([], None)
    with pytest.raises(ns.InputError, match="holds no graph"):
        wide.write_fixed(tmp_path / "b.onnx")


@pytest.mark.parametrize("lines", [CHAIN, "s = Mul(x, x) y = Sqrt(s)"])
@pytest.mark.parametrize("widen", [True, False])
def test_by_default_a_recording_holds_every_figure_and_no_value(tmp_path, lines, widen):
    model = saved(tmp_path / "a.onnx", lines)
    ns.scan(model, LOUD).save(path := tmp_path / "run.npz")
    with zipfile.ZipFile(path) as archive:
        assert archive.namelist() == ["recording.json"]
        text = archive.read("recording.json").decode()
    assert sum(f"{abs(value):.9f}"[:7] in text for value in LOUD.ravel()) <= 1, "only the peak"
    scan = ns.scan(model, LOUD, widen=widen)
    again = ns.scan(path, widen=widen)
    assert (again.verdicts, again.fix, str(again)) == (scan.verdicts, scan.fix, str(scan))
    reports = [replace(each.report, reproducer=None) for each in scan.layers]
    assert ([each.report for each in again.layers], as_csv(again)) == (reports, as_csv(scan))


def test_a_recording_without_tensors_opens_under_its_own_settings_and_no_others(tmp_path):
    scan = ns.scan(saved(tmp_path / "a.onnx"), LOUD, "bf16", flush_to_zero=True)
    scan.save(path := tmp_path / "run.npz")
    again = ns.scan(path)
    assert str(again) == str(scan)
    with pytest.raises(ns.InputError, match="results only for bf16 with flush to zero"):
        ns.scan(path, precision="fp16")
    with pytest.raises(ns.InputError, match="no tensors to keep"):
        again.save(tmp_path / "copy.npz", keep_tensors=True)
    again.save(tmp_path / "copy.npz")
    assert (tmp_path / "copy.npz").read_bytes() == path.read_bytes()


def test_threads_read_their_own_arrays_from_one_store():
    store = ArrayStore()

    def is_kept(number):
        entry = store.keep(np.full(50_000, number))
        return all((entry.read() == number).all() for _ in range(20))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(is_kept, range(40)))


def test_version_1_opens():
    scan = ns.scan(STORED / "recording-1.npz")
    layers = [(each.name, each.settings.operator, each.report.broken) for each in scan.layers]
    assert layers == [("0", "standardize", 6), ("2", "rms", 0)]
    assert scan.layers[0].effect > 1 > 1e-2 > scan.effect_when_fixed
    assert (scan.verdicts, "the recording holds no verdict" in str(scan)) == ({}, True)


def test_the_fix_of_version_1_is_its_guards_and_is_called_unchecked(tmp_path):
    assert ns.scan(STORED / "recording-1.npz").write_fixed(tmp_path / "fix.py") == []
    assert (tmp_path / "fix.py").read_text().startswith("# Unchecked")


def test_version_2_opens():
    scan = ns.scan(STORED / "recording-2.npz")
    assert [each.fails for each in scan.verdicts.values()] == [False, True]
    assert (scan.verdicts["strict"].causes[0].layer, list(scan.fix.guards)) == ("0", ["0", "2"])


@pytest.mark.parametrize(("file", "is_checked"), [("2-mask", False), ("3", True), ("4", True)])
def test_a_stored_fix_is_written_with_todays_guard_and_works(file, is_checked, tmp_path):
    scan = ns.scan(STORED / f"recording-{file}.npz")
    mixed, strict = scan.verdicts.values()
    assert (mixed.causes[0].kind, strict.causes[0].layer) == ("constant", "0")
    assert "cannot be converted to type c10::Half" in mixed.breakdown
    assert (scan.inputs, scan.fix.is_held_out, mixed.is_cured) == ("2 inputs", True, True)
    assert ("unchecked" in str(scan)) is not is_checked

    from torch_models import Step, fixed, loss, nn, noise, torch

    is_future = torch.ones(3, 3).triu(1) > 0
    masked = Step(lambda _, x: (x @ x.mT / 16).masked_fill(is_future, -1e9).softmax(-1) @ x)
    model = nn.Sequential(nn.LayerNorm(16), masked, nn.GroupNorm(1, 3), nn.Linear(16, 16))
    x = 500 * noise(shape=(5, 3, 16))
    assert loss(model(x), fixed(scan, model, tmp_path, "convert")(x.half())) < 0.01
    assert (tmp_path / "fix.py").read_text().startswith("# Unchecked") is not is_checked


def test_a_stored_data_set_keeps_its_counts_choices_and_sums():
    scan = ns.scan(STORED / "recording-4-data-set.npz")
    strict = scan.verdicts["strict"]
    assert (scan.batches, strict.failed_batches, strict.choices.changed) == (10, [4], 1)
    assert (strict.causes[0].kind, strict.causes[0].terms) == ("accumulation", 8192)
    assert [each.kind for each in scan.fix.sums] == ["mean"]
    assert "The worst is input 5." in str(scan)


def test_an_old_recording_is_saved_anew_without_a_change(tmp_path):
    scan = ns.scan(STORED / "recording-2-mask.npz")
    scan.save(tmp_path / "run.npz")
    again = ns.scan(tmp_path / "run.npz")
    assert (again.verdicts, again.fix, str(again)) == (scan.verdicts, scan.fix, str(scan))


def test_a_damaged_recording_is_refused_or_right(tmp_path):
    whole = (STORED / "recording-1.npz").read_bytes()
    rng = np.random.default_rng(0)
    right = str(ns.scan(STORED / "recording-1.npz"))
    refused = 0
    for place in rng.integers(len(whole), size=20):
        (tmp_path / "r.npz").write_bytes(whole[:place] + b"?" + whole[place + 1 :])
        try:
            assert str(ns.scan(tmp_path / "r.npz")) == right
        except ns.InputError:
            refused += 1
    assert refused > 5


def test_a_name_stays_text_in_the_table(tmp_path):
    torch = pytest.importorskip("torch")
    model = torch.nn.Sequential()
    model.add_module('=cmd("a,b")', torch.nn.LayerNorm(16))
    _, row = csv.reader(io.StringIO(as_csv(ns.scan(model, LOUD))))
    assert row[0] == """'=cmd("a,b")"""
