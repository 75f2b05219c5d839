"""Which of the known fp16 runtimes avoid a cause. `make test-arm` holds each rule against them."""

from normscope.models.facts.assessment import Cause
from normscope.models.facts.operations import Operation, OperationTrace

_OPENVINO = "OpenVINO"
_ONNX_RUNTIME = "ONNX Runtime"
_MEANS = "mean", "ReduceMean"
_FUSED_LAYER_NORMS = "native_layer_norm", "LayerNormalization"


def avoiding_in_norm(cause: Cause, operation: Operation, is_one_pass: bool) -> tuple[str, ...]:
    if is_one_pass:
        return (_ONNX_RUNTIME,)
    has_wide_squares = cause.kind == "overflow" and operation.name in _FUSED_LAYER_NORMS
    return (_OPENVINO, _ONNX_RUNTIME) if has_wide_squares else ()


def avoiding(
    cause: Cause, operation: Operation, trace: OperationTrace, largest: float
) -> tuple[str, ...]:
    """Return the runtimes that do a step outside the norms more safely than `strict` does."""
    if not (sums := operation.sums):
        return ()
    fits = trace.peak_of([*operation.inputs, *operation.outputs]) <= largest
    if cause.kind == "accumulation" and sums.kind == "pool":
        return (_OPENVINO,) if operation.name in (*_MEANS, "GlobalAveragePool") else ()
    if operation.name in _MEANS and fits and sums.kind != "pool":
        is_wide_on_both = sums.terms is None  # The mean includes the last axis.
        return (_OPENVINO, _ONNX_RUNTIME) if is_wide_on_both else (_ONNX_RUNTIME,)
    if cause.kind == "overflow" and cause.what == "the attention scores":
        return (_OPENVINO,) if _is_scaled_to_fit(operation, trace, largest) else ()
    return ()


def _is_scaled_to_fit(product: Operation, trace: OperationTrace, largest: float) -> bool:
    """Return whether only a factor reads the result, which OpenVINO moves before the product."""
    readers = [each for each in trace.operations if set(each.inputs) & set(product.outputs)]
    is_factor = [each.name.lower() for each in readers] in (["mul"], ["div"])
    return is_factor and trace.peak_of(readers[0].outputs) <= largest
