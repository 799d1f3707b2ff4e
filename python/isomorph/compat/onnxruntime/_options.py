import operator
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

from isomorph._error import Error, error
from isomorph.compat.onnxruntime._binding import OrtValue
from isomorph.compat.onnxruntime._errors import BadBinding


class GraphOptimizationLevel(IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


class MissingEntry(Error, RuntimeError):
    """A configuration entry was never added."""


@dataclass(eq=False)
class Options:
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    _entries: dict[str, str] = field(default_factory=dict)

    def _add_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def _get_entry(self, key: str) -> str:
        if key not in self._entries:
            raise error("bad-option", f"there is no configuration entry {key!r}", "add it first", MissingEntry)
        return self._entries[key]


@dataclass(eq=False)
class SessionOptions(Options):
    """docs/from-onnxruntime.md says which of these have an effect. The rest are only kept."""

    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    optimized_model_filepath: str = ""
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    _sizes_by_name: dict[str, int] = field(default_factory=dict)
    _sizes_by_denotation: dict[str, int] = field(default_factory=dict)
    _initializers: dict[str, OrtValue] = field(default_factory=dict, repr=False)
    _files: dict[str, bytes] = field(default_factory=dict, repr=False)

    add_session_config_entry = Options._add_entry
    get_session_config_entry = Options._get_entry

    def __setstate__(self, state: dict[str, Any]) -> None:
        """An old pickle lacks the newer fields."""
        vars(self).update(vars(SessionOptions()) | state)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        self._sizes_by_name.setdefault(name, operator.index(size))

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        self._sizes_by_denotation.setdefault(denotation.lower(), operator.index(size))

    def add_external_initializers(self, names: Sequence[str], values: Sequence[OrtValue]) -> None:
        if len(names) != len(values) or not all(isinstance(value, OrtValue) and value.is_tensor() for value in values):
            raise error(
                "bad-option", "the names and values do not match", "give a tensor OrtValue for each", BadBinding
            )
        self._initializers.update(zip(names, values, strict=True))

    def add_external_initializers_from_files_in_memory(
        self, names: Sequence[str], buffers: Sequence[Any], lengths: Sequence[int]
    ) -> None:
        if not len(names) == len(buffers) == len(lengths):
            raise error("bad-option", "the three lists differ in length", "give each file a place in all", BadBinding)
        for name, buffer, length in zip(names, buffers, lengths, strict=True):
            self._files[name] = (buffer if isinstance(buffer, bytes) else memoryview(buffer).tobytes())[:length]

    def has_providers(self) -> bool:
        return False


@dataclass(eq=False)
class RunOptions(Options):
    """Setting `terminate`, from any thread, stops the runs that were given these options. The rest are only kept."""

    terminate: bool = False
    only_execute_path_to_fetches: bool = False

    add_run_config_entry = Options._add_entry
    get_run_config_entry = Options._get_entry
