"""Tiny random models of many families, and real ones against what plain NumPy found in them."""

import json
import os
import runpy

import numpy as np
import pytest

import normscope as ns
from networks import downloaded

transformers = pytest.importorskip("transformers")

_SMALL = {
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
}
_DECODER = _SMALL | {"vocab_size": 50, "num_key_value_heads": 2, "head_dim": 16, "pad_token_id": 0}
_SPEECH = {"conv_dim": (8, 8), "conv_stride": (40, 20), "conv_kernel": (40, 20)}
FAMILIES = {
    "llama": (_DECODER, 3, {"operator": "rms", "round_before_weight": True, "eps": 1e-6}),
    "gemma2": (_DECODER, 5, {"operator": "rms", "weight_offset": 1}),
    "qwen3": (_DECODER, 5, {"operator": "rms"}),
    "olmo": (_DECODER, 3, {"operator": "standardize", "eps": 1e-5}),
    "cohere": (_DECODER, 2, {"operator": "standardize"}),
    "convnext": (
        {"hidden_sizes": [8], "depths": [1], "num_stages": 1, "image_size": 16},
        3,
        {"axes": (1,)},
    ),
    "resnet": (
        {"hidden_sizes": [8], "depths": [1], "embedding_size": 8, "layer_type": "basic"},
        3,
        {"operator": "running"},
    ),
    "wav2vec2": (_SMALL | _SPEECH, 5, {"groups": 8}),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_every_layer_of_a_family_is_found(family):
    fields, count, expected = FAMILIES[family]
    model = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(family, **fields))
    scan = ns.scan(model, effect=False)
    assert len(scan.layers) == count
    assert {name: getattr(scan.layers[0].settings, name) for name in expected} == expected
    assert family == "wav2vec2" or not scan.unrecognised


def test_a_folder_loads_and_its_own_code_is_never_run(tmp_path):
    config = transformers.AutoConfig.for_model("llama", **_DECODER)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(tmp_path)
    assert ns.scan(tmp_path, {"input_ids": [[1, 2, 3]]}).metric == "kl"
    with pytest.raises(ns.InputError, match="has no input 'input_id'"):
        ns.scan(tmp_path, {"input_id": [[1, 2, 3]]})
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    fields = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}
    (tmp_path / "config.json").write_text(json.dumps(fields))
    with pytest.raises(ns.InputError, match="cannot load"):
        ns.scan(tmp_path)
    assert not (tmp_path / "ran").exists()


def tiny_folder(path, family="llama", **changed):
    config = transformers.AutoConfig.for_model(family, **_DECODER, max_position_embeddings=12)
    transformers.AutoModel.from_config(config).save_pretrained(path)
    fields = json.loads((path / "config.json").read_text())
    (path / "config.json").write_text(json.dumps(fields | changed))
    return path


def test_kernels_that_a_configuration_names_are_not_fetched(tmp_path):
    folder = tiny_folder(tmp_path, attn_implementation="no-such-owner/no-such-kernels")
    assert len(ns.scan(folder, {"input_ids": [[1, 2, 3]]}, effect=False).layers) == 3


def test_the_hub_is_not_asked_to_convert_a_checkpoint(tmp_path, monkeypatch):
    load = transformers.LlamaModel.from_pretrained
    seen = []

    def watched(*arguments, **options):
        seen.append(os.environ.get("DISABLE_SAFETENSORS_CONVERSION"))
        return load(*arguments, **options)

    monkeypatch.setattr(transformers.LlamaModel, "from_pretrained", watched)
    ns.scan(tiny_folder(tmp_path), {"input_ids": [[1]]}, effect=False)
    assert (seen, os.environ.get("DISABLE_SAFETENSORS_CONVERSION")) == (["1"], None)


def test_a_head_that_was_never_saved_is_left_out(tmp_path):
    """The configuration of all-mpnet-base-v2 names such a head."""
    folder = tiny_folder(tmp_path, "mpnet", architectures=["MPNetForMaskedLM"])
    assert len(ns.scan(folder, {"input_ids": [[3, 4]]}, effect=False).layers) == 3


def test_too_many_tokens_are_refused(tmp_path):
    with pytest.raises(ns.InputError, match="has 13 tokens, and the model takes at most 12"):
        ns.scan(tiny_folder(tmp_path), {"input_ids": [[1] * 13]})


def test_a_recording_holds_no_path_and_the_text_only_when_asked(tmp_path):
    from tokenizers import Tokenizer, models

    folder = tiny_folder(tmp_path / "private" / "model")
    words = Tokenizer(models.WordLevel({"?": 0, "a": 1, "b": 2}, "?"))
    transformers.PreTrainedTokenizerFast(tokenizer_object=words).save_pretrained(folder)
    scan = ns.scan(folder, "my diagnosis", effect=False)
    for keep_text in False, True:
        scan.save(tmp_path / "run.npz", keep_text=keep_text)
        stored = np.load(tmp_path / "run.npz")["recording.json"]
        assert (b"private" in stored, b"diagnosis" in stored) == (False, keep_text)


