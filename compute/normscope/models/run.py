"""`scan`."""

import os
from collections.abc import Callable, Mapping
from typing import Any, Literal

from normscope import files
from normscope.errors import SettingsError
from normscope.models.results.scan import Scan
from normscope.models.scan_settings import ScanSettings
from normscope.models.scanner import Effects, Scanner
from normscope.normalization.precision import Precision
from normscope.running.progress import progress_bar

_EFFECTS: dict[object, Effects] = {False: "none", True: "likeliest", "all": "all"}


def scan(
    model: object,
    inputs: object = None,
    precision: str | Precision | Mapping[str, str] | None = None,
    widen: bool = True,
    effect: bool | Literal["all"] = True,
    *,
    target: Literal["both", "mixed", "strict"] = "both",
    tolerance: float | None = None,
    metric: Callable[[Any, Any], float] | None = None,
    flush_to_zero: bool = False,
    processor: str | os.PathLike[str] = "",
    max_values: int = files.MAX_VALUES,
) -> Scan:
    """Find out whether a model works in a narrow format, why not, and what makes it work.

    The model is left as it was found. On a terminal, a bar shows the progress.

    Args:
        model: A `torch.nn.Module`; the name or the folder of a Hugging Face model; the path of an
            ONNX model or of a recording; or "package.module:function", which is imported and must
            return a module and its inputs.
        inputs: An array, a tuple of them, a dict by name, or a file of arrays. A model with a
            processor also takes a text, an image or a sound file. A data set is a list or any other
            iterable of such inputs, a folder of them, or a .txt file with a text on each line.
            Without any, plausible ones are made up.
        precision: "fp16" or "bf16". In any other precision that `Normalization` takes, only the
            normalization layers are checked. The default is "fp16", or the precision of a recording
            that holds no tensors.
        widen: Whether the fix in a layer's report may change formats, as in `diagnose`.
        effect: False runs the model only once, and gives no verdicts. "all" measures the effect of
            every broken layer by itself, and not only of the likeliest three.
        target: "mixed" stands for `.half()` on a GPU, where sums and fused operators have fp32
            inside. "strict" is the worst of the known devices with no fp32, and is the one to read
            for ONNX Runtime or OpenVINO on Arm.
        tolerance: What each output may lose. The default is 0.01 nats for logits, 0.05 of the
            entries of integers and bools, and otherwise 0.05 of the output's RMS.
        metric: A function `metric(right, narrow)` of one batch's whole outputs, which returns what
            is lost as a number. The worst batch is held against `tolerance`, or else 0.05.
        flush_to_zero: Whether the target turns subnormal numbers into 0.
        processor: The name or folder of a Hugging Face processor, if the model has none beside it.
        max_values: Larger arrays in files are refused.

    Returns:
        The `verdicts` by target, the `layers`, and `write_fixed` to leave with a fix.

    Raises:
        InputError: The model cannot be loaded, or does not run on these inputs; or a recording
            without tensors was made in another precision.
        SettingsError: The precision, the target, the tolerance or the metric is invalid.

    Example:
        >>> import torch
        >>> found = ns.scan(torch.nn.LayerNorm(2), torch.tensor([[-300.0, 300.0]]))
        >>> found.verdicts["mixed"].fails, found.verdicts["strict"].fails
        (False, True)
    """
    if effect not in _EFFECTS:
        raise SettingsError(f'effect: must be True, False or "all", not {effect!r}')
    if not (metric is None or callable(metric)):
        raise SettingsError(f"metric: must be a function of two outputs, not {metric!r}")
    settings = ScanSettings(
        precision="fp16" if precision is None else precision,  # type: ignore[arg-type]
        widen=widen,
        target=target,
        tolerance=tolerance,
        flush_to_zero=flush_to_zero,
    )
    with progress_bar("Running the model") as show:
        scanner = Scanner(
            model,
            inputs,
            processor=os.fspath(processor),
            with_effects=bool(effect),
            metric=metric,
            max_values=max_values,
        )
        if precision is None and not flush_to_zero:
            settings = scanner.diagnoses.nearest_known(settings)
        for step in scanner.steps(settings, _EFFECTS[effect]):
            show(step.next_work, step.share)
    return step.scan
