"""`tvm.nd`"""

from isomorph.compat._alias import refuse_other_names
from isomorph.compat.tvm.runtime import NDArray, cpu
from isomorph.compat.tvm.runtime import tensor as array

__getattr__ = refuse_other_names(__name__)
