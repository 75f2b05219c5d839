"""Real models against the independent judge in ../shared. `make test-models` runs these."""

import contextlib
import copy
import json
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import normscope as ns
from networks import downloaded
from normscope_resources import SAMPLES

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
onnx = pytest.importorskip("onnx")
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]

GPT2 = "distilbert/distilgpt2"
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
T5 = "google/flan-t5-small"
T5_BASE = "google/flan-t5-base"
WHISPER = "openai/whisper-tiny"
RESNET = "microsoft/resnet-50"
FAILING = {
    GPT2: ["strict"],
    SMOL: ["strict"],
    T5: ["strict"],
    WHISPER: ["strict"],
    T5_BASE: ["mixed", "strict"],
}
"""Models that really fail, on which a false all-clear would show."""
SENTENCE = "The quick brown fox jumps over the lazy dog."
OTHER_TEXTS = {
    "prose": "By the time the ferry came in, the fog had lifted and the market was nearly over.",
    "code": "def area(r):\n    return 3.14159 * r ** 2\n\nfor i in range(10):\n    print(area(i))",
    "chat": "<|im_start|>user\nHow do tides work?<|im_end|>\n<|im_start|>assistant\nThe moon",
    "one token": "Hello",
    "500 tokens": (Path(__file__).parents[3] / "LICENSE").read_text() * 3,
    "German": "Am Abend zog ein Gewitter über die Berge, und wir blieben in der Hütte.",
}


@pytest.fixture(scope="module")
def devices(shared):
    return SimpleNamespace(**runpy.run_path(shared / "networks/devices.py"))


def loaded(name, **options):
    downloaded(name, "model.safetensors")
    cls = getattr(transformers, transformers.AutoConfig.from_pretrained(name).architectures[0])
    return cls.from_pretrained(name, **{"dtype": torch.float32} | options).eval()


def tokens(name, text, most=500):
    ids = transformers.AutoTokenizer.from_pretrained(name)(text, return_tensors="pt").input_ids
    return {"input_ids": ids[:, :most]} | ({"labels": ids[:, :16].clone()} if "t5" in name else {})


def logits_of(inputs, model):
    """Return the inputs without labels, so that the first output is not the loss."""
    if "labels" not in inputs:
        return inputs
    return {
        "input_ids": inputs["input_ids"],
        "decoder_input_ids": model._shift_right(inputs["labels"]),
    }


def piper():
    """Return a voice's path, and its inputs for a sentence about the weather."""
    file = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    ids = json.loads(Path(downloaded("rhasspy/piper-voices", f"{file}.json")).read_text())
    sounds = "^ðə wˈɛðɚɹ ɪz kˈoʊld tədˈeɪ, ænd ðə skˈaɪ ɪz ɡɹˈeɪ.$"  # noqa: RUF001
    phonemes = np.array([[i for each in sounds for i in (*ids["phoneme_id_map"][each], 0)]])
    scales = np.array([0.667, 1, 0.8], np.float32)
    inputs = {"input": phonemes, "input_lengths": np.array([phonemes.size]), "scales": scales}
    return downloaded("rhasspy/piper-voices", file), inputs


def real_inputs(name, model):
    if "resnet" in name:
        values = np.asarray(ns.load(SAMPLES["chelsea"].path)[38:262, 100:324] / 64 - 1.8, "f4")
        return {"pixel_values": torch.tensor(values).permute(2, 0, 1)[None]}
    if "whisper" not in name:
        return logits_of(tokens(name, SENTENCE), model)
    import onnxruntime
    from scipy.signal import resample_poly

    path, inputs = piper()
    speech = resample_poly(
        onnxruntime.InferenceSession(path).run(None, inputs)[0].ravel(), 320, 441
    )
    extractor = transformers.AutoFeatureExtractor.from_pretrained(name)
    features = extractor(speech, sampling_rate=16000, return_tensors="pt").input_features
    start = torch.tensor([[50258, 50259, 50359, 50363]])
    return {
        "input_features": features,
        "decoder_input_ids": torch.cat([start, model.generate(features, language="en")], 1),
    }


