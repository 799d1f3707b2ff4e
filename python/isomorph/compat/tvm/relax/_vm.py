"""Building and running."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

import isomorph
from isomorph import ir
from isomorph._error import error
from isomorph.compat.tvm.runtime import Device, Tensor
from isomorph.compat.tvm.target import Target
from isomorph.compat.tvm.transform import PassContext


@dataclass(frozen=True)
class Executable:
    module: ir.Module
    model: isomorph.Model

    def as_text(self) -> str:
        """The bytecode and the constant pool."""
        return self.model.as_text()


def build(
    mod: ir.Module,
    target: str | Target | None = None,
    params: Mapping[str, object] | None = None,
    relax_pipeline: str | Callable[[ir.Module], ir.Module] | None = "default",
    tir_pipeline: object = "default",
    exec_mode: str = "bytecode",
    *,
    system_lib: bool | None = None,
) -> Executable:
    """Compiles for this CPU. As in TVM, `params` only travel with the module: they bind no parameter."""
    Target(target or "llvm")
    prepared = relax_pipeline(mod) if callable(relax_pipeline) else mod
    return Executable(prepared, isomorph.compile(prepared, opt_level=min(PassContext.current().opt_level, 3)))


def with_tensors(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return tuple(map(with_tensors, value))
    return value.view(Tensor) if isinstance(value, np.ndarray) else value


class VirtualMachine:
    """Calls an executable's functions: at once with `vm[name](...)`, or in three steps from `set_input`."""

    def __init__(self, rt_mod: Executable, device: Device, memory_cfg: object = None, profile: bool = False) -> None:
        self._executable = rt_mod
        self._inputs: dict[str, list[Any]] = {}
        self._outputs: dict[str, Any] = {}

    def __getitem__(self, func_name: str) -> Callable[..., Any]:
        self._executable.module.get_global_var(func_name)
        return partial(self._call, func_name)

    def set_input(self, func_name: str, *args: Any, **kwargs: Any) -> None:
        names = [param.name_hint for param in self._executable.module[func_name].params]
        if len(args) + len(kwargs) != len(names) or not kwargs.keys() <= set(names):
            cause = f"{func_name} got {len(args)} inputs by position and {list(kwargs)} by name"
            raise error("bad-input", cause, f"give one for each of {names}")
        unnamed = iter(args)
        self._inputs[func_name] = [kwargs[name] if name in kwargs else next(unnamed) for name in names]

    def invoke_stateful(self, func_name: str) -> None:
        if func_name not in self._inputs:
            raise error("bad-input", f"{func_name} has no inputs set", "call set_input() first")
        self._outputs[func_name] = self._call(func_name, *self._inputs[func_name])

    def get_outputs(self, func_name: str) -> Any:
        if func_name not in self._outputs:
            raise error("bad-input", f"{func_name} has not run", "call invoke_stateful() first")
        return self._outputs[func_name]

    def _call(self, func_name: str, *args: Any) -> Any:
        return with_tensors(self._executable.model.call(func_name, *args))
