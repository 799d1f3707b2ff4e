"""A compiler for ONNX models: fast on CPUs with no tuning, and never silently wrong.

    model = isomorph.compile("model.onnx")
    outputs = model.run({"x": array})

`isomorph.ir` and `isomorph.transform` hold the IR and the passes; `isomorph.backend` is the `onnx.backend` adapter.
"""

import importlib
from typing import TYPE_CHECKING

from isomorph._check import check, diff
from isomorph._core import version as __version__
from isomorph._error import Error
from isomorph._late_imports import import_late
from isomorph._model import Model, ValueInfo, compile, from_onnx, load
from isomorph._state import State

__all__ = ["Error", "Model", "State", "ValueInfo", "__version__", "check", "compile", "diff", "from_onnx", "load"]

if TYPE_CHECKING:
    from isomorph import backend as backend
    from isomorph import compat as compat
    from isomorph import ir as ir
    from isomorph import ray as ray
    from isomorph import testing as testing
    from isomorph import transform as transform
else:

    def __getattr__(name):
        # Submodules load on first use: the import is part of every program's start.
        if name in {"compat", "ir", "testing", "transform"}:
            return import_late(f"isomorph.{name}")
        # These import other packages, which may need a lock that a forking thread holds. So no fork waits for them.
        if name in {"backend", "ray"}:
            return importlib.import_module(f"isomorph.{name}")
        raise AttributeError(f"module 'isomorph' has no attribute {name!r}")
