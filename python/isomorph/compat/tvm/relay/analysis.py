"""`tvm.relay.analysis`"""

from isomorph.compat._alias import refuse_other_names
from isomorph.ir import extract_fused_functions, free_vars, post_order_visit, unmatched_cases

__getattr__ = refuse_other_names(__name__)
