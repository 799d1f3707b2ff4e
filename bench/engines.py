"""The three engines, each at its best settings. Each is imported on first use, so that its start can be timed."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
Feeds = dict[str, Array]
Run = Callable[[Feeds], Iterable[Array]]


def open_isomorph(model: Path, feeds: Feeds, threads: int, precision: str = "f32", exact: bool = False) -> Run:
    import isomorph

    compiled = isomorph.compile(model, precision=precision, exact=exact, threads=threads)
    return lambda feeds: compiled.run(feeds).values()


def onnxruntime_session(model: Path | bytes, threads: int, optimise: bool = True) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    # Otherwise its threads spin through the next engine's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    if not optimise:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def open_onnxruntime(model: Path, feeds: Feeds, threads: int) -> Run:
    session = onnxruntime_session(model, threads)
    return lambda feeds: session.run(None, feeds)


def open_openvino(model: Path, feeds: Feeds, threads: int, precision: str = "f32") -> Run:
    import openvino

    core = openvino.Core()
    graph = core.read_model(model)
    graph.reshape({name: openvino.PartialShape(array.shape) for name, array in feeds.items()})
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_HYPER_THREADING": True,
        "INFERENCE_PRECISION_HINT": precision,  # It picks bf16 unasked.
    }
    request = core.compile_model(graph, "CPU", settings).create_infer_request()
    return lambda feeds: request.infer(feeds, share_inputs=True).to_tuple()


OURS, ONNX_RUNTIME, OPENVINO = "isomorph", "ONNX Runtime", "OpenVINO"
ENGINES: dict[str, Callable[[Path, Feeds, int], Run]] = {
    OURS: open_isomorph,
    ONNX_RUNTIME: open_onnxruntime,
    OPENVINO: open_openvino,
}
