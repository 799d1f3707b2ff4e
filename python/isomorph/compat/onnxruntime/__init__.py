"""Stands where `onnxruntime` stood: the same sessions, run by isomorph. See docs/from-onnxruntime.md."""

import importlib
import sys
from types import ModuleType

import isomorph
from isomorph.compat._alias import refuse_other_names
from isomorph.compat.onnxruntime import _peer, capi
from isomorph.compat.onnxruntime._binding import IOBinding, OrtValue
from isomorph.compat.onnxruntime._description import ModelMetadata, NodeArg
from isomorph.compat.onnxruntime._options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from isomorph.compat.onnxruntime._session import PROVIDER, InferenceSession, set_seed

__version__ = _peer.VERSION
"""The release of ONNX Runtime whose interface this is. Clients compare it with that project's numbers."""


def install() -> None:
    """Makes `import onnxruntime` find this package from now on, whether ONNX Runtime is installed or not."""
    _peer.ALIAS.install()


def get_device() -> str:
    return "CPU"


def get_available_providers() -> list[str]:
    return [PROVIDER]


def get_version_string() -> str:
    return __version__


def get_build_info() -> str:
    return f"isomorph {isomorph.__version__}, with the interface of ONNX Runtime {__version__}"


def has_collective_ops() -> bool:
    return False


def _ignore(*arguments: object, **options: object) -> None:
    """Accepts a setting for something that isomorph does not have."""


get_all_providers = get_available_providers
disable_telemetry_events = enable_telemetry_events = preload_dlls = _ignore
set_default_logger_severity = set_default_logger_verbosity = _ignore


def __getattr__(name: str) -> ModuleType:
    # Without the alias, importing a tool would load ONNX Runtime itself.
    if name not in _peer.TOOLS or _peer.ALIAS not in sys.meta_path:
        refuse_other_names(__name__)(name)
    return importlib.import_module(f"onnxruntime.{name}")
