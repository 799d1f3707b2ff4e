"""Makes a layer importable under another tool's name."""

import dis
import importlib
import importlib.util
import runpy
import sys
from collections.abc import Callable
from dataclasses import dataclass
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, NoReturn

from isomorph._error import Error, error

if TYPE_CHECKING:
    from importlib.metadata import Distribution, DistributionFinder
    from os import PathLike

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
        # `from module import name` would replace an AttributeError by an error that does not say why.
        caller = sys._getframe(1)
        importing = dis.opname[caller.f_code.co_code[caller.f_lasti]] == "IMPORT_FROM"
        kind = MissingModuleError if importing else MissingNameError
        raise not_offered(f"{module.removeprefix(LAYERS)}.{name}", kind)

    return refuse


@dataclass(frozen=True)
class Alias(MetaPathFinder, Loader):
    """An import hook, which unlike entries in `sys.modules` survives a script that clears them."""

    tool: str
    version: str | None = None
    """If given, the tool seems to be installed in this version, so that nobody installs it over the layer."""
    borrowed: tuple[str, ...] = ()
    """Subpackages that come from the tool itself, if it is installed."""
    for_children: Path | None = None
    """A folder for `sys.path`, with a module of the tool's name that installs the alias in a spawned process."""

    def install(self) -> None:
        if self in sys.meta_path:
            return
        sys.meta_path.insert(0, self)
        if self.for_children and str(self.for_children) not in sys.path:
            sys.path.insert(1, str(self.for_children))  # Scripts expect their own folder first.
        for name in list(filter(self.covers, sys.modules)):
            del sys.modules[name]

    def covers(self, name: str) -> bool:
        return name.partition(".")[0] == self.tool

    def find_spec(self, fullname: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if not self.covers(fullname):
            return None
        subpackage, _, below = fullname.partition(".")[2].partition(".")
        if subpackage in self.borrowed:
            return None if below else self.find_in_the_tool(fullname)
        if importlib.util.find_spec(LAYERS + fullname) is None:
            raise not_offered(fullname, MissingModuleError)
        return ModuleSpec(fullname, self)

    def folders_of_the_tool(self) -> list[str]:
        """Empty unless it is installed."""
        tool = PathFinder.find_spec(self.tool, [folder for folder in sys.path if folder != str(self.for_children)])
        return list(tool.submodule_search_locations or ()) if tool and tool.has_location else []

    def find_in_the_tool(self, fullname: str) -> ModuleSpec:
        packages = fullname.split(".")[1:-1]
        spec = PathFinder.find_spec(fullname, [str(Path(folder, *packages)) for folder in self.folders_of_the_tool()])
        if spec is None:
            cause = f"{fullname} comes from {self.tool} itself, which is not installed"
            raise error("unsupported", cause, f"run `pip install {self.tool}`", MissingModuleError)
        return spec

    def exec_module(self, module: ModuleType) -> None:
        layer = sys.modules[module.__name__] = importlib.import_module(LAYERS + module.__name__)
        vars(layer).setdefault("__path__", [])  # Python asks `find_spec` only about the modules of a package.

    def find_distributions(self, context: "DistributionFinder.Context") -> "list[Distribution]":
        """What `importlib.metadata` asks."""
        from importlib.metadata import Distribution

        files = {"METADATA": f"Metadata-Version: 2.1\nName: {self.tool}\nVersion: {self.version}\n"}

        class Layer(Distribution):
            def read_text(self, filename: str) -> str | None:
                return files.get(filename)

            def locate_file(self, path: "str | PathLike[str]") -> Path:
                return Path(__file__).parent / path

        return [Layer()] if self.version and context.name == self.tool else []


def run_script(tool: str, install: Callable[[], None]) -> None:
    """Runs the script or module that the command line names, as `python` would, with the layer installed."""
    install()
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
