"""Thin layers for other tools' users. Each has `install()`, after which importing the tool's name finds the layer."""

from isomorph.compat import tvm

__all__ = ["tvm"]
