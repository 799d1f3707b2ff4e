"""`tvm.script`: programs written as Python functions and classes."""

from isomorph.compat._alias import refuse_other_names
from isomorph.compat.tvm.script import ir, relax, tir
from isomorph.compat.tvm.script.ir import ir_module

__getattr__ = refuse_other_names(__name__)
