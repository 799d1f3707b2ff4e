"""Thin layers for other tools' users. Each has `install()`, after which importing the tool's name finds the layer."""

from typing import TYPE_CHECKING

from isomorph._late_imports import import_late

__all__ = ["onnxruntime", "tvm"]

if TYPE_CHECKING:
    from isomorph.compat import onnxruntime, tvm
else:

    def __getattr__(name):
        # A user of one layer should not wait for the other.
        if name in __all__:
            return import_late(f"isomorph.compat.{name}")
        raise AttributeError(f"module 'isomorph.compat' has no attribute {name!r}")
