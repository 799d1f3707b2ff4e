"""`R.nn`"""

from isomorph.compat._alias import refuse_other_names
from isomorph.compat.tvm._operators import conv2d, relu, softmax

__getattr__ = refuse_other_names("tvm.script.relax.nn")
