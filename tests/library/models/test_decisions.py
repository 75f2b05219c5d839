"""A verdict speaks of the task: of top choices, or by the user's own metric."""

import math
import zipfile

import numpy as np
import pytest

import normscope as ns
from networks import any_graph
from torch_models import Step, linear, nn, noise, torch

transformers = pytest.importorskip("transformers")

# fp16 has steps of 2 at 3,000. So the first row becomes a tie, and the second changes places.
NEAR_TIE = [3000.1, 3000.3, 0]
CLEAR = [2999.2, 3000.9, 0]
SAFE = [9.0, 0, 0]


def classifier():
    return Step(lambda _, x: {"logits": x + 0})


def test_near_ties_are_counted_but_are_no_failure():
    scan = ns.scan(classifier(), torch.tensor([SAFE, NEAR_TIE, SAFE, NEAR_TIE]), target="mixed")
    verdict = scan.verdicts["mixed"]
    assert (verdict.fails, verdict.choices.positions, verdict.choices.changed) == (False, 4, 2)
    assert "changes the top choice in 2 of 4 positions (all near ties)" in str(scan)


def test_a_clear_change_fails_and_is_shown():
    rows = torch.tensor([SAFE] * 200 + [NEAR_TIE, CLEAR])
    scan = ns.scan(classifier(), rows, target="mixed")
    first, second, *_ = str(scan).splitlines()
    assert first.endswith("this model fails: it changes the top choice in 2 of 202 positions.")
    share = 1 / (1 + math.exp(2999.2 - 3000.9))
    change = f"in position 202, is from class 1 ({share:.0%}) to class 0 (50%)."
    assert second.endswith(change)


def test_unchanged_choices_are_said_to_be():
    assert "keeps the top choice in all 3 positions" in str(
        ns.scan(classifier(), torch.tensor([SAFE] * 3))
    )


@pytest.fixture
def tagger(tmp_path):
    """A tagger whose labels fp16 cannot tell apart, with a tokenizer of three words."""
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "walrus", "sings", "loudly"]
    vocabulary = {word: number for number, word in enumerate(words)}
    transformers.BertTokenizer(vocabulary).save_pretrained(tmp_path / "tagger")
    sizes = {"hidden_size": 8, "num_attention_heads": 1, "intermediate_size": 8}
    config = transformers.BertConfig(
        vocab_size=8, num_hidden_layers=1, id2label={0: "PLACE", 1: "ANIMAL"}, **sizes
    )
    model = transformers.BertForTokenClassification(config)
    model.classifier.weight.data.zero_()
    model.classifier.bias.data[:] = torch.tensor(CLEAR[:2])
    model.save_pretrained(tmp_path / "tagger")
    return tmp_path / "tagger"


def test_labels_and_tokens_are_named_but_stay_out_of_a_default_recording(tagger, tmp_path):
    (texts := tmp_path / "diary.txt").write_text("\nwalrus sings\nloudly\n")
    scan = ns.scan(tagger, texts, target="mixed")
    assert 'in position 1 ("[CLS]") of line 2 ("walrus sings"), is from "ANIMAL"' in str(scan)
    assert "changes the top choice in 7 of 7 positions" in str(scan)
    scan.save(shared := tmp_path / "shared.npz")
    stored = zipfile.ZipFile(shared).read("recording.json").decode()
    assert not any(word in stored for word in ("walrus", "loudly", "diary", "CLS", "ANIMAL"))
    assert "in position 1 of input 1, is from one choice (85%) to another" in str(ns.scan(shared))
    scan.save(own := tmp_path / "own.npz", keep_text=True)
    assert str(ns.scan(own, target="mixed")) == str(scan)


def largest_change(right, narrow):
    return abs(right["y"] - narrow["y"]).max()


def test_a_metric_gets_whole_outputs_and_its_worst_batch_decides():
    model = Step(lambda _, x: {"y": x + 0, "note": "a text"})
    batches = [torch.tensor([1.0]), torch.tensor([3000.75]), torch.tensor([1000.25])]
    for tolerance, failed in (0.8, []), (0.5, [1]), (None, [1, 2]):
        scan = ns.scan(model, batches, metric=largest_change, tolerance=tolerance)
        for verdict in scan.verdicts.values():
            assert (verdict.effect, verdict.loss.batch) == (0.75, 1)
            assert (verdict.fails, verdict.failed_batches) == (bool(failed), failed)
    assert "at worst it loses 0.75 by your metric, where 0.05 is allowed" in str(scan)


def test_a_metric_replaces_the_usual_rules_and_may_change_what_it_is_given():
    def same_answer(right, narrow):
        changed = float((right.argmax(-1) != narrow.argmax(-1)).float().mean())
        right.zero_()
        return changed

    model = Step(lambda _, x: x.sin() + 10 * (torch.arange(32) == 5))
    assert ns.scan(model, 9000 * noise()).fails
    assert not ns.scan(model, 9000 * noise(), metric=same_answer).fails


def test_a_fix_is_found_even_if_a_metric_is_never_zero():
    model = nn.Sequential(nn.LayerNorm(32), linear(1))

    def error_rate(right, narrow):
        return 0.1 + float((right - narrow).abs().mean())

    verdict = ns.scan(model, 500 * noise(), metric=error_rate, tolerance=0.12).verdicts["strict"]
    assert (verdict.fails, verdict.causes[0].name, verdict.is_cured) == (True, "0", True)


def test_a_graphs_metric_gets_one_array_or_all_by_name(tmp_path):
    given = []

    def metric(right, narrow):
        given.append(narrow)
        return 0

    x = np.float32([3000.75])
    ns.scan(any_graph(tmp_path / "a.onnx", "float[1] x", "y = Abs(x)"), x, metric=metric)
    assert given[0].tolist() == [3000]
    both = any_graph(tmp_path / "b.onnx", "float[1] x", "y = Abs(x) z = Neg(x)", "float y, float z")
    given.clear()
    ns.scan(both, x, metric=metric)
    assert {name: each.item() for name, each in given[0].items()} == {"y": 3000, "z": -3000}


@pytest.mark.parametrize("metric", ["accuracy", lambda right: 0, lambda right, narrow: right])
def test_a_metric_that_cannot_work_is_named(metric):
    with pytest.raises(ns.SettingsError, match=r"^metric: "):
        ns.scan(Step(lambda _, x: x + 1), noise(), metric=metric)


def test_nan_fails_by_any_metric(tmp_path):
    def strict_about_nan(right, narrow):
        return torch.testing.assert_close(right, narrow, rtol=0.1, atol=0.1) or 0

    model = Step(lambda _, x: x * x - x * x)
    for metric in strict_about_nan, lambda right, narrow: (right - narrow).mean():
        scan = ns.scan(model, 1000 * noise(), metric=metric)
        assert scan.verdicts["mixed"].effect == math.inf
    scan.save(tmp_path / "a.npz")
    assert str(ns.scan(tmp_path / "a.npz")) == str(scan)
    with pytest.raises(ns.SettingsError, match="a recording holds no outputs"):
        ns.scan(tmp_path / "a.npz", metric=metric)
