"""Write the generated sample tensors: python tools/make_samples.py [--model].

With --model it also records real activations, which needs transformers, torch and safetensors.
"""

import sys
from pathlib import Path

import numpy as np

from normscope.formats import Array
from normscope.models.scan_settings import ScanSettings
from normscope.models.scanner import Scanner

SAMPLES = Path(__file__).parent.parent / "resources/normscope_resources/samples"
SENTENCE = (
    "A thermometer that reads only to the nearest degree can still tell summer from winter, "
    "but it will never notice that the baker next door has lit her ovens for the morning."
)


def waves(rng: np.random.Generator, rows: int, length: int) -> Array:
    """Rows of a drifting wave with a little noise, so that a normalized row is recognisable."""
    phase = np.linspace(0, 8 * np.pi, length) + np.linspace(0, 2 * np.pi, rows)[:, None]
    return 1.35 * np.sin(phase) + rng.normal(0, 0.3, (rows, length))


def feature_maps(rng: np.random.Generator) -> Array:
    """Each channel has its own level and contrast, and so has each image of the batch."""
    level = np.linspace(-6, 6, 8)[:, None, None] + np.linspace(3, -3, 4)[:, None, None, None]
    contrast = rng.uniform(0.5, 2.5, (4, 8, 1, 1))
    return level + contrast * waves(rng, 4 * 8 * 6, 48).reshape(4, 8, 6, 48)


def weight_patches(rng: np.random.Generator) -> Array:
    """Gabor filters of uneven gain and level. The last patch is constant."""
    y, x = np.mgrid[-4:5, -4:5].reshape(2, -1)
    angle, phase = rng.uniform(0, np.pi, (2, 2, 36, 1))
    wave = np.cos(1.1 * (x * np.cos(angle) + y * np.sin(angle)) + 2 * phase)
    gain = 10 ** rng.uniform(-1, 0.3, (36, 1)) * np.array([1, 3])[:, None, None]
    patches = gain * (wave * np.exp(-(x * x + y * y) / 14) + rng.uniform(0.1, 0.5, (36, 1)))
    patches[:, -1] = 0.5
    return np.asarray(patches)


def generated(rng: np.random.Generator) -> dict[str, Array]:
    return {
        "feature-maps": feature_maps(rng),
        "fading-rows": waves(rng, 48, 128) * np.geomspace(1, 1e-4, 48)[:, None],
        "growing-rows": (waves(rng, 48, 1024) + 1.5) * np.geomspace(0.5, 400, 48)[:, None],
        "offset-rows": waves(rng, 48, 128) + np.geomspace(1, 1e5, 48)[:, None],
        "weight-patches": weight_patches(rng),
    }


def record_model() -> None:
    """Save the input, parameters and output of one layer norm of DistilGPT2."""
    import torch
    from safetensors.torch import save_file
    from transformers import AutoModel, AutoTokenizer

    name = "distilbert/distilgpt2"
    layer_name = "h.5.ln_1"
    model = AutoModel.from_pretrained(name).eval()
    layer = model.get_submodule(layer_name)
    tensors = {"weight": layer.weight.detach(), "bias": layer.bias.detach()}
    layer.register_forward_hook(lambda _, x, y: tensors.update(input=x[0][0], output=y[0]))
    with torch.no_grad():
        model(**AutoTokenizer.from_pretrained(name)(SENTENCE, return_tensors="pt"))
    metadata = {"model": name, "layer": layer_name, "eps": str(layer.eps), "text": SENTENCE}
    save_file(tensors, SAMPLES / "distilgpt2.safetensors", metadata)


def record_scan() -> None:
    """Save a recording of DistilGPT2, in the formats that people try first."""
    scanner = Scanner("distilbert/distilgpt2", "The quick brown fox jumps over the lazy dog.")
    widened = "fp16,variance=fp32", "fp16,square=fp32,variance=fp32"
    for precision in "fp32", "fp16", "bf16", "fp8_e4m3", "fp8_e5m2", *widened:
        *_, last = scanner.steps(ScanSettings(precision=precision), "all")
    last.scan.save(SAMPLES / "distilgpt2-scan.npz", keep_text=True)


if __name__ == "__main__":
    for stem, tensor in generated(np.random.default_rng(0)).items():
        np.save(SAMPLES / f"{stem}.npy", tensor.astype(np.float32))
    if "--model" in sys.argv:
        record_model()
        record_scan()
