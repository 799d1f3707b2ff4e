from dataclasses import dataclass, field
from enum import IntEnum

from isomorph._error import Error, error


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
    """`intra_op_num_threads` is the thread count, and ORT_DISABLE_ALL means `exact`. The rest are only kept."""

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

    add_session_config_entry = Options._add_entry
    get_session_config_entry = Options._get_entry

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        """Has no effect: one compile serves every size."""

    add_free_dimension_override_by_denotation = add_free_dimension_override_by_name

    def has_providers(self) -> bool:
        return False


@dataclass(eq=False)
class RunOptions(Options):
    """Setting `terminate`, from any thread, stops the runs that were given these options. The rest are only kept."""

    terminate: bool = False
    only_execute_path_to_fetches: bool = False

    add_run_config_entry = Options._add_entry
    get_run_config_entry = Options._get_entry