class NarrowSums(torch.utils._python_dispatch.TorchDispatchMode):
    """Adds up linear layers and convolutions in fp16, which the judge's own device does not."""

    def __torch_dispatch__(self, op, _types, args=(), kwargs=None):
        wide = op(*args, **kwargs or {})
        if op is torch.ops.aten.addmm.default:
            bias, x, weight = args
            return bias + self.product(x, weight)
        if op is torch.ops.aten.convolution.default:
            x, weight, bias, stride, padding, dilation, *_ = args
            assert bias is None
            (windows,) = torch.nn.functional.unfold(x, weight.shape[2:], dilation, padding, stride)
            return self.product(weight.flatten(1), windows).reshape(wide.shape)
        return wide

    def product(self, left, right):
        total = torch.zeros(len(left), right.shape[1])
        for column, row in zip(left.T.contiguous(), right.contiguous(), strict=True):
            total = total.addr_(column, row).half().float()
        return total


def worst_output(devices, model, inputs, target, sums):
    """Return the name, the loss and the tolerance of the output that fares worst in a real run."""
    with torch.no_grad():
        right = model(**inputs)
        if target == "mixed":
            found = copy.deepcopy(model).half()(**devices.halves(inputs))
        else:
            with sums, devices.Strict(flush=False):
                found = model(**inputs)
    losses = [
        (name, devices.loss(x.double(), found[name].double(), "logits" in name))
        for name, x in right.items()
        if torch.is_tensor(x)
    ]
    judged = [(name, loss, 0.01 if "logits" in name else 0.05) for name, loss in losses]
    return max(judged, key=lambda each: each[1] / each[2])


@pytest.mark.parametrize(
    "name",
    [
        GPT2,
        SMOL,
        T5,
        "sentence-transformers/all-MiniLM-L6-v2",
        WHISPER,
        RESNET,
        T5_BASE,
    ],
)
def test_each_verdict_is_what_the_model_really_loses(devices, name):
    model = loaded(name)
    inputs = real_inputs(name, model)
    verdicts = ns.scan(model, inputs).verdicts
    for target, verdict in verdicts.items():
        # Narrow sums are slow here, and add nothing that shows beside an overflow.
        sums = contextlib.nullcontext() if name in FAILING else NarrowSums()
        output, real, tolerance = worst_output(devices, model, inputs, target, sums)
        print(f"\n{name}, {target}: {verdict.effect:.2g}, really {real:.2g} in {output}", end="")
        assert verdict.fails == (real > tolerance) == (target in FAILING.get(name, ()))
        assert verdict.effect > real / 3
        # The independent device keeps a batch norm wide inside, so the scan finds more there.
        assert verdict.effect < (10 if (target, name) == ("strict", RESNET) else 3) * real


def test_a_tagger_whose_norms_overflow_is_promised_no_room():
    downloaded(name := "dslim/bert-base-NER", "model.safetensors")
    verdict = ns.scan(name, "My name is Wolfgang and I live in Berlin.").verdicts["strict"]
    assert (verdict.fails, verdict.headroom < 1, verdict.is_cured) == (False, True, True)


def test_the_mask_constant_of_minilm_as_a_graph_is_judged():
    name = "Xenova/all-MiniLM-L6-v2"
    scan = ns.scan(downloaded(name, "onnx/model.onnx"), SENTENCE, processor=name)
    assert [each.causes[0].kind for each in scan.verdicts.values()] == ["constant"] * 2
    assert all(each.is_cured for each in scan.verdicts.values())


def test_a_voice_whose_length_changes_is_said_to():
    scan = ns.scan(*piper())
    print("", *str(scan).splitlines()[:12], sep="\n")
    assert "its output changes shape" in str(scan)
    assert [each.causes[0].name for each in scan.verdicts.values()] == ["/Ceil"] * 2
    assert "whole output" not in str(scan)


