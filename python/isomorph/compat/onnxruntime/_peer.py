"""ONNX Runtime's own library, for the work of preparing a model. It is loaded on first use, and never runs one."""

import importlib.util
import os
import sys
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from isomorph._error import error
from isomorph._late_imports import forks_waiting
from isomorph.compat._alias import Alias
from isomorph.compat.onnxruntime import _errors
from isomorph.compat.onnxruntime._options import SessionOptions
from isomorph.compat.onnxruntime._packing import packed

VERSION = "1.32.0"
TOOLS = ("datasets", "quantization", "tools", "transformers")
ALIAS = Alias("onnxruntime", VERSION, borrowed=TOOLS, for_children=Path(__file__).parent / "_children")
LIBRARY = "onnxruntime.capi.onnxruntime_pybind11_state"
# The options that bear on the file, or on the work of writing it.
PASSED_ON = (
    "execution_mode",
    "execution_order",
    "graph_optimization_level",
    "intra_op_num_threads",
    "log_severity_level",
    "log_verbosity_level",
    "use_deterministic_compute",
)


def holds(file: str) -> bool:
    """Whether that file is part of ONNX Runtime."""
    return any(Path(file).is_relative_to(folder) for folder in ALIAS.folders_of_the_tool())


@cache
def library() -> ModuleType:
    # It would otherwise report to Microsoft, and the layer's `disable_telemetry_events` could not stop that.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    with forks_waiting():
        if ALIAS not in sys.meta_path and LIBRARY in sys.modules:
            return sys.modules[LIBRARY]
        # Only under its true name does a library that was loaded before, or is imported later, start just once.
        spec = ALIAS.find_in_the_tool(LIBRARY)
        stand_in = sys.modules.get(LIBRARY)
        try:
            module = importlib.util.module_from_spec(spec)
            assert spec.loader is not None
            spec.loader.exec_module(module)
            return module
        finally:
            sys.modules.pop(LIBRARY, None)
            if stand_in is not None:
                sys.modules[LIBRARY] = stand_in


def function(name: str) -> Callable[..., Any]:
    return lambda *arguments, **options: getattr(library(), name)(*arguments, **options)


class OrtValue:
    """The library knows the values of its Python package by this class's name and attribute."""

    def __init__(self, value: Any) -> None:
        self.data = packed(value.numpy())  # The library only borrows it.
        self._ortvalue = library().OrtValue.ortvalue_from_numpy_with_onnx_type(self.data, value.element_type())


def its_options(options: SessionOptions, initializers: list[OrtValue]) -> Any:
    its = library().SessionOptions()
    its.optimized_model_filepath = os.fspath(options.optimized_model_filepath)
    for name in PASSED_ON:
        setattr(its, name, type(getattr(its, name))(int(getattr(options, name))))
    for key, entry in options._entries.items():
        its.add_session_config_entry(key, entry)
    for name, size in options._sizes_by_name.items():
        its.add_free_dimension_override_by_name(name, size)
    for name, size in options._sizes_by_denotation.items():
        its.add_free_dimension_override_by_denotation(name, size)
    if initializers:
        its.add_external_initializers(list(options._initializers), initializers)
    if files := options._files:
        its.add_external_initializers_from_files_in_memory(
            list(files), list(files.values()), [*map(len, files.values())]
        )
    return its


def write_optimized_model(model: str | bytes, options: SessionOptions, disabled_optimizers: Iterable[str]) -> None:
    """`model` is a path or the content."""
    peer = library()
    initializers = list(map(OrtValue, options._initializers.values()))
    try:
        source = (model, True) if isinstance(model, str) else (bytes(model), False)
        session = peer.InferenceSession(its_options(options, initializers), *source, False)
        session.initialize_session(["CPUExecutionProvider"], [{}], set(disabled_optimizers))
    except Exception as problem:
        cause = f"ONNX Runtime could not write {options.optimized_model_filepath}: {problem}"
        kind = getattr(_errors, type(problem).__name__, _errors.Fail)
        raise error("unsupported", cause, "mend that, or leave optimized_model_filepath empty", kind) from problem
