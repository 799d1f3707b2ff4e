"""The other ways to call a model, beside Python's `run` on the same inputs. None should cost a user anything."""

import ctypes
import json
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx

import isomorph
from bench import models
from bench.calls import ONE_NODE
from bench.engines import Array, Feeds
from bench.measure import TURN_SECONDS, race
from bench.report import DOCS, Table
from isomorph.compat import onnxruntime as layer

BUILD = DOCS.parent / "build" / "default"
Call = Callable[[], object]


def command_report(*words: object) -> Any:
    return json.loads(subprocess.check_output([BUILD / "isomorph", *map(str, words), "--json"]))


class CModel:
    """Through ctypes, whose own cost is counted against the C interface."""

    def __init__(self, content: bytes, threads: int) -> None:
        self.library = ctypes.CDLL(str(BUILD / "src" / "api" / "libisomorph_runtime.so"))
        self.handle = ctypes.c_void_p()
        self.require(
            self.library.isomorph_load_bytes(content, ctypes.c_size_t(len(content)), threads, ctypes.byref(self.handle))
        )
        self.values: list[ctypes.c_void_p] = []

    def close(self) -> None:
        for value in self.values:
            self.library.isomorph_value_free(value)
        self.library.isomorph_model_free(self.handle)

    def require(self, status: int) -> None:
        if status != 0:
            self.library.isomorph_last_error.restype = ctypes.c_char_p
            raise RuntimeError(self.library.isomorph_last_error().decode())

    def wrap(self, side: str, arrays: list[Array]) -> Any:
        """The arrays as the values of the model's inputs or outputs."""

        class Port(ctypes.Structure):
            _fields_ = (("name", ctypes.c_char_p), ("kind", ctypes.c_int), ("dtype", ctypes.c_int))

        port = getattr(self.library, f"isomorph_model_{side}")
        port.restype = ctypes.POINTER(Port)
        values = [ctypes.c_void_p() for _ in arrays]
        for position, (array, value) in enumerate(zip(arrays, values, strict=True)):
            dtype = port(self.handle, ctypes.c_size_t(position)).contents.dtype
            rank, data = ctypes.c_size_t(array.ndim), ctypes.c_void_p(array.ctypes.data)
            self.require(self.library.isomorph_tensor_wrap(dtype, rank, array.ctypes.shape, data, ctypes.byref(value)))
        self.values += values
        return (ctypes.c_void_p * len(values))(*values)

    def calls(self, inputs: list[Array], outputs: list[Array]) -> tuple[Call, Call]:
        """One that gets new values, and one that fills `outputs`."""
        given, counts = self.wrap("input", inputs), [ctypes.c_size_t(len(side)) for side in (inputs, outputs)]
        run = partial(self.library.isomorph_model_run, self.handle, counts[0], given, counts[1])
        free, fresh, buffers = (
            self.library.isomorph_value_free,
            (ctypes.c_void_p * len(outputs))(),
            self.wrap("output", outputs),
        )
        free.argtypes = [ctypes.c_void_p]

        def with_new_values() -> None:
            self.require(run(fresh))
            for position, value in enumerate(fresh):
                free(value)
                fresh[position] = None

        return with_new_values, lambda: self.require(run(buffers))


def layer_calls(path: Path, feeds: Feeds, out: Feeds, threads: int) -> tuple[Call, Call]:
    options = layer.SessionOptions()
    options.intra_op_num_threads = threads
    session = layer.InferenceSession(path, options)
    binding = session.io_binding()
    for name, array in feeds.items():
        binding.bind_cpu_input(name, array)
    for name, array in out.items():
        binding.bind_ortvalue_output(name, layer.OrtValue.ortvalue_from_numpy(array))
    return partial(session.run, None, feeds), partial(session.run_with_iobinding, binding)


def time_doors(path: Path, case: Path, threads: int, rounds: int) -> tuple[list[float], bool]:
    """The seconds of `run` and of each other door, and whether the buffers got the bits that `run` gives."""
    feeds, model = (
        {name: np.array(array, order="C") for name, array in np.load(case).items()},
        isomorph.compile(path, threads=threads),
    )
    expected = model.run(feeds)
    outs = [{name: np.zeros_like(array) for name, array in expected.items()} for _ in range(3)]
    in_c = CModel(model.to_bytes(), threads)
    calls: list[Call] = [
        partial(model.run, feeds),
        partial(model.run, feeds, out=outs[0]),
        *layer_calls(path, feeds, outs[1], threads),
        *in_c.calls([feeds[port.name] for port in model.inputs], list(outs[2].values())),
    ]
    seconds = race(calls, rounds)
    in_c.close()
    timed = command_report("bench", path, "--input", case, "--threads", threads, "--seconds", rounds * TURN_SECONDS)
    are_right = all(out[name].tobytes() == array.tobytes() for out in outs for name, array in expected.items())
    return [*seconds, timed["median_ms"] / 1e3], are_right


def print_doors_table(names: list[str], thread_counts: list[int], rounds: int) -> bool:
    """In microseconds. "!" marks what takes over 5% and over 3 µs more than `run`."""
    doors = ["out=", "Layer", "Layer, bound", "C", "C, buffers", "Command"]
    table, all_right = Table("Model", "Threads", "run µs", *doors), True
    with tempfile.TemporaryDirectory() as folder:
        one_node, cases = Path(folder, "one.onnx"), []
        onnx.save(onnx.parser.parse_model(ONE_NODE), one_node)
        for count in (8, 100_000, 10_000_000):
            np.savez(case := Path(folder, f"{count}.npz"), x=np.ones(count, np.float32))
            cases.append((f"Relu of {count:,}", one_node, case))
        cases += [(name, models.model_path(name), models.case_paths(name)[0]) for name in names]
        for label, path, case in cases:
            for threads in thread_counts:
                (plain, *others), are_right = time_doors(path, case, threads, rounds)
                all_right &= are_right
                cells = [f"{each * 1e6:.1f}{'!' * (each > max(1.05 * plain, plain + 3e-6))}" for each in others]
                table.add(label + " WRONG" * (not are_right), str(threads), f"{plain * 1e6:.1f}", *cells)
    return all_right
