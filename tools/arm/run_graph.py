"""Run an ONNX graph in fp16 on an Arm runtime, and save its first output.

Start this with the Python that install.sh makes. OpenVINO narrows an fp32 graph by itself, and
ONNX Runtime needs a graph that is converted already.
"""

import argparse
import os

import numpy as np

Inputs = dict[str, np.ndarray]


def on_openvino(graph: str, inputs: Inputs) -> np.ndarray:
    import openvino

    model = openvino.Core().read_model(graph)
    model.reshape({name: x.shape for name, x in inputs.items()})
    settings = {"INFERENCE_PRECISION_HINT": "f16", "INFERENCE_NUM_THREADS": 1}
    compiled = openvino.compile_model(model, "CPU", settings)
    if compiled.get_property("INFERENCE_PRECISION_HINT") != openvino.Type.f16:
        raise SystemExit("OpenVINO does not compute in fp16 on this processor")
    return compiled(inputs)[0]


def on_onnx_runtime(graph: str, inputs: Inputs) -> np.ndarray:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
    narrow = {name: np.float16(x) if x.dtype.kind == "f" else x for name, x in inputs.items()}
    return session.run(None, narrow)[0]


RUNTIMES = {"OpenVINO": on_openvino, "ONNX Runtime": on_onnx_runtime}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runtime", choices=RUNTIMES)
    parser.add_argument("graph", help="an .onnx file")
    parser.add_argument("inputs", help="an .npz file with the inputs by name")
    parser.add_argument("output", help="the .npy file to write")
    arguments = parser.parse_args()
    run = RUNTIMES[arguments.runtime]
    np.save(arguments.output, run(arguments.graph, dict(np.load(arguments.inputs))))


if __name__ == "__main__":
    main()
