"""Makes a layer importable under another tool's name."""

import importlib
import importlib.util
import runpy
import sys
from collections.abc import Callable
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import NoReturn

from isomorph._error import Error, error

LAYERS = "isomorph.compat."


class MissingNameError(Error, AttributeError):
    """A layer lacks one of the other tool's names."""


class MissingModuleError(Error, ModuleNotFoundError):
    """A layer lacks one of the other tool's modules."""

    __str__ = Error.__str__


def not_offered(name: str, kind: type[Error] = Error) -> Error:
    tool = name.partition(".")[0]
    return error("unsupported", f"isomorph does not offer {name}", f"see docs/from-{tool}.md for what it offers", kind)


def refuse_other_names(module: str) -> Callable[[str], NoReturn]:
    """The `__getattr__` for a module of a layer."""

    def refuse(name: str) -> NoReturn:
        raise not_offered(f"{module.removeprefix(LAYERS)}.{name}", MissingNameError)

    return refuse


class Alias(MetaPathFinder, Loader):
    """An import hook, which unlike entries in `sys.modules` survives a script that clears them."""

    def __init__(self, tool: str) -> None:
        self.tool = tool

    def covers(self, name: str) -> bool:
        return name.partition(".")[0] == self.tool

    def find_spec(self, fullname: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if not self.covers(fullname):
            return None
        if importlib.util.find_spec(LAYERS + fullname) is None:
            raise not_offered(fullname, MissingModuleError)
        return ModuleSpec(fullname, self)

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(LAYERS + module.__name__)


def install_alias(tool: str) -> None:
    if any(isinstance(finder, Alias) and finder.tool == tool for finder in sys.meta_path):
        return
    alias = Alias(tool)
    sys.meta_path.insert(0, alias)
    for name in list(filter(alias.covers, sys.modules)):
        del sys.modules[name]


def run_script(tool: str) -> None:
    """Runs the script or module that the command line names, as `python` would, with the layer installed."""
    install_alias(tool)
    match sys.argv[1:]:
        case ["-m", module, *arguments]:
            sys.argv = [module, *arguments]
            runpy.run_module(module, run_name="__main__", alter_sys=True)
        case [script, *arguments] if Path(script).is_file():
            sys.argv = [script, *arguments]
            sys.path[0] = str(Path(script).resolve().parent)
            runpy.run_path(script, run_name="__main__")
        case _:
            sys.exit(f"usage: python -m {LAYERS}{tool} (SCRIPT | -m MODULE) [ARGUMENT...]\nSCRIPT is an existing file.")
