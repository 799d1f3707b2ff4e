"""Stands where `tvm` stood, for scripts that build, compare and run Relay and Relax programs. See docs/from-tvm.md."""

from isomorph import Error as TVMError
from isomorph import __version__
from isomorph.compat._alias import Alias, refuse_other_names
from isomorph.compat.tvm import ir, nd, relax, relay, runtime, script, target, testing, transform
from isomorph.compat.tvm.relax import build as compile
from isomorph.compat.tvm.runtime import cpu, device
from isomorph.ir import Module as IRModule

__getattr__ = refuse_other_names(__name__)


def install() -> None:
    """Makes `import tvm`, and its submodules, find this package from now on, whether TVM is installed or not."""
    Alias("tvm").install()
