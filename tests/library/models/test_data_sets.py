"""Many inputs: every one is judged, the worst is named, and few are in memory at once."""

import gc
import itertools
import weakref

import numpy as np
import pytest
from PIL import Image

import normscope as ns
from networks import LOUD, saved
from normscope.models.scan_settings import ScanSettings
from normscope.models.scanner import Scanner
from torch_models import WIDTH, Step, fixed, linear, loss, nn, noise, torch

transformers = pytest.importorskip("transformers")


def normalizing():
    torch.manual_seed(0)
    return nn.Sequential(nn.LayerNorm(WIDTH), linear(1)).eval()


def some_loud(count=12):
    """Inputs of which the fourth is a little too loud for a norm in fp16, and the ninth far too."""
    gains = {3: torch.tensor([500.0] + [1] * 11)[:, None], 8: 500}
    return [gains.get(seed, 1) * noise(seed) for seed in range(count)]


class Indexed:
    def __len__(self):
        return 12

    def __getitem__(self, index):
        return some_loud()[index]


def in_one_buffer():
    buffer = noise()
    for x in some_loud():
        yield buffer.copy_(x)


FORMS = {
    "list": some_loud,
    "generator": in_one_buffer,
    "indexed": Indexed,
    "loader": lambda: torch.utils.data.DataLoader(
        torch.utils.data.TensorDataset(torch.cat(some_loud())), batch_size=2
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_any_iterable_is_a_data_set(form):
    scan = ns.scan(normalizing(), FORMS[form]())
    mixed, strict = scan.verdicts.values()
    assert (mixed.failed_batches, strict.failed_batches, strict.loss.batch) == ([], [3, 8], 8)
    assert ([cause.name for cause in strict.causes], strict.is_cured) == (["0"], True)
    assert "this model works on all 12 inputs" in str(scan)
    assert "this model fails on 2 of 12 inputs" in str(scan)
    assert "The worst is input 9." in str(scan)


def test_a_data_set_has_the_figures_of_its_inputs_one_by_one():
    together = ns.scan(normalizing(), some_loud()).verdicts
    alone = [ns.scan(normalizing(), x).verdicts for x in some_loud()]
    for target, verdict in together.items():
        assert verdict.effect == max(each[target].effect for each in alone)
        assert verdict.headroom == pytest.approx(min(each[target].headroom for each in alone))


def test_failures_are_counted_when_some_inputs_stop_the_model():
    def picky(_, x):
        assert x.isfinite().all()
        return x

    scan = ns.scan(Step(picky), [noise(), 1e6 * noise(), noise(), 1e6 * noise()], target="mixed")
    assert scan.verdicts["mixed"].failed_batches == [1, 3]


@pytest.mark.parametrize("effect", [True, False])
def test_a_layer_that_only_a_harmless_input_breaks_is_found(effect):
    model = Step(lambda s, x, y: x.sin() + 1e-9 * s.norm(y), norm=nn.LayerNorm(WIDTH))
    inputs = [((1 + seed) * noise(seed), (500 if seed == 2 else 1) * noise()) for seed in range(12)]
    scan = ns.scan(model, inputs, effect=effect)
    assert (scan.layers[0].report.broken, scan.fails) == (24, True)
    assert "which between them break every layer" in scan.report(full=True)


def test_a_part_is_unchecked_only_if_no_input_reaches_it():
    def routed(s, x):
        return s.rare(x) if len(x) == 1 else s.usual(x)

    model = Step(routed, usual=linear(1), rare=linear(1))
    inputs = list(map(noise, range(10)))
    assert list(ns.scan(model, inputs).unseen) == ["rare"]
    assert ns.scan(model, [*inputs[:5], noise()[:1], *inputs[5:]]).is_complete


def test_a_fix_that_fails_on_another_input_is_planned_again_with_it(tmp_path):
    """The loudest rows fail worst, and their fix does nothing for a sum that only one input has."""

    def pooling(s, x):
        return s.norm(x) if len(x) == 2 else x.mean(0)

    model = Step(pooling, norm=nn.LayerNorm(WIDTH))
    long = 1 + noise(shape=(1500, WIDTH)).abs() / 4
    inputs = [noise(shape=(3, WIDTH)), *(500 * noise(seed) for seed in range(9)), long]
    inputs.append(1500 * long[:3])
    scan = ns.scan(model, inputs, target="strict", tolerance=0.01)
    verdict = scan.verdicts["strict"]
    assert 10 in verdict.failed_batches
    assert "accumulation" not in {cause.kind for cause in verdict.causes}
    assert (verdict.is_cured, bool(scan.fix.sums)) == (True, True)
    assert loss(model(long), fixed(scan, model, tmp_path)(long)) < 1e-6


def test_only_a_few_inputs_are_in_memory_at_once():
    alive = weakref.WeakSet()
    most = 0

    class Marker:
        def __init__(self):
            alive.add(self)

    def counting(_, x):
        nonlocal most
        gc.collect(0)
        most = max(most, len(alive))
        return x + 1

    def inputs():
        for seed in range(40):
            x = noise(seed).numpy()
            weakref.finalize(x, lambda marker: None, Marker())
            yield x

    scan = ns.scan(Step(counting), inputs())
    assert (scan.batches, most <= 2, scan.layer_batches <= 8) == (40, True, True)


def test_progress_counts_the_inputs():
    steps = Scanner(normalizing(), some_loud()).steps(ScanSettings(), "likeliest")
    shares = {step.next_work: step.share for step in steps}
    assert shares["Running input 7 of 12"] == shares["Trying the fix on input 7 of 12"] == 0.5


def test_a_folder_of_arrays_serves_a_graph_and_its_names_stay_out_of_a_recording(tmp_path):
    (folder := tmp_path / "inputs/deeper").mkdir(parents=True)
    for number in range(10):
        np.save(folder / f"patient {number}.npy", LOUD if number == 6 else LOUD / 1000)
    (folder / "._patient 0.npy").write_text("What macOS leaves behind")
    (folder / "notes.md").write_text("No input")
    scan = ns.scan(saved(tmp_path / "a.onnx"), folder.parent, target="strict")
    assert "fails on 1 of 10 inputs" in str(scan)
    assert "The worst is deeper/patient 6.npy." in str(scan)
    assert scan.verdicts["strict"].is_cured
    for keep_tensors in False, True:
        scan.save(tmp_path / "a.npz", keep_tensors=keep_tensors)
        again = str(ns.scan(tmp_path / "a.npz", target="strict"))
        assert again == str(scan).replace("deeper/patient 6.npy", "input 7")
    assert "of 10 inputs" not in str(ns.scan(tmp_path / "a.npz", tolerance=1e-9))
    with pytest.raises(ns.InputError, match="is an input"):
        scan.save(folder / "patient 3.npy")


def test_a_folder_of_images_goes_through_the_processor(tmp_path):
    config = transformers.ResNetConfig(hidden_sizes=[8], depths=[1], embedding_size=8)
    transformers.ResNetForImageClassification(config).save_pretrained(tmp_path / "model")
    transformers.ConvNextImageProcessor(size={"shortest_edge": 32}).save_pretrained(
        tmp_path / "model"
    )
    (folder := tmp_path / "pictures").mkdir()
    for name in "a.png", "b.JPG":
        Image.new("RGB", (40, 40), "teal").save(folder / name, "PNG" if "png" in name else "JPEG")
    assert ns.scan(tmp_path / "model", str(folder)).batches == 2
    (folder / "c.png").write_bytes(b"No picture")
    with pytest.raises(ns.InputError, match=r"cannot read c\.png"):
        ns.scan(tmp_path / "model", folder)


def failing_midway():
    yield noise()
    raise OSError("the disk is gone")


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (lambda _: iter([]), "is empty"),
        (lambda folder: folder, "holds no file that the model takes"),
        (lambda _: [noise()] * 100_001, "at most 100,000 inputs"),
        (lambda _: range(10**9), "at most 100,000 inputs"),
        (lambda _: failing_midway(), "cannot read the inputs: OSError: the disk is gone"),
        (lambda _: itertools.chain([noise()], ["a text"]), "input 2: only a Hugging Face model"),
        (lambda _: [*some_loud(), noise()[..., :5]], "input 13: Sequential fails on 2 x 12 x 5"),
    ],
)
def test_a_wrong_data_set_is_refused_with_the_reason(inputs, message, tmp_path):
    with pytest.raises(ns.InputError, match=message):
        ns.scan(normalizing(), inputs(tmp_path))
