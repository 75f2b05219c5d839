"""`scan`."""

from dataclasses import replace
from typing import Any

from normscope import files
from normscope.models.results import Scan
from normscope.models.scanner import Scanner, ScanSettings
from normscope.running.progress import progress_bar


def scan(
    model: Any,
    inputs: Any = None,
    precision: Any = "fp16",
    widen: bool = True,
    effect: bool = True,
    *,
    max_values: int = files.MAX_VALUES,
) -> Scan:
    """Run a model once as it is, and diagnose each of its normalization layers in a precision.

    Only those layers are emulated. The model is left as it was found. On a terminal, a bar shows
    the progress.

    Args:
        model: A `torch.nn.Module`; the name or the folder of a Hugging Face model; the path of an
            ONNX model or of a recording; or "package.module:function", which is imported and must
            return a module and its inputs.
        inputs: An array, a tuple of them, a dict by name, a file of arrays, or a list of such
            batches. A Hugging Face model also takes a text or an image. Without any, plausible
            ones are made up.
        precision: Anything that `Normalization` takes.
        widen: Whether a fix may change formats, as in `diagnose`.
        effect: Whether to measure the harm to the output, at one run for each broken layer.
        max_values: Larger arrays in files are refused.

    Raises:
        InputError: The model cannot be loaded, or does not run on these inputs.
        SettingsError: The precision is not one.
    """
    settings = ScanSettings(precision=precision, widen=widen)
    with progress_bar("Running the model") as show:
        scanner = Scanner(model, inputs, keep_outputs=effect, max_values=max_values)
        for step in scanner.steps(settings, effect):
            show(step.next_work, step.share)
    if effect:
        return step.scan
    layers = [replace(layer, effect=None) for layer in step.scan.layers]
    return replace(step.scan, layers=layers, effect=None, effect_when_fixed=None)
