"""The running sums of a strict device, in the same form for PyTorch and ONNX."""
