"""The general runtimes, each as a function from one bin's counts to the outputs. One thread each."""

import os
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Stepper = Callable[[Floats], Floats]

# Telemetry off. OpenVINO falls back on a silent stub where its telemetry package cannot be imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]


def onnx_runtime(path: Path) -> Stepper:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
    feed = {item.name: np.zeros(item.shape, np.float32) for item in session.get_inputs()}
    first, *state_names = feed

    def step(counts: Floats) -> Floats:
        feed[first] = counts
        outputs, *state = session.run(None, feed)
        feed.update(zip(state_names, state, strict=True))
        return np.asarray(outputs)

    return step


def open_vino(path: Path, precision: str) -> Stepper:
    import openvino
    from openvino.passes import MakeStateful, Manager

    core = openvino.Core()
    model = core.read_model(path)
    # The caches stay inside the runtime, which is its fastest way.
    manager = Manager()
    manager.register_pass(
        MakeStateful(list(zip(model.get_parameters()[1:], model.get_results()[1:], strict=True)))
    )
    manager.run_passes(model)
    settings = {
        "INFERENCE_NUM_THREADS": 1,
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": precision,
    }
    if precision == "f32":
        # Compiling the small network crashes with these fused kernels on.
        settings["SNIPPETS_MODE"] = "DISABLE"
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    source, target = request.get_input_tensor(0).data, request.get_output_tensor(0)

    def step(counts: Floats) -> Floats:
        source[:] = counts
        request.infer(share_outputs=True)
        return np.array(target.data)

    return step