@pytest.mark.parametrize("name", [GPT2, SMOL, T5])
def test_a_fix_from_one_sentence_holds_on_other_texts(devices, name, tmp_path):
    model = loaded(name)
    assert ns.scan(name, SENTENCE).write_fixed(tmp_path / "fix.py") == []
    fix = runpy.run_path(tmp_path / "fix.py")
    applied = fix["apply"](copy.deepcopy(model))
    converted = fix["convert"](copy.deepcopy(model))
    runs = (applied, "fp32"), (converted, "as it is"), (applied, "strict")
    effects = {}
    for kind, text in OTHER_TEXTS.items():
        inputs = logits_of(tokens(name, text), model)
        effects[kind] = [devices.effect(model, each, inputs, on, True)[0] for each, on in runs]
        print(
            f"\n{name}, {kind}: fp32, mixed, strict", *(f"{x:.1e}" for x in effects[kind]), end=""
        )
    assert (np.max(list(effects.values()), axis=0) < [1e-5, 1e-3, 1e-3]).all()


def test_the_rescaled_checkpoint_of_flan_t5_generates_the_same_texts(tmp_path):
    original = loaded(T5)
    ns.scan(T5, SENTENCE).write_fixed(f"{tmp_path}/fixed/")
    # transformers keeps some modules of T5 in fp32 as it loads them, which `half` undoes.
    fixed = type(original).from_pretrained(tmp_path / "fixed", dtype=torch.float16).half()
    assert {each.dtype for each in fixed.parameters()} == {torch.float16}
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path / "fixed")
    tasks = (
        "Translate to German: ",
        "Summarize: ",
        "Is this happy or sad? ",
        "Write a title for: ",
        "What comes next? ",
        "Which animal or vehicle is named? ",
    )
    parted = 0
    for prompt in (task + text for task in tasks for text in (SENTENCE, OTHER_TEXTS["prose"])):
        ids = tokenizer(prompt, return_tensors="pt").input_ids
        run = original.generate(
            ids, max_new_tokens=24, output_logits=True, return_dict_in_generate=True
        )
        right = run.sequences[0, 1:]
        found = fixed.generate(ids, max_new_tokens=24)[0, 1:]
        if not right.equal(found):
            # The texts may part only where the two tokens' logits are closer than fp16's step.
            # No model with fp16 logits can tell those apart. One prompt here has such a tie.
            step = next(i for i, (a, b) in enumerate(zip(right, found, strict=False)) if a != b)
            best, taken = run.logits[step][0, [right[step], found[step]]].numpy()
            assert best - taken < np.spacing(np.float16(abs(best))), prompt
            parted += 1
    assert parted <= 1


def test_distilgpt2_as_a_graph_works_in_fp16_by_both_ways(devices, tmp_path):
    from onnx.reference import ReferenceEvaluator
    from onnxruntime.transformers.onnx_model import OnnxModel

    model = loaded(GPT2, use_cache=False)
    original = tmp_path / "a.onnx"
    given = tokens(GPT2, SENTENCE)
    shapes = {"input_ids": {1: "tokens"}}
    torch.onnx.export(
        model, (), original, kwargs=given, output_names=["logits"], dynamic_shapes=shapes
    )
    scan = ns.scan(original, given)
    scan.write_fixed(tmp_path / "b.onnx", convert=True)
    theirs = OnnxModel(onnx.load(original))
    theirs.convert_float_to_float16(False, node_block_list=scan.keep_wide, keep_io_types=False)
    theirs.topological_sort()
    other = tokens(GPT2, OTHER_TEXTS["prose"])
    right, _ = devices.first_output(model, other)
    for way, graph in ("convert", onnx.load(tmp_path / "b.onnx")), ("keep_wide", theirs.model):
        (logits,) = ReferenceEvaluator(graph).run(None, {"input_ids": other["input_ids"].numpy()})
        print(f"\n{way}:", lost := devices.loss(right, torch.tensor(logits).double(), True))
        assert lost < 0.01