def test_a_sound_file_is_resampled_for_the_model(tmp_path):
    soundfile = pytest.importorskip("soundfile")
    config = transformers.AutoConfig.for_model("wav2vec2", **_SMALL, **_SPEECH)
    transformers.AutoModel.from_config(config).save_pretrained(tmp_path)
    transformers.Wav2Vec2FeatureExtractor(sampling_rate=16000).save_pretrained(tmp_path)
    soundfile.write(tmp_path / "a.wav", np.sin(np.arange(44100)[:, None] / [20, 30]) / 2, 44100)
    scan = ns.scan(tmp_path, tmp_path / "a.wav", effect=False)
    assert (scan.inputs, scan.layers[-1].report.sets) == ("the sound a.wav", 16000 // 40 // 20)
    with pytest.raises(ns.InputError, match="takes no text; give it sound"):
        ns.scan(tmp_path, "some words")


def test_a_sound_that_the_processor_would_cut_off_is_refused(tmp_path):
    soundfile = pytest.importorskip("soundfile")
    window = {"max_length": 32, "num_mel_bins": 16}  # 32 frames are 5,360 samples.
    transformers.ASTModel(transformers.ASTConfig(**_SMALL, **window)).save_pretrained(tmp_path)
    transformers.ASTFeatureExtractor(**window).save_pretrained(tmp_path)
    samples = np.random.default_rng(0).normal(0, 0.1, 8000)
    soundfile.write(tmp_path / "short.wav", samples[:5360], 16000)
    soundfile.write(tmp_path / "long.wav", samples, 16000)
    assert ns.scan(tmp_path, tmp_path / "short.wav", effect=False).layers
    with pytest.raises(ns.InputError, match="cuts off its end"):
        ns.scan(tmp_path, tmp_path / "long.wav", effect=False)


def facts_about(shared, repository):
    listed = json.loads((shared / "models.json").read_text())["models"]
    return next(each for each in listed if each["repository"] == repository)


def test_distilgpt2_breaks_as_measured_and_is_mended(shared, tmp_path):
    facts = facts_about(shared, name := "distilbert/distilgpt2")
    downloaded(name, "model.safetensors")
    model = transformers.AutoModelForCausalLM.from_pretrained(name)
    scan = ns.scan(model, facts["inputs"], effect="all")
    broken = [layer for layer in scan.layers if layer.report.broken]
    assert len(scan.layers) == facts["layers"]
    assert {layer.name: layer.report.broken for layer in broken} == facts["broken"]
    effects = {layer.name: layer.effect for layer in broken} | {"all layers": scan.effect}
    assert effects == pytest.approx({key: facts["kl"][key] for key in effects}, rel=0.02)
    assert scan.write_fixed(tmp_path / "fix.py") == []
    runpy.run_path(tmp_path / "fix.py")["apply"](model)
    assert ns.scan(model, facts["inputs"]).verdicts["strict"].effect < 0.005


def test_minilm_as_a_graph_is_healthy_by_a_third(shared):
    facts = facts_about(shared, name := "Xenova/all-MiniLM-L6-v2")
    scan = ns.scan(downloaded(name, facts["file"]), facts["inputs"], effect=False)
    least = min(min(layer.report.headroom.values()) for layer in scan.layers)
    assert (len(scan.layers), scan.keep_wide, scan.unrecognised) == (facts["layers"], [], {})
    assert least == pytest.approx(facts["least_headroom"], abs=0.01)


@pytest.mark.parametrize("family", ["bert", "gpt2", "t5"])
def test_a_checkpoint_gets_no_tokenizer_that_its_model_did_not_have(tmp_path, family):
    sizes = {"d_ff": 32, "num_decoder_layers": 1} if family == "t5" else {}
    config = transformers.AutoConfig.for_model(family, **_SMALL, **sizes, vocab_size=50)
    kind = transformers.AutoModelForSeq2SeqLM if family == "t5" else transformers.AutoModel
    kind.from_config(config).save_pretrained(tmp_path / "model")
    scan = ns.scan(tmp_path / "model", {"input_ids": [[5, 6, 7]]}, effect=False)
    scan.write_fixed(f"{tmp_path}/fixed/")
    fixed, own = (
        {path.name for path in (tmp_path / each).iterdir()} for each in ("fixed", "model")
    )
    assert fixed - {"fix.py"} == own
    with pytest.raises(ns.InputError, match="has no tokenizer"):
        ns.scan(tmp_path / "model", "some words")
